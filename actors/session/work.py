"""The kinds of run that can fill a session's one slot, and how each ends."""

from collections.abc import Awaitable, Callable

import trio

from ...protocol import events as e
from ...protocol.errors import ServiceUnavailableError, SetupError
from ...protocol.text import well_formed
from ...protocol.values import ErrorInfo, TextContent
from ...tools.contract import ToolError
from ...tools.shell.bash import run_for_user
from .closing import stop_error
from .compaction import NothingToCompact, compact
from .footing import find_footing, reconcile_context
from .session import RunFailed, Session
from .workbench import command_env, output_limits, watching_files

Work = Callable[[Session], Awaitable[None]]


async def until_ended(session: Session, work: Work, scope: trio.CancelScope) -> e.RunEnded:
    """Do the work, which cancelling `scope` interrupts. Any other error is a bug, and rises."""
    with scope:
        try:
            await work(session)
        except RunFailed as failure:
            return e.RunEnded("failed", failure.info)
        except (SetupError, ServiceUnavailableError) as error:
            return e.RunEnded("failed", ErrorInfo("setup", well_formed(error.message)))
        return e.RunEnded("completed")
    return e.RunEnded(session.stopped_as)


async def compact_now(session: Session) -> None:
    session.compaction_wanted = False
    footing = await find_footing(session)
    reconcile_context(session, footing)
    try:
        await compact(session, footing, "manual", forced=True)
    except NothingToCompact as nothing:
        session.journal.record(e.Notice(str(nothing)))


async def run_shell(command: str, session: Session) -> None:
    """Run the user's own command. No rules apply, but revert covers it."""
    kernel, journal = session.kernel, session.journal
    setup = await kernel.locations.setup(session.view.state.info.location.directory, for_step=False)
    source = e.CallRef(session.new_message_id(), kernel.runtime.ids.new("tool"))
    so_far = ""

    def show(text: str) -> None:
        nonlocal so_far
        so_far = text
        journal.record(e.ToolProgress(source.message_id, source.call_id, {}, (TextContent(text),)))

    journal.record(e.ShellStarted(source.message_id, source.call_id, command))
    output = None
    try:
        await journal.flush()
        async with watching_files(session, setup, source, {}):
            output = await run_for_user(
                command,
                place=setup.place,
                config=setup.config,
                env=command_env(session, setup.config),
                output=output_limits(session, setup.config),
                jobs=session.jobs,
                on_progress=show,
            )
    except* ToolError as errors:
        output = str(errors.exceptions[0])
    finally:
        if output is None:
            output = f"{so_far}\n{stop_error(session.stopped_as).message}".lstrip()
        journal.record(e.ShellEnded(source.message_id, source.call_id, well_formed(output)))
