"""Finds where a patch's chunks belong in a file."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence

from .document import Document, Replacement, line_starts
from .patch_syntax import Chunk

_TO_ASCII = str.maketrans(
    {
        **dict.fromkeys("‘’‚‛", "'"),
        **dict.fromkeys("“”„‟", '"'),
        **dict.fromkeys("‐‑‒–—―−", "-"),
        **dict.fromkeys("\u00a0\u2007\u202f", " "),
        "…": "...",
    }
)
_Likeness = Callable[[str], str]
_FROM_STRICT_TO_LOOSE: tuple[_Likeness, ...] = (
    str,
    str.rstrip,
    str.strip,
    lambda line: line.translate(_TO_ASCII).strip(),
)


class ChunkNotFoundError(Exception):
    """`wanted` is the text that is missing, and `problem` says so."""

    def __init__(self, problem: str, wanted: str) -> None:
        self.problem, self.wanted = problem, wanted


def place_chunks(document: Document, chunks: Sequence[Chunk]) -> list[Replacement]:
    """Return the lines to replace. Lines of context are never rewritten, however they matched."""
    finder = _Finder(document.lines)
    replacements: list[Replacement] = []
    cursor = 0
    for number, chunk in enumerate(chunks, 1):
        floor = cursor
        for anchor in chunk.anchors:
            if (line := finder.anchor(anchor, cursor)) is None:
                raise ChunkNotFoundError(f"The @@ line of chunk {number} was not found", anchor)
            floor, cursor = line, line + 1
        old = [line[1:] for line in chunk.lines if line[0] != "+"]
        if not old:
            at = cursor if chunk.anchors and not chunk.at_end else len(document.lines)
        elif (at := finder.first(old, cursor, chunk.at_end)) is None:
            at = finder.first(old, floor)  # The chunk may start by repeating its anchor.
        if at is None:
            early = finder.first(old, 0) is not None
            problem = "is out of order, or overlaps another" if early else "does not match"
            raise ChunkNotFoundError(f"Chunk {number} {problem}", "\n".join(old))
        replacements += _replacements(chunk, at)
        if old or at < len(document.lines):
            cursor = at + len(old)
    return sorted(replacements, key=lambda replacement: replacement[:2])


def _replacements(chunk: Chunk, at: int) -> Iterator[Replacement]:
    for is_context, group in itertools.groupby(chunk.lines, key=lambda line: line[0] == " "):
        lines = list(group)
        end = at + sum(line[0] != "+" for line in lines)
        if not is_context:
            yield at, end, "".join(f"{line[1:]}\n" for line in lines if line[0] == "+")
        at = end


class _Finder:
    """Looks for runs of lines with `str.find`, which is linear even in a repetitive file."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._joined: dict[_Likeness, tuple[str, list[int]]] = {}

    def first(self, wanted: list[str], start: int, prefer_end: bool = False) -> int | None:
        last = len(self._lines) - len(wanted)
        for origin in (last, start) if prefer_end and last > start else (start,):
            for likeness in _FROM_STRICT_TO_LOOSE:
                run = "".join(f"{likeness(line)}\n" for line in wanted)
                if (line := self._find(likeness, run, origin)) is not None:
                    return line
        return None

    def anchor(self, anchor: str, start: int) -> int | None:
        """Find the line, or else one that starts so: `def load` stands for its whole signature."""
        line = self.first([anchor], start)
        return self._find(str.strip, anchor.strip(), start) if line is None else line

    def _find(self, likeness: _Likeness, text: str, start: int) -> int | None:
        if likeness not in self._joined:
            lines = [likeness(line) for line in self._lines]
            self._joined[likeness] = "\n".join(["", *lines, ""]), line_starts(lines)
        joined, starts = self._joined[likeness]
        offset = joined.find(f"\n{text}", starts[start])
        return None if offset < 0 else bisect.bisect_left(starts, offset)
