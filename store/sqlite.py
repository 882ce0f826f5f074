"""The part of apsw that the store uses. apsw's own stubs need Python 3.12."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, cast

import apsw

BUSY_TIMEOUT_MS = 5_000  # Only another program, such as a backup, can hold a lock.


class Rows(Protocol):
    @property
    def get(self) -> Any:
        """None for no rows, a lone value or row as it is, and else a list."""
        ...

    def __iter__(self) -> Iterator[Any]: ...
    def fetchall(self) -> list[Any]: ...
    def close(self) -> None: ...


class Connection(Protocol):
    in_transaction: bool

    def execute(self, sql: str, bindings: Sequence[object] = (), /) -> Rows: ...
    def executemany(self, sql: str, bindings: Iterable[Sequence[object]], /) -> Rows: ...
    def pragma(self, name: str, value: str | int | None = None, /) -> Any: ...
    def changes(self) -> int: ...
    def close(self, force: bool = False) -> None: ...


def connect(path: Path, vfs: str | None = None, *, writing: bool = False) -> Connection:
    opened = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READWRITE, vfs=vfs)
    opened.set_busy_timeout(BUSY_TIMEOUT_MS)
    connection = cast(Connection, opened)
    connection.pragma("query_only", not writing)
    return connection
