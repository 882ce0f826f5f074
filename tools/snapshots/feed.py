"""Linux's word on which names have changed, so that a scan need not look at all the others."""

import contextlib
import os
import sys

# Elsewhere, as on a network mount, a file can change without this kernel hearing of it.
_LOCAL_FILE_SYSTEMS = frozenset(
    {"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}
)


class Feed:
    """inotify queues an event before the call that caused it returns, so `drain` is never late."""

    def __init__(self) -> None:
        from inotify_simple import INotify, flags  # pyright: ignore[reportMissingTypeStubs]

        self._foreign_devices = _foreign_devices()
        self._inotify = INotify()
        self._mask = (
            (flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO)
            | (flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE)
            | (flags.ONLYDIR | flags.DONT_FOLLOW | flags.EXCL_UNLINK)
        )
        self._lost_track = flags.Q_OVERFLOW | flags.UNMOUNT
        self._folders: dict[int, str] = {}
        self._watches: dict[str, int] = {}

    @classmethod
    def open(cls) -> "Feed | None":
        try:
            return cls() if sys.platform == "linux" else None
        except OSError:  # The user's quota of inotify instances is spent.
            return None

    def follow(self, folder: str) -> bool:
        """Return whether changes to the names in a folder will be reported from now on."""
        try:
            if os.lstat(folder).st_dev in self._foreign_devices:
                return False
            watch: int = self._inotify.add_watch(folder, self._mask)  # pyright: ignore
        except OSError:
            return False
        if self._watches.get(folder) != watch:
            self.forget(folder)
        self._folders[watch], self._watches[folder] = folder, watch
        return True

    def forget(self, folder: str) -> None:
        watch = self._watches.pop(folder, -1)
        if self._folders.get(watch) == folder:  # Else it has moved, and its watch with it.
            del self._folders[watch]
            with contextlib.suppress(OSError):  # A deleted folder's watch is gone already.
                self._inotify.rm_watch(watch)  # pyright: ignore[reportUnknownMemberType]

    def drain(self) -> set[tuple[str, str]] | None:
        """Return each folder and name that has changed, or None if events were lost.

        The name is empty where the folder itself has changed.
        """
        events: list[tuple[int, int, int, str]] = self._inotify.read(timeout=0)  # pyright: ignore
        if any(mask & self._lost_track for _, mask, _, _ in events):
            return None
        return {(self._folders[id], name) for id, _, _, name in events if id in self._folders}

    def close(self) -> None:
        self._inotify.close()


def _foreign_devices() -> set[int]:
    with open("/proc/self/mountinfo", errors="replace") as table:
        mounts = [line.split() for line in table]
    return {
        os.makedev(*map(int, fields[2].split(":")))
        for fields in mounts
        if fields[fields.index("-") + 1] not in _LOCAL_FILE_SYSTEMS
    }
