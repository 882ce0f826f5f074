"""Where in a file some text was probably meant to be, when it is not there."""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator

from .document import Document, line_starts

_CLUES_MAX = 120
_HITS_PER_CLUE_MAX = 200
_SHOWN_LINES_MAX = 40
_SHOWN_CHARS_MAX = 400


def nearest_text(document: Document, wanted: str) -> str:
    """Show the lines that are most like `wanted`, numbered as `read` numbers them."""
    wanted_lines = wanted.removesuffix("\n").split("\n")
    if (found := _best_place(document, wanted_lines)) is None:
        return "Nothing in the file is like it. Read the file again."
    first, column = found
    present = document.lines[max(first, 0) : max(first + len(wanted_lines), 0)]
    spacing = _without_spaces(wanted) in _without_spaces("".join(present))
    same = sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, present, wanted_lines)))
    # If there is too much to show, start near the first line that differs.
    start = first + (same if len(wanted_lines) > _SHOWN_LINES_MAX - 2 else 0)
    end = min(first + len(wanted_lines) + 1, start + _SHOWN_LINES_MAX, len(document.lines))
    shown = (
        f"{n + 1}\t{_around(document.lines[n], column)}" for n in range(max(start - 1, 0), end)
    )
    title = "The nearest text differs only in whitespace:" if spacing else "The nearest text is:"
    return "\n".join([title, *shown])


def _best_place(document: Document, wanted: list[str]) -> tuple[int, int] | None:
    """Let each clue vote for where the text would start. Rare and long ones count for most."""
    starts = line_starts(document.lines)
    lowered = document.text.lower()
    text = lowered if len(lowered) == len(document.text) else document.text
    votes = defaultdict[int, float](float)
    columns: dict[int, tuple[float, int]] = {}
    for clue, index in itertools.islice(_clues(wanted), _CLUES_MAX):
        hits = list(itertools.islice(occurrences(text, clue), _HITS_PER_CLUE_MAX))
        for hit in hits:
            line, weight = bisect.bisect_right(starts, hit) - 1, len(clue) / len(hits)
            votes[line - index] += weight
            best = columns.get(line - index, (0, 0))
            columns[line - index] = max(best, (weight, hit - starts[line]))
    if not votes:
        return None
    first = max(votes, key=votes.__getitem__)
    return first, columns[first][1]


def _clues(lines: list[str]) -> Iterator[tuple[str, int]]:
    """Yield whole lines, then words, then halves of words, each with the index of its line."""
    lowered = [line.strip().lower()[:_SHOWN_CHARS_MAX] for line in lines[:_CLUES_MAX]]
    yield from ((line, n) for n, line in enumerate(lowered[: _CLUES_MAX // 2]) if line)
    words = [(word, n) for n, line in enumerate(lowered) for word in re.findall(r"\w+", line)]
    yield from words
    for word, n in words:
        if half := len(word) // 2 if len(word) >= 6 else 0:
            yield from ((word[:half], n), (word[half:], n))


def occurrences(text: str, part: str) -> Iterator[int]:
    """Yield the offsets of a non-empty part, without overlaps."""
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + len(part))


def _around(line: str, column: int) -> str:
    start = max(0, min(column - _SHOWN_CHARS_MAX // 2, len(line) - _SHOWN_CHARS_MAX))
    end = start + _SHOWN_CHARS_MAX
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def _without_spaces(text: str) -> str:
    return "".join(text.split())
