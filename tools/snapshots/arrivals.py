"""Tells the files that a command moved into the project from those that it made.

Undo deletes a new file, so it must not take for new what may be the only copy of an old one. A move
keeps a file's time of birth, or between two disks its time of modification. `tar` and `cp -p` keep
that too, so their files are spared as well.
"""

import ctypes
import functools
import os
import struct
from collections.abc import Sequence

from .copies import Difference, Gap, Missed, is_before

# From Linux's statx(2), for which Python has no call.
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800
_STATX = struct.Struct("=I76xqI164x")  # The mask, and the birth in seconds and nanoseconds.


def spare_arrivals(
    found: Sequence[Difference | Missed], since_ns: int, departed: set[int]
) -> list[Difference | Missed]:
    """Mark what was added, is older than `since_ns`, and was not just renamed in the project.

    `departed` has the inodes that have lost a name there, which undo gives back.
    """
    restorable = {i.before.blob for i in found if isinstance(i, Difference) and i.before}

    def has_arrived(item: Difference) -> bool:
        if item.before or not item.after or item.after.blob in restorable:
            return False
        try:
            status = os.lstat(item.path)
        except OSError:
            return False
        if status.st_nlink > 1:
            return False
        if (born_ns := _birth_ns(item.path, status)) and is_before(born_ns, since_ns):
            return status.st_ino not in departed
        return is_before(status.st_mtime_ns, since_ns)

    return [
        Missed(item.path, Gap.MOVED_IN)
        if isinstance(item, Difference) and has_arrived(item)
        else item
        for item in found
    ]


def _birth_ns(path: str, status: os.stat_result) -> int | None:
    """Return None where the system does not say."""
    if not hasattr(_libc(), "statx"):
        return int(getattr(status, "st_birthtime", 0) * 1e9) or None
    buffer = ctypes.create_string_buffer(_STATX.size)
    _libc().statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, buffer)
    mask, seconds, nanoseconds = _STATX.unpack(buffer.raw)
    return seconds * 1_000_000_000 + nanoseconds if mask & _STATX_BTIME else None


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
