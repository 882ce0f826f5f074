"""A session's changes, and changes to a session: diff, undo, redo, recover, fork, delete."""

import base64
import os
import sys

import attrs
import click
import trio

from ...actors.client.client import Client
from ...protocol import events as e
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.messages import UserMessage
from ...protocol.text import headline
from ...protocol.values import FileVersion, RevertState, SessionInfo
from ..output import file_line, print_document, print_json, print_patch, say, short_id
from .common import (
    SESSION_HELP,
    complete_session,
    confirm,
    connected,
    find_session,
    json_option,
    session_argument,
    yes_option,
)


@click.command(epilog=SESSION_HELP)
@session_argument
@click.option("--stat", is_flag=True, help="Only list the files.")
@json_option
@connected
async def diff(client: Client, session: str | None, stat: bool, as_json: bool) -> None:
    """Show what a session and its subagents changed, as a unified diff."""
    info = await find_session(client, session)
    files = (await client.call(ops.DIFF, p.InSession(info.id))).data
    if as_json:
        return print_json(files)
    if not files:
        say("The session has changed no files.", err=True)
    for file in files:
        if stat:
            say(file_line(file))
        elif sys.stdout.isatty():
            print_patch(file.patch)
        else:
            print_document(file.patch)
    return None


@click.command(epilog=SESSION_HELP)
@session_argument
@click.option("--to", metavar="MESSAGE", help="Take back this prompt and all that came after it.")
@click.option("-n", "--dry-run", is_flag=True, help="Only show what would happen.")
@yes_option
@json_option
@connected
async def undo(
    client: Client, session: str | None, to: str | None, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Take back the last prompt and its file changes. Run it again to go further back.

    The files and any conflicts are shown first. A file with a conflict is left as it is.
    `greenroom redo` brings everything back, until the session's next prompt.
    """
    info = await find_session(client, session)
    prompt = await _prompt_to_undo(client, info, to)
    request = p.StageRevert(info.id, prompt.id, inclusive=True, preview=True)
    plan = result = (await client.call(ops.REVERT_STAGE, request)).data
    say(f"Undo from: {headline(prompt.text)}", err=as_json)
    _list_effects(plan, err=as_json)
    if not dry_run:
        await confirm("Undo?", yes)
        result = (await client.call(ops.REVERT_STAGE, attrs.evolve(request, preview=False))).data
        if (result.files, result.conflicts) != (plan.files, plan.conflicts):
            say("Files changed in the meantime. This is what happened:", "yellow", err=as_json)
            _list_effects(result, err=as_json)
        say("Undone. `greenroom redo` brings it back.", err=as_json)
    if as_json:
        print_json(result)


async def _prompt_to_undo(client: Client, info: SessionInfo, to: str | None) -> UserMessage:
    latest: UserMessage | None = None
    for message in await client.session(info.id).messages():
        if to is None and info.revert and message.id == info.revert.message_id:
            break
        if isinstance(message, UserMessage) and to in (None, message.id):
            latest = message
    if latest is None:
        raise click.ClickException(
            f"The session has no prompt {to}. `greenroom show --json` has their ids."
            if to
            else "There is nothing left to undo."
        )
    return latest


def _list_effects(revert: RevertState, *, err: bool) -> None:
    for file in revert.files:
        say(f"  {file_line(file)}", err=err)
    for conflict in revert.conflicts:
        say(f"  conflict  {conflict.path}: {conflict.reason}", "red", err=err)
    for gap in revert.untracked:
        say(f"  not undone: {gap}", "yellow", err=err)
    if not revert.files:
        say("  No file changes.", err=err)


@click.command(epilog=SESSION_HELP)
@session_argument
@connected
async def redo(client: Client, session: str | None) -> None:
    """Bring back all that `greenroom undo` took back."""
    info = await find_session(client, session)
    if info.revert is None:
        raise click.ClickException("There is nothing to redo.")
    await client.call(ops.REVERT_CLEAR, p.InSession(info.id))
    say("Redone.")


@click.command(epilog=SESSION_HELP)
@click.argument("path", required=False, type=click.Path())
@click.option("-s", "--session", metavar="SESSION", shell_complete=complete_session)
@connected
async def recover(client: Client, path: str | None, session: str | None) -> None:
    """Print a file as it was before an undo last overwrote it. With no PATH, list such files.

    This works after the undo has become final, when `greenroom redo` no longer does.
    """
    info = await find_session(client, session)
    saved = await _overwritten(client, info.id)
    if path is None:
        say("\n".join(saved) or "No undo of this session has overwritten a file.", err=not saved)
        return
    folder, name = os.path.split(path)
    version = saved.get(os.path.join(await trio.Path(folder).resolve(), name))
    if version is None:
        raise click.ClickException(
            f"No undo has overwritten {path}. With no path, this lists them."
        )
    blob = await client.call(ops.BLOB, p.OneBlob(info.id, version.blob))
    data = base64.b64decode(blob.base64)
    if sys.stdout.isatty():
        say(data.decode(errors="replace"), end="")
    else:
        sys.stdout.buffer.write(data)


async def _overwritten(client: Client, session_id: str) -> dict[str, FileVersion]:
    saved: dict[str, FileVersion] = {}
    async with client.follow(session_id, live=True) as events:
        async for event in events:
            if isinstance(event.body, e.RevertStaged):
                saved |= {w.path: w.before for w in event.body.revert.writes if w.before}
            elif isinstance(event.body, e.Synced):
                break
    return saved


@click.command(epilog=SESSION_HELP)
@session_argument
@click.option("--at", metavar="MESSAGE", help="Copy up to and including this message.")
@json_option
@connected
async def fork(client: Client, session: str | None, at: str | None, as_json: bool) -> None:
    """Copy a session's history into a new one, and print its id. Both work on the same files."""
    info = await find_session(client, session)
    copy = (await client.call(ops.FORK, p.Fork(info.id, at))).data
    print_json(copy) if as_json else say(copy.id)


@click.command()
@click.argument("sessions", nargs=-1, required=True, shell_complete=complete_session)
@yes_option
@connected
async def delete(client: Client, sessions: tuple[str, ...], yes: bool) -> None:
    """Stop sessions and erase them for good, with their subagents. Their file changes stay."""
    found = [await find_session(client, name) for name in sessions]
    titles = {info.id: info.title for info in found}
    for session_id, title in titles.items():
        say(f"{short_id(session_id)}  {headline(title, 60)}")
    await confirm("Erase for good?", yes)
    for session_id in titles:
        await client.call(ops.DELETE, p.InSession(session_id))
    say("Erased.")
