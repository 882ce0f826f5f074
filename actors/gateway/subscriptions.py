"""Streams of events for clients: replay from the store, then follow the feed."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from ...protocol import codec
from ...protocol import events as e
from ...protocol import params as p
from ...protocol.errors import InvalidRequestError, ServiceUnavailableError
from ...store import queries
from ..feed import Allowance, FellBehind, Listener, relayed

if TYPE_CHECKING:
    from ..kernel import Kernel

NextEvents = Callable[[], Awaitable[list[bytes]]]
"""Waits for some encoded events, or raises the GreenroomError that says why there are no more.

Cancelling it loses nothing.
"""

DURABLE_BACKLOG_BYTES = 1 << 20  # The store has the rest, so little needs holding.


@asynccontextmanager
async def subscribe(
    kernel: "Kernel", request: p.Follow | p.Nothing, allowance: Allowance
) -> AsyncGenerator[NextEvents]:
    """Follow one session or all. Entering raises if the request is refused."""
    feed = kernel.store.feed
    if isinstance(request, p.Nothing):
        with feed.listening(None, allowance) as listener:
            yield _AllSessions(listener, _loose_event(kernel, "", e.Connected())).next_events
        return
    limit = kernel.limits.backlog_bytes if request.live else DURABLE_BACKLOG_BYTES
    with feed.listening(request.session_id, allowance, limit) as listener:
        stream = _OneSession(kernel, request, listener)
        await kernel.store.between_commits(stream.find_head)
        yield stream.next_events


class _AllSessions:
    def __init__(self, listener: Listener, greeting: bytes) -> None:
        self._listener, self._opening = listener, [greeting]

    async def next_events(self) -> list[bytes]:
        if opening := self._opening:
            self._opening = []
            return opening
        try:
            batches = await self._listener.take()
        except FellBehind:
            raise _fell_behind("Subscribe again, and fetch the history that you missed.") from None
        return [
            b'%b,"location":%b}' % (encoded[:-1], location) if location else encoded
            for news, location in batches
            for _, encoded in news
        ]


class _OneSession:
    """The store has the events up to `_head`, and the listener all that come after."""

    def __init__(self, kernel: "Kernel", request: p.Follow, listener: Listener) -> None:
        self._kernel, self._listener = kernel, listener
        self._id, self._live = request.session_id, request.live
        self._seq = self._head = max(request.after, -1)
        self._after_replay: list[bytes] = []
        self._lost_track = self._deleted = False

    def find_head(self) -> None:
        """Call this between commits, when the store and the feed agree."""
        store = self._kernel.store
        self._head = store.peek(lambda db: queries.head(db, self._id))
        if self._seq > self._head:
            complaint = f"after: the session's last event is {self._head}, not {self._seq}"
            raise InvalidRequestError(complaint, field="after")
        self._listener.clear()
        self._lost_track = False
        if self._live:
            asks = store.peek(lambda db: queries.family_ask_events(db, self._id))
            self._after_replay = [
                *map(codec.dumps, store.feed.streamed_so_far(self._id)),
                *(relayed(ask)[1] for ask in asks if ask.session_id != self._id),
                _loose_event(self._kernel, self._id, e.Synced(self._head)),
            ]

    async def next_events(self) -> list[bytes]:
        events: list[bytes] = []
        while not events:
            if self._deleted:
                raise queries.not_found(self._id)
            if self._lost_track:
                if self._live:  # Deltas are gone for good, so the client has to start afresh.
                    raise _fell_behind("Subscribe again, from the last sequence number.")
                await self._kernel.store.between_commits(self.find_head)
            elif self._seq < self._head:
                events = await self._replay()
            elif self._after_replay:
                events, self._after_replay = self._after_replay, []
            else:
                events = await self._follow()
        return events

    async def _replay(self) -> list[bytes]:
        after, through = self._seq, self._head
        page = await self._kernel.store.read(
            lambda db: queries.events(db, self._id, after, through)
        )
        self._seq += len(page)
        self._deleted = not page
        return page

    async def _follow(self) -> list[bytes]:
        events: list[bytes] = []
        try:
            for news, _ in await self._listener.take():
                for event, encoded in news:
                    if event.seq is None:
                        self._deleted |= isinstance(event.body, e.SessionDeleted)
                        if self._live:
                            events.append(encoded)
                    elif event.seq == self._seq + 1:
                        self._seq += 1
                        events.append(encoded)
                    else:  # A commit that was reported as failed has reached the disk after all.
                        raise FellBehind
        except FellBehind:
            self._lost_track = True
        return events


def _fell_behind(advice: str) -> ServiceUnavailableError:
    return ServiceUnavailableError(f"The subscriber fell too far behind. {advice}")


def _loose_event(kernel: "Kernel", session_id: str, body: e.Body) -> bytes:
    runtime = kernel.runtime
    return codec.dumps(e.Event(runtime.ids.new("evt"), session_id, runtime.now_ms(), body))
