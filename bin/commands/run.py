"""`greenroom run`: one prompt, seen through to its answer."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import attrs
import click
import trio

from ...actors.client.asks import UNATTENDED, Decision, Responder
from ...actors.client.client import Client
from ...actors.client.errors import RunError
from ...actors.client.session import Session, decode_answer
from ...actors.client.turn import OnEvent, Watch, call_off, watch
from ...actors.client.ungrouped import ungrouped
from ...protocol import codec
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.codec import JsonObject
from ...protocol.errors import InvalidRequestError, SessionNotFoundError
from ...protocol.events import Ask, PermissionAsked
from ...protocol.values import Admitted, ModelRef, SessionInfo
from ..activity import Narrator
from ..interview import Interviewer, gist, has_terminal
from ..output import print_json, say, short_id
from .common import (
    check_agent,
    complete_agent,
    complete_model,
    complete_session,
    connected,
    files_option,
    find_session,
    here,
    parse_model,
    read_prompt,
    takes_stdin,
)

# Enough for someone at another client to answer, and short enough for a script to sit through.
EARLIER_ASK_PATIENCE_S = 30


class _HeldUpError(click.ClickException):
    """Work ahead of the prompt needs an answer, and nobody has given one."""


@attrs.frozen
class Options:
    model: ModelRef | None = attrs.field(converter=parse_model)
    agent: str | None
    resume: bool
    session: str | None
    files: tuple[str, ...]
    schema: JsonObject | None
    yes: bool
    detach: bool
    quiet: bool
    as_json: bool
    attended: bool
    may_be_command: bool  # Only a typed prompt: piped text stays text.

    @property
    def continues(self) -> bool:
        return self.resume or self.session is not None


def _read_schema(_: click.Context, __: click.Parameter, given: str | None) -> JsonObject | None:
    if given is None:
        return None
    try:
        is_inline = given.lstrip().startswith("{")
        text = given if is_inline else Path(given).read_text("utf-8-sig")
        return codec.parse(codec.loads(text), JsonObject)
    except (OSError, ValueError) as error:
        raise click.BadParameter(f"{error}.") from None


@click.command()
@click.argument("prompt", nargs=-1)
@click.option(
    "-m",
    "--model",
    metavar="PROVIDER/MODEL",
    shell_complete=complete_model,
    help="Such as anthropic/… or ollama/….",
)
@click.option(
    "-a", "--agent", metavar="NAME", shell_complete=complete_agent, help="Such as build or plan."
)
@click.option("-c", "--continue", "resume", is_flag=True, help="Use this folder's latest session.")
@click.option(
    "-s", "--session", metavar="ID", shell_complete=complete_session, help="Use this one."
)
@files_option
@click.option(
    "--schema",
    metavar="FILE|JSON",
    callback=_read_schema,
    help="Hold the answer to a JSON Schema, and print it alone.",
)
@click.option("-y", "--yes", is_flag=True, help="Allow what this prompt asks for. Denies hold.")
@click.option("-d", "--detach", is_flag=True, help="Print the session's id and leave it running.")
@click.option("-q", "--quiet", is_flag=True, help="Print only the final answer, once it is whole.")
@click.option("--json", "as_json", is_flag=True, help="Print the run's events, one a line.")
def run(prompt: tuple[str, ...], **given: Any) -> None:
    """Send a prompt and print the answer as it comes. Activity goes to stderr.

    Standard input is the prompt if none is given, and is added to it if one word is `-`. On a
    terminal you are asked for permissions; with none, the model is told no. Ctrl-C interrupts.

    \b
      greenroom run "why does the build fail?"
      git diff | greenroom run "review this" -
      greenroom run -c -y "now fix it"
      greenroom run /review

    Exits with 0 for an answer, 1 for none, 2 for wrong usage and 130 after Ctrl-C.
    """
    attended = has_terminal(stdin_is_spent=takes_stdin(prompt))
    options = Options(**given, attended=attended, may_be_command="".join(prompt).startswith("/"))
    if options.resume and options.session is not None:
        raise click.UsageError("Give --continue or --session, not both.")
    if options.detach and options.yes:
        raise click.UsageError("--yes answers asks as they come, so it cannot go with --detach.")
    _run(read_prompt(prompt), options)


@connected
async def _run(client: Client, text: str, options: Options) -> None:
    session = await _open_session(client, options)
    if options.detach:
        receipt = await _send(session, text, options)
        print_json(receipt) if options.as_json else say(session.id)
        return
    whole_only = options.quiet or options.schema is not None
    narrator = Narrator(answer=not whole_only, activity=not options.quiet)
    on_event = print_json if options.as_json else narrator.show
    own = _own_responder(session, narrator, options)
    async with watch(session.id, own, _earlier_responder(session, narrator, options)) as watched:
        receipt = await _send(session, text, options)
        if watched.was_busy and not options.quiet:
            narrator.note("Queued behind the session's current work.")
        try:
            answer = await _until_ctrl_c(client, watched, receipt, on_event)
        except RunError as error:
            if options.continues:  # Else the user would send it a second time.
                await _mention_if_kept(client, receipt, error)
            raise
        finally:
            narrator.end_line()
    if options.as_json:
        return
    if options.schema is not None:
        print_json(decode_answer(answer, options.schema))
    elif options.quiet:
        say(answer.rstrip("\n"))


async def _send(session: Session, text: str, options: Options) -> Admitted:
    try:
        if options.may_be_command and (command := await _as_command(session, text, options)):
            return (await session.client.call(ops.COMMAND, command)).data
        return await session.send(text, "queue", files=options.files, schema=options.schema)
    except InvalidRequestError:
        if not options.continues:  # Left empty, it would be the one that --continue picks.
            await session.client.call(ops.DELETE, p.InSession(session.id))
        raise


async def _as_command(session: Session, text: str, options: Options) -> p.RunCommand | None:
    """Read `/name arguments`, if the project has that command. It may also be a path."""
    client, (word, *arguments) = session.client, text.split(maxsplit=1)
    location = (await client.call(ops.GET, p.InSession(session.id))).data.location
    commands = (await client.call(ops.COMMANDS, p.InLocation(location=location))).data
    if all(word != f"/{command.name}" for command in commands):
        return None
    if options.files or options.schema is not None:
        raise InvalidRequestError(f"{word} is a command, which takes no --file or --schema.")
    return p.RunCommand(
        session.id, word[1:], "".join(arguments), delivery="queue", env=dict(os.environ)
    )


async def _mention_if_kept(client: Client, receipt: Admitted, error: RunError) -> None:
    with suppress(SessionNotFoundError):
        inbox = (await client.call(ops.INBOX, p.InSession(receipt.session_id))).data
        if any(waiting.id == receipt.id for waiting in inbox):
            raise click.ClickException(
                f"{error.message} Your prompt is kept, and will run before the session's next. "
                f"`greenroom interrupt --drop {short_id(receipt.session_id)}` withdraws it."
            )


async def _open_session(client: Client, options: Options) -> Session:
    if options.agent is not None:
        named = options.session is not None
        location = (await find_session(client, options.session)).location if named else here()
        await check_agent(client, options.agent, location)
    if not options.continues:
        return await client.create(here().directory, model=options.model, agent=options.agent)
    info = await find_session(client, options.session)
    await _switch(client, info, options)
    return client.session(info.id)


async def _switch(client: Client, info: SessionInfo, options: Options) -> None:
    model = options.model if options.model != info.model else None
    agent = options.agent if options.agent != info.agent else None
    if (model or agent) and info.id in (await client.call(ops.ACTIVE, p.Nothing())).data:
        # A switch takes hold at once, and could lift the limits of the work under way.
        raise click.ClickException(
            f"The session is busy, and {'--agent' if agent else '--model'} would change the work "
            f"under way too. Nothing was sent. `greenroom wait {short_id(info.id)}` waits for it."
        )
    if model:
        await client.call(ops.SWITCH_MODEL, p.SwitchModel(info.id, model))
    if agent:
        await client.call(ops.SWITCH_AGENT, p.SwitchAgent(info.id, agent))


def _own_responder(session: Session, narrator: Narrator, options: Options) -> Responder:
    async def allow(ask: PermissionAsked) -> Decision:
        if ask.session_id != session.id and not options.quiet:  # Its call has had no line.
            narrator.note(f"  allowed for a subagent: {gist(ask)}")
        return "once"

    async def refuse(ask: PermissionAsked) -> Decision:
        narrator.note(
            f"Refused, with no terminal to ask on (--yes allows it): {gist(ask)}", "yellow"
        )
        return UNATTENDED

    client, yes = session.client, options.yes
    if not options.attended:
        return Responder(client, allow if yes else refuse, None)
    interviewer = Interviewer(narrator)
    return Responder(client, allow if yes else interviewer.permission, interviewer.questions)


def _earlier_responder(session: Session, narrator: Narrator, options: Options) -> Responder:
    """Only a person answers for work that this command did not send, whatever --yes says."""

    async def stand_by(ask: Ask) -> NoReturn:
        subject = gist(ask) if isinstance(ask, PermissionAsked) else "a question"
        hint = f"`greenroom attach {short_id(session.id)}`"
        narrator.note(f"Earlier work needs an answer, in {hint}: {subject}", "yellow")
        await trio.sleep(EARLIER_ASK_PATIENCE_S)  # An answer from elsewhere cancels this.
        raise _HeldUpError(
            f"Nobody answered the earlier work in {EARLIER_ASK_PATIENCE_S} s, so your prompt was "
            f"withdrawn. Answer in {hint}, or interrupt the session, and send it again."
        )

    if not options.attended:
        return Responder(session.client, stand_by, stand_by)
    interviewer = Interviewer(narrator, "Earlier work in this session asks. ")
    return Responder(session.client, interviewer.permission, interviewer.questions)


async def _until_ctrl_c(
    client: Client, watched: Watch, receipt: Admitted, on_event: OnEvent
) -> str:
    """Follow in a child task, so that after Ctrl-C the run's last events are still printed."""
    send, ending = trio.open_memory_channel[str | Exception](1)

    async def follow() -> None:
        try:
            send.send_nowait(await watched.see_through(receipt, on_event))
        except (RunError, BrokenPipeError, _HeldUpError) as error:
            send.send_nowait(error)

    with ungrouped():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(follow)
            try:
                result = await ending.receive()
            except KeyboardInterrupt:
                await call_off(client, receipt)
                await ending.receive()
                raise
    if isinstance(result, BrokenPipeError | _HeldUpError):
        await call_off(client, receipt)
    if isinstance(result, Exception):
        raise result
    return result
