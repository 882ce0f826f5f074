"""One command's processes, from a start that is on record to an end that leaves none behind."""

import contextlib
import math
import os
import shutil
import subprocess
import time
from collections.abc import AsyncGenerator, Mapping
from pathlib import Path

import attrs
import trio

from ..contract import ToolError
from ..output import OutputLimits
from .capture import Capture
from .groups import STARTED_VARIABLE, GroupLedger, end_groups, members

COMMAND_BYTES_MAX = 128_000  # Linux refuses a single argument of 128 KiB.
READ_BYTES = 1 << 16
PIPE_BYTES_MAX = 1 << 20
POLL_S_MAX = 0.5

# The shell starts only once it is sent a line, and that is sent only once its group is on record.
# If the daemon is killed in between, the pipe closes and nothing has run.
_GATE = ("/bin/sh", "-c", 'read -r _ && exec "$@" </dev/null', "sh")

_NOBODY_IS_THERE = {
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "true",  # Accepts a prepared message, as of a merge, and aborts on an empty one.
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "TERM": "dumb",
}


@attrs.frozen
class Launch:
    """A command that can be started. Making one raises ToolError if it cannot."""

    command: str
    shell: str
    folder: Path
    env: Mapping[str, str] = attrs.field(repr=False)

    def __attrs_post_init__(self) -> None:
        if not self.command.strip():
            raise ToolError("The command is empty.")
        if "\0" in self.command:
            raise ToolError("A command cannot hold a NUL character. Use printf '\\0' to make one.")
        if len(self.command.encode()) > COMMAND_BYTES_MAX:
            raise ToolError(
                f"A command can have at most {COMMAND_BYTES_MAX:,} bytes. "
                "Write the long part to a file first."
            )


def find_shell(configured: str | None, env: Mapping[str, str]) -> str:
    folders = f"{env.get('PATH') or os.defpath}:{os.defpath}".split(":")
    # Through an entry such as `.`, a project could supply the shell itself.
    search_path = ":".join(filter(os.path.isabs, folders))
    found = shutil.which(os.path.expanduser(configured or "bash"), path=search_path)
    if configured and not found:
        raise ToolError(f"The shell {configured!r} was not found. Correct `shell` in the config.")
    return found or "/bin/sh"


class Running:
    """A started command. It has one owner at a time, who must `close` it."""

    def __init__(
        self, launch: Launch, shell: trio.Process, pipe: int, capture: Capture, ledger: GroupLedger
    ) -> None:
        self.command, self.capture = launch.command, capture
        self._shell, self._pipe, self._ledger = shell, pipe, ledger
        self._gone = False

    @classmethod
    async def start(cls, launch: Launch, limits: OutputLimits, ledger: GroupLedger) -> "Running":
        """If this raises or is cancelled, no process is left."""
        started = time.time()
        with contextlib.ExitStack() as descriptors:
            try:
                gate, opener = os.pipe()
                descriptors.callback(os.close, gate)
                descriptors.callback(os.close, opener)
                shell, pipe = await _spawn(launch, started, gate)
            except (OSError, ValueError) as error:
                raise ToolError(f"The command could not be started: {error}") from None
            running = cls(launch, shell, pipe, Capture(limits), ledger)
            try:
                await ledger.remember(shell.pid, started)
                await trio.lowlevel.checkpoint_if_cancelled()
                os.write(opener, b"\n")
            except BaseException:
                await running.close()
                raise
        return running

    @property
    def exit(self) -> int | None:
        """The shell's status once it has ended, with a signal as 128 plus its number."""
        code = self._shell.returncode
        return code if code is None or code >= 0 else 128 - code

    @contextlib.asynccontextmanager
    async def reading(self) -> AsyncGenerator[trio.Nursery]:
        """Capture output during a block. Tasks started in the given nursery end with it."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._pump, name="output")
            yield nursery
            nursery.cancel_scope.cancel()
        self._drain()

    async def wait_for_shell(self) -> None:
        await self._shell.wait()

    async def wait_for_rest(self, patience_s: float = math.inf) -> bool:
        """Wait for the processes that outlived the shell. Return whether they have all ended."""
        # They are not our children, so nothing tells us when they end.
        deadline, pause_s = trio.current_time() + patience_s, 0.005
        while await trio.to_thread.run_sync(members, self._shell.pid):
            if trio.current_time() >= deadline:
                return False
            await trio.sleep(pause_s)
            pause_s = min(pause_s * 2, POLL_S_MAX)
        self._gone = True
        return True

    async def close(self) -> None:
        """End whatever still runs, keep its last words, and strike it from the ledger."""
        # An interrupt must not leave processes behind. `end_groups` has its own deadline.
        with trio.CancelScope(shield=True), contextlib.ExitStack() as descriptors:
            descriptors.callback(os.close, self._pipe)
            if not self._gone:
                unqueued = trio.CapacityLimiter(1)  # Never wait behind other threads' work.
                await trio.to_thread.run_sync(end_groups, [self._shell.pid], limiter=unqueued)
                with trio.move_on_after(POLL_S_MAX):
                    await self._shell.wait()
            self._drain()
            await self.capture.save(even_if_short=not self.capture.fits)
            self._ledger.forget(self._shell.pid)

    async def _pump(self) -> None:
        while True:
            await trio.lowlevel.wait_readable(self._pipe)
            if not (chunk := os.read(self._pipe, READ_BYTES)):
                return
            self.capture.add(chunk)
            await self.capture.save()

    def _drain(self) -> None:
        """Take what is in the pipe now. A child may hold it open, so do not wait for its end."""
        with contextlib.suppress(BlockingIOError):
            self.capture.add(os.read(self._pipe, PIPE_BYTES_MAX))


async def _spawn(launch: Launch, started: float, gate: int) -> tuple[trio.Process, int]:
    """Start the gated shell in a session of its own, which has no terminal. Return its output."""
    pipe, output = os.pipe()
    try:
        os.set_blocking(pipe, False)
        env = {**launch.env, **_NOBODY_IS_THERE}
        env |= {"PWD": str(launch.folder), STARTED_VARIABLE: repr(started)}
        env.pop("CDPATH", None)  # It would send `cd` somewhere other than where rules judged.
        shell = await trio.lowlevel.open_process(
            [*_GATE, launch.shell, "-c", launch.command],
            stdin=gate,
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd=launch.folder,
            env=env,
            start_new_session=True,
        )
    except BaseException:
        os.close(pipe)
        raise
    finally:
        os.close(output)
    return shell, pipe
