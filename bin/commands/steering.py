"""Acting on a session that runs by itself: send, wait, interrupt, compact."""

import math
import os

import click
import trio

from ...actors.client.client import Client
from ...actors.client.errors import RunError
from ...actors.client.ungrouped import ungrouped
from ...protocol import events as e
from ...protocol import operations as ops
from ...protocol import params as p
from ..output import print_json, say, short_id
from .common import (
    SESSION_HELP,
    complete_session,
    connected,
    files_option,
    find_session,
    json_option,
    read_prompt,
    session_argument,
)


@click.command()
@click.argument("session", shell_complete=complete_session)
@click.argument("prompt", nargs=-1)
@click.option("--queue", is_flag=True, help="Hold it until the current work is done.")
@files_option
@json_option
@connected
async def send(
    client: Client,
    session: str,
    prompt: tuple[str, ...],
    queue: bool,
    files: tuple[str, ...],
    as_json: bool,
) -> None:
    """Steer a session: the model sees the prompt at its next step. An idle session wakes.

    Prints the prompt's id once it is on disk, and does not wait for the answer.
    """
    handle = client.session((await find_session(client, session)).id)
    text = await trio.to_thread.run_sync(read_prompt, prompt, abandon_on_cancel=True)
    receipt = await handle.send(text, "queue" if queue else "steer", files=files)
    print_json(receipt) if as_json else say(receipt.id)


@click.command(epilog=SESSION_HELP)
@session_argument
@click.option("--timeout", type=click.FloatRange(0), metavar="SECONDS", help="Give up after this.")
@json_option
@connected
async def wait(client: Client, session: str | None, timeout: float | None, as_json: bool) -> None:  # noqa: ASYNC109 (the option's name)
    """Wait until a session is idle. Exits with 1 unless its last run completed."""
    info = await find_session(client, session)
    outcome = None
    with ungrouped():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_point_out_asks, client, info.id)
            with trio.move_on_after(math.inf if timeout is None else timeout):
                outcome = await client.session(info.id).wait()
            nursery.cancel_scope.cancel()
    if outcome is None:  # A very short timeout can pass before an idle session has answered.
        if info.id in (await client.call(ops.ACTIVE, p.Nothing())).data:
            raise click.ClickException(f"The session is still running after {timeout:g} s.")
        outcome = await client.session(info.id).wait()
    if as_json:
        print_json(outcome)
    if outcome.reason not in (None, "completed"):
        raise RunError(outcome.reason, outcome.error)


async def _point_out_asks(client: Client, session_id: str) -> None:
    hint = f"The session needs an answer: greenroom attach {short_id(session_id)}"
    snapshot = (await client.call(ops.SNAPSHOT, p.InSession(session_id))).data
    if not (snapshot.permissions or snapshot.questions):
        async with client.follow(session_id, snapshot.seq, live=True) as events:
            async for event in events:
                if isinstance(event.body, e.Ask):
                    break
            else:
                return
    say(hint, "yellow", err=True)


@click.command(epilog=SESSION_HELP)
@session_argument
@click.option("--drop", is_flag=True, help="Also withdraw the waiting prompts, and print them.")
@connected
async def interrupt(client: Client, session: str | None, drop: bool) -> None:
    """End a session's run. Prompts that the model has not seen stay in its inbox."""
    info = await find_session(client, session)
    await client.session(info.id).interrupt()
    inbox = (await client.call(ops.INBOX, p.InSession(info.id))).data
    for waiting in inbox if drop else ():
        await client.call(ops.INBOX_CANCEL, p.OneMessage(info.id, waiting.id))
        say(f"Withdrawn: {waiting.prompt.text}")
    kept = f" Its inbox holds {len(inbox)}, until the next prompt." if inbox and not drop else ""
    say(f"{short_id(info.id)} is idle.{kept}")


@click.command(epilog=SESSION_HELP)
@session_argument
@connected
async def compact(client: Client, session: str | None) -> None:
    """Summarise a session's history for the model. A running session does so at its next step."""
    info = await find_session(client, session)
    seq = (await client.call(ops.SNAPSHOT, p.InSession(info.id))).data.seq
    async with client.follow(info.id, seq, live=True) as events:
        await client.call(ops.COMPACT, p.WithEnv(info.id, env=dict(os.environ)))
        async for event in events:
            match event.body:
                case e.CompactionEnded():
                    return say("Summarised. The transcript stays whole.")
                case e.CompactionFailed(error=error):
                    raise click.ClickException(f"The summary failed: {error.message}")
                case e.RunEnded(reason, error) if reason != "completed":
                    raise RunError(reason, error)
                case e.RunEnded():
                    break
                case _:
                    pass
    return say("There was nothing to summarise.")
