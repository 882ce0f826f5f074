"""The two dialogs: a list to pick from, and a page to read or confirm."""

from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar, Generic, TypeVar

import attrs
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static

from ....protocol.errors import GreenroomError
from ....protocol.text import headline
from ...terminal import printable
from ..drawing.blocks import Block
from .scroller import Scroller

T = TypeVar("T")
LIVE_REFRESH_S = 0.5
CHOICES_SHOWN_MAX = 200


@attrs.frozen
class Choice(Generic[T]):
    """`badge` is a word and its style, such as `("running", "$success")`."""

    value: T
    label: str
    detail: str = ""
    badge: tuple[str, str] = ("", "")


Source = Callable[[str], Awaitable[Sequence[Choice[T]]]]


def literal(text: str, style: str = "") -> Content:
    """Textual parses a plain string as markup, so outside text has to go through this."""
    return Content.styled(printable(text), style) if style else Content(printable(text))


def choice_rows(choices: Sequence[Choice[T]], label_width_max: int) -> list[Content]:
    labels = [literal(headline(choice.label, 200)) for choice in choices]
    width = min(max((label.cell_length for label in labels), default=0), label_width_max)
    return [
        Content.assemble(
            label.truncate(width, ellipsis=True, pad=True) if choice.detail else label,
            "  ",
            literal(choice.badge[0] and f"{choice.badge[0]}  ", choice.badge[1]),
            literal(headline(choice.detail, 200), "$muted"),
        )
        for choice, label in zip(choices, labels, strict=True)
    ]


def among(choices: Sequence[Choice[T]]) -> Source[T]:
    """Search a fixed list for all the words typed. Matches in the label come first."""

    async def search(query: str) -> list[Choice[T]]:
        words = query.casefold().split()
        found = [c for c in choices if all(w in f"{c.label} {c.detail}".casefold() for w in words)]
        return sorted(found, key=lambda c: not all(word in c.label.casefold() for word in words))

    return search


class Picker(ModalScreen[T | None]):
    """A `live` one keeps asking its source. `remove` is what ctrl+x does, after its name."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,ctrl+c", "dismiss", priority=True),
        Binding("up", "move('cursor_up')"),
        Binding("down,tab", "move('cursor_down')"),
        Binding("pageup", "move('page_up')"),
        Binding("pagedown", "move('page_down')"),
        Binding("ctrl+x", "remove", priority=True),
    ]

    def __init__(
        self,
        heading: str,
        source: Source[T],
        *,
        verb: str = "choose",
        live: bool = False,
        remove: tuple[str, Callable[[T], Awaitable[None]]] | None = None,
    ) -> None:
        super().__init__()
        self._heading, self._source, self._live, self._remover = heading, source, live, remove
        self._keys = f"enter {verb} · {f'ctrl+x {remove[0]} · ' if remove else ''}esc close"
        self._search, self._list = Input(placeholder="Search", compact=True), OptionList()
        self._hint = Static(classes="hint")
        self._choices: Sequence[Choice[T]] = ()
        self._searched: str | None = None

    def compose(self) -> ComposeResult:
        self._list.can_focus = False
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = literal(self._heading)
            yield from (self._search, self._list, self._hint)

    def on_mount(self) -> None:
        self.call_after_refresh(self._search_again)
        if self._live:
            self.set_interval(LIVE_REFRESH_S, self._search_again)

    def on_resize(self) -> None:
        self._list.styles.max_height = max(self.size.height - 10, 3)

    def on_input_changed(self) -> None:
        self._search_again()

    def on_input_submitted(self) -> None:
        self.run_worker(self._choose())

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._choices[event.option_index].value)

    async def action_move(self, how: str) -> None:
        await self._list.run_action(how)

    def action_remove(self) -> None:
        if self._remover and (at := self._list.highlighted) is not None:
            self.run_worker(self._load(self._remover[1](self._choices[at].value)))

    def _search_again(self) -> None:
        self.run_worker(self._load, group="search", exclusive=True)

    async def _choose(self) -> None:
        if self._searched != self._search.value:  # Enter came before the results.
            await self._load()
        if self.is_active and (at := self._list.highlighted) is not None:
            self.dismiss(self._choices[at].value)

    async def _load(self, first: Awaitable[None] | None = None) -> None:
        query = self._search.value
        try:
            if first:
                await first
            choices = (await self._source(query))[:CHOICES_SHOWN_MAX]
        except GreenroomError as error:
            self._hint.update(literal(error.message, "$error"))
            return
        self._hint.update(literal(self._keys if choices else "Nothing found · esc close"))
        if choices != self._choices or query != self._searched:
            at = self._list.highlighted if query == self._searched else None
            values = [choice.value for choice in choices]
            kept = at is not None and self._choices[at].value in values
            index = values.index(self._choices[at].value) if at is not None and kept else 0
            self._list.set_options(choice_rows(choices, min(self.size.width, 110) // 2))
            self._list.highlighted = index if choices else None
        self._choices, self._searched = choices, query


class Pager(ModalScreen[bool]):
    """With a `verb`, Enter confirms. With `again`, the page keeps itself current."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,ctrl+c", "dismiss(False)", priority=True),
        Binding("enter", "confirm"),
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup,b", "page(-1)"),
        Binding("pagedown,space", "page(1)"),
        Binding("home,g", "start"),
        Binding("end,G", "end"),
    ]

    def __init__(
        self,
        heading: str,
        blocks: Sequence[Block],
        *,
        verb: str | None = None,
        again: Callable[[], Awaitable[Sequence[Block]]] | None = None,
    ) -> None:
        super().__init__()
        self._heading, self._verb, self._again = heading, verb, again
        self._page, self._hint = Scroller(blocks), Static(classes="hint")

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = literal(self._heading)
            yield from (self._page, self._hint)

    def on_mount(self) -> None:
        self.on_scroller_moved()
        if self._again:
            self.set_interval(LIVE_REFRESH_S, lambda: self.run_worker(self._renew, exclusive=True))

    def on_resize(self) -> None:
        self._page.styles.max_height = max(self.size.height - 6, 3)

    def on_scroller_moved(self) -> None:
        keys = f"enter {self._verb} · esc cancel" if self._verb else "esc close"
        more = literal(" · ↓ more below" * self._page.more_below, "$secondary")
        self._hint.update(literal(keys) + more)

    def action_confirm(self) -> None:
        self.dismiss(self._verb is not None)

    def action_move(self, lines: int) -> None:
        self._page.move(lines)

    def action_page(self, pages: int) -> None:
        self._page.page(pages)

    def action_start(self) -> None:
        self._page.to_start()

    def action_end(self) -> None:
        self._page.to_end()

    async def _renew(self) -> None:
        assert self._again
        try:
            self._page.show(await self._again())
        except GreenroomError as error:
            self._hint.update(literal(error.message, "$error"))
