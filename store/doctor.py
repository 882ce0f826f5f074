"""Checks the projections against the log, and rebuilds them from it."""

import contextlib
from pathlib import Path

import orjson

from ..protocol import events as e
from ..protocol.errors import StorageError
from ..protocol.events import Event
from ..protocol.state import SessionView
from . import log, queries
from .database import explained, migrate, schema_version, transaction
from .schema import MIGRATIONS, PROJECTIONS
from .sqlite import Connection, connect


def check(database: Path) -> list[str]:
    """Return what is wrong, one line each. This only reads, so a daemon may be running."""
    try:
        with explained(database), contextlib.closing(connect(database)) as db:
            if schema_version(db, database) < len(MIGRATIONS):
                return [f"{database} has an older format. Start the daemon once to migrate it."]
            with transaction(db, "DEFERRED"):
                return _damage(db) or disagreements(db)
    except StorageError as error:
        return [error.message]


def disagreements(db: Connection) -> list[str]:
    problems: list[str] = []
    with contextlib.closing(connect(Path(":memory:"), writing=True)) as fresh:
        migrate(fresh, 0, MIGRATIONS)
        for session_id, head in _sessions(db):
            try:
                log.project(fresh, _replay(db, session_id, head))
            except StorageError as error:
                problems.append(error.message)
                continue
            problems += [
                f"Table {table} differs from the log of {session_id}."
                for table in PROJECTIONS
                if _rows(db, table, session_id) != _rows(fresh, table, session_id)
            ]
            log.drop_projections(fresh, session_id)
    return problems


def rebuild(database: Path) -> None:
    """Replace every projection with a fresh fold, or change nothing. No daemon may be running."""
    with explained(database), contextlib.closing(connect(database, writing=True)) as db:
        version = schema_version(db, database)
        if damage := _damage(db):
            raise StorageError(f"{damage[0]} It has been left as it is. Restore a backup.")
        migrate(db, version, MIGRATIONS)
        with transaction(db, "IMMEDIATE"):
            db.execute("INSERT INTO message_search (message_search) VALUES ('delete-all')")
            for table in PROJECTIONS:
                db.execute(f"DELETE FROM {table}")
            for session_id, head in _sessions(db):
                log.project(db, _replay(db, session_id, head))


def _damage(db: Connection) -> list[str]:
    rows = db.execute("PRAGMA quick_check(5)")
    return [f"The database is damaged: {line}." for (line,) in rows.fetchall() if line != "ok"]


def _sessions(db: Connection) -> list[tuple[str, int]]:
    rows = db.execute("SELECT session_id, seq FROM event_sequence ORDER BY alive")
    return rows.fetchall()


def _replay(db: Connection, session_id: str, head: int) -> log.Changes:
    rows = db.execute("SELECT json FROM event WHERE session_id = ? ORDER BY seq", (session_id,))
    try:
        events = [queries.stored(json, Event) for (json,) in rows.fetchall()]
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(f"The log of {session_id} has an unreadable event: {error!r}.") from None
    first = events[0].body if events else None
    is_whole = [event.seq for event in events] == list(range(head + 1))
    if not is_whole or not isinstance(first, e.SessionCreated):
        raise StorageError(f"The log of {session_id} has a gap.")
    changes, view = log.Changes(session_id), SessionView.before_creation(first.info)
    for event in events:
        changes.add(event, b"", view)
    return changes


def _rows(db: Connection, table: str, session_id: str) -> dict[object, list[object]]:
    """Return rows by id, with their JSON decoded, since 0 and 0.0 are the same cost."""
    rows = db.execute(f"SELECT * FROM {table} WHERE {PROJECTIONS[table]} = ?", (session_id,))
    start = 1 if table == "session_message" else 0  # Its number only links it to the search index.
    return {row[start]: [_decoded(value) for value in row[start:]] for row in rows}


def _decoded(value: object) -> object:
    with contextlib.suppress(orjson.JSONDecodeError):
        return orjson.loads(value) if isinstance(value, bytes) else value
    return value
