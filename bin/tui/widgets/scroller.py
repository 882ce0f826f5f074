"""A window onto any number of blocks. It draws only those in sight."""

from collections.abc import Sequence

from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from ..drawing.blocks import Block, Gutter, plain
from ..theme import text_theme

DRAWN_BLOCKS_MAX = 1000
WHEEL_LINES = 3
_Position = tuple[int, int]  # A block's index, and a line of that block.


class Scroller(Widget):
    """Its position is a line of a block, so what is above never has to be measured.

    One that `follows` stays at the end while the user leaves it there.
    """

    class NearTop(Message):
        """The user has scrolled to the first blocks."""

    class Moved(Message):
        """`more_below` has changed."""

    class Clicked(Message):
        def __init__(self, fold: str) -> None:
            super().__init__()
            self.fold = fold

    def __init__(
        self, blocks: Sequence[Block] = (), *, follows: bool = False, id: str | None = None
    ) -> None:
        super().__init__(id=id)
        self.more_below = False
        self._blocks, self._follows = blocks, follows
        self._top: _Position | None = None if follows else (0, 0)
        self._drawn: dict[str, tuple[Block, list[Strip]]] = {}
        self._drawn_for = (0, "")
        self._painter, self._base_style = Console(), Style()
        self._sight: list[tuple[Block, Strip]] | None = None

    def show(self, blocks: Sequence[Block]) -> None:
        """Replace the blocks, and keep the one at the top of the window where it is."""
        if blocks == self._blocks:
            return
        if self._top and self._blocks and (self._follows or self._top != (0, 0)):
            index, line = self._top
            key = self._blocks[index].key
            found = next((at for at, block in enumerate(blocks) if block.key == key), None)
            self._top = (max(min(index, len(blocks) - 1), 0), 0) if found is None else (found, line)
        self._blocks, self._sight = blocks, None
        self.refresh(layout=bool(self.styles.height and self.styles.height.is_auto))

    def move(self, lines: int) -> None:
        self._top = self._moved(self._top or self._last_page(), lines)
        self._look_again()
        self._ask_for_more()

    def page(self, pages: int) -> None:
        self.move(pages * max(self.size.height - 2, 1))

    def can_move(self, direction: int) -> bool:
        return self.more_below if direction > 0 else self._top != (0, 0)

    def to_start(self) -> None:
        self._top = (0, 0)
        self._look_again()
        self._ask_for_more()

    def to_end(self) -> None:
        self._top = None if self._follows else self._last_page()
        self._look_again()

    def visible_text(self) -> str:
        return "\n".join(strip.text.rstrip() for _, strip in self._in_sight())

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self._prepare(width)
        height = 0
        for index in range(len(self._blocks)):
            if (height := height + len(self._lines(index))) > viewport.height:
                break
        return height

    def render_lines(self, crop: Region) -> list[Strip]:
        self._base_style = self.rich_style  # Too slow to work out for each line.
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        sight = self._in_sight()
        strip = sight[y][1] if y < len(sight) else Strip.blank(0)
        if self.text_selection and (span := self.text_selection.get_span(y)):
            strip = self._with_selection(strip, *span)
        # In this order, since a strip remembers each style that it was given.
        strip = strip.apply_style(self._base_style).apply_offsets(0, y)
        return strip.adjust_cell_length(self.size.width, self._base_style)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        return selection.extract(self.visible_text()), "\n"

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._sight = None

    def on_resize(self) -> None:
        self._look_again()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.move(-WHEEL_LINES)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.move(WHEEL_LINES)

    def on_click(self, event: events.Click) -> None:
        sight, at = self._in_sight(), event.get_content_offset(self)
        if at and at.y < len(sight) and not self.text_selection and (fold := sight[at.y][0].fold):
            self._top = self._top or self._last_page()  # What opens must not push the card away.
            self.post_message(self.Clicked(fold))

    def _look_again(self) -> None:
        self._sight = None
        self.refresh()

    def _ask_for_more(self) -> None:
        if self._top and self._moved(self._top, -self.size.height) == (0, 0):
            self.post_message(self.NearTop())

    def _in_sight(self) -> list[tuple[Block, Strip]]:
        if self._sight is None:
            self._prepare(self.size.width)
            height = self.size.height
            sight = self._lines_from(self._top, height + 1) if self._top else []
            more_below = len(sight) > height
            if not more_below:
                last_page = self._last_page()
                self._top = None if self._follows else last_page
                sight = self._lines_from(last_page, height)
            if more_below != self.more_below:
                self.more_below = more_below
                self.post_message(self.Moved())
            self._sight = sight[:height]
        return self._sight

    def _lines_from(self, top: _Position, count: int) -> list[tuple[Block, Strip]]:
        found: list[tuple[Block, Strip]] = []
        index, line = top
        while index < len(self._blocks) and len(found) < count:
            strips = self._lines(index)[line : line + count - len(found)]
            found += [(self._blocks[index], strip) for strip in strips]
            index, line = index + 1, 0
        return found

    def _last_page(self) -> _Position:
        return self._moved((len(self._blocks), 0), -max(self.size.height, 1))

    def _moved(self, start: _Position, lines: int) -> _Position:
        index, line = start[0], start[1] + lines
        while line < 0 and index > 0:
            index -= 1
            line += len(self._lines(index))
        while index < len(self._blocks) - 1 and line >= len(self._lines(index)):
            line -= len(self._lines(index))
            index += 1
        return index, max(line, 0)

    def _prepare(self, width: int) -> None:
        shade = self.app.theme  # pyright: ignore[reportUnknownMemberType]
        if self._drawn_for != (width, shade):
            self._drawn_for = width, shade
            self._painter = Console(width=max(width, 8), theme=text_theme(shade))
            self._drawn.clear()

    def _lines(self, index: int) -> list[Strip]:
        block = self._blocks[index]
        drawn = self._drawn.get(block.key)
        if not drawn or drawn[0] != block:
            if len(self._drawn) >= DRAWN_BLOCKS_MAX:
                del self._drawn[next(iter(self._drawn))]
            drawn = self._drawn[block.key] = block, self._draw(block)
        return drawn[1]

    def _draw(self, block: Block) -> list[Strip]:
        bars = plain("  ┊ " * block.depth, "line")
        lines = self._painter.render_lines(Gutter(bars, block.draw(*block.args), bars), pad=False)
        strips = [Strip(Segment.simplify(line)) for line in lines]
        if block.gap:
            # Rich puts empty lines of its own around a list or a table.
            for end in (0, -1):
                while len(strips) > 1 and not strips[end].text.strip(" ┊"):
                    del strips[end]
            strips.insert(0, Strip(bars.render(self._painter)))
        return strips

    def _with_selection(self, strip: Strip, start: int, end: int) -> Strip:
        text = strip.text.rstrip()
        left, right = (Segment(text[:at]).cell_length for at in (start, end if end >= 0 else None))
        chosen = Segment.apply_style(strip.crop(left, right), post_style=Style(reverse=True))
        return Strip.join([strip.crop(0, left), Strip(chosen), strip.crop(right)])
