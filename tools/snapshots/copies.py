"""One file as a scan last saw it, and the difference between two such sights."""

import enum
import os
import stat
import time
from typing import NamedTuple

from ...protocol.ids import content_hash
from ...protocol.values import FileVersion
from .vault import Vault

FILE_BYTES_MAX = 2 << 20


class Gap(enum.Enum):
    """Why a change cannot be undone."""

    IGNORED = "ignored"
    LARGE = f"over {FILE_BYTES_MAX >> 20} MiB"
    BUDGET = "past the snapshot's size limits"
    UNREADABLE = "could not be copied"
    SPECIAL = "not a file or link"
    VERSION_CONTROL = "version control data"
    NAME = "name is not UTF-8"
    MOVED_IN = "older than the command, so perhaps moved in and the only copy"


class Sight(NamedTuple):
    """`copy` is an offset in the vault. A `stamp` of None vouches for nothing."""

    stamp: int | None
    copy: int | Gap
    inode: int = 0


class Difference(NamedTuple):
    """A path that was written to. `copies` finds its versions' bytes in the vault, by hash."""

    path: str
    before: FileVersion | None
    after: FileVersion | None
    copies: dict[str, int]


class Missed(NamedTuple):
    path: str
    gap: Gap


def stamp_of(status: os.stat_result) -> int:
    """Unlike the modification time, the change time cannot be set back."""
    return hash(
        (status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode)
    )


def take_copy(
    path: str, status: os.stat_result, known: Sight | None, vault: Vault, vault_bytes_max: int
) -> Sight:
    """Copy a file into the vault, unless `known` holds the same. `status` must come first."""
    stamp, mode = stamp_of(status), status.st_mode
    if not stat.S_ISREG(mode) and not stat.S_ISLNK(mode):
        return Sight(mode, Gap.SPECIAL)
    if status.st_size > FILE_BYTES_MAX:
        return Sight(stamp, Gap.LARGE)
    if vault.size + status.st_size > vault_bytes_max:
        return Sight(stamp, Gap.BUDGET)
    trusted = stamp if is_before(status.st_ctime_ns, time.time_ns()) else None
    try:
        content = os.fsencode(os.readlink(path)) if stat.S_ISLNK(mode) else _read(path, status)
        if known and isinstance(known.copy, int) and vault.get(known.copy) == (mode, content):
            return Sight(trusted, known.copy, status.st_ino)
        return Sight(trusted, vault.put(mode, content), status.st_ino)
    except OSError:
        return Sight(stamp, Gap.UNREADABLE)


def compare(path: str, old: Sight | None, new: Sight | None, vault: Vault) -> Difference | Missed:
    versions: list[FileVersion | None] = []
    copies: dict[str, int] = {}
    for sight in (old, new):
        if sight is None:
            versions.append(None)
        elif isinstance(sight.copy, Gap):
            return Missed(path, sight.copy)
        else:
            mode, content = vault.get(sight.copy)
            versions.append(version := FileVersion(content_hash(content), mode))
            copies[version.blob] = sight.copy
    return Difference(path, versions[0], versions[1], copies)


def is_before(file_time_ns: int, moment_ns: int) -> bool:
    """Whether a file's time is too early for a write after the moment. Such times move in ticks."""
    tick_ns = 30_000_000 if file_time_ns % 1_000_000_000 else 3_000_000_000
    return moment_ns - file_time_ns >= tick_ns


def _read(path: str, status: os.stat_result) -> bytes:
    # The flags are for a path that has become a pipe or link since `status`.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        return os.read(descriptor, status.st_size)
    finally:
        os.close(descriptor)
