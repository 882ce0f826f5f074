"""The unit of drawing. A block is cheap to make and compare, and is drawn only when in sight."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import attrs
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment
from rich.text import Text

from ...terminal import printable

PIECE_CHARS = 3000
"""Longer text is cut into pieces, so that no single block takes more than a frame to draw."""


class Block(NamedTuple):
    """`draw(*args)` gives its looks, and `key` its identity while those change.

    `gap` puts an empty line above it. A click opens or closes `fold`. `depth` counts the subagents
    that it is inside.
    """

    key: str
    draw: Callable[..., RenderableType]
    args: tuple[Any, ...]
    gap: bool = False
    fold: str | None = None
    depth: int = 0


@attrs.frozen
class Gutter:
    """A body that wraps to the right of a mark. `rest` stands beside lines after the first."""

    mark: Text
    body: RenderableType
    rest: Text | None = None
    style: str = "none"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        style, indent = console.get_style(self.style), self.mark.cell_len
        inner = options.update(width=max(options.max_width - indent, 1))
        mark = self.mark
        for line in console.render_lines(self.body, inner, style=style):
            yield from Segment.apply_style(mark.render(console), style)
            yield from line
            yield Segment.line()
            mark = self.rest or Text(" " * indent)


def plain(text: str, style: str = "") -> Text:
    """Take outside text as it is: no markup, and control characters made visible."""
    return Text.assemble((printable(text), style), tab_size=4)


def marked(mark: str, text: str, style: str = "") -> Gutter:
    return Gutter(plain(mark, style), plain(text, style))


def one_line(*parts: Text | str) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def pieces(text: str) -> Iterator[str]:
    """Cut a text at line ends, or else at spaces. Appending to it moves no earlier cut."""
    start = 0
    while len(text) - start > PIECE_CHARS:
        end = start + PIECE_CHARS
        cut = text.rfind("\n", start, end)
        cut = cut if cut > start else text.rfind(" ", start, end)
        yield text[start : cut if cut > start else end]
        start = cut + 1 if cut > start else end
    yield text[start:]


def text_blocks(
    key: str,
    text: str,
    draw: Callable[..., RenderableType] = plain,
    *args: object,
    gap: bool = False,
    fold: str | None = None,
) -> list[Block]:
    """Make blocks that show a text of any length as `draw(piece, *args)`."""
    return [
        Block(f"{key}.{index}", draw, (piece, *args), gap and not index, fold)
        for index, piece in enumerate(pieces(text))
    ]
