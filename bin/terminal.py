"""Text from models, tools and files, made safe to show on a terminal."""

import re

# Controls but for tab and newline; then what reorders text, breaks a line or cannot be seen.
# The joiners U+200C and U+200D stay, since emoji and several scripts need them.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f"
    "\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]"
)


def printable(text: str) -> str:
    """Spell out the characters that would move the cursor, restyle, reorder or hide text."""
    return _UNSAFE.sub(_spelt_out, text.replace("\r\n", "\n"))


def printable_json(line: str) -> str:
    """Escape those same characters in compact JSON, whose value stays as it is."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", line)


def _spelt_out(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
