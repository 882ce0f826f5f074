"""Timing pieces of work in a daemon whose event loop is watched."""

import contextlib
import sys
import time
from collections import defaultdict

import attrs
import trio

from . import probe
from .daemons import Greenroom


@attrs.frozen
class Lap:
    ms: float
    stall_ms: float


class Watched(Greenroom):
    """With `by_cpu`, laps count the daemon's time on a core, which a busy machine changes less."""

    def __init__(self, protocol="chat", by_cpu=False):
        super().__init__(protocol=protocol)
        self.by_cpu, self.laps = by_cpu, defaultdict(list)

    def configure(self):
        (file := self.root / "stalls").write_bytes(bytes(probe.FILE_BYTES))
        self._stalls = probe.open_stalls(file)
        _, *arguments = super().configure()
        return [sys.executable, "-P", probe.__file__, str(file), *arguments, "--http-port", "0"]

    @contextlib.asynccontextmanager
    async def lap(self, row, column="WebSocket"):
        self._stalls[0] = self._stalls[1] = 0
        began = self._clock()
        yield
        took = self._clock() - began
        await trio.sleep(probe.TICK_S)  # A stall is noted when it ends.
        self.laps[row, column].append(Lap(took * 1000, self._stalls[self.by_cpu] * 1000))

    async def timed_turn(self, row, *steps, column="WebSocket", session=None, text="Go on."):
        session = session or await self.create()
        replies = [self.model.reply(*parts) for parts in (*steps, ["Done."])]
        async with self.lap(row, column):
            await self.play(session, replies, text)
        return session

    def _clock(self):
        if not self.by_cpu:
            return time.perf_counter()
        return time.clock_gettime(~self.process.pid << 3 | 2)  # Linux's clock_getcpuclockid.
