"""Reads files and folders, and can tell later, with one `stat` each, whether any has changed."""

import functools
import os
import stat
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from ...protocol.text import well_formed

T = TypeVar("T")

FILE_BYTES_MAX = 1 << 20
# Two writes within one tick of the file system's clock leave the same times. Ticks are a few
# milliseconds, or up to two seconds on file systems that store whole seconds.
FINE_TICK_NS = 25_000_000
COARSE_TICK_NS = 2_100_000_000


class File(NamedTuple):
    """`real` is `path` with its links followed. With a `problem`, there is no text."""

    path: Path
    real: Path
    text: str = ""
    problem: str | None = None

    @property
    def complaint(self) -> str:
        return well_formed(f"{self.path} cannot be read: {self.problem}.")


class Folder(NamedTuple):
    real: Path
    files: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    problem: str | None = None


class Disk:
    """What has been read. Asking again gives the first answer, or if `live` the present one."""

    def __init__(self, *, live: bool = False) -> None:
        self._live = live
        self._looks: dict[tuple[object, ...], _Look[Any]] = {}

    def unchanged(self) -> bool:
        return all(look.is_as_first() for look in self._looks.values())

    def file(self, path: Path) -> File | None:
        return self._look(_read_file, path)

    def folder(self, path: Path) -> Folder | None:
        return self._look(_list_folder, path)

    def find(self, folder: Path, names: tuple[str, ...]) -> Mapping[str, Path]:
        """Return those of `names` that the folder holds, whatever their case."""
        return self._look(_find_names, folder, names)

    def real_path(self, path: Path) -> str | None:
        return self._look(_real_path, path)

    def _look(self, read: Callable[..., T], path: Path, *arguments: object) -> T:
        key = (read, path, *arguments)
        if look := self._looks.get(key):
            return look.latest() if self._live else look.first
        look = self._looks[key] = _Look(str(path), functools.partial(read, path, *arguments))
        return look.first


class _Look(Generic[T]):
    """One reading of a path, repeated only when the path's stamp cannot vouch for it."""

    def __init__(self, path: str, read: Callable[[], T]) -> None:
        self._path, self._read = path, read
        self.first = self._read_at(_stamp(path))

    def latest(self) -> T:
        stamp = _stamp(self._path)
        return self._value if stamp == self._vouched else self._read_at(stamp)

    def is_as_first(self) -> bool:
        return (latest := self.latest()) is self.first or latest == self.first

    def _read_at(self, stamp: tuple[int, ...]) -> T:
        changed_ns = stamp[0]
        tick_ns = FINE_TICK_NS if changed_ns % 1_000_000_000 else COARSE_TICK_NS
        self._vouched = None if time.time_ns() - changed_ns < tick_ns else stamp
        self._value = self._read()
        return self._value


def _stamp(path: str) -> tuple[int, ...]:
    try:
        found = os.stat(path)
    except OSError as error:
        return (0, error.errno or 0)
    return (found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino)


def _real_path(path: Path) -> str | None:
    return os.path.realpath(path) if os.path.exists(path) else None


def _read_file(path: Path) -> File | None:
    file = File(path, Path(os.path.realpath(path)))
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode):
            return file._replace(problem="it is not a regular file")
        if found.st_size > FILE_BYTES_MAX:
            return file._replace(problem="it is larger than the limit of 1 MiB")
        text = path.read_text("utf-8-sig", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        return file._replace(problem=error.strerror)
    if "\0" in text:
        return file._replace(problem="it is not UTF-8 text; save it as UTF-8")
    return file._replace(text=text)


def _list_folder(path: Path) -> Folder | None:
    real = Path(os.path.realpath(path))
    try:
        with os.scandir(path) as entries:
            is_folder = {entry.name: os.path.isdir(entry) for entry in entries}
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        return Folder(real, problem=error.strerror)
    names = sorted(is_folder)
    files = tuple(name for name in names if not is_folder[name])
    return Folder(real, files, tuple(name for name in names if is_folder[name]))


def _find_names(folder: Path, names: tuple[str, ...]) -> dict[str, Path]:
    # Trying the usual spellings costs the same in a folder of any size, which a listing does not.
    found: dict[str, Path] = {}
    for name in names:
        stem, dot, suffix = name.rpartition(".")
        cases = name, name.lower(), name.capitalize(), name.upper(), stem + dot + suffix.upper()
        for spelling in dict.fromkeys(cases):
            if os.access(f"{folder}/{spelling}", os.F_OK, follow_symlinks=False):
                found[name] = folder / spelling
                break
    return found
