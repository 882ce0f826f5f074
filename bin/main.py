"""The `greenroom` command. It imports only the one subcommand that is called for."""

import gc
import importlib
import io
import os
import sys
import warnings
from typing import Any, NoReturn, cast

import click

from ..protocol.version import VERSION
from .terminal import printable

EXIT_FAILED, EXIT_INTERRUPTED = 1, 130

# For each heading of the help: a command's name, its module in `commands`, and its summary.
_SECTIONS = {
    "Work": (
        ("run", "run", "Send a prompt and print the answer."),
        ("attach", "interfaces", "Open a session in the terminal UI."),
        ("send", "steering", "Steer a session, or queue a prompt for it."),
        ("wait", "steering", "Wait until a session is idle."),
        ("interrupt", "steering", "End a session's run."),
        ("demo", "demo", "Watch a scripted session; needs no key."),
    ),
    "Sessions": (
        ("sessions", "history", "List sessions."),
        ("show", "history", "Print a session's transcript."),
        ("search", "history", "Search the messages of all sessions."),
        ("export", "history", "Write a session as Markdown or JSON."),
        ("usage", "usage", "Add up tokens and cost."),
        ("diff", "changes", "Show what a session changed."),
        ("undo", "changes", "Take back a prompt and its file changes."),
        ("redo", "changes", "Bring back what was undone."),
        ("recover", "changes", "Print a file that an undo overwrote."),
        ("compact", "steering", "Summarise a session's history now."),
        ("fork", "changes", "Copy a session's history into a new one."),
        ("delete", "changes", "Erase sessions."),
    ),
    "Set-up": (
        ("models", "project", "List the models that you can use."),
        ("permissions", "project", "List or remove what 'always' has allowed."),
        ("trust", "project", "Review and trust a project's config."),
        ("doctor", "doctor", "Check the set-up and the database."),
        ("completion", "interfaces", "Print a shell's completion script."),
    ),
    "Daemon": (
        ("serve", "serve", "Run the daemon in the foreground."),
        ("status", "daemon", "Show whether it runs, and what it is doing."),
        ("stop", "daemon", "Stop it in order."),
        ("logs", "logs", "Print its log."),
        ("acp", "interfaces", "Serve an editor over the Agent Client Protocol."),
    ),
}
_MODULES = {name: module for rows in _SECTIONS.values() for name, module, _ in rows}


def _load(name: str) -> click.Command:
    """Imports make many objects and no garbage, so the collector neither runs nor sees them."""
    gc.disable()
    try:
        return getattr(importlib.import_module(f".commands.{_MODULES[name]}", __package__), name)
    finally:
        gc.freeze()
        gc.enable()


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in _MODULES else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] == "help":
            self.main([*args[1:], "--help"], ctx.info_name, standalone_mode=False)
            ctx.exit()
        if args[0] not in _MODULES and not args[0].startswith("-") and not ctx.resilient_parsing:
            import difflib

            near = difflib.get_close_matches(args[0], _MODULES, 1)
            hint = f"Did you mean {near[0]!r}?" if near else "A prompt goes after `run`."
            ctx.fail(f"There is no command {args[0]!r}. {hint}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for heading, rows in _SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary) for name, _, summary in rows])


@click.group(
    cls=_LazyGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option("-m", "--model", metavar="PROVIDER/MODEL", help="The terminal UI's model.")
@click.option("-a", "--agent", metavar="NAME", help="The terminal UI's agent.")
@click.version_option(VERSION, message="greenroom %(version)s")
@click.pass_context
def greenroom(context: click.Context, model: str | None, agent: str | None) -> None:
    """Run coding-agent sessions in a local daemon that never loses a prompt.

    With no command, open the terminal UI in this folder.
    """
    if context.invoked_subcommand is None:
        from .commands.interfaces import open_terminal_ui

        open_terminal_ui(None, None, model, agent)
    elif model or agent:
        raise click.UsageError(f"Put options after the command: {context.invoked_subcommand} …")


def main() -> NoReturn:
    gc.set_threshold(20_000)  # The terminal UI has far more to import after its command.
    warnings.formatwarning = _format_warning
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # The caller closed it, as `<&-` does.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 (lasts as the process does)
    # A file or a pipe gets UTF-8. A terminal gets what it can show, and the rest spelt out.
    stdout = cast("io.TextIOWrapper", sys.stdout)
    stdout.reconfigure(encoding=None if stdout.isatty() else "utf-8", errors="backslashreplace")
    status = execute(sys.argv[1:])
    gc.freeze()  # Spares the interpreter a last walk over everything.
    sys.exit(status)


def execute(arguments: list[str]) -> int:
    """Run a command line and return its exit status. Whatever goes wrong is told in one line."""
    try:
        status = greenroom.main(arguments, "greenroom", standalone_mode=False)
        sys.stdout.flush()
    except (click.Abort, KeyboardInterrupt):
        status = EXIT_INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = EXIT_FAILED
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "greenroom"
        status = _complain(f"{error.format_message()} See `{path} --help`.", error.exit_code)
    except Exception as error:  # Even a bug gets one line, unless its traceback is asked for.
        if os.environ.get("GREENROOM_DEBUG"):
            raise
        status = _complain(_explain(error), EXIT_FAILED)
    return status or 0


def _explain(error: Exception) -> str:
    from ..protocol.errors import GreenroomError  # Too slow an import for `--help`.

    if isinstance(error, click.ClickException | GreenroomError | OSError):
        return str(error)
    return f"This is a bug: {error!r}. GREENROOM_DEBUG=1 shows where."


def _complain(message: str, status: int) -> int:
    click.echo(f"greenroom: {printable(' '.join(message.split()))}", err=True)
    return status


def _format_warning(message: Warning | str, *_: Any, **__: Any) -> str:
    return f"greenroom: {printable(str(message))}\n"


if __name__ == "__main__":
    main()
