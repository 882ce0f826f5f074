"""One page of a file of any size, in flat memory."""

import codecs
import io
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from ..output import OutputLimits
from .encoding import Encoding, legible

LINE_CHARS_MAX = 2_000
_CHUNK_BYTES = 1 << 16
_FOOTER_BYTES = 200
_FOOTER_LINES = 2


class PastTheEndError(Exception):
    def __init__(self, lines: int) -> None:
        self.lines = lines


def numbered_lines(
    file: BinaryIO, encoding: Encoding, first: int, check_cancelled: Callable[[], None]
) -> Iterator[str]:
    """Yield the lines from number `first` on. Raise PastTheEndError if there is no such line."""
    number, start = 1, ""  # `start` is as much of an unfinished line as can be shown.
    for text in _decoded(file, encoding):
        check_cancelled()
        if number + (ended := text.count("\n")) < first:
            number += ended
            start = "" if text.endswith("\n") else text[-1:] or start
            continue
        *pieces, rest = text.split("\n")
        for piece in pieces:
            if number >= first:
                yield _numbered(number, start + piece)
            number, start = number + 1, ""
        start = (start + rest)[: LINE_CHARS_MAX + 1]
    if start and number >= first:
        yield _numbered(number, start)
    elif number <= first and first > 1:
        raise PastTheEndError(number - 1 + bool(start))


def _decoded(file: BinaryIO, encoding: Encoding) -> Iterator[str]:
    errors = encoding.errors if encoding.unit_bytes == 1 else "replace"
    decoder = codecs.getincrementaldecoder(encoding.codec)(errors)
    with_lf = io.IncrementalNewlineDecoder(decoder, translate=True)
    file.seek(len(encoding.mark))
    while chunk := file.read(_CHUNK_BYTES):
        yield with_lf.decode(chunk)
    yield with_lf.decode(b"", final=True)


def _numbered(number: int, line: str) -> str:
    if len(line) > LINE_CHARS_MAX:
        line = f"{line[:LINE_CHARS_MAX]}… [line cut]"
    return f"{number}\t{legible(line)}"


def fill_page(lines: Iterable[str], limits: OutputLimits, most: int) -> tuple[list[str], bool]:
    """Take whole lines, at least one, leaving room for a footer. Say whether more follow."""
    most = max(1, min(most, limits.max_lines - _FOOTER_LINES))
    room = max(1, limits.max_bytes - _FOOTER_BYTES)
    page: list[str] = []
    for line in lines:
        size = len(line.encode()) + 1
        if page and (size > room or len(page) == most):
            return page, True
        page.append(line if size <= room else line.encode()[:room].decode(errors="ignore") + "…")
        room -= size
    return page, False
