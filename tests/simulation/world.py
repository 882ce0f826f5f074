"""The clock, the dice and the disk, and one daemon after another on top of them."""

import contextlib
import itertools
import math
import random
from collections import Counter

import apsw
import attrs
import trio

from greenroom.actors.kernel import open_kernel
from greenroom.actors.location.context import ContextSource
from greenroom.actors.runtime import Runtime
from greenroom.protocol.errors import StorageError
from greenroom.protocol.ids import Ids
from support.invariants import Broken

from .disk import Disk
from .history import Activity, History
from .model import Model
from .tools import work_tool

EPOCH_MS = 1_800_000_000_000
ENDINGS = ("kill", "power cut", "stop")
DISK_FAULTS = ("full", "write", "sync")
LONG_S = 700  # Longer than a crash counts as recent.
STOP_DEADLINE_S = 5


class World:
    """Every choice comes from `rng`. Each seed also picks which kinds of trouble it has."""

    def __init__(self, seed, home, project):
        self.rng = rng = random.Random(seed)
        self.home, self.project = home, project
        self.history, self.trace, self.tally, self.broken = History(), [], Counter(), []
        self.disk = Disk(self._on_disk_access)
        self.life, self.calm = None, False
        self.window = rng.choice((3_000, 6_000, 200_000))
        self.trouble = rng.choice((0, 0.05, 0.2))  # How often a model or a tool misbehaves.
        self._latencies_s = rng.choice(((0,), (0, 0, 0.002), (0, 0.002, 0.002, 0.02, 0.2)))
        self._faults = rng.sample(ENDINGS + DISK_FAULTS, rng.randint(1, 6))
        self._faults_left = rng.choice((0, 1, 2, 3, 3, 6))
        self._moments_to_fault = rng.randint(1, 300)
        self._healed_s = -math.inf
        self._marks = itertools.count(1)
        self._up = trio.Event()

    def now_ms(self):
        return EPOCH_MS + int(trio.current_time() * 1000)

    def chance(self, probability):
        return self.rng.random() < probability

    def misbehaves(self):
        return not self.calm and self.chance(self.trouble)

    def new_mark(self):
        return f"#{next(self._marks)}"

    def filler(self):
        return " la" * self.rng.choice((0, 0, 0, 30, 300))

    def note(self, *what):
        self.trace.append((trio.current_time(), *what))

    def require(self, condition, invariant, complaint):
        """A failure is kept, not raised, since the kernel would contain it like any other."""
        if not condition:
            self.note("BROKEN", complaint)
            self.broken.append(Broken(invariant, complaint))

    async def daemon(self):
        """Return the life of a daemon that is up."""
        while not (self.life and self.life.kernel and not self.life.dead):
            await self._up.wait()
        return self.life

    # Faults come after a number of moments, not of seconds, so they land where work is densest.

    def moment(self):
        if self.disk.fault and trio.current_time() > self._healed_s:
            self.disk.fault = None
        self._moments_to_fault -= 1
        if self._moments_to_fault <= 0 and self._faults_left and not self.calm:
            self._faults_left -= 1
            self._moments_to_fault = self.rng.randint(1, self.rng.choice((10, 60, 300)))
            self._strike(self.rng.choice(self._faults))

    def disk_failed_lately(self):
        return trio.current_time() < self._healed_s + 30

    def _on_disk_access(self, kind):
        if kind == "sync" or self.disk.fault or self.chance(0.05):
            self.moment()

    def _strike(self, fault):
        self.note("FAULT", fault)
        self.tally[fault] += 1
        if fault in ENDINGS:
            self.life.end(fault)
        else:
            self.disk.fault = fault
            self._healed_s = trio.current_time() + self.rng.choice((0, 0.01, 1, 8))

    async def offload(self, work):
        """Stands in for a thread: others run before and after, and it cannot be cancelled."""
        await trio.lowlevel.checkpoint_if_cancelled()
        await self._take_time()
        try:
            return work()
        finally:
            await self._take_time()

    async def _take_time(self):
        self.moment()
        if delay_s := self.rng.choice(self._latencies_s):
            with trio.CancelScope(shield=True):
                await trio.sleep(delay_s)
        else:
            await trio.lowlevel.cancel_shielded_checkpoint()

    async def run_daemons(self):
        """Start a daemon again each time that one ends, until one is stopped in calm."""
        while True:
            self.life, began_s = (life := Life(self)), trio.current_time()
            try:
                await self._run_daemon(life)
            except* (StorageError, apsw.Error):  # apsw raises what SQLite ignores when closing.
                is_early = life.kernel and not life.ending
                if is_early or not (life.dead or self._healed_s >= began_s):
                    raise
            life.end("refused to start")
            life.dead = True
            self.disk.restore(self.home.database)
            if life.ending == "last stop":
                return
            await trio.sleep(self.rng.choice((0, 0.1, 0.1, 5, 5, 100, LONG_S)))

    async def _run_daemon(self, life):
        ids = Ids(self.now_ms, random.Random(self.rng.random()))
        runtime = Runtime(ids, self.offload, self.offload, self.offload, self.disk.name)
        weather = ContextSource("weather", lambda _: f"It is minute {self.now_ms() // 60_000}.")
        parts = {"models": Model(self, life), "tools": [work_tool(self, life)]}
        async with (
            open_kernel(self.home, runtime=runtime, sources=[weather], **parts) as kernel,
            trio.open_nursery() as connections,
        ):
            self.note("daemon up")
            life.kernel, life.connections = kernel, connections
            self._up.set()
            self._up = trio.Event()
            await life.ended.wait()
            if not life.dead:
                with trio.move_on_after(STOP_DEADLINE_S) as deadline:
                    await kernel.sessions.stop()
                self.require(not deadline.cancelled_caught, 7, "a stop took over 5 s")
            life.dead = True
            connections.cancel_scope.cancel()
        self.note("daemon down")


@attrs.define
class Life:
    """One daemon. Once it is `dead`, nothing that its tasks still do reaches anything."""

    world: World
    kernel: object = None
    connections: trio.Nursery | None = None
    ending: str | None = None
    dead: bool = False
    ended: trio.Event = attrs.Factory(trio.Event)
    _busy: list = attrs.Factory(list)

    def end(self, how):
        world = self.world
        if self.dead:
            return
        if not self.ending:
            world.history.outages_ms.append(world.now_ms())
        self.ending = how
        self.ended.set()
        if how in ("kill", "power cut"):
            self.dead = True
            loss = world.rng.choice((0.1, 0.5, 1))
            world.disk.cut((lambda: world.chance(loss)) if how == "power cut" else None)
            for activity in self._busy:
                activity.ended_ms = activity.ended_ms or world.now_ms()

    async def unless_dead(self):
        self.world.moment()
        if self.dead:
            await trio.sleep_forever()

    @contextlib.contextmanager
    def activity(self, session_id):
        activity = Activity(session_id, self.world.now_ms())
        self._busy.append(activity)
        try:
            yield activity
        finally:
            activity.ended_ms = activity.ended_ms or self.world.now_ms()

    def learn_parents(self):
        select = "SELECT id, parent_id FROM session WHERE parent_id IS NOT NULL ORDER BY rowid"
        self.world.history.parents.update(self.kernel.store.peek(lambda db: [*db.execute(select)]))

    def begin_tool(self, mark, activity):
        """A tool is about to take effect, in the daemon or in the client that lent it."""
        world, history, session_id = self.world, self.world.history, activity.session_id
        world.note("tool runs", session_id, mark)
        world.require(mark not in history.tool_runs, 5, f"the call {mark} ran twice")
        history.tool_runs[mark] = activity
        select = (
            "SELECT 1 FROM event WHERE session_id = ? AND type LIKE '%.called' AND instr(json,?)"
        )
        found = self.kernel.store.peek(
            lambda db: db.execute(select, (session_id, f'"{mark}"'.encode())).get
        )
        world.require(found or history.is_doomed(session_id), 5, f"{mark} ran before its commit")
