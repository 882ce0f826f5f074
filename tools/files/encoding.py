"""Between a file's bytes and text, with nothing lost in either direction."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

UNKNOWN = "\ufffd"
"""What the model sees in place of each byte that could not be decoded."""
UNDECODED = re.compile("[\ud800-\udfff]")
SNIFFED_BYTES = 8192
_PORTION_CHARS = 1 << 18


class Encoding(NamedTuple):
    mark: bytes
    codec: str
    unit_bytes: int

    @property
    def errors(self) -> str:
        return "surrogateescape" if self.unit_bytes == 1 else "surrogatepass"

    def decode(self, content: bytes) -> tuple[str, bytes]:
        """Return the text after the mark, and the bytes from the first broken code unit on."""
        body = content[len(self.mark) :]
        try:
            return body.decode(self.codec, self.errors), b""
        except UnicodeDecodeError as error:
            return body[: error.start].decode(self.codec, self.errors), body[error.start :]

    def encode(self, text: str) -> bytes:
        parts = (part.encode(self.codec, self.errors) for part in portions(text))
        return b"".join([self.mark, *parts])


_ENCODINGS = (
    Encoding(codecs.BOM_UTF8, "utf-8", 1),
    Encoding(codecs.BOM_UTF32_LE, "utf-32-le", 4),  # It starts with the mark of UTF-16.
    Encoding(codecs.BOM_UTF32_BE, "utf-32-be", 4),
    Encoding(codecs.BOM_UTF16_LE, "utf-16-le", 2),
    Encoding(codecs.BOM_UTF16_BE, "utf-16-be", 2),
    Encoding(b"", "utf-8", 1),
)


def encoding_of(content: bytes) -> Encoding:
    """Go by the byte-order mark alone. Nothing is guessed."""
    return next(encoding for encoding in _ENCODINGS if content.startswith(encoding.mark))


def is_binary(content: bytes) -> bool:
    return encoding_of(content).unit_bytes == 1 and b"\0" in content[:SNIFFED_BYTES]


def is_legible(text: str) -> bool:
    try:
        for part in () if text.isascii() else portions(text):
            part.encode()  # This is several times quicker than a search.
    except UnicodeEncodeError:
        return False
    return True


def legible(text: str) -> str:
    """Make decoded text well formed, character for character."""
    if is_legible(text):
        return text
    return "".join(UNDECODED.sub(UNKNOWN, part) for part in portions(text))


def split_lines(text: str) -> list[str]:
    """Split after LF, CRLF and CR. `str.splitlines` would also split at form feeds and the like."""
    return [line for part in portions(text) for line in io.StringIO(part, newline="").readlines()]


def count_in(text: str, ending: str) -> int:
    return sum(part.count(ending) for part in portions(text))


def portions(text: str) -> Iterator[str]:
    """Cut a long text between lines.

    A call into C keeps the interpreter's lock, so one on megabytes stalls the event loop even from
    a thread. Between two portions the loop gets its turn.
    """
    start = 0
    while start < len(text):
        end = text.find("\n", start + _PORTION_CHARS) + 1 or len(text)
        yield text[start:end]
        start = end
