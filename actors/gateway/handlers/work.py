"""Starting, stopping, awaiting and undoing a session's work."""

from ....protocol import operations as ops
from ....protocol import params as p
from ....protocol.results import Data, Outcome
from ....protocol.values import FileDiff, JobInfo, RevertState
from ...session import mail, revert
from .caller import Caller, handles


@handles(ops.RESUME)
async def resume(caller: Caller, request: p.WithEnv) -> None:
    await caller.kernel.ask(request.session_id, mail.Resume(request.env))


@handles(ops.COMPACT)
async def compact(caller: Caller, request: p.WithEnv) -> None:
    await caller.kernel.ask(request.session_id, mail.Compact(request.env))


@handles(ops.SHELL)
async def shell(caller: Caller, request: p.RunShell) -> None:
    await caller.kernel.ask(request.session_id, mail.Shell(request.command, request.env))


@handles(ops.INTERRUPT)
async def interrupt(caller: Caller, request: p.InSession) -> None:
    await caller.kernel.ask(request.session_id, mail.Interrupt())


@handles(ops.WAIT)
async def wait(caller: Caller, request: p.InSession) -> Data[Outcome]:
    waiting = mail.Wait()
    caller.kernel.sessions.post(request.session_id, waiting)
    caller.step_aside()
    return Data(await waiting.reply.wait())


@handles(ops.JOBS)
async def jobs(caller: Caller, request: p.InSession) -> Data[tuple[JobInfo, ...]]:
    return Data(await caller.kernel.ask(request.session_id, mail.ListJobs()))


@handles(ops.JOB_STOP)
async def stop_job(caller: Caller, request: p.OneJob) -> None:
    await caller.kernel.ask(request.session_id, mail.StopJob(request.job_id))


@handles(ops.DIFF)
async def diff(caller: Caller, request: p.InSession) -> Data[tuple[FileDiff, ...]]:
    return Data(await revert.diff(caller.kernel, request.session_id))


@handles(ops.REVERT_STAGE)
async def stage_revert(caller: Caller, request: p.StageRevert) -> Data[RevertState]:
    return Data(await caller.kernel.ask(request.session_id, mail.StageRevert(request)))


@handles(ops.REVERT_CLEAR)
async def clear_revert(caller: Caller, request: p.InSession) -> None:
    await caller.kernel.ask(request.session_id, mail.ClearRevert())


@handles(ops.REVERT_COMMIT)
async def commit_revert(caller: Caller, request: p.InSession) -> None:
    await caller.kernel.ask(request.session_id, mail.CommitRevert())
