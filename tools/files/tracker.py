"""Who is changing a file now, and what a session last saw of it."""

import contextlib
import os
from collections.abc import AsyncGenerator, Iterable, Mapping

import trio

from ...protocol.ids import content_hash
from ...protocol.messages import AssistantMessage, Message, ToolCompleted
from ...protocol.text import well_formed
from ...protocol.values import FileChange

HASHED_BYTES_MAX = 1 << 20
"""A larger file is known by its size and time alone, so that paging through it stays cheap."""
REMEMBERED_FILES_MAX = 20_000
_FILE_TOOLS = frozenset({"read", "write", "edit", "apply_patch"})

Sighting = Mapping[str, str]
"""Files' names, each with a fingerprint. A file tool's result has one, as `seen`."""


class FileLocks:
    """Makes the daemon's writers take turns on a file, in the order in which they came."""

    def __init__(self) -> None:
        self._claims: dict[trio.Event, set[str]] = {}  # Each event is set when its claim ends.

    @contextlib.asynccontextmanager
    async def holding(self, paths: Iterable[str]) -> AsyncGenerator[None]:
        """Hold these real paths, and the other names of those that are hard links."""
        keys: set[str] = set()
        for path in paths:
            keys.add(path.casefold())  # On some file systems, case is one more spelling.
            with contextlib.suppress(OSError):
                keys.add(identity(path, os.lstat(path)).casefold())
            await trio.lowlevel.checkpoint()  # A revert may name many thousands.
        # A claim waits only for older ones, so nobody deadlocks.
        ahead = [ended for ended, theirs in self._claims.items() if not keys.isdisjoint(theirs)]
        self._claims[mine := trio.Event()] = keys
        try:
            for ended in ahead:
                await ended.wait()
            yield
        finally:
            del self._claims[mine]
            mine.set()


def identity(path: str, status: os.stat_result) -> str:
    """Name a file so that all its hard links have one name."""
    return f"{status.st_dev}:{status.st_ino}" if status.st_nlink > 1 else path


def sighting(path: str, status: os.stat_result, content: bytes | None) -> Sighting:
    """A hard link goes by its path too, since an editor's save may break the link."""
    if content is not None and len(content) <= HASHED_BYTES_MAX:
        fingerprint = content_hash(content)
    else:
        fingerprint = f"{status.st_size}:{status.st_mtime_ns}"
    return dict.fromkeys(map(well_formed, (path, identity(path, status))), fingerprint)


class SessionFiles:
    """What one session knows of the files that it has read or written."""

    def __init__(self, locks: FileLocks) -> None:
        self.locks = locks
        self._seen: dict[str, str] = {}

    def saw(self, seen: Sighting) -> None:
        for name, fingerprint in seen.items():
            self._seen.pop(name, None)
            self._seen[name] = fingerprint
            if len(self._seen) > REMEMBERED_FILES_MAX:
                del self._seen[next(iter(self._seen))]

    def recall(self, transcript: Iterable[Message]) -> None:
        """Know just what these messages show the model, as after a restart or a revert."""
        self._seen.clear()
        for message in transcript:
            for call in message.calls if isinstance(message, AssistantMessage) else ():
                if call.name in _FILE_TOOLS and isinstance(call.state, ToolCompleted):
                    self.saw(call.state.structured.get("seen", {}))

    def follow(self, changes: Iterable[FileChange]) -> None:
        """Accept the session's own changes, unless they are on top of some that it has not seen."""
        for change in changes:
            if change.contested or not change.before:
                continue
            if self._seen.get(change.path) == change.before.blob:
                del self._seen[change.path]
                self.saw({change.path: change.after.blob} if change.after else {})

    def knows(self, now: Sighting) -> bool:
        """Whether the session has seen a file as it is now."""
        return any(self._seen.get(name) == fingerprint for name, fingerprint in now.items())

    def is_stale(self, now: Sighting) -> bool:
        """Whether someone else has changed a file since the session saw it."""
        return not self.knows(now) and any(name in self._seen for name in now)
