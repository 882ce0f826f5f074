"""Opening the database, and running transactions on it."""

import contextlib
import queue
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import apsw

from ..protocol.errors import StorageError
from .schema import APPLICATION_ID, MIGRATIONS
from .sqlite import Connection, connect

T = TypeVar("T")
Work = Callable[[Connection], T]

WAL_KEPT_BYTES = 16 << 20


class Database:
    """One connection that writes, and others that read beside it.

    Only one thread at a time may call `commit`, and only one may call `peek`.
    """

    def __init__(self, path: Path, vfs: str | None = None) -> None:
        self.path, self._vfs = path, vfs
        self._idle_readers = queue.SimpleQueue[Connection]()
        with explained(path):
            if not path.exists():
                path.touch(0o600)  # SQLite gives its side files the mode of this one.
            self._writer: Connection | None = self._open_writer()
            self._peeker = connect(path, vfs)

    def commit(self, works: Sequence[Work[Any]]) -> list[Any]:
        """Run these in one transaction, if they can all succeed. Return each result or error."""
        try:
            with explained(self.path):
                return self._commit_together(works)
        except Exception as error:  # It goes to the caller whose work raised it.
            if len(works) == 1 or self._writer is None:
                return [error] * len(works)
            return [self.commit([work])[0] for work in works]

    def _commit_together(self, works: Sequence[Work[Any]]) -> list[Any]:
        writer = self._writer = self._writer or self._open_writer()
        try:
            with transaction(writer, "IMMEDIATE"):
                return [work(writer) for work in works]
        except apsw.IOError:
            # After a failed sync nobody knows what is on disk, so nothing cached can be trusted.
            self._writer = None
            writer.close(force=True)
            raise

    def read(self, query: Work[T]) -> T:
        """Run a query on one consistent state, from any thread."""
        with explained(self.path):
            try:
                reader = self._idle_readers.get_nowait()
            except queue.Empty:
                reader = connect(self.path, self._vfs)
            try:
                with transaction(reader, "DEFERRED"):
                    return query(reader)
            finally:
                self._idle_readers.put(reader)

    def peek(self, query: Work[T]) -> T:
        """Run a query that is too quick to be worth a thread."""
        try:
            return query(self._peeker)
        except apsw.Error as error:
            raise _explanation(self.path, error) from error

    def close(self) -> None:
        while not self._idle_readers.empty():
            self._idle_readers.get_nowait().close(force=True)
        self._peeker.close(force=True)
        if self._writer:
            self._writer.close(force=True)

    def _open_writer(self) -> Connection:
        writer = connect(self.path, self._vfs, writing=True)
        try:
            # This comes first, since even a change of journal mode writes to the file.
            version = schema_version(writer, self.path)
            if version == 0:
                writer.pragma("auto_vacuum", "INCREMENTAL")  # Lets a deletion shrink the file.
            writer.pragma("journal_mode", "WAL")
            writer.pragma("synchronous", "FULL")
            writer.pragma("fullfsync", True)  # On macOS, fsync alone does not reach the disk.
            writer.pragma("journal_size_limit", WAL_KEPT_BYTES)
            # A daemon that was killed may have left a commit unsynced, which we would vouch for.
            writer.pragma("wal_checkpoint", "PASSIVE")
            migrate(writer, version, MIGRATIONS)
        except BaseException:
            writer.close(force=True)
            raise
        return writer


def schema_version(db: Connection, path: Path) -> int:
    """Return the version of a database that this release may open, and refuse any other."""
    version: int = db.pragma("user_version")
    is_empty = not db.execute("SELECT count(*) FROM sqlite_schema").get
    if db.pragma("application_id") != APPLICATION_ID and not is_empty:
        raise StorageError(f"{path} belongs to another program. Move it away and start again.")
    if version > len(MIGRATIONS):
        raise StorageError(
            f"{path} was written by a newer greenroom (format {version}, and this one reads up "
            f"to {len(MIGRATIONS)}). Upgrade greenroom."
        )
    return version


def migrate(db: Connection, version: int, migrations: Sequence[str]) -> None:
    """Apply all that are due, or none."""
    if version < len(migrations):
        with transaction(db, "IMMEDIATE"):
            for script in migrations[version:]:
                db.execute(script).fetchall()
            db.pragma("application_id", APPLICATION_ID)
            db.pragma("user_version", len(migrations))


@contextlib.contextmanager
def transaction(db: Connection, mode: str) -> Generator[None]:
    db.execute(f"BEGIN {mode}")
    try:
        yield
        db.execute("COMMIT")
    finally:
        # On a full disk SQLite rolls back by itself, and a second rollback would hide the cause.
        if db.in_transaction:
            db.execute("ROLLBACK")


@contextlib.contextmanager
def explained(path: Path) -> Generator[None]:
    """Turn the faults of a disk or a file into errors that say what to do."""
    try:
        yield
    except (apsw.Error, OSError) as error:
        raise _explanation(path, error) from error


def _explanation(path: Path, error: Exception) -> StorageError:
    match error:
        case apsw.FullError():
            return StorageError(f"The disk that holds {path} is full. Free some space.")
        case apsw.CorruptError() | apsw.NotADBError():
            return StorageError(
                f"{path} is damaged ({error}) and has been left as it is. "
                "Restore it from a backup, or move it away to start afresh."
            )
        case _:
            return StorageError(f"{path} could not be used ({error}). Check the disk.")
