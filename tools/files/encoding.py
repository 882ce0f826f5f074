"""Between a file's bytes and text, with nothing lost in either direction."""

import codecs
import io
import re
from typing import NamedTuple

UNKNOWN = "\ufffd"
"""What the model sees in place of each byte that could not be decoded."""
UNDECODED = re.compile("[\ud800-\udfff]")
SNIFFED_BYTES = 8192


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
        return self.mark + text.encode(self.codec, self.errors)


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


def legible(text: str) -> str:
    """Make decoded text well formed, character for character."""
    try:
        text.encode()  # This is several times quicker than the search.
    except UnicodeEncodeError:
        return UNDECODED.sub(UNKNOWN, text)
    return text


def split_lines(text: str) -> list[str]:
    """Split after LF, CRLF and CR. `str.splitlines` would also split at form feeds and the like."""
    return io.StringIO(text, newline="").readlines()
