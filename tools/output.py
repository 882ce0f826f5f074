"""Keeping a tool's output within bounds: the model gets both ends, and a file gets the whole."""

import contextlib
import os
import secrets
from pathlib import Path

import attrs
import trio

KEPT_FOR_S = 7 * 24 * 3600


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

    def new_path(self) -> Path:
        """Make up a file name. Knowing it is what lets a session read the file with no ask."""
        return self.folder / f"tool_{secrets.token_hex(8)}"


async def bound(text: str, limits: OutputLimits) -> tuple[str, Path | None]:
    """Return text that fits the limits and, if some was cut, the file that holds all of it."""
    content = text.encode(errors="replace")
    if limits.admit(content):
        return text, None
    path = limits.new_path()
    try:
        await trio.to_thread.run_sync(_save, path, content)
    except OSError as error:
        path, whereabouts = None, f"it could not be saved: {error.strerror}"
    else:
        whereabouts = f"all of it is in {path}"
    marker = cut_marker(len(content), whereabouts)
    return excerpt(content, content, marker, limits.max_lines, limits.max_bytes), path


def shorten(text: str, max_bytes: int) -> str:
    """Cut the middle out of a text that is longer than `max_bytes`."""
    content = text.encode(errors="replace")
    if len(content) <= max_bytes:
        return text
    return excerpt(content, content, "[… cut to fit …]", max_bytes, max_bytes)


def cut_marker(total_bytes: int, whereabouts: str) -> str:
    return f"[… output of {total_bytes:,} bytes cut here; {whereabouts} …]"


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


def create_private(path: Path) -> int:
    """Create a file for saved output, and its folders, for the user alone. Blocks."""
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


def _save(path: Path, content: bytes) -> None:
    try:
        with open(create_private(path), "wb") as file:
            file.write(content)
    except OSError:
        path.unlink(missing_ok=True)
        raise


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
