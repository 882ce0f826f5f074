"""Markdown, cut into blocks so that a streaming answer redraws only its last paragraph."""

import re
from collections.abc import Iterator
from typing import ClassVar

from markdown_it import MarkdownIt
from rich import markdown
from rich.console import Console, ConsoleOptions, JustifyMethod, RenderResult
from rich.table import Table
from rich.text import Text

from ...terminal import printable
from .blocks import PIECE_CHARS, Block, Gutter, pieces
from .code import highlighted

_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
# HTML, images and link definitions would be hidden, so they are left as the text that they are.
_PARSER = (
    MarkdownIt("commonmark", {"html": False})
    .enable(["strikethrough", "table"])
    .disable(["image", "reference", "autolink"])
)


class _Heading(markdown.Heading):
    LEVEL_ALIGN: ClassVar[dict[str, JustifyMethod]] = {}


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = highlighted(self.text.plain.rstrip("\n"), self.lexer_name)
        yield Gutter(Text(" "), code, style="raised")


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"  # Rich would cut the end off a long path.
            yield table


class _Markdown(markdown.Markdown):
    elements: ClassVar[dict[str, type[markdown.MarkdownElement]]] = {
        **markdown.Markdown.elements,
        "heading_open": _Heading,
        "table_open": _Table,
        "fence": _Code,
        "code_block": _Code,
    }

    def __init__(self, text: str) -> None:
        # Rich's own constructor builds a parser each time, which costs more than the parsing.
        self.code_theme, self.style, self.justify, self.hyperlinks = "", "none", None, False
        self.inline_code_lexer, self.inline_code_theme = None, ""
        self.parsed = _PARSER.parse(printable(text))
        for token in (child for parent in self.parsed for child in parent.children or ()):
            token.content = printable(token.content)  # An entity can spell a control character.
            if token.type == "softbreak":
                token.type = "hardbreak"


def paragraphs(text: str) -> Iterator[tuple[str, bool]]:
    """Split Markdown into parts that can be drawn alone, each with whether a gap precedes it.

    A part that grows too long is cut. The next then starts with what it needs of the last: the
    opening of a code fence, or the head of a table.
    """
    lines: list[str] = []
    size, gap, fence, opening = 0, True, "", ""
    for whole_line in text.replace("\r\n", "\n").split("\n"):
        for line in pieces(whole_line) if len(whole_line) > PIECE_CHARS else (whole_line,):
            starts_anew = not fence and lines and not lines[-1].strip() and line[:1].strip()
            if starts_anew or (lines and size + len(line) > PIECE_CHARS):
                yield "\n".join(lines), gap
                head = lines[:2] if lines[0].startswith("|") and not starts_anew else []
                lines, size, gap = [opening] if fence else head, 0, bool(starts_anew)
            if lines or line.strip():
                lines.append(line)
                size += len(line) + 1
            if found := _FENCE.match(line):
                if not fence:
                    fence, opening = found[1], line
                elif found[1].startswith(fence) and line.strip() == found[1]:
                    fence = ""
    if lines:
        yield "\n".join(lines), gap


def prose_blocks(key: str, text: str, fold: str | None = None, start: int = 0) -> list[Block]:
    return [
        Block(f"{key}.{index}", _draw, (paragraph,), gap, fold)
        for index, (paragraph, gap) in enumerate(paragraphs(text), start)
    ]


class GrowingProse:
    """Makes the blocks of a text that is streaming, and splits again only its unsettled end."""

    def __init__(self) -> None:
        self._key = self._settled_text = ""
        self._settled: list[Block] = []

    def blocks(self, key: str, text: str) -> list[Block]:
        if key != self._key or not text.startswith(self._settled_text):
            self._key, self._settled_text, self._settled = key, "", []
        rest = text[len(self._settled_text) :]
        fresh = prose_blocks(key, rest, start=len(self._settled))
        blocks = self._settled + fresh
        # Nothing that is appended can change what comes before the start of a paragraph.
        if len(fresh) > 1 and fresh[-1].gap and rest.endswith(last := fresh[-1].args[0]):
            self._settled_text, self._settled = text.removesuffix(last), blocks[:-1]
        return blocks


def _draw(paragraph: str) -> Gutter:
    return Gutter(Text("  "), _Markdown(paragraph))
