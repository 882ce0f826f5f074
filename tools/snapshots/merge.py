"""Three-way merge by lines. It keeps every byte that neither side changed."""

from ..files.alignment import differences
from ..files.encoding import split_lines

_Edit = tuple[int, int, tuple[str, ...]]
"""`base[start:end]` became these lines."""


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Apply both sides' changes to `base`. Return None if any two differ and touch, as git does."""
    if any(b"\0" in content for content in (base, ours, theirs)):
        return None  # Binary, or UTF-16, whose lines do not end at a byte.
    lines = _lines(base)
    merged: list[str] = []
    done = -1
    for start, end, replacement in sorted(_edits(lines, ours) | _edits(lines, theirs)):
        if start <= done:
            return None
        merged += (*lines[max(done, 0) : start], *replacement)
        done = end
    return "".join([*merged, *lines[max(done, 0) :]]).encode("latin-1")


def _lines(content: bytes) -> list[str]:
    return split_lines(content.decode("latin-1"))  # Any bytes come back from it unchanged.


def _edits(base: list[str], content: bytes) -> set[_Edit]:
    lines = _lines(content)
    return {(a, b, tuple(lines[c:d])) for a, b, c, d in differences(base, lines)}
