"""Events from a subscription that is opened again whenever it ends."""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import Self

from ...protocol import codec
from ...protocol.codec import JsonObject
from ...protocol.events import BODIES, Event, SessionDeleted
from .cursor import Cursor
from .exchange import Exchange, Feed


class EventStream:
    """Use it with `async with`, then `async for`. Cancelling a wait for an event loses nothing.

    It has no task: the one that reads it does the resubscribing. So a lost connection and a reader
    that fell too far behind are one case. With a cursor, it ends when its session is deleted.
    """

    def __init__(
        self,
        exchange: Exchange,
        subscribe: Callable[[], Awaitable[Feed]],
        cursor: Cursor | None = None,
    ) -> None:
        self._exchange, self._subscribe, self._cursor = exchange, subscribe, cursor
        self._feed: Feed | None = None
        self._ready: deque[Event] = deque()

    async def __aenter__(self) -> Self:
        self._feed = await self._subscribe()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._ready:
            if self._feed is None:
                raise StopAsyncIteration
            if (batch := await self._feed.take()) is not None:
                for wire in batch:
                    self._accept(wire)
                continue
            if self._cursor:
                self._cursor.reopen()
            self._feed = await self._subscribe()
        return self._ready.popleft()

    def _accept(self, wire: JsonObject) -> None:
        if wire["type"] not in BODIES:
            return  # From a newer daemon.
        event = codec.restore(wire, Event)
        if self._cursor is None:
            self._ready.append(event)
            return
        self._ready += self._cursor.advance(event)
        if isinstance(event.body, SessionDeleted):
            self._close()

    def _close(self) -> None:
        if self._feed:
            self._exchange.drop(self._feed)
            self._feed = None
