"""Three-way merge by lines. It keeps every byte that neither side changed."""

from ..files.alignment import differences
from ..files.encoding import encoding_of, split_lines

_Edit = tuple[int, int, tuple[str, ...]]
"""`base[start:end]` became these lines."""


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Apply both sides' changes to `base`. Return None if any two differ and touch, as git does."""
    encoding = encoding_of(base)
    # Any bytes come back from Latin-1 unchanged, but the lines of UTF-16 do not end at a byte.
    codec = "latin-1" if encoding.unit_bytes == 1 else encoding.codec
    try:
        texts = [content.decode(codec) for content in (base, ours, theirs)]
    except UnicodeDecodeError:
        return None
    if any("\0" in text for text in texts):
        return None  # It is binary.
    lines, our_lines, their_lines = map(split_lines, texts)
    merged: list[str] = []
    done = -1
    for start, end, replacement in sorted(_edits(lines, our_lines) | _edits(lines, their_lines)):
        if start <= done:
            return None
        merged += (*lines[max(done, 0) : start], *replacement)
        done = end
    return "".join([*merged, *lines[max(done, 0) :]]).encode(codec)


def _edits(base: list[str], lines: list[str]) -> set[_Edit]:
    return {(a, b, tuple(lines[c:d])) for a, b, c, d in differences(base, lines)}
