"""Writing to the log, and to the projections that must change with it."""

from collections.abc import Iterable

import attrs

from ..protocol import codec
from ..protocol import events as e
from ..protocol import messages as m
from ..protocol.errors import StorageError
from ..protocol.events import Event
from ..protocol.messages import Message
from ..protocol.state import SessionState, SessionView
from .schema import PROJECTIONS
from .sqlite import Connection


class OutOfSequence(StorageError):
    """A write does not follow on from the log, because an earlier one was lost."""


@attrs.define
class Changes:
    """Some consecutive events of one session, and what the fold made of them."""

    session_id: str
    events: list[tuple[Event, bytes]] = attrs.Factory(list[tuple[Event, bytes]])
    messages: dict[str, tuple[int, Message]] = attrs.Factory(dict[str, tuple[int, Message]])
    state: SessionState | None = None
    epoch: e.EpochStarted | None = None
    blobs: dict[str, bytes] = attrs.Factory(dict[str, bytes])
    blobs_from: str | None = None

    def add(self, event: Event, encoded: bytes, view: SessionView) -> None:
        """Fold a durable event into `view`, and note what that changed."""
        state, epoch = view.state, view.epoch
        if message := view.apply(event):
            seq = self.messages[message.id][0] if message.id in self.messages else view.seq
            self.messages[message.id] = seq, message
        if view.state is not state or view.seq == 0:
            self.state = view.state
        if view.epoch is not epoch:
            self.epoch = view.epoch
        self.events.append((event, encoded))


def append(db: Connection, changes: Changes, owner_id: str) -> None:
    session_id = changes.session_id
    for hash, content in changes.blobs.items():
        db.execute("INSERT OR IGNORE INTO blob VALUES (?, ?)", (hash, content))
        db.execute("INSERT OR IGNORE INTO blob_owner VALUES (?, ?)", (session_id, hash))
    if changes.blobs_from:
        db.execute(
            "INSERT INTO blob_owner SELECT ?, hash FROM blob_owner WHERE session_id = ?",
            (session_id, changes.blobs_from),
        )
    if changes.events:
        _advance(db, changes, owner_id)
        rows = [(session_id, event.seq, event.body.type, json) for event, json in changes.events]
        db.executemany("INSERT INTO event VALUES (?, ?, ?, ?)", rows)
        project(db, changes)


def _advance(db: Connection, changes: Changes, owner_id: str) -> None:
    first, last = changes.events[0][0], changes.events[-1][0]
    now_ms = max(event.timestamp for event, _ in changes.events)  # A promotion's is long past.
    if first.seq == 0:
        start = "INSERT OR IGNORE INTO event_sequence VALUES (?1, ?2, NULL, ?3)"
        db.execute(start, (changes.session_id, last.seq, now_ms))
    else:
        db.execute(
            """UPDATE event_sequence SET seq = ?, alive = max(alive, ?)
            WHERE session_id = ? AND seq + 1 = ?""",
            (last.seq, now_ms, changes.session_id, first.seq),
        )
    if not db.changes():
        raise OutOfSequence(f"An earlier write to {changes.session_id} was not saved. Try again.")
    if changes.state:
        db.execute(
            "UPDATE event_sequence SET owner_id = ?1 WHERE session_id = ?2 AND owner_id IS NOT ?1",
            (owner_id if changes.state.run else None, changes.session_id),
        )


def project(db: Connection, changes: Changes) -> None:
    for seq, message in changes.messages.values():
        _put_message(db, changes.session_id, seq, message)
    for event, _ in changes.events:
        _project_event(db, event)
    if changes.state:
        _put_state(db, changes.state)
    if changes.epoch:
        db.execute(
            "INSERT OR REPLACE INTO session_context_epoch VALUES (?, ?)",
            (changes.session_id, codec.dumps(changes.epoch)),
        )


def _project_event(db: Connection, event: Event) -> None:
    session_id, seq = event.session_id, event.seq
    match body := event.body:
        case e.PromptAdmitted(id):
            db.execute("INSERT INTO session_input VALUES (?,?,?,NULL,NULL)", (id, session_id, seq))
        case e.Prompted(id):
            db.execute("UPDATE session_input SET promoted_seq = ? WHERE id = ?", (seq, id))
        case e.PromptCancelled(id):
            db.execute("UPDATE session_input SET cancelled_seq = ? WHERE id = ?", (seq, id))
        case e.PermissionAsked(id) | e.QuestionAsked(id):
            db.execute("INSERT INTO session_ask VALUES (?, ?, ?)", (id, session_id, seq))
        case e.PermissionReplied() | e.QuestionReplied() | e.QuestionRejected():
            db.execute("DELETE FROM session_ask WHERE id = ?", (body.request_id,))
        case e.RevertCommitted(id, inclusive):
            _delete_messages(
                db,
                "session_id = ? AND seq < ? AND seq > (SELECT seq - ? FROM session_message "
                "WHERE id = ?)",
                (session_id, seq, inclusive, id),
            )
        case _:
            pass


def _put_state(db: Connection, state: SessionState) -> None:
    info, time = state.info, state.info.time
    db.execute(
        """INSERT INTO session VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE
        SET project_id = ?3, directory = ?4, updated = ?6, archived = ?7, folded_title = ?8,
            json = ?9""",
        (
            *(info.id, info.parent_id, info.project_id, info.location.directory),
            *(time.created, time.updated, time.archived is not None),
            *(info.title.casefold(), codec.dumps(state)),
        ),
    )


def _put_message(db: Connection, session_id: str, seq: int, message: Message) -> None:
    # Rewriting a step's message as each call ends would cost the square of their number. So until
    # the step ends its row only holds its place, and `queries.filled` folds it for a reader.
    is_open = isinstance(message, m.AssistantMessage) and not message.finish
    db.execute(
        """INSERT INTO session_message VALUES (NULL, ?1, ?2, ?3, ?4, ?5)
        ON CONFLICT (id) DO UPDATE SET json = ?5 WHERE length(?5)""",
        (message.id, session_id, seq, message.type, b"" if is_open else codec.dumps(message)),
    )
    if text := searchable_text(message):
        db.execute(
            "INSERT OR REPLACE INTO message_search (rowid, text) "
            "VALUES ((SELECT number FROM session_message WHERE id = ?), ?)",
            (message.id, text),
        )


def searchable_text(message: Message) -> str:
    """Return what was said in a finished message. Tool output would drown that, so it is left."""
    match message:
        case m.UserMessage():
            return message.text
        case m.AssistantMessage() if message.finish:
            return message.text
        case m.ShellMessage():
            return message.command
        case _:
            return ""


def _delete_messages(db: Connection, where: str, bindings: Iterable[str | int | None]) -> None:
    deleted = db.execute(f"DELETE FROM session_message WHERE {where} RETURNING number", [*bindings])
    db.executemany("DELETE FROM message_search WHERE rowid = ?", deleted.fetchall())


def drop_projections(db: Connection, session_id: str) -> None:
    _delete_messages(db, "session_id = ?", [session_id])
    for table, column in PROJECTIONS.items():
        db.execute(f"DELETE FROM {table} WHERE {column} = ?", (session_id,))


def erase(db: Connection, session_id: str) -> None:
    """Delete a whole session, and the blobs that no other one has."""
    drop_projections(db, session_id)
    db.execute("DELETE FROM event WHERE session_id = ?", (session_id,))
    db.execute("DELETE FROM event_sequence WHERE session_id = ?", (session_id,))
    owned = db.execute("DELETE FROM blob_owner WHERE session_id = ? RETURNING hash", (session_id,))
    db.executemany(
        """DELETE FROM blob WHERE hash = ?1
        AND NOT EXISTS (SELECT 1 FROM blob_owner WHERE hash = ?1)""",
        owned.fetchall(),
    )
    db.execute("PRAGMA incremental_vacuum").fetchall()


def mark_alive(db: Connection, owner_id: str, now_ms: int) -> None:
    db.execute("UPDATE event_sequence SET alive = ? WHERE owner_id = ?", (now_ms, owner_id))
