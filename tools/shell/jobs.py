"""A session's background commands. Each is a task in the session's nursery, and ends with it."""

from collections.abc import Callable

import attrs
import trio

from ...protocol.errors import NotFoundError
from ...protocol.ids import Ids
from ...protocol.text import headline
from ...protocol.values import JobInfo
from .groups import GroupLedger
from .process import Running

RUNNING_MAX = 32
ENDED_KEPT = 32


@attrs.define
class _Job:
    info: JobInfo
    running: Running
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    ended: trio.Event = attrs.Factory(trio.Event)
    tell_model: bool = True
    readers: int = 0


class Jobs:
    """`on_ended` gets a note for the model when a job ends, unless its own call sees that."""

    def __init__(
        self,
        nursery: trio.Nursery,
        ids: Ids,
        ledger: GroupLedger,
        on_ended: Callable[[str], None],
    ) -> None:
        self.ledger = ledger
        self._nursery, self._ids, self._on_ended = nursery, ids, on_ended
        self._jobs: dict[str, _Job] = {}

    @property
    def busy(self) -> bool:
        return self._running_count() > 0

    @property
    def full(self) -> bool:
        return self._running_count() >= RUNNING_MAX

    def list(self) -> tuple[JobInfo, ...]:
        return tuple(job.info for job in self._jobs.values())

    def adopt(self, running: Running) -> JobInfo:
        """Become the owner of a started command."""
        path = str(running.capture.saved.path)
        info = JobInfo(self._ids.new("job"), running.command, "running", self._ids.now_ms(), path)
        job = _Job(info, running)
        self._nursery.start_soon(self._see_out, job, name=f"job:{info.id}")
        for old in [old for old in self.list() if old.status != "running"][:-ENDED_KEPT]:
            del self._jobs[old.id]
        self._jobs[info.id] = job
        return info

    async def read(self, id: str, wait_s: float = 0) -> tuple[JobInfo, str]:
        """Return a job's state and its output since the last read, first waiting for its end."""
        job = self._find(id)
        job.readers += 1
        try:
            with trio.move_on_after(wait_s):
                await job.ended.wait()
        finally:
            job.readers -= 1
        return job.info, job.running.capture.take(final=job.ended.is_set())

    async def stop(self, id: str, *, tell_model: bool = True) -> None:
        """Return once all of the job's processes have ended. Cancelling does not spare them."""
        job = self._find(id)
        job.tell_model = tell_model
        job.scope.cancel()
        await job.ended.wait()

    def stop_all(self) -> None:
        """Have every job end, with no note for the model."""
        for job in self._jobs.values():
            job.tell_model = False
            job.scope.cancel()

    async def _see_out(self, job: _Job) -> None:
        running, finished = job.running, False
        try:
            with job.scope:
                await running.capture.save(even_if_short=True)
                async with running.reading():
                    await running.wait_for_shell()
                    finished = await running.wait_for_rest()
        finally:
            try:
                await running.close()
            finally:
                status = "exited" if finished else "stopped"
                job.info = attrs.evolve(job.info, status=status, exit=running.exit)
                job.ended.set()
        if job.tell_model and not job.readers:
            self._on_ended(f"Background {describe(job.info)}. The job tool reads its output.")

    def _running_count(self) -> int:
        return sum(not job.ended.is_set() for job in self._jobs.values())

    def _find(self, id: str) -> _Job:
        if id not in self._jobs:
            known = ", ".join(self._jobs) or "none"
            raise NotFoundError(f"There is no job {headline(id)!r}. This session's jobs: {known}.")
        return self._jobs[id]


def describe(job: JobInfo) -> str:
    state = {"running": "is running", "stopped": "was stopped"}.get(job.status)
    return f"job {job.id} (`{headline(job.command)}`) {state or f'exited with code {job.exit}'}"
