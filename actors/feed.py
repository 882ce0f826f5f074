"""Hands committed events to whoever is listening, without ever waiting for them."""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Generator, Sequence

import attrs
import trio

from ..protocol import codec
from ..protocol import events as e
from ..protocol.events import Event

News = tuple[Event, bytes]
"""An event with its encoding, which is made once for the log and all listeners."""

_OVERHEAD_BYTES = 400  # What an event takes in memory besides its encoding.
_Delta = e.TextDelta | e.ReasoningDelta | e.ToolInputDelta


class FellBehind(Exception):
    """A listener's backlog passed its limit, and was dropped."""


@attrs.define
class Allowance:
    """The memory that all of one client's backlogs share."""

    left_bytes: int


class Listener:
    """A bounded backlog of news, taken all at once."""

    def __init__(self, allowance: Allowance, limit_bytes: int) -> None:
        self._allowance, self._limit_bytes = allowance, limit_bytes
        self._bytes = 0
        self.clear()

    def clear(self) -> None:
        self._allowance.left_bytes += self._bytes
        self._backlog: list[tuple[Sequence[News], bytes]] = []
        self._bytes, self._fell_behind, self._arrived = 0, False, trio.Event()

    def offer(self, news: Sequence[News], location: bytes, size: int) -> None:
        arrived = self._arrived
        if self._fell_behind or self._bytes > self._limit_bytes or self._allowance.left_bytes < 0:
            # Waiting would let one stalled client stop every session.
            self.clear()
            self._fell_behind, self._arrived = True, arrived
        else:
            self._backlog.append((news, location))
            self._bytes += size
            self._allowance.left_bytes -= size
        arrived.set()

    async def take(self) -> list[tuple[Sequence[News], bytes]]:
        """Return batches of news, each with the encoded location of its session."""
        await self._arrived.wait()
        if self._fell_behind:
            raise FellBehind
        taken = self._backlog
        self.clear()
        return taken


class Feed:
    def __init__(self) -> None:
        self._listeners = defaultdict[str | None, list[Listener]](list)
        self._streaming = defaultdict[str, list[Event]](list)

    @contextlib.contextmanager
    def listening(
        self, session_id: str | None, allowance: Allowance, limit_bytes: int = sys.maxsize
    ) -> Generator[Listener]:
        """Listen to one session, or with None to all."""
        listener = Listener(allowance, limit_bytes)
        self._listeners[session_id].append(listener)
        try:
            yield listener
        finally:
            listener.clear()
            self._listeners[session_id].remove(listener)
            if not self._listeners[session_id]:
                del self._listeners[session_id]

    def publish(
        self, session_id: str, news: Sequence[News], location: bytes, ancestors: Sequence[str] = ()
    ) -> None:
        self._offer(None, news, location)
        self._offer(session_id, news, location)
        self._keep_open_parts(session_id, news)
        if ancestors:
            asks = [relayed(event) for event, _ in news if isinstance(event.body, e.Ask | e.Answer)]
            for ancestor in ancestors if asks else ():
                self._offer(ancestor, asks, location)

    def announce(self, event: Event) -> None:
        """Publish an event that belongs to no log."""
        self.publish(event.session_id, [(event, codec.dumps(event))], b"")

    def streamed_so_far(self, session_id: str) -> list[Event]:
        """Return the deltas of the parts that have started and not ended."""
        return list(self._streaming.get(session_id, ()))

    def _offer(self, key: str | None, news: Sequence[News], location: bytes) -> None:
        if listeners := self._listeners.get(key):
            size = sum(len(encoded) + _OVERHEAD_BYTES for _, encoded in news)
            for listener in listeners:
                listener.offer(news, location, size)

    def _keep_open_parts(self, session_id: str, news: Sequence[News]) -> None:
        for event, _ in news:
            body = event.body
            if isinstance(body, _Delta):
                self._streaming[session_id].append(event)
            elif isinstance(body, e.Retried | e.StepEnded | e.StepFailed | e.RunEnded):
                self._streaming.pop(session_id, None)
            elif isinstance(body, e.TextEnded | e.ReasoningEnded | e.ToolInputEnded):
                deltas = self._streaming[session_id]
                deltas[:] = [delta for delta in deltas if _part(delta.body) != _part(body)]


def relayed(event: Event) -> News:
    """Prepare a subagent's event for its ancestors' listeners, in whose log it has no place."""
    event = attrs.evolve(event, seq=None)
    return event, codec.dumps(event)


def _part(body: e.Body) -> tuple[str | None, ...]:
    return tuple(getattr(body, key, None) for key in ("text_id", "reasoning_id", "call_id"))
