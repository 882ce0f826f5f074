"""One page of a file or a listing of any size, in flat memory."""

import codecs
import io
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import trio

from ...protocol.text import well_formed
from ..contract import ToolError
from ..output import OutputLimits
from .encoding import Encoding, legible

LINE_CHARS_MAX = 2_000
_CHUNK_BYTES = 1 << 16
_FOOTER_BYTES = 200
_FOOTER_LINES = 2


def numbered_lines(file: BinaryIO, encoding: Encoding, first: int) -> Iterator[str]:
    """Yield the lines from number `first` on. For one of trio's threads."""
    number, start = 1, ""  # `start` is as much of an unfinished line as can be shown.
    for text in _decoded(file, encoding):
        trio.from_thread.check_cancelled()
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
        lines = number - 1 + bool(start)
        raise ToolError(f"offset {first} is past the end: the file has {lines} lines.")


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


def one_line(name: str) -> str:
    """Keep a file's name from posing as several lines of a listing."""
    return well_formed(name).replace("\n", "\\n").replace("\r", "\\r")


def left_out(count: int) -> list[str]:
    """Return the line, if one is needed, that owns up to protected files."""
    files = (
        "1 file that you may not read was"
        if count == 1
        else f"{count} files that you may not read were"
    )
    return [f"[{files} left out.]"] if count else []
