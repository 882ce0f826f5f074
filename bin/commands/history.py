"""Reading sessions: sessions, show, search, export."""

import click

from ...actors.client.client import Client
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.results import Running
from ...protocol.text import headline
from ..interview import gist
from ..output import DIM, dollars, print_document, print_json, print_table, say, short_id, since
from ..transcript import as_markdown
from .common import (
    SESSION_HELP,
    connected,
    find_session,
    here,
    json_option,
    session_argument,
    sessions_here,
)

_TITLE_WIDTH = 34  # With the other columns, this fits 80.


@click.command()
@click.option("-A", "--all", "everywhere", is_flag=True, help="Those of every folder.")
@click.option("--archived", is_flag=True, help="The archived ones instead.")
@click.option("-n", "--limit", type=click.IntRange(1, 1000), default=20, show_default=True)
@json_option
@connected
async def sessions(
    client: Client, everywhere: bool, archived: bool, limit: int, as_json: bool
) -> None:
    """List this folder's sessions, the most recently prompted first."""
    listing = p.ListSessions(limit, by="updated", roots=True, archived=archived)
    if everywhere:
        found = (await client.call(ops.LIST, listing)).data
    else:
        found = await sessions_here(client, listing)
    if as_json:
        return print_json(found)
    if not found:
        where = "" if everywhere else " in this folder. --all lists those of every folder"
        return say(f"No sessions{where}.", err=True)
    active = (await client.call(ops.ACTIVE, p.Nothing())).data
    columns = ("ID", "STATE", "AGE", "COST", "TITLE", "FOLDER")[: 6 if everywhere else 5]
    rows = (
        (
            short_id(info.id),
            state_of(active.get(info.id)),
            since(info.time.updated),
            dollars(info.cost),
            headline(info.title, _TITLE_WIDTH),
            info.location.directory,
        )[: len(columns)]
        for info in found
    )
    return print_table(columns, rows)


def state_of(running: Running | None) -> str:
    return "idle" if running is None else "asking" if running.waiting else "running"


@click.command(epilog=SESSION_HELP)
@session_argument
@click.option("--full", is_flag=True, help="Add reasoning, and each call's input and output.")
@json_option
@connected
async def show(client: Client, session: str | None, full: bool, as_json: bool) -> None:
    """Print a session's transcript, its open requests, and the prompts in its inbox."""
    info = await find_session(client, session)
    messages = await client.session(info.id).messages()
    now = (await client.call(ops.SNAPSHOT, p.InSession(info.id))).data
    if as_json:
        return print_json({"info": info, "messages": messages, "inbox": now.inbox})
    say(as_markdown(info, messages, full=full), end="")
    for subject in (*map(gist, now.permissions), *(q.questions[0].question for q in now.questions)):
        say(f"\nNeeds an answer, in `greenroom attach {short_id(info.id)}`: {subject}", "yellow")
    for waiting in now.inbox:
        say(f"\nWaiting ({waiting.delivery}): {waiting.prompt.text}", "cyan")
    return None


@click.command(epilog=SESSION_HELP)
@session_argument
@click.option("--format", "form", type=click.Choice(["markdown", "json"]), default="markdown")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@connected
async def export(client: Client, session: str | None, form: str, as_json: bool) -> None:
    """Write a whole session to stdout, with reasoning and each call's input and output."""
    info = await find_session(client, session)
    messages = await client.session(info.id).messages()
    if as_json or form == "json":
        print_json({"info": info, "messages": messages})
    else:
        print_document(as_markdown(info, messages, full=True))


@click.command()
@click.argument("words", nargs=-1, required=True)
@click.option("--here", "only_here", is_flag=True, help="Only this folder's sessions.")
@click.option("-n", "--limit", type=click.IntRange(1, 200), default=20, show_default=True)
@json_option
@connected
async def search(
    client: Client, words: tuple[str, ...], only_here: bool, limit: int, as_json: bool
) -> None:
    """Find the sessions with a message that has all these words, the latest match first."""
    query = p.SearchSessions(" ".join(words), limit, here().directory if only_here else None)
    hits = (await client.call(ops.SEARCH, query)).data
    if as_json:
        print_json(hits)
    elif not hits:
        say("No message has all those words.", err=True)
    else:
        for hit in hits:
            say(f"{short_id(hit.session.id)}  {headline(hit.session.title, 60)}")
            say(f"  {hit.snippet}", DIM)
