"""The `bash` and `job` tools, and the user's own commands."""

from collections.abc import Callable, Mapping
from typing import Literal

import attrs
import trio

from ...protocol.codec import JsonObject
from ...protocol.config import Config
from ...protocol.errors import NotFoundError
from ..contract import Call, Result, ToolError, described, tool
from ..output import OutputLimits
from ..permissions.paths import folder_accesses
from ..permissions.policy import Access
from ..place import Place
from .capture import Capture
from .jobs import RUNNING_MAX, Jobs, describe
from .process import Launch, Running, find_shell

TIMEOUT_MS, TIMEOUT_MS_MAX = 120_000, 600_000
PROGRESS_EVERY_S = 0.1
STRAGGLERS_S = 0.05  # A process substitution ends just after its shell, and is no job.


@attrs.frozen
class BashInput:
    command: str
    workdir: str | None = None
    timeout: int = described(f"ms; default {TIMEOUT_MS}, max {TIMEOUT_MS_MAX}", TIMEOUT_MS)
    background: bool = described("Return at once, as a job with no timeout", False)


@attrs.frozen
class JobInput:
    action: Literal["list", "read", "stop"]
    id: str | None = None
    wait: int = described("ms that read waits for the job to end", 0)


@tool(BashInput, authorises_itself=True)
async def bash(input: BashInput, call: Call) -> Result:
    """Run a command in a new shell with no stdin. Returns stdout and stderr, cut if long."""
    if input.timeout <= 0:
        raise ToolError(f"timeout is in milliseconds, from 1 to {TIMEOUT_MS_MAX}.")
    launch, accesses = await trio.to_thread.run_sync(_prepare, input, call, abandon_on_cancel=True)
    await call.host.authorise(*accesses)
    call.host.visit(launch.folder)
    timeout_ms = min(input.timeout, TIMEOUT_MS_MAX)
    async with call.host.watching_files():
        if input.background:
            return await _in_background(launch, call.output, call.jobs)
        return await _run(launch, timeout_ms, call.output, call.jobs, call.host.report_progress)


@tool(JobInput)
async def job(input: JobInput, call: Call) -> Result:
    """List background jobs, read one's new output, or stop one."""
    if input.action == "list":
        return Result("\n".join(map(describe, call.jobs.list())) or "There are no jobs.")
    if input.id is None:
        raise ToolError(f"{input.action} needs the job's id. The list action shows them.")
    try:
        if input.action == "stop":
            await call.jobs.stop(input.id, tell_model=False)
        info, output = await call.jobs.read(
            input.id, min(max(input.wait, 0), TIMEOUT_MS_MAX) / 1000
        )
    except NotFoundError as error:
        raise ToolError(error.message) from None
    text = _with_status(output or "(no new output)", describe(info))
    return Result(text, {"id": info.id, "status": info.status, "exit": info.exit})


async def run_for_user(
    command: str,
    *,
    place: Place,
    config: Config,
    env: Mapping[str, str],
    output: OutputLimits,
    jobs: Jobs,
    on_progress: Callable[[str], None],
) -> str:
    """Run the user's own command, under no rules and until it ends or is cancelled."""
    launch = Launch(command, find_shell(config.shell, env), place.directory, env)
    return (await _run(launch, None, output, jobs, on_progress)).text


def _prepare(input: BashInput, call: Call) -> tuple[Launch, list[Access]]:
    from .accesses import accesses_of  # The parser is loaded on first need, off the event loop.

    folder, going_there = folder_accesses(call.place, input.workdir or ".")
    launch = Launch(input.command, find_shell(call.config.shell, call.env), folder, call.env)
    if not folder.is_dir():
        raise ToolError(f"There is no folder {folder} to run in. Create it, or change workdir.")
    return launch, [*going_there, *accesses_of(launch, call.policy)]


async def _in_background(launch: Launch, limits: OutputLimits, jobs: Jobs) -> Result:
    if jobs.full:
        raise ToolError(f"{RUNNING_MAX} jobs are running, which is the limit. Stop one first.")
    info = jobs.adopt(await Running.start(launch, limits, jobs.ledger))
    return Result(f"Started job {info.id}. You will be told when it ends.", {"job": info.id})


async def _run(
    launch: Launch,
    timeout_ms: int | None,
    limits: OutputLimits,
    jobs: Jobs,
    on_progress: Callable[[str], None],
) -> Result:
    """Run a command until its shell ends. Whatever outlives that becomes a job."""
    running = await Running.start(launch, limits, jobs.ledger)
    capture, job_id, lingers, has_result = running.capture, None, False, False
    try:
        async with running.reading() as nursery:
            nursery.start_soon(_report, capture, on_progress, name="progress")
            with trio.move_on_after(timeout_ms / 1000 if timeout_ms else float("inf")) as timer:
                await running.wait_for_shell()
            lingers = not timer.cancelled_caught and not await running.wait_for_rest(STRAGGLERS_S)
        if lingers and not jobs.full:
            await capture.save(even_if_short=True)
            job_id = jobs.adopt(running).id
        has_result = True
    finally:
        if job_id is None:
            await running.close()
        if not has_result and capture.total_bytes:
            on_progress(capture.recent)  # This is all that an interrupted command leaves to show.

    truncated = not capture.fits
    structured: JsonObject = {"exit": running.exit, "truncated": truncated}
    status = f"exit code {running.exit}"
    if timer.cancelled_caught:
        structured = {"timeout": True, "truncated": truncated}
        status = f"stopped at its timeout of {timeout_ms} ms; raise timeout, or use background"
    elif job_id:
        structured["job"] = job_id
        status += f"; what it left running is now job {job_id}"
    elif lingers:
        status += f"; what it left running was ended, as {RUNNING_MAX} jobs are running already"
    text = _with_status(capture.take(final=job_id is None) or "(no output)", status)
    saved = capture.saved
    return Result(text, structured, (), saved.path if truncated and saved.size else None)


async def _report(capture: Capture, on_progress: Callable[[str], None]) -> None:
    reported_bytes = 0
    while True:
        await trio.sleep(PROGRESS_EVERY_S)
        if capture.total_bytes != reported_bytes:
            reported_bytes = capture.total_bytes
            on_progress(capture.recent)


def _with_status(output: str, status: str) -> str:
    lines = output.removesuffix("\n")
    return f"{lines}\n[{status}]"
