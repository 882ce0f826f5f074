"""Reading what a session, with its subagents, has changed on disk."""

import bisect
from typing import Any, TypeVar

import attrs

from ..protocol import events as e
from ..protocol.events import Event
from . import queries
from .sqlite import Connection

B = TypeVar("B", bound=e.Body)


def recorded(
    db: Connection, session_id: str, after: str | None = None, *, inclusive: bool = False
) -> list[e.FilesChanged]:
    """Return the changes of the messages after one, or of all, in the order of their commits.

    A subagent's changes are given as those of the message that set it to work.
    Messages that a committed revert has deleted count no longer, nor do their subagents.
    """
    first_seq = 0
    if after is not None:
        select = "SELECT seq FROM session_message WHERE id = ? AND session_id = ?"
        if (seq := db.execute(select, (after, session_id)).get) is None:
            raise queries.message_not_found(session_id, after)
        first_seq = seq if inclusive else seq + 1
    return [body for _, body in sorted(_of_family(db, session_id, first_seq))]


def content(db: Connection, hash: str) -> bytes | None:
    """Return a version of a file, whichever session saved it."""
    return db.execute("SELECT content FROM blob WHERE hash = ?", (hash,)).get


def _of_family(db: Connection, session_id: str, first_seq: int) -> list[tuple[int, e.FilesChanged]]:
    found = _bodies(db, session_id, e.FilesChanged)
    for child_id, calls in _delegations(db, session_id).items():
        for position, body in _of_family(db, child_id, 0):
            # A child can be given more work later: its change is that of the latest call before.
            if index := bisect.bisect(calls, position, key=lambda call: call[0]):
                body = attrs.evolve(body, message_id=calls[index - 1][1])
                found.append((position, body))
    select = "SELECT id FROM session_message WHERE session_id = ? AND seq >= ?"
    rows: Any = db.execute(select, (session_id, first_seq))
    counted = {id for (id,) in rows}
    return [(position, body) for position, body in found if body.message_id in counted]


def _delegations(db: Connection, session_id: str) -> dict[str, list[tuple[int, str]]]:
    """Return the position and message of each call to each child."""
    calls: dict[str, list[tuple[int, str]]] = {}
    # No index finds these events, so a session with no children is spared the search.
    if db.execute("SELECT 1 FROM session WHERE parent_id = ? LIMIT 1", (session_id,)).get:
        for position, body in _bodies(db, session_id, e.SubagentStarted):
            calls.setdefault(body.child_id, []).append((position, body.assistant_message_id))
    return calls


def _bodies(db: Connection, session_id: str, kind: type[B]) -> list[tuple[int, B]]:
    """Each comes with a position, which orders events across sessions."""
    # The type is spelled out so that SQLite can use a partial index.
    select = f"SELECT rowid, json FROM event WHERE session_id = ? AND type = '{kind.type}'"
    rows: Any = db.execute(f"{select} ORDER BY seq", (session_id,))
    bodies = ((position, queries.stored(json, Event).body) for position, json in rows)
    return [(position, body) for position, body in bodies if isinstance(body, kind)]
