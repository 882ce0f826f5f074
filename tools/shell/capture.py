"""A command's output, in flat memory: both ends of what is unread, and a file for the whole."""

import codecs

import trio

from ..output import OutputLimits, SavedOutput, excerpt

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
        self.saved = SavedOutput(limits.folder)
        self.total_bytes = 0
        self._head = bytearray()
        self._tail = bytearray()
        self._unread_bytes = 0
        self._unsaved = bytearray()
        self._saving = False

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
        if not self.saved.stopped:
            self._unsaved += chunk

    def take(self, *, final: bool) -> str:
        """Return what is unread, within the limits. Unless `final`, half a character waits."""
        limits, unfinished = self.limits, b""
        if self.fits:
            text, used = codecs.utf_8_decode(self._head, "replace", final)
            unfinished = self._head[used:]
        else:
            marker = self.saved.marker(self._unread_bytes)
            head, tail = _valid(self._head), _valid(self._tail[-self._unread_bytes :])
            text = excerpt(head, tail, marker, limits.max_lines, limits.max_bytes)
        self._head, self._unread_bytes = bytearray(unfinished), len(unfinished)
        return text

    async def save(self, *, even_if_short: bool = False) -> None:
        """Bring the file up to date, once there is a reason for one. Safe to cancel."""
        self._saving |= even_if_short or self.total_bytes > self.limits.max_bytes
        if self._saving and not self.saved.stopped:
            await trio.to_thread.run_sync(self.saved.append, self._unsaved)
            self._unsaved.clear()


def _valid(content: bytearray) -> bytes:
    return content.decode(errors="replace").encode()
