"""The parts of the outside world that a simulation replaces."""

import random
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

import attrs
import trio

from ..protocol.ids import Ids

T = TypeVar("T")


class Offload(Protocol):
    def __call__(self, work: Callable[[], T], /) -> Awaitable[T]: ...


def in_threads(count: int) -> Offload:
    """Run blocking work on threads of its own, so that no other kind of work can starve it."""
    limiter = trio.CapacityLimiter(count)

    def offload(work: Callable[[], T]) -> Awaitable[T]:
        return trio.to_thread.run_sync(work, limiter=limiter)

    return offload


@attrs.frozen
class Runtime:
    """`write` runs a transaction, `read` a query, and `blocking` any other slow call.

    `vfs` names the SQLite file system that stands in for the disk.
    """

    ids: Ids = attrs.Factory(Ids)
    write: Offload = attrs.Factory(lambda: in_threads(1))
    read: Offload = attrs.Factory(lambda: in_threads(4))
    blocking: Offload = attrs.Factory(lambda: in_threads(8))
    vfs: str | None = None

    @property
    def jitter(self) -> random.Random:
        return self.ids.rng

    def now_ms(self) -> int:
        return self.ids.now_ms()
