"""The other ways in: the terminal UI, an editor, and a shell's Tab key."""

import os
import sys
from pathlib import Path
from typing import NoReturn

import click
import trio
from click.shell_completion import get_completion_class

from ...actors.client.client import Client
from .common import (
    SESSION_HELP,
    check_agent,
    connected,
    find_session,
    here,
    parse_model,
    session_argument,
)


def open_terminal_ui(
    directory: str | None, session_id: str | None, model: str | None, agent: str | None
) -> NoReturn:
    ref = parse_model(model)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("The terminal UI needs a terminal. Scripts use `greenroom run`.")
    if agent is not None:
        connected(check_agent)(agent, here())
    from ..tui.app import run_tui

    raise click.exceptions.Exit(
        run_tui(Path(directory or here().directory), session_id, ref, agent)
    )


@click.command(epilog=SESSION_HELP)
@session_argument
def attach(session: str | None) -> None:
    """Open a session in the terminal UI. Closing that leaves the session running."""
    info = connected(find_session)(session)
    open_terminal_ui(info.location.directory, info.id, None, None)


@click.command()
def acp() -> None:
    """Speak the Agent Client Protocol on stdin and stdout, for editors such as Zed."""
    connected(_serve_editor)()


async def _serve_editor(client: Client) -> None:
    from ..acp.bridge import serve_editor

    out, into = (trio.lowlevel.FdStream(os.dup(file.fileno())) for file in (sys.stdout, sys.stdin))
    async with trio.StapledStream(out, into) as stream:
        await serve_editor(client, stream)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options, session ids, models and agents.

    \b
      eval "$(greenroom completion bash)"    # in ~/.bashrc; zsh likewise
      greenroom completion fish | source     # in config.fish
    """
    script = get_completion_class(shell)
    assert script is not None
    click.echo(script(context.find_root().command, {}, "greenroom", "_GREENROOM_COMPLETE").source())
