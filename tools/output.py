"""Keeping a tool's output within bounds: the model gets both ends, and a file gets the whole."""

import contextlib
import os
import random
import secrets
from pathlib import Path

import attrs
import trio

KEPT_FOR_S = 7 * 24 * 3600
FILE_BYTES_MAX = 100 << 20
TOTAL_BYTES_MAX = 1 << 30
_TRIM_EVERY_BYTES = 4 << 20


@attrs.frozen
class OutputLimits:
    """`folder` is where this session's long outputs are saved."""

    max_lines: int
    max_bytes: int
    folder: Path

    def admit(self, content: bytes) -> bool:
        if len(content) > self.max_bytes:
            return False
        return content.count(b"\n", 0, -1) < self.max_lines


class SavedOutput:
    """A private file for all of one output, made at the first write. A failure costs only it."""

    def __init__(self, folder: Path) -> None:
        # Knowing the name is what lets a session read the file with no ask.
        self.path = folder / f"tool_{secrets.token_hex(8)}"
        self.size = 0
        self.stopped: str | None = None

    def append(self, content: bytes | bytearray) -> None:
        """Blocks."""
        if self.stopped:
            return
        kept, flags = content[: FILE_BYTES_MAX - self.size], os.O_WRONLY | os.O_APPEND
        try:
            if not self.size:
                flags |= os.O_CREAT
                for folder in (self.path.parent.parent, self.path.parent):
                    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(os.open(self.path, flags, 0o600), "ab") as file:
                file.write(kept)
        except OSError as error:
            self.stopped = error.strerror
            with contextlib.suppress(OSError):  # Give back what may be the disk's last room.
                os.truncate(self.path, self.size)
            return
        self.size += len(kept)
        if len(kept) < len(content):
            self.stopped = "the most that is kept"
        # Trimming looks at every saved file, so a write draws lots for it, by its size.
        if random.random() * _TRIM_EVERY_BYTES < len(kept):
            _trim(self.path.parent.parent)

    def marker(self, total_bytes: int) -> str:
        """Return the line that stands for what is cut."""
        if not self.stopped:
            where = f"all of it is in {self.path}"
        elif self.size:
            where = f"the first {self.size:,} ({self.stopped}) are in {self.path}"
        else:
            where = f"it could not be saved: {self.stopped}"
        return f"[… output of {total_bytes:,} bytes cut here; {where} …]"


async def bound(text: str, limits: OutputLimits) -> tuple[str, Path | None]:
    """Return text that fits the limits and, if some was cut, the file that holds all of it."""
    content = text.encode(errors="replace")
    if limits.admit(content):
        return text, None
    saved = SavedOutput(limits.folder)
    await trio.to_thread.run_sync(saved.append, content)
    marker = saved.marker(len(content))
    shown = excerpt(content, content, marker, limits.max_lines, limits.max_bytes)
    return shown, saved.path if saved.size else None


def shorten(text: str, max_bytes: int) -> str:
    """Cut the middle out of a text that is longer than `max_bytes`."""
    if len(text) > 2 * max_bytes + 1:  # Encoding megabytes would stall the event loop.
        text = text[: max_bytes + 1] + text[-max_bytes:]
    content = text.encode(errors="replace")
    if len(content) <= max_bytes:
        return text
    return excerpt(content, content, "[… cut to fit …]", max_bytes, max_bytes)


def excerpt(head: bytes, tail: bytes, marker: str, max_lines: int, max_bytes: int) -> str:
    """Join the start of `head`, a marker line and the end of `tail`, both UTF-8, within limits.

    Cuts fall between lines where that costs little, and never inside a character.
    """
    room = (max_bytes - len(marker.encode()) - 2) // 2
    if room <= 0:
        return marker.encode()[:max_bytes].decode(errors="ignore")
    lines = max((max_lines - 1) // 2, 1)
    start = _first_lines(head[:room], lines)
    ending = b"\n" if tail.endswith(b"\n") else b""
    end = _first_lines(tail[-room:].removesuffix(ending)[::-1], lines)[::-1] + ending
    return f"{start.decode(errors='ignore')}\n{marker}\n{end.decode(errors='ignore')}"


def _first_lines(content: bytes, count: int) -> bytes:
    *whole, rest = content.split(b"\n", count)
    return b"\n".join(whole) if len(whole) == count or len(rest) < len(content) // 2 else content


def _trim(tool_output: Path) -> None:
    """Delete the oldest saved output of any session, until the rest is within the limit."""
    # If a file goes meanwhile, another call is trimming, or the next one will.
    with contextlib.suppress(OSError):
        files = {path: path.stat() for path in tool_output.glob("*/*")}
        total = 0
        for path in sorted(files, key=lambda path: -files[path].st_mtime):
            if (total := total + files[path].st_size) > TOTAL_BYTES_MAX:
                path.unlink()


def sweep(tool_output: Path, now_s: float) -> None:
    """Delete saved output that is over a week old, and old folders that this empties. Blocks."""
    for folder in tool_output.glob("*"):
        # A folder may be deleted with its session meanwhile, and one that is not empty stays.
        with contextlib.suppress(OSError):
            idle = now_s - folder.stat().st_mtime > KEPT_FOR_S
            for file in folder.iterdir():
                if now_s - file.stat().st_mtime > KEPT_FOR_S:
                    file.unlink()
            if idle:
                folder.rmdir()
