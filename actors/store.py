"""The store actor: the only writer of the database.

It drains its mailbox into one transaction, so the busier the daemon, the less a write costs.
"""

import functools
from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar, assert_never

import attrs
import trio

from ..protocol.errors import ServiceUnavailableError
from ..store import log
from ..store.database import Database, Work
from .feed import Feed, News
from .kit.mailbox import Mailbox, Request
from .runtime import Runtime

T = TypeVar("T")

# A session has at most one Append waiting, so only this many busy sessions could fill it.
MAILBOX_CAPACITY = 65_536


@attrs.define(eq=False)
class Append:
    """A session's next events. The session goes on adding to them until the store takes them.

    `news` is the durable events in `changes` with the deltas between them, in order.
    """

    changes: log.Changes
    location: bytes
    ancestors: tuple[str, ...]
    on_settled: Callable[["Append", Exception | None], None]
    news: list[News] = attrs.Factory(list[News])
    taken: bool = False
    settled: trio.Event = attrs.Factory(trio.Event)


@attrs.frozen
class Write(Request[T], Generic[T]):
    work: Work[T]


@attrs.frozen
class BetweenCommits(Request[T], Generic[T]):
    """Calls `look` at a moment when all that is committed has also been published."""

    look: Callable[[], T]


class Store:
    def __init__(self, database: Database, runtime: Runtime) -> None:
        self.feed = Feed()
        self.owner_id = runtime.ids.new("own")
        self.mailbox = Mailbox[Append | Write[Any] | BetweenCommits[Any]]("store", MAILBOX_CAPACITY)
        self._database, self._runtime = database, runtime

    def peek(self, query: Work[T]) -> T:
        """Run a lookup by key, here and now."""
        return self._database.peek(query)

    async def read(self, query: Work[T]) -> T:
        """Run a query off the event loop. It never holds up a write."""
        return await self._runtime.read(lambda: self._database.read(query))

    async def write(self, work: Work[T]) -> T:
        """Return once the work is committed. Cancelling does not withdraw it."""
        return await self._ask(Write(work))

    async def between_commits(self, look: Callable[[], T]) -> T:
        return await self._ask(BetweenCommits(look))

    async def _ask(self, request: Write[T] | BetweenCommits[T]) -> T:
        self.mailbox.post(request)
        return await request.reply.wait()

    async def run(self) -> NoReturn:
        try:
            while True:
                await self._commit([await self.mailbox.receive(), *self.mailbox.drain()])
        finally:
            self.mailbox.close(ServiceUnavailableError("The daemon is stopping."))

    async def _commit(self, mail: list[Append | Write[Any] | BetweenCommits[Any]]) -> None:
        works = {index: work for index, item in enumerate(mail) if (work := self._take(item))}
        results: dict[int, Any] = {}
        if works:
            commit = functools.partial(self._database.commit, list(works.values()))
            results = dict(zip(works, await self._runtime.write(commit), strict=True))
        for index, item in enumerate(mail):
            if not isinstance(item, BetweenCommits):
                self._settle(item, results.get(index))
        for item in mail:
            if isinstance(item, BetweenCommits):
                with item.reply.passing_on_refusal():
                    item.reply.send(item.look())

    def _take(self, item: Append | Write[Any] | BetweenCommits[Any]) -> Work[Any] | None:
        """Return what an item needs done in the transaction. Deltas alone need nothing."""
        match item:
            case Append(changes):
                item.taken = True
                if changes.events or changes.blobs:
                    return lambda db: log.append(db, changes, self.owner_id)
                return None
            case Write(work):
                return work
            case BetweenCommits():
                return None
            case _:
                assert_never(item)

    def _settle(self, item: Append | Write[Any], result: object) -> None:
        error = result if isinstance(result, Exception) else None
        if isinstance(item, Append):
            if not error and item.news:
                self.feed.publish(item.changes.session_id, item.news, item.location, item.ancestors)
            item.on_settled(item, error)
            item.settled.set()
        elif error:
            item.reply.fail(error)
        else:
            item.reply.send(result)
