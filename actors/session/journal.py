"""A session's pen: the one way that anything gets into its log."""

from collections.abc import Iterable, Mapping
from typing import NoReturn

import trio

from ...protocol import codec
from ...protocol.errors import StorageError
from ...protocol.events import Body, Event
from ...protocol.ids import Ids
from ...protocol.state import SessionState, SessionView
from ...store.log import Changes
from ..store import Append, Store

CLOSING_TIMEOUT_S = 30
BACKLOG_MAX = 128  # Events that a stream may be ahead of the store by.


class Journal:
    """Numbers events, folds them into `view` at once, and sends them to the store.

    `record` never waits, so it works in a cancelled task, and events that are recorded with no
    checkpoint between them commit together. Only a promise or a side effect needs `flush`.
    """

    def __init__(
        self, store: Store, ids: Ids, view: SessionView, ancestors: tuple[str, ...] = ()
    ) -> None:
        self.view, self.ancestors = view, ancestors
        self.session_id = view.state.info.id
        self._store, self._ids = store, ids
        self._latest: Append | None = None
        self._failure: Exception | None = None
        self._failed = trio.Event()

    @property
    def state(self) -> SessionState:
        return self.view.state

    def record(self, body: Body, timestamp: int | None = None) -> Event:
        seq = self.view.seq + 1 if body.durable else None
        at = self._ids.now_ms() if timestamp is None else timestamp
        event = Event(self._ids.new("evt"), self.session_id, at, body, seq)
        encoded = codec.dumps(event)  # First, so that a body it refuses leaves no trace.
        append = self._open_append()
        if body.durable:
            append.changes.add(event, encoded, self.view)
        append.news.append((event, encoded))
        return event

    def keep(self, contents: Mapping[str, bytes]) -> None:
        """Store blobs, by hash, along with the events that are recorded next."""
        if contents:
            self._open_append().changes.blobs.update(contents)

    async def begin_with(self, bodies: Iterable[Body], blobs_from: str | None = None) -> None:
        """Commit a new session's first events together, however many, and share another's blobs."""
        append = self._latest = self._new_append()  # Until it is posted, the store cannot take it.
        append.changes.blobs_from = blobs_from
        for count, body in enumerate(bodies, 1):
            self.record(body)
            if count % BACKLOG_MAX == 0:
                await trio.lowlevel.checkpoint()
        self._store.mailbox.post(append)
        await self.flush()

    async def flush(self) -> None:
        """Return once all recorded so far is committed and published, or raise why it is not."""
        if self._latest:
            await self._latest.settled.wait()
        self.require_sound()

    def require_sound(self) -> None:
        """Once a write is lost, `view` is ahead of the log, and nothing may be decided from it."""
        if self._failure:
            raise self._failure

    async def flush_despite_cancellation(self) -> None:
        # The deadline keeps a stuck disk from holding up an interrupt or a stop for ever.
        with trio.move_on_after(CLOSING_TIMEOUT_S, shield=True):
            return await self.flush()
        raise StorageError("The database does not answer. Check the disk.")

    async def keep_up(self) -> None:
        """Hold back a producer that is far ahead of the store."""
        if self._latest and len(self._latest.news) > BACKLOG_MAX:
            await self.flush()

    async def raise_on_failure(self) -> NoReturn:
        """End the session as soon as a write is lost, so that it is rebuilt from the log."""
        await self._failed.wait()
        assert self._failure
        raise self._failure

    def _open_append(self) -> Append:
        if not self._latest or self._latest.taken:
            append = self._new_append()
            self._store.mailbox.post(append)
            self._latest = append
        return self._latest

    def _new_append(self) -> Append:
        location = codec.dumps(self.state.info.location)
        return Append(Changes(self.session_id), location, self.ancestors, self._on_settled)

    def _on_settled(self, append: Append, error: Exception | None) -> None:
        if append is self._latest:
            self._latest = None
        if error and not self._failure:
            self._failure = error
            self._failed.set()
