"""What the commands that talk to the daemon share: connecting, options, and naming a session."""

import functools
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import attrs
import click
import trio
from click.shell_completion import CompletionItem

from ...actors.client.client import Client, connect
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.errors import GreenroomError, SessionNotFoundError
from ...protocol.values import LocationRef, ModelRef, SessionInfo
from ..interview import read_line
from ..output import DIM, say
from ..terminal import printable

P = ParamSpec("P")
R = TypeVar("R")

PATIENCE_S = 5  # Enough to bridge a restart, and short enough to sit through after a stop.


def connected(
    command: Callable[Concatenate[Client, P], Awaitable[R]], *, start: bool = True
) -> Callable[P, R]:
    """Turn an async function of a client into a plain one. Ctrl-C is raised in its own task."""

    @functools.wraps(command)
    def blocking(*args: P.args, **kwargs: P.kwargs) -> R:
        async def main() -> R:
            async with connect(start=start, patience_s=PATIENCE_S) as client:
                return await command(client, *args, **kwargs)

        return trio.run(main, restrict_keyboard_interrupt_to_checkpoints=True)

    return blocking


def here() -> LocationRef:
    try:
        return LocationRef(os.getcwd())
    except FileNotFoundError:
        raise click.ClickException("The current folder is gone. Change to another.") from None


def parse_model(name: str | None) -> ModelRef | None:
    try:
        return None if name is None else ModelRef.parse(name)
    except ValueError as error:
        raise click.BadParameter(f"{error}.", param_hint="--model") from None


async def check_agent(client: Client, name: str, location: LocationRef) -> None:
    """Catch a slip of the finger before it is stored in a session."""
    agents = (await client.call(ops.AGENTS, p.InLocation(location=location))).data
    if all(agent.id != name for agent in agents):
        known = ", ".join(agent.id for agent in agents if not agent.hidden)
        raise click.ClickException(f"There is no agent {name!r}. There are: {known}.")


def takes_stdin(words: tuple[str, ...]) -> bool:
    return not words or "-" in words


def read_prompt(words: tuple[str, ...]) -> str:
    """Join the words. Standard input stands in for a `-` among them, or for no words at all."""
    if not words and sys.stdin.isatty():
        raise click.UsageError("Give a prompt, as arguments or on standard input.")
    typed = " ".join(word for word in words if word != "-")
    piped = ""
    if takes_stdin(words):
        piped = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    text = f"{typed}\n\n{piped}" if typed and piped else typed or piped
    if not text.strip():
        raise click.UsageError("The prompt is empty.")
    return text


async def confirm(question: str, yes: bool) -> None:
    """Return only if the user agrees, now or with `--yes`."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise click.ClickException("Nothing was changed. Add --yes to go ahead with no terminal.")
    if (await read_line(f"{question} [y/N] ") or "").lower() not in ("y", "yes"):
        raise click.ClickException("Nothing was changed.")


async def find_session(client: Client, name: str | None) -> SessionInfo:
    """Resolve an id or the start of one. No name means the latest session in this folder."""
    if name is None:
        for info in await sessions_here(client, p.ListSessions(1, by="updated", roots=True)):
            return info
        raise click.ClickException(
            "There is no session in this folder. `greenroom sessions --all` lists the others."
        )
    if not name.strip():  # An unset shell variable must not match everything.
        raise click.UsageError("The session's id is empty.")
    with suppress(SessionNotFoundError):
        return (await client.call(ops.GET, p.InSession(name))).data
    match await _starting_with(client, name):
        case [only]:
            return only
        case [] if " " in name:
            raise click.UsageError(f"{name!r} is no session's id. The id comes first.")
        case []:
            raise click.ClickException(
                f"No session's id starts with {name}. `greenroom sessions --all` lists them."
            )
        case several:
            ids = ", ".join(info.id for info in several[:3])
            raise click.ClickException(f"{name} matches several sessions, such as {ids}.")


async def sessions_here(client: Client, listing: p.ListSessions) -> tuple[SessionInfo, ...]:
    """List this folder's sessions or, with none, those of the nearest above it in the project."""

    async def listed(folder: Path) -> tuple[SessionInfo, ...]:
        return (await client.call(ops.LIST, attrs.evolve(listing, directory=str(folder)))).data

    location = here()
    if found := await listed(Path(location.directory)):
        return found
    place = await client.call(ops.LOCATION, p.InLocation(location=location))
    for folder in Path(place.directory).parents:
        if folder.is_relative_to(place.project.directory) and (found := await listed(folder)):
            say(f"This folder has no session, so this goes by {folder}.", DIM, err=True)
            break
    return found


async def every_session(client: Client, listing: p.ListSessions) -> list[SessionInfo]:
    found: list[SessionInfo] = []
    while (page := await client.call(ops.LIST, listing)).data:
        found += page.data
        listing = attrs.evolve(listing, cursor=page.cursor.next)
    return found


async def _starting_with(client: Client, start: str) -> list[SessionInfo]:
    prefix = start if "ses".startswith(start[:3]) else f"ses_{start}"
    found: list[SessionInfo] = []
    for archived in (False, True):
        listing = p.ListSessions(by="updated", prefix=prefix, archived=archived)
        found += (await client.call(ops.LIST, listing)).data
    return found


def _completer(
    offer: Callable[[Client, str], Awaitable[dict[str, str]]],
) -> Callable[[click.Context, click.Parameter, str], list[CompletionItem]]:
    """Make a Tab key of a function that gives the words for a start, each with its description."""

    def complete(_: click.Context, __: click.Parameter, start: str) -> list[CompletionItem]:
        try:
            found = connected(offer, start=False)(start)
        except GreenroomError:
            return []  # A press of Tab neither starts the daemon nor prints an error.
        return [
            CompletionItem(printable(word), help=printable(" ".join(about.split())))
            for word, about in found.items()
        ]

    return complete


@_completer
async def complete_session(client: Client, start: str) -> dict[str, str]:
    return {info.id: info.title for info in await _starting_with(client, start)}


@_completer
async def complete_model(client: Client, start: str) -> dict[str, str]:
    models = (await client.call(ops.MODELS, p.ListModels(dict(os.environ), location=here()))).data
    names = (f"{model.provider_id}/{model.id}" for model in models)
    return {name: "" for name in names if name.startswith(start)}


@_completer
async def complete_agent(client: Client, start: str) -> dict[str, str]:
    agents = (await client.call(ops.AGENTS, p.InLocation(location=here()))).data
    offered = (agent for agent in agents if not agent.hidden and agent.mode != "subagent")
    return {agent.id: agent.description or "" for agent in offered if agent.id.startswith(start)}


session_argument = click.argument("session", required=False, shell_complete=complete_session)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
files_option = click.option(
    "-f",
    "--file",
    "files",
    multiple=True,
    type=click.Path(exists=True),
    help="Attach a text file, an image or a folder. Can be repeated.",
)
SESSION_HELP = "SESSION is an id or the start of one. By default it is this folder's latest."
