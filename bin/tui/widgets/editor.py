"""The prompt editor, with its history and its suggestions."""

from collections.abc import Callable, Sequence

from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.widgets import OptionList, TextArea

from ....protocol.errors import GreenroomError
from ....protocol.values import Delivery
from ...terminal import printable
from ..memory import Memory
from ..mentions import unfinished_mention
from .dialogs import Choice, Source, choice_rows

_EDITING_ACTIONS = {
    binding.key: binding.action
    for binding in Binding.make_bindings(TextArea.BINDINGS)
    if binding.key not in ("ctrl+c", "ctrl+d", "pageup", "pagedown")
}


class Editor(TextArea, inherit_bindings=False):
    """Keys that act on the text are handled here and not bound, so they keep their typed order.

    `suggest` completes a word that starts with `/` or `@`. Its answers go in `suggestions`.
    `intercept` sees each key first, and says whether it has taken it.
    """

    class Submitted(Message):
        def __init__(self, text: str, delivery: Delivery) -> None:
            super().__init__()
            self.text = text
            self.delivery: Delivery = delivery

    class WantsPending(Message):
        """Up was pressed in an empty editor, while a prompt is pending."""

    def __init__(
        self, memory: Memory, suggest: Source[str], intercept: Callable[[events.Key], bool]
    ) -> None:
        super().__init__(highlight_cursor_line=False)
        self.cursor_blink = False
        self.has_pending = False
        self.suggestions = OptionList(id="suggestions")
        self.suggestions.can_focus = self.suggestions.display = False
        self._memory, self._suggest, self._intercept = memory, suggest, intercept
        self._choices: Sequence[Choice[str]] = ()
        self._suggested_for: str | None = None
        self._back = 0  # How far into the history the text is from.
        self._draft = ""

    def put(self, text: str) -> None:
        self.replace(printable(text), (0, 0), self.document.end)
        self.move_cursor(self.document.end)
        self._offer(self._word(), ())

    def give_back(self, text: str) -> None:
        """Return a prompt to the editor, above whatever has been typed since."""
        self.put("\n".join(filter(None, (text, self.text))))

    def take(self) -> str:
        """Empty the editor. The text stays in the history."""
        text, self._back = self.text, 0
        self._memory.remember(text)
        self.put("")
        return text

    def on_paste(self, event: events.Paste) -> None:
        event.text = printable(event.text.replace("\r\n", "\n").replace("\r", "\n"))

    async def on_key(self, event: events.Key) -> None:
        key = event.key
        if not (self._intercept(event) or self._steer_suggestions(key) or self._act_on(key)):
            if key not in _EDITING_ACTIONS:
                return
            await self.run_action(_EDITING_ACTIONS[key])
        event.stop()
        event.prevent_default()

    def on_text_area_changed(self) -> None:
        self.set_class(self.text.startswith("!"), "shell")
        if (word := self._word()) is None:
            self._offer(None, ())
        elif word != self._suggested_for:
            self.run_worker(self._look_up, exclusive=True)

    def accept_suggestion(self, index: int) -> None:
        row, column = self.cursor_location
        value = printable(self._choices[index].value)
        start = (row, column - len(self._word() or ""))
        ending = "" if value.endswith("/") else " "  # A folder leads on to its files.
        self.move_cursor(self.replace(value + ending, start, (row, column)).end_location)
        self.focus()

    def _steer_suggestions(self, key: str) -> bool:
        at = self.suggestions.highlighted
        if at is None or not self._choices or self._word() != self._suggested_for:
            return False
        match key:
            case "up" | "down":
                step = 1 if key == "down" else -1
                self.suggestions.highlighted = (at + step) % len(self._choices)
            case "escape":
                self._offer(self._suggested_for, ())
            case "tab":
                self.accept_suggestion(at)
            case "enter":
                is_command = self._choices[at].value.startswith("/")
                self.accept_suggestion(at)
                return not is_command  # A command runs at once.
            case _:
                return False
        return True

    def _act_on(self, key: str) -> bool:
        match key:
            case "enter" if self._before_cursor().endswith("\\"):
                self.action_delete_left()
                self.insert("\n")
            case "enter" | "tab":
                self.post_message(
                    self.Submitted(self.take(), "steer" if key == "enter" else "queue")
                )
            case "shift+enter" | "alt+enter" | "ctrl+j":
                self.insert("\n")
            case "ctrl+c" if self.text:
                self.take()
            case "ctrl+d" if self.text:
                self.action_delete_right()
            case "up" if not self.text and self.has_pending:
                self.post_message(self.WantsPending())
            case "up" if self._up_leaves_the_text():
                self._recall(self._back + 1)
            case "down" if self._back and self.navigator.is_last_wrapped_line(self.cursor_location):
                self._recall(self._back - 1)
            case _:
                return False
        return True

    def _up_leaves_the_text(self) -> bool:
        untouched = self._back and self.text == self._memory.history[-self._back]
        at_top = self.navigator.is_first_wrapped_line(self.cursor_location)
        return at_top or (bool(untouched) and self.cursor_at_end_of_text)

    def _recall(self, back: int) -> None:
        history = self._memory.history
        if back <= len(history):
            self._draft = self._draft if self._back else self.text
            self._back = back
            self.put(history[-back] if back else self._draft)

    def _before_cursor(self) -> str:
        row, column = self.cursor_location
        return self.document[row][:column]

    def _word(self) -> str | None:
        """Return the command or mention that is being typed."""
        before = self._before_cursor()
        if before.startswith("/") and before == self.text and " " not in before:
            return before
        return unfinished_mention(before)

    async def _look_up(self) -> None:
        if word := self._word():
            try:
                self._offer(word, await self._suggest(word))
            except GreenroomError:  # Sending the prompt will say what is wrong.
                self._offer(word, ())

    def _offer(self, word: str | None, choices: Sequence[Choice[str]]) -> None:
        self._suggested_for = word
        if choices or self._choices:
            self._choices = choices
            self.suggestions.set_options(choice_rows(choices, 24))
            self.suggestions.highlighted = 0 if choices else None
            self.suggestions.display = bool(choices)
