"""Which lines two texts share, found in near-linear time whatever they hold.

Lines that occur once on each side pin the texts together, as in patience diff. Between two pins,
each difference ends at the nearest line that both sides have. The result may not be the shortest
there is; finding that one is quadratic, as is difflib on a repetitive file.
"""

import bisect
from collections import Counter
from collections.abc import Iterator, Sequence

_PINNED_LINES_MAX = 50_000  # Tables of more take seconds, and stall the event loop as they grow.

Stretch = tuple[int, int, int, int]
"""`old[a:b]` became `new[c:d]`."""


def differences(old: Sequence[str], new: Sequence[str]) -> Iterator[Stretch]:
    """Yield the stretches that differ, in order. All lines between them are equal."""
    a, b, c, d = _trimmed(old, new, 0, len(old), 0, len(new))
    pins = _pins(old[a:b], new[c:d]) if max(b - a, d - c) <= _PINNED_LINES_MAX else ()
    for i, j in (*((a + i, c + j) for i, j in pins), (b, d)):
        if a < i or c < j:
            yield from _between_pins(old, new, a, i, c, j)
        a, c = i + 1, j + 1


def _trimmed(old: Sequence[str], new: Sequence[str], a: int, b: int, c: int, d: int) -> Stretch:
    while a < b and c < d and old[a] == new[c]:
        a, c = a + 1, c + 1
    while a < b and c < d and old[b - 1] == new[d - 1]:
        b, d = b - 1, d - 1
    return a, b, c, d


def _pins(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Return the longest chain of unique lines that come in the same order on both sides."""
    in_old, in_new = Counter(old), Counter(new)
    place = {line: j for j, line in enumerate(new) if in_new[line] == 1 == in_old.get(line)}
    pairs = [(i, place[line]) for i, line in enumerate(old) if line in place]
    ends: list[int] = []  # For each length, the pair that ends such a chain soonest.
    previous: list[int] = []
    for index, (_, j) in enumerate(pairs):
        length = bisect.bisect_left(ends, j, key=lambda end: pairs[end][1])
        previous.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [index]
    chain: list[tuple[int, int]] = []
    index = ends[-1] if ends else -1
    while index >= 0:
        chain.append(pairs[index])
        index = previous[index]
    return chain[::-1]


def _between_pins(
    old: Sequence[str], new: Sequence[str], a: int, b: int, c: int, d: int
) -> Iterator[Stretch]:
    a, b, c, d = _trimmed(old, new, a, b, c, d)
    while a < b or c < d:
        i, j = _next_shared(old, new, a, b, c, d)
        yield a, i, c, j
        a, b, c, d = _trimmed(old, new, i, b, j, d)


def _next_shared(
    old: Sequence[str], new: Sequence[str], a: int, b: int, c: int, d: int
) -> tuple[int, int]:
    """Look ahead on both sides at once, so that the cost is the length of what is skipped."""
    if b - a == d - c > 1 and old[a + 1] == new[c + 1]:
        return a + 1, c + 1  # One line was replaced, though its like may be close by.
    seen_old: dict[str, int] = {}
    seen_new: dict[str, int] = {}
    for step in range(max(b - a, d - c)):
        i, j = a + step, c + step
        if j < d:
            seen_new.setdefault(new[j], j)
        if i < b:
            seen_old.setdefault(old[i], i)
            if old[i] in seen_new:
                return i, seen_new[old[i]]
        if j < d and new[j] in seen_old:
            return seen_old[new[j]], j
    return b, d
