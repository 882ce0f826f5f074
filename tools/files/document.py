"""A text file as the model sees it, and the way back from edits of that view to its bytes."""

import bisect
import functools
import itertools
import re
from collections.abc import Iterable

from ..contract import ToolError
from .alignment import differences
from .encoding import (
    UNDECODED,
    UNKNOWN,
    count_in,
    encoding_of,
    is_legible,
    legible,
    portions,
    split_lines,
)

Replacement = tuple[int, int, str]
"""The start and end of a stretch of the view, and the text to put there."""


def with_lf(text: str) -> str:
    if "\r" not in text:
        return text
    return "".join(part.replace("\r\n", "\n").replace("\r", "\n") for part in portions(text))


class Document:
    """`text` is the view: no byte-order mark, LF endings, and U+FFFD for each undecodable byte.

    Whatever an edit leaves the same in the view keeps its bytes. New lines get the file's
    commonest ending.
    """

    def __init__(self, content: bytes) -> None:
        self.encoding = encoding_of(content)
        self._raw, self._broken_tail = self.encoding.decode(content)
        self.text = legible(with_lf(self._raw))
        self._ending, self._is_mixed = _commonest_ending(self._raw)

    @functools.cached_property
    def lines(self) -> list[str]:
        parts = portions(self.text)
        return [line for part in parts for line in part.removesuffix("\n").split("\n")]

    def replace(self, replacements: Iterable[Replacement]) -> bytes:
        """Return the file with these made. They must be in order, and must not overlap."""
        return self._encode(self._spliced(replacements))

    def replace_lines(self, replacements: Iterable[Replacement]) -> bytes:
        """Like `replace`, with line indexes for offsets. A missing final newline stays missing."""
        starts = line_starts(self.lines)
        spans = ((starts[first], starts[end], text) for first, end, text in replacements)
        if not self.text or self.text.endswith("\n"):
            return self.replace(spans)
        closed = Document(self.encoding.encode(self._raw + self._ending))
        raw = closed._spliced(spans)
        return self._encode(raw.removesuffix("\n").removesuffix("\r"))

    def rewrite(self, text: str) -> bytes:
        """Return the file with other text altogether, which may spell out its own endings."""
        if self.encoding.mark:
            text = text.removeprefix("\ufeff")
        if "\r" in text and UNKNOWN not in text:
            self._require_encodable(text)
            return self.encoding.encode(text)
        return self.encoding.encode(self._rewritten(self._raw, with_lf(text)))

    @functools.cached_property
    def _legacy_repertoire(self) -> set[str] | None:
        """In a file of an unknown encoding, only these characters have known bytes."""
        if self.encoding.mark or is_legible(self._raw):
            return None
        return {*map(chr, range(128))}.union(*(set(part) for part in portions(self.text)))

    def _require_encodable(self, text: str) -> None:
        known = None if text.isascii() else self._legacy_repertoire
        if known and (stranger := next((c for c in text if c not in known), None)):
            raise ToolError(
                f"The file is not UTF-8 and its encoding is unknown, so {stranger!r} cannot be "
                "written to it. Use ASCII or an escape, or convert the file first, as with iconv."
            )

    def _encode(self, raw: str) -> bytes:
        return self.encoding.encode(raw) + self._broken_tail

    def _spliced(self, replacements: Iterable[Replacement]) -> str:
        raw, offsets = self._raw, _Offsets(self._raw)
        pieces: list[str] = []
        at = 0
        for start, end, text in replacements:
            start, end = offsets[start], offsets[end]
            pieces += raw[at:start], self._rewritten(raw[start:end], text)
            at = end
        return _joined([*pieces, raw[at:]])

    def _rewritten(self, raw: str, text: str) -> str:
        self._require_encodable(text)
        if not self._is_mixed and UNKNOWN not in text:
            return text.replace("\n", self._ending)
        old, new = split_lines(raw), split_lines(text)
        pieces: list[str] = []
        at = 0
        for a, b, c, d in differences(split_lines(legible(with_lf(raw))), new):
            pieces += old[at:a]
            if b - a == d - c:
                pieces += map(self._reworded, old[a:b], new[c:d])
            else:
                pieces.append(self._reworded("".join(old[a:b]), "".join(new[c:d])))
            at = b
        return _joined([*pieces, *old[at:]])

    def _reworded(self, raw: str, text: str) -> str:
        """Keep the bytes of the start and end that both share, and undecodable bytes between."""
        view, offsets = legible(with_lf(raw)), _Offsets(raw)
        head = _shared_length(view, text)
        tail = _shared_length(view[head:][::-1], text[head:][::-1])
        start, end = offsets[head], offsets[len(view) - tail]
        middle = text[head : len(text) - tail].replace("\n", self._ending)
        if UNKNOWN in middle and not is_legible(self._raw):
            originals = re.findall(f"{UNDECODED.pattern}|{UNKNOWN}", raw[start:end])
            if len(originals) != middle.count(UNKNOWN):
                raise ToolError(
                    f"The new text has {UNKNOWN}, which stands for bytes of the file that are not "
                    "UTF-8, and it is unclear which bytes are meant. Edit around them."
                )
            middle = "".join(map(str.__add__, middle.split(UNKNOWN), [*originals, ""]))
        return _joined([raw[:start], middle, raw[end:]])


def line_starts(lines: Iterable[str]) -> list[int]:
    """Return the offset of each line, and of the end, were they all ended by LF."""
    return [0, *itertools.accumulate(len(line) + 1 for line in lines)]


def _commonest_ending(raw: str) -> tuple[str, bool]:
    """Return it, and whether there are others."""
    if "\r" not in raw:
        return "\n", False
    pairs = count_in(raw, "\r\n")
    counts = {"\n": count_in(raw, "\n") - pairs, "\r\n": pairs, "\r": count_in(raw, "\r") - pairs}
    ending = max(counts, key=counts.__getitem__)
    return ending, counts[ending] < sum(counts.values())


def _joined(pieces: Iterable[str]) -> str:
    """Keep one piece's last CR and the next one's first LF from becoming a single line ending."""
    parts = [""]
    for piece in filter(None, pieces):
        parts.append("\n" + piece if piece[0] == "\n" and parts[-1].endswith("\r") else piece)
    return "".join(parts)


def _shared_length(one: str, other: str) -> int:
    unlike = itertools.compress(itertools.count(), map(str.__ne__, one, other))
    return next(unlike, min(len(one), len(other)))


class _Offsets:
    """From the view to the raw text, which is one character longer for each CRLF."""

    def __init__(self, raw: str) -> None:
        pairs = re.finditer("\r\n", raw) if "\r" in raw else ()
        self._pairs = [pair.start() - n for n, pair in enumerate(pairs)]

    def __getitem__(self, offset: int) -> int:
        return offset + bisect.bisect_left(self._pairs, offset)
