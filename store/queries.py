"""Reading one session from the log and its projections."""

from collections.abc import Iterable
from typing import Any, TypeVar

import orjson

from ..protocol import codec
from ..protocol import events as e
from ..protocol.errors import MessageNotFoundError, SessionNotFoundError
from ..protocol.events import Event
from ..protocol.fold import Transcript
from ..protocol.messages import AssistantMessage, CompactionMessage, Message
from ..protocol.state import SessionState, SessionView
from ..protocol.values import Admitted
from .sqlite import Connection

T = TypeVar("T")
PAGE_BYTES = 4 << 20  # A page ends early past this size, so that no reply needs much memory.
EVENTS_PAGE_BYTES = 1 << 18  # Each stalled subscription holds one.


def stored(json: Any, shape: type[T]) -> T:
    return codec.restore(orjson.loads(json), shape)


def stored_message(json: Any) -> Message:
    shape: Any = Message
    return stored(json, shape)


def not_found(session_id: str) -> SessionNotFoundError:
    message = f"There is no session {session_id!r}. `session.list` shows those there are."
    return SessionNotFoundError(message, sessionID=session_id)


def state(db: Connection, session_id: str) -> SessionState:
    json = db.execute("SELECT json FROM session WHERE id = ?", (session_id,)).get
    if json is None:
        raise not_found(session_id)
    return stored(json, SessionState)


def head(db: Connection, session_id: str) -> int:
    """Return the last sequence number of a session."""
    seq = db.execute("SELECT seq FROM event_sequence WHERE session_id = ?", (session_id,)).get
    if seq is None:
        raise not_found(session_id)
    return seq


def last_alive(db: Connection, session_id: str) -> int:
    return db.execute("SELECT alive FROM event_sequence WHERE session_id = ?", (session_id,)).get


def view(db: Connection, session_id: str) -> SessionView:
    """Load what a session actor needs. The transcript is only the model's window."""
    loaded = SessionView(state(db, session_id), head(db, session_id), window(db, session_id))
    epoch = "SELECT json FROM session_context_epoch WHERE session_id = ?"
    if json := db.execute(epoch, (session_id,)).get:
        loaded.epoch = stored(json, e.EpochStarted)
    for event in pending(db, session_id):
        assert isinstance(event.body, e.PromptAdmitted)
        loaded.inbox[event.body.delivery][event.body.message_id] = event
    asks = (event.body for event in ask_events(db, [session_id]))
    loaded.asks = {ask.id: ask for ask in asks if isinstance(ask, e.Ask)}
    return loaded


def window(db: Connection, session_id: str) -> Transcript:
    return Transcript(map(stored_message, window_json(db, session_id)))


def window_json(db: Connection, session_id: str) -> list[bytes]:
    start, json = db.execute(
        """SELECT seq, json FROM session_message WHERE session_id = ? AND type = 'compaction'
        ORDER BY seq DESC LIMIT 1""",
        (session_id,),
    ).get or (0, None)
    opening: list[bytes] = []
    if json:
        kept = stored(json, CompactionMessage).kept
        opening = [json, *(message(db, session_id, id) for id in kept)]
    return opening + _messages_json(db, session_id, after=start)


def messages(db: Connection, session_id: str) -> list[Message]:
    return [stored_message(json) for json in _messages_json(db, session_id, after=0)]


def _messages_json(db: Connection, session_id: str, after: int) -> list[bytes]:
    rows = db.execute(
        "SELECT seq, json FROM session_message WHERE session_id = ? AND seq > ? ORDER BY seq",
        (session_id, after),
    )
    return [filled(db, session_id, *row) for row in rows]


def message(db: Connection, session_id: str, message_id: str) -> bytes:
    select = "SELECT seq, json FROM session_message WHERE id = ? AND session_id = ?"
    if not (row := db.execute(select, (message_id, session_id)).get):
        head(db, session_id)
        raise message_not_found(session_id, message_id)
    return filled(db, session_id, *row)


def last_reply(db: Connection, session_id: str) -> AssistantMessage | None:
    row = db.execute(
        """SELECT seq, json FROM session_message WHERE session_id = ? AND type = 'assistant'
        ORDER BY seq DESC LIMIT 1""",
        (session_id,),
    ).get
    return row and stored(filled(db, session_id, *row), AssistantMessage)


def filled(db: Connection, session_id: str, seq: int, json: bytes) -> bytes:
    """Return a message's JSON from its row or, while its step is open, from the end of the log."""
    if json:
        return json
    tail = Transcript()
    select = "SELECT json FROM event WHERE session_id = ? AND seq >= ? ORDER BY seq"
    for (event,) in db.execute(select, (session_id, seq)):
        tail.apply(stored(event, Event))
    return codec.dumps(next(iter(tail)))


def message_not_found(session_id: str, message_id: str) -> MessageNotFoundError:
    complaint = f"Session {session_id} has no message {message_id!r}."
    return MessageNotFoundError(complaint, sessionID=session_id, messageID=message_id)


def is_message(db: Connection, message_id: str) -> bool:
    return bool(db.execute("SELECT 1 FROM session_message WHERE id = ?", (message_id,)).get)


def events(db: Connection, session_id: str, after: int, through: int) -> list[bytes]:
    """Return events as they are stored, stopping early once they fill a page."""
    rows = db.execute(
        "SELECT json FROM event WHERE session_id = ? AND seq > ? AND seq <= ? ORDER BY seq",
        (session_id, after, through),
    )
    page = [row[0] for row in within_a_page(rows, EVENTS_PAGE_BYTES)]
    rows.close()
    return page


def within_a_page(rows: Iterable[Any], page_bytes: int = PAGE_BYTES) -> list[Any]:
    """Take rows, whose last column is their JSON, until they fill a page."""
    page: list[Any] = []
    size = 0
    for row in rows:
        page.append(row)
        size += len(row[-1])
        if size > page_bytes:
            break
    return page


_INPUTS = """session_input AS i
    JOIN event ON event.session_id = i.session_id AND event.seq = i.admitted_seq"""


def pending(db: Connection, session_id: str) -> list[Event]:
    rows = db.execute(
        f"""SELECT json FROM {_INPUTS} WHERE i.session_id = ?
        AND promoted_seq IS NULL AND cancelled_seq IS NULL ORDER BY admitted_seq""",
        (session_id,),
    )
    return [stored(json, Event) for (json,) in rows]


def inbox(db: Connection, session_id: str) -> tuple[Admitted, ...]:
    head(db, session_id)
    return tuple(map(receipt, pending(db, session_id)))


def admission(db: Connection, message_id: str) -> tuple[Admitted, str] | None:
    """Return the receipt and the digest of a prompt that any session has admitted."""
    select = f"SELECT json, promoted_seq, cancelled_seq FROM {_INPUTS} WHERE id = ?"
    if not (row := db.execute(select, (message_id,)).get):
        return None
    event = stored(row[0], Event)
    assert isinstance(event.body, e.PromptAdmitted)
    return receipt(event, row[1], row[2]), event.body.digest


def receipt(event: Event, promoted: int | None = None, cancelled: int | None = None) -> Admitted:
    body = event.body
    assert isinstance(body, e.PromptAdmitted)
    assert event.seq is not None
    sent = body.message_id, event.session_id, body.prompt, body.delivery
    return Admitted(*sent, event.seq, event.timestamp, body.format, promoted, cancelled)


def ask_events(db: Connection, session_ids: Iterable[str]) -> list[Event]:
    """Return the open asks of these sessions, oldest first."""
    rows = db.execute(
        """SELECT json FROM session_ask CROSS JOIN event USING (session_id, seq)
        WHERE session_id IN (SELECT value FROM json_each(?)) ORDER BY event.rowid""",
        (codec.dumps(list(session_ids)).decode(),),
    )
    return [stored(json, Event) for (json,) in rows]


def family_ask_events(db: Connection, session_id: str) -> list[Event]:
    """Return the open asks of a session and of all the subagents beneath it."""
    head(db, session_id)
    return ask_events(db, (id for id in asking(db) if session_id in (id, *ancestors(db, id))))


def is_open_ask(db: Connection, ask_id: str) -> bool:
    return bool(db.execute("SELECT 1 FROM session_ask WHERE id = ?", (ask_id,)).get)


def waiting(db: Connection) -> set[str]:
    """Return the sessions that need an answer, for themselves or for a subagent."""
    return {id for asker in asking(db) for id in (asker, *ancestors(db, asker))}


def asking(db: Connection) -> list[str]:
    rows = db.execute("SELECT DISTINCT session_id FROM session_ask")
    return [session_id for (session_id,) in rows]


def running(db: Connection) -> list[str]:
    rows = db.execute("SELECT session_id FROM event_sequence WHERE owner_id IS NOT NULL")
    return [session_id for (session_id,) in rows]


def ancestors(db: Connection, session_id: str) -> tuple[str, ...]:
    """Return a session's parent, that one's parent, and so on."""
    parent = db.execute("SELECT parent_id FROM session WHERE id = ?", (session_id,)).get
    return (parent, *ancestors(db, parent)) if parent else ()


def lineage(db: Connection, child: SessionState) -> list[SessionState]:
    """Return the states of a session's ancestors, from the top down."""
    if not child.info.parent_id:
        return []
    parent = state(db, child.info.parent_id)
    return [*lineage(db, parent), parent]


def family(db: Connection, session_id: str) -> list[str]:
    """Return a session and all the subagents beneath it, parents first."""
    children = db.execute("SELECT id FROM session WHERE parent_id = ?", (session_id,))
    return [session_id, *(id for (child,) in children.fetchall() for id in family(db, child))]


def blob(db: Connection, session_id: str, hash: str) -> bytes | None:
    select = "SELECT content FROM blob_owner JOIN blob USING (hash) WHERE session_id=? AND hash=?"
    return db.execute(select, (session_id, hash)).get
