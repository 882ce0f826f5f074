"""A disk under SQLite that fills up, fails, and loses in a power cut what was not synced."""

import itertools
from collections import defaultdict
from pathlib import Path

import apsw

_NUMBERS = itertools.count()


class Disk(apsw.VFS):
    """The real files play the page cache, and `_platter` what is sure to outlast a power cut.

    `fault` is None, "full", "write" or "sync". `on_access` is called before each write and sync,
    and may set it, or call `cut`.
    """

    def __init__(self, on_access=lambda kind: None):
        self.name = f"faulty-{next(_NUMBERS)}"
        super().__init__(self.name, "")
        self.fault, self._on_access = None, on_access
        self._platter, self._unsynced = defaultdict(bytearray), defaultdict(list)
        self._left_behind = None

    def cut(self, power_loss=None):
        """Fix what a dying process leaves. `power_loss` says if an unsynced write is lost too."""
        if power_loss:
            for path, writes in self._unsynced.items():
                self._settle(path, [write for write in writes if not power_loss()])
            self._left_behind = {path: bytes(data) for path, data in self._platter.items()}
        else:
            self._left_behind = {path: path.read_bytes() for path in self._unsynced}

    def restore(self, database):
        """Undo all that the process did after `cut`, once it has closed its files."""
        if self._left_behind is not None:
            for path in database.parent.glob(f"{database.name}*"):
                path.unlink()
            for path, data in self._left_behind.items():
                path.write_bytes(data)
            self._left_behind = None

    def xOpen(self, name, flags):
        return _File(self, name, flags)

    def xDelete(self, name, sync_folder):
        super().xDelete(name, False)
        if self._left_behind is None:
            self._platter.pop(Path(name), None)
            self._unsynced.pop(Path(name), None)

    def excepthook(self, *_):
        """The faults are meant, so they need no report."""

    def write(self, path, offset, data):
        """`data` is None for a truncation."""
        if self._is_live("write"):
            if self.fault == "full" and data:
                raise apsw.FullError("no space left on the simulated disk")
            if self.fault == "write":
                raise apsw.IOError("the simulated write failed")
            self._unsynced[path].append((offset, data))

    def sync(self, path):
        if self._is_live("sync"):
            if self.fault == "sync":  # The writes may or may not outlast a power cut.
                raise apsw.IOError("the simulated sync failed")
            self._settle(path, self._unsynced[path])

    def _is_live(self, kind):
        if self._left_behind is None:
            self._on_access(kind)
        return self._left_behind is None

    def _settle(self, path, writes):
        stored = self._platter[path]
        for offset, data in writes:
            stored += bytes(max(offset - len(stored), 0))
            stored[offset : offset + len(data) if data else None] = data or b""
        self._unsynced[path].clear()


class _File(apsw.VFSFile):
    def __init__(self, disk, name, flags):
        super().__init__("", name, flags)
        name = name.filename() if isinstance(name, apsw.URIFilename) else name
        self._disk, self.path = disk, name and Path(name)

    def xWrite(self, data, offset):
        if self.path:  # A temporary file has none, and no crash leaves one behind.
            self._disk.write(self.path, offset, bytes(data))
        super().xWrite(data, offset)

    def xTruncate(self, size):
        if self.path:
            self._disk.write(self.path, size, None)
        super().xTruncate(size)

    def xSync(self, flags):
        if self.path:
            self._disk.sync(self.path)

    def excepthook(self, *_):
        """The faults are meant, so they need no report."""
