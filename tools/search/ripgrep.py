"""Finds and runs ripgrep."""

import functools
import os
import shutil
import subprocess
import sysconfig
from collections.abc import Awaitable, Callable, Sequence

import trio

from ...protocol.errors import SetupError

Take = Callable[[list[str]], Awaitable[None]]

LISTING = ("--files", "--null")
_ALWAYS = ("--no-config", "--no-messages", "--no-ignore-messages", "--hidden", "--glob=!.git")
_BATCH_BYTES = 1 << 16
_GATHER_S = 0.003
_COMPLAINT_BYTES_MAX = 2_000


@functools.cache
def ripgrep_path() -> str:
    """Prefer the copy that was installed with greenroom, whose folder may be off PATH."""
    path = shutil.which("rg", path=sysconfig.get_path("scripts")) or shutil.which("rg")
    if path is None:
        raise SetupError("ripgrep (rg) was not found. Install it, or install greenroom again.")
    return path


async def run_ripgrep(options: Sequence[str], path: str, take: Take) -> str | None:
    """Search an absolute path, and give `take` the output in batches, split at each NUL.

    Hidden files are included; ignored ones, links and `.git` are not. Give values as
    `--option=value`, so that none can be taken for an option. Returns ripgrep's complaint if it
    refused to search. Cancelling kills it.
    """
    process = await trio.lowlevel.open_process(
        [ripgrep_path(), *_ALWAYS, *options, "--", path],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd="/",  # The daemon's own directory may be gone.
    )
    assert process.stdout
    assert process.stderr
    complaint = bytearray()

    async def hear_complaints(stream: trio.abc.ReceiveStream) -> None:
        async for data in stream:
            complaint.extend(data[: _COMPLAINT_BYTES_MAX - len(complaint)])

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(hear_complaints, process.stderr)
            await _pump(process, process.stdout, take)
        status = await process.wait()
    finally:
        process.kill()
        # Shielded so that no zombie or pipe is left; bounded, as a dead disk can outlast SIGKILL.
        with trio.move_on_after(1, shield=True):
            await process.stdout.aclose()
            await process.stderr.aclose()
            await process.wait()
    if status < 0:
        return f"ripgrep was ended by signal {-status}"
    # Status 2 with nothing said means only that some file could not be opened.
    return complaint.decode(errors="replace").strip() or None if status == 2 else None


async def _pump(process: trio.Process, stream: trio.abc.ReceiveStream, take: Take) -> None:
    pending = bytearray()
    while data := await stream.receive_some(_BATCH_BYTES):
        pending += data
        if len(pending) >= _BATCH_BYTES and (end := pending.rfind(b"\0") + 1):
            await take(os.fsdecode(bytes(pending[: end - 1])).split("\0"))
            del pending[:end]
        if len(data) < _BATCH_BYTES // 4:
            # ripgrep writes once for each file. Waking for each write would double its time.
            with trio.move_on_after(_GATHER_S):
                await process.wait()
    if pending:
        await take(os.fsdecode(bytes(pending)).removesuffix("\0").split("\0"))
