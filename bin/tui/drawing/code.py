"""Highlighted source code and coloured diffs."""

import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name  # pyright: ignore[reportUnknownVariableType]
from pygments.token import Token
from pygments.util import ClassNotFound
from rich.console import Group
from rich.text import Text

from .blocks import Block, Gutter, pieces, plain

ROWS_PER_BLOCK = 20
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_OPPOSITE = {"+": "-", "-": "+", " ": " "}
_TOKEN_STYLES = (
    (Token.Comment, "code.comment"),
    (Token.Keyword, "code.keyword"),
    (Token.Operator.Word, "code.keyword"),
    (Token.Literal.String, "code.string"),
    (Token.Literal.Number, "code.number"),
    (Token.Name.Function, "code.name"),
    (Token.Name.Class, "code.name"),
    (Token.Name.Builtin, "code.name"),
    (Token.Name.Decorator, "code.name"),
    (Token.Name.Tag, "code.name"),
    (Token.Generic.Inserted, "accent"),
    (Token.Generic.Deleted, "error"),
)


@functools.lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False, ensurenl=False)
    except ClassNotFound:
        return None


def highlighted(code: str, language: str) -> Text:
    """Colour a text without changing it: a lexer only says where the styles go."""
    text, at = plain(code), 0
    lexer = _lexer(language) if language else None
    for kind, value in lexer.get_tokens(text.plain) if lexer else ():
        if style := next((style for family, style in _TOKEN_STYLES if kind in family), None):
            text.stylize(style, at, at + len(value))
        at += len(value)
    return text


class Row(NamedTuple):
    """One line of a diff. `sign` is `+`, `-`, a space, or else `@` for a line about the diff."""

    sign: str
    number: int | None
    text: str
    language: str = ""


def diff_rows(patch: str, backwards: bool = False) -> list[Row]:
    """Number the lines of a unified diff, or of its reverse. Several files are each named."""
    rows: list[Row] = []
    names: list[Row] = []
    old = new = old_left = new_left = 0
    old_name = language = ""
    for line in patch.removesuffix("\n").split("\n"):
        sign, text = line[:1] or " ", line[1:].removesuffix("\r")
        # Only the counts tell a removed "-- comment" from the header of the next file.
        if (old_left > 0 or new_left > 0) and sign in "+- ":
            number = old if sign == "-" or (sign == " " and backwards) else new
            rows.append(Row(_OPPOSITE[sign] if backwards else sign, number, text, language))
            if sign != "+":
                old, old_left = old + 1, old_left - 1
            if sign != "-":
                new, new_left = new + 1, new_left - 1
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            if rows and rows[-1].sign != "@":
                rows.append(Row("@", None, "⋯"))
        elif line.startswith("--- "):
            old_name = line[4:].removeprefix("a/")
        elif line.startswith("+++ "):
            name = old_name if line[4:] == "/dev/null" else line[4:].removeprefix("b/")
            language = PurePath(name).suffix[1:]
            names.append(Row("@", None, name))
            rows.append(names[-1])
        elif line:
            rows.append(Row("@", None, line))
    if backwards:  # What goes is shown above what comes.
        runs = itertools.groupby(rows, lambda row: row.sign in "+-")
        rows = [row for _, run in runs for row in sorted(run, key=lambda row: row.sign == "+")]
    return [row for row in rows if row is not names[0]] if len(names) == 1 else rows


def diff_blocks(
    key: str, rows: list[Row], indent: int = 0, fold: str | None = None
) -> Iterator[Block]:
    digits = len(str(max((row.number or 0 for row in rows), default=0)))
    short = [
        row._replace(text=piece, number=None if index else row.number)
        for row in rows
        for index, piece in enumerate(pieces(row.text))
    ]
    for start in range(0, len(short), ROWS_PER_BLOCK):
        some = tuple(short[start : start + ROWS_PER_BLOCK])
        yield Block(f"{key}.diff{start}", _draw_rows, (some, digits, indent), fold=fold)


def _draw_rows(rows: tuple[Row, ...], digits: int, indent: int) -> Gutter:
    return Gutter(Text(" " * indent), Group(*(_draw_row(row, digits) for row in rows)))


def _draw_row(row: Row, digits: int) -> Gutter:
    if row.sign == "@":
        return Gutter(Text(" "), plain(row.text, "muted"))
    colour, shade = {"+": ("accent", "added"), "-": ("error", "removed")}.get(
        row.sign, ("muted", "none")
    )
    mark = Text.assemble((f" {row.number or '':>{digits}} ", "muted"), (f"{row.sign} ", colour))
    return Gutter(mark, highlighted(row.text, row.language), style=shade)


def change_counts(additions: int, deletions: int) -> Text:
    return Text.assemble((f"+{additions}", "accent"), " ", (f"-{deletions}", "error"))
