"""Looking at the daemon and stopping it. Neither command starts one."""

import os
from collections.abc import Iterator
from contextlib import suppress

import click
import trio

from ...actors.client.client import Client, connect
from ...actors.client.errors import AnswerLostError
from ...actors.client.launch import POLL_S, find_daemon, is_held
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.errors import SessionNotFoundError
from ...protocol.home import Home, ServerInfo
from ...protocol.results import TaskNode
from ...protocol.text import headline
from ..output import print_json, say, short_id, since
from .common import PATIENCE_S, connected, json_option
from .history import state_of

STOP_TIMEOUT_S = 15  # Three times what an orderly stop is allowed.


@click.command()
@click.option("--tree", is_flag=True, help="Add the live task tree, with mail and restarts.")
@json_option
def status(tree: bool, as_json: bool) -> None:
    """Show whether the daemon runs, and which sessions are busy. Exits with 1 if it does not."""
    server = find_daemon(Home.find(os.environ))
    if server is None:
        print_json({"running": False}) if as_json else say("The daemon is not running.")
        raise click.exceptions.Exit(1)
    connected(_report, start=False)(server, tree, as_json)


async def _report(client: Client, server: ServerInfo, tree: bool, as_json: bool) -> None:
    daemon = (await client.call(ops.INSPECT, p.Nothing())).data
    active = (await client.call(ops.ACTIVE, p.Nothing())).data
    if as_json:
        address = {"url": server.url, "httpUrl": server.http_url}
        facts = {"pid": daemon.pid, "version": daemon.version, "started": daemon.started}
        tasks = {"tree": daemon.tree} if tree else {}
        print_json({"running": True, **address, **facts, "active": active, **tasks})
        return
    urls = " and ".join(filter(None, (server.url, server.http_url)))
    say(f"greenroom {daemon.version} on {urls}, pid {daemon.pid}, up {since(daemon.started)}")
    for session_id, running in active.items():
        with suppress(SessionNotFoundError):  # Deleted just now.
            title = (await client.call(ops.GET, p.InSession(session_id))).data.title
            say(f"{short_id(session_id)}  {state_of(running):<7}  {headline(title, 50)}")
    if not active:
        say("No session is running.")
    if tree:
        say("\n".join(("", *tree_lines(daemon.tree))))


def tree_lines(node: TaskNode) -> Iterator[str]:
    counts = {"mail": node.mail, "restarts": node.restarts}
    notes = ", ".join(f"{name} {count}" for name, count in counts.items() if count is not None)
    yield f"{node.name}  ({notes})" if notes else node.name
    for number, child in enumerate(node.children, 1):
        branch, trunk = ("└─ ", "   ") if number == len(node.children) else ("├─ ", "│  ")
        for index, line in enumerate(tree_lines(child)):
            yield (trunk if index else branch) + line


@click.command()
def stop() -> None:
    """Stop the daemon in order. Runs end as interrupted, and waiting prompts are kept."""
    home = Home.find(os.environ)
    if server := find_daemon(home):
        trio.run(_stop, home, server)
    say("Stopped." if server else "The daemon is not running.")


async def _stop(home: Home, server: ServerInfo) -> None:
    with trio.move_on_after(STOP_TIMEOUT_S):
        async with connect(home, start=False, patience_s=PATIENCE_S) as client:
            with suppress(AnswerLostError):  # It may hang up before it answers.
                await client.call(ops.STOP, p.Nothing())
        # Another process is what we wait for, and a successor may take the lock at once.
        while is_held(home) and find_daemon(home) in (None, server):  # noqa: ASYNC110
            await trio.sleep(POLL_S)
        return
    raise click.ClickException(
        f"The daemon (pid {server.pid}) has not stopped after {STOP_TIMEOUT_S} s. "
        "`greenroom logs` may say why."
    )
