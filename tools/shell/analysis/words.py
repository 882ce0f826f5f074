"""A shell word, and how much of it is known before the command runs."""

import re
import shlex
from collections.abc import Iterator, Sequence

import attrs
from tree_sitter import Node

_NEEDS_NO_QUOTES = re.compile(r"[\w@%+=:,./^-][\w@%+=:,./^~#-]*")
_UNQUOTED = re.compile(r"((?:\\.|\{\}|[^\\*?\[{])*)(.*)", re.DOTALL)
_ANSI_ESCAPE = re.compile(r"\\(x[0-7][0-9a-fA-F]|[01][0-7]{2}|[nt'\"\\])")


@attrs.frozen
class Word:
    """`start` is the part of its value that is known: all of it, if the word is `fixed`.

    `shown` is its spelling for rules. One that `splits` may become any number of any words.
    """

    shown: str
    start: str
    fixed: bool = False
    splits: bool = False

    @classmethod
    def of(cls, value: str) -> "Word":
        shown = value if _NEEDS_NO_QUOTES.fullmatch(value) else shlex.quote(value)
        return cls(shown, value, fixed=True)

    @property
    def value(self) -> str | None:
        return self.start if self.fixed else None

    @property
    def may_be_option(self) -> bool:
        return self.splits or self.start.startswith("-") or not (self.start or self.fixed)


def spell(words: Sequence[Word]) -> str:
    return " ".join(word.shown for word in words)


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def read_word(node: Node, home: str) -> Word:
    text = text_of(node)
    parts = node.children if node.type == "concatenation" else [node]
    splits = any(_splits(part) for part in parts)
    start = ""
    for known, whole in _pieces(parts):
        start += known
        if not whole:
            return Word(text, "" if text.startswith("~") else start, splits=splits)
    if not text.startswith("~"):
        return Word.of(start)
    if text.partition("/")[0] == "~":
        return Word("~" + Word.of(start[1:]).shown if start[1:] else "~", home + start[1:], True)
    return Word(text, "")


def _pieces(parts: Sequence[Node]) -> Iterator[tuple[str, bool]]:
    """Yield the known text of each part of a word, and whether that is all of the part."""
    unquoted = ""
    for part in parts:
        text = text_of(part)
        if part.type in ("word", "number", "variable_name", "test_operator") or not part.is_named:
            unquoted += text  # The parser splits `{}`, which is plain, like `{a,b}`, which is not.
            continue
        yield _unquoted(unquoted)
        unquoted = ""
        if part.type == "raw_string":
            yield text[1:-1], True
        elif part.type == "string":
            yield _double_quoted(text[1:-1])
        elif part.type == "ansi_c_string" and "\\" not in _ANSI_ESCAPE.sub("", text):
            value = _ANSI_ESCAPE.sub(lambda m: m[0].encode().decode("unicode_escape"), text[2:-1])
            yield value.partition("\0")[0], True
        else:
            yield "", False
    yield _unquoted(unquoted)


def _unquoted(text: str) -> tuple[str, bool]:
    plain, pattern = _UNQUOTED.findall(text)[0]
    return re.sub(r"\\(.)", r"\1", plain), not pattern and "$" not in re.sub(r"\\.", "", text)


def _double_quoted(text: str) -> tuple[str, bool]:
    plain, rest = re.findall(r"((?:\\.|\$(?![\w{(\[@*#?$!\\-])|[^\\$`])*)(.*)", text, re.DOTALL)[0]
    return re.sub(r'\\([$`"\\])|\\\n', lambda escape: escape[1] or "", plain), not rest


def _splits(part: Node) -> bool:
    if part.type == "string":
        return any(c.type != "string_content" and "@" in text_of(c) for c in part.children)
    return part.type in ("simple_expansion", "expansion", "command_substitution")
