"""Who is changing a file now, and what a session last saw of it."""

import contextlib
import os
import weakref
from collections.abc import AsyncGenerator, Iterable
from typing import NamedTuple

import trio

HASHED_BYTES_MAX = 1 << 20
"""A larger file is known by its size and time alone, so that paging through it stays cheap."""
REMEMBERED_FILES_MAX = 20_000


class FileLocks:
    """Makes the daemon's writers take turns on a file, in the order in which they came."""

    def __init__(self) -> None:
        # A lock lives only while some task holds it or waits for it.
        self._locks = weakref.WeakValueDictionary[str, trio.Lock]()

    @contextlib.asynccontextmanager
    async def holding(self, paths: Iterable[str | os.PathLike[str]]) -> AsyncGenerator[None]:
        """Hold these real paths, and the other names of those that are hard links."""
        keys: set[str] = set()
        for path in map(os.fspath, paths):
            keys.add(path.casefold())  # On some file systems, case is one more spelling.
            with contextlib.suppress(OSError):
                keys.add(identity(path, os.lstat(path)).casefold())
        async with contextlib.AsyncExitStack() as held:
            for key in sorted(keys):  # One order for everybody, so that nobody deadlocks.
                await held.enter_async_context(self._locks.setdefault(key, trio.Lock()))
            yield


def identity(path: str, status: os.stat_result) -> str:
    """Name a file so that all its hard links have one name."""
    return f"{status.st_dev}:{status.st_ino}" if status.st_nlink > 1 else path


class Sighting(NamedTuple):
    """Enough of a file's state to tell later whether it has changed."""

    file: str
    size: int
    modified_ns: int
    digest: int | None

    @classmethod
    def of(cls, path: str, status: os.stat_result, content: bytes | None = None) -> "Sighting":
        hashed = content is not None and len(content) <= HASHED_BYTES_MAX
        digest = hash(content) if hashed else None
        return cls(identity(path, status), status.st_size, status.st_mtime_ns, digest)

    def differs_from(self, other: "Sighting") -> bool:
        if self.digest is not None and other.digest is not None:
            return self.digest != other.digest
        return (self.size, self.modified_ns) != (other.size, other.modified_ns)


class SessionFiles:
    """What one session knows of the files that it has read or written."""

    def __init__(self, locks: FileLocks) -> None:
        self.locks = locks
        self._seen: dict[str, Sighting] = {}

    def saw(self, sighting: Sighting) -> None:
        self._seen.pop(sighting.file, None)
        self._seen[sighting.file] = sighting
        if len(self._seen) > REMEMBERED_FILES_MAX:
            del self._seen[next(iter(self._seen))]

    def knows(self, now: Sighting) -> bool:
        """Whether the session has seen the file as it is now."""
        seen = self._seen.get(now.file)
        return seen is not None and not seen.differs_from(now)

    def is_stale(self, now: Sighting) -> bool:
        """Whether someone else has changed the file since the session saw it."""
        seen = self._seen.get(now.file)
        return seen is not None and seen.differs_from(now)

    def changed_by_session(self, paths: Iterable[str]) -> None:
        """Accept what the session's own commands, or a revert, have just done to these paths."""
        for path in paths if self._seen else ():
            try:
                now = Sighting.of(path, os.lstat(path))
            except OSError:
                self._seen.pop(path, None)
            else:
                if now.file in self._seen:
                    self.saw(now)
