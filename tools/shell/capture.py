"""A command's output, in flat memory: both ends of what is unread, and a file for the whole."""

import codecs
import os

import trio

from ..output import OutputLimits, create_private, cut_marker, excerpt

DISK_BYTES_MAX = 100 << 20
RECENT_BYTES = 4_096
# Left free within the limits, for the lines that say how the command ended.
STATUS_BYTES, STATUS_LINES = 256, 3


class Capture:
    """One task adds to it and saves it. Any task may take what is unread."""

    def __init__(self, limits: OutputLimits) -> None:
        self.limits = OutputLimits(
            max(limits.max_lines - STATUS_LINES, 1),
            max(limits.max_bytes - STATUS_BYTES, limits.max_bytes // 2),
            limits.folder,
        )
        self.path = limits.new_path()
        self.total_bytes = 0
        self._head = bytearray()
        self._tail = bytearray()
        self._unread_bytes = 0
        self._unsaved = bytearray()
        self._saved_bytes = 0
        self._saving = False
        self._file: int | None = None
        self._stopped_saving: str | None = None

    @property
    def has_file(self) -> bool:
        return self._saved_bytes > 0

    @property
    def fits(self) -> bool:
        """Whether the unread output can be shown whole."""
        return self._unread_bytes == len(self._head) and self.limits.admit(_valid(self._head))

    @property
    def recent(self) -> str:
        return _valid(self._tail[-RECENT_BYTES:]).decode()

    def add(self, chunk: bytes) -> None:
        self.total_bytes += len(chunk)
        self._unread_bytes += len(chunk)
        self._head += chunk[: max(self.limits.max_bytes - len(self._head), 0)]
        self._tail += chunk
        del self._tail[: -self.limits.max_bytes]
        if self._stopped_saving is None:
            self._unsaved += chunk

    def take(self, *, final: bool) -> str:
        """Return what is unread, within the limits. Unless `final`, half a character waits."""
        limits, unfinished = self.limits, b""
        if self.fits:
            text, used = codecs.utf_8_decode(self._head, "replace", final)
            unfinished = self._head[used:]
        else:
            marker = cut_marker(self._unread_bytes, self._whereabouts())
            head, tail = _valid(self._head), _valid(self._tail[-self._unread_bytes :])
            text = excerpt(head, tail, marker, limits.max_lines, limits.max_bytes)
        self._head, self._unread_bytes = bytearray(unfinished), len(unfinished)
        return text

    async def save(self, *, even_if_short: bool = False) -> None:
        """Bring the file up to date, once there is a reason for one. Safe to cancel."""
        self._saving |= even_if_short or self.total_bytes > self.limits.max_bytes
        if self._saving and self._stopped_saving is None:
            await trio.to_thread.run_sync(self._write)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _write(self) -> None:
        try:
            if self._file is None:
                self._file = create_private(self.path)
            while self._unsaved and (room := DISK_BYTES_MAX - self._saved_bytes):
                written = os.write(self._file, self._unsaved[:room])
                self._saved_bytes += written
                del self._unsaved[:written]
            if self._unsaved:
                self._stopped_saving = "the most that is kept"
        except OSError as error:
            # A full disk costs the saved copy, and the command goes on.
            self._stopped_saving = error.strerror
        self._unsaved.clear()

    def _whereabouts(self) -> str:
        if self._stopped_saving is None:
            return f"all of it is in {self.path}"
        if self.has_file:
            return f"the first {self._saved_bytes:,} ({self._stopped_saving}) are in {self.path}"
        return f"it could not be saved: {self._stopped_saving}"


def _valid(content: bytearray) -> bytes:
    return content.decode(errors="replace").encode()
