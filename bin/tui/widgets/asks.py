"""The panels in which the user answers a request for permission, or the model's questions."""

import time
from collections.abc import Sequence

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.widgets import Input, OptionList

from ....protocol import params as p
from ....protocol.events import Ask, PermissionAsked, QuestionAsked
from ..drawing.blocks import Block, plain, text_blocks
from ..drawing.pages import permission_blocks
from .dialogs import literal
from .scroller import Scroller

ARMING_S = 0.35
"""A key that comes sooner than this after a panel appears was meant for something else."""
SAVE_LABEL_MAX = 100
_HEADINGS = {
    "bash": "Run this command?",
    "edit": "Make this change?",
    "read": "Read this file?",
    "external_directory": "Work outside the project?",
    "webfetch": "Fetch this page?",
    "websearch": "Search the web?",
}


class Answered(Message):
    """A plain `OneAsk` declines a question. With no `reply`, all the session's work is allowed."""

    def __init__(self, reply: p.OneAsk | None) -> None:
        super().__init__()
        self.reply = reply


class AskPanel(Vertical, can_focus=True):
    """What is asked, options with a key each, and a line for an answer in the user's own words."""

    def __init__(self, ask: Ask, from_subagent: bool) -> None:
        super().__init__()
        self.ask = ask
        self.body = Scroller()
        self._prefix = "Subagent: " * from_subagent
        self._options, self._words = OptionList(), Input(compact=True)
        self._options.can_focus = self._words.display = False
        self._keys: Sequence[str] = ()
        self._armed_at = time.monotonic() + ARMING_S

    def compose(self) -> ComposeResult:
        yield from (self.body, self._options, self._words)

    def chosen(self, key: str) -> None:
        raise NotImplementedError

    def written(self, words: str) -> None:
        raise NotImplementedError

    def declined(self) -> None:
        raise NotImplementedError

    def present(
        self,
        heading: str,
        body: Sequence[Block],
        options: Sequence[tuple[str, Content]],
        at: int = 0,
    ) -> None:
        self.border_title = literal(self._prefix + heading)
        self.body.show(body)
        self._keys = [key for key, _ in options]
        self._options.set_options(literal(f"{key}  ", "$accent") + label for key, label in options)
        self._options.highlighted = at
        # The options always stay on the screen. It is the body that scrolls.
        self.body.styles.max_height = max(self.app.size.height - min(len(options), 8) - 11, 3)

    def ask_for_words(self, placeholder: str) -> None:
        self._words.placeholder, self._words.display = placeholder, True
        self._words.focus()

    def on_key(self, event: events.Key) -> None:
        if self._words.has_focus:
            if event.key != "escape":
                return
            self._put_words_away()
        elif event.key in ("up", "down"):
            step = 1 if event.key == "down" else -1
            self._options.highlighted = ((self._options.highlighted or 0) + step) % len(self._keys)
        elif time.monotonic() < self._armed_at:
            self._armed_at = time.monotonic() + ARMING_S  # Still typing.
        elif event.key == "escape":
            self.declined()
        elif event.key == "enter":
            self.chosen(self._keys[self._options.highlighted or 0])
        elif event.key in self._keys:
            self.chosen(event.key)
        else:
            return
        event.stop()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.chosen(self._keys[event.option_index])

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if words := event.value.strip():
            self._words.clear()
            self._put_words_away()
            self.written(words)

    def on_scroller_moved(self) -> None:
        self.border_subtitle = literal("↓ there is more · pgdn" * self.body.more_below)

    def _put_words_away(self) -> None:
        self.focus()
        self._words.display = False


class PermissionPanel(AskPanel):
    ask: PermissionAsked

    def on_mount(self) -> None:
        ask, body = self.ask, permission_blocks(self.ask)
        options = [("y", literal("Yes, once"))]
        if saved := ", ".join(ask.save):
            if len(saved) > SAVE_LABEL_MAX or "\n" in saved:
                body += text_blocks("save", "\n".join(("Always would allow:", *ask.save)), gap=True)
                saved = "what is listed above"
            options.append(
                ("a", literal("Always in this project: ") + literal(saved, "$secondary"))
            )
        if ask.action in ("bash", "edit"):
            options.append(("s", literal("Allow edits and commands for this session")))
        options += [("t", literal("No, and tell it why")), ("n", literal("No, and stop (esc)"))]
        self.present(_HEADINGS.get(ask.action) or f"Allow {ask.action}?", body, options)

    def chosen(self, key: str) -> None:
        if key == "t":
            self.ask_for_words("What should it do instead?")
        elif key == "s":
            self.post_message(Answered(None))
        elif key == "n":
            self.declined()
        else:
            reply = "always" if key == "a" else "once"
            self.post_message(Answered(p.ReplyPermission(self.ask.session_id, self.ask.id, reply)))

    def written(self, words: str) -> None:
        reply = p.ReplyPermission(self.ask.session_id, self.ask.id, "reject", words or None)
        self.post_message(Answered(reply))

    def declined(self) -> None:
        self.written("")


class QuestionPanel(AskPanel):
    """Asks one question at a time, and sends the answers together."""

    ask: QuestionAsked

    def on_mount(self) -> None:
        self._answers: list[tuple[str, ...]] = []
        self._ticked: list[str] = []
        self._show()

    def chosen(self, key: str) -> None:
        question = self.ask.questions[len(self._answers)]
        if key == "t":
            self.ask_for_words("Your answer")
        elif key == "b":
            self._answers.pop()
            self._ticked = []
            self._show()
        elif key == "d":
            self._answer()
        elif question.multiple:
            label = question.options[int(key) - 1].label
            (self._ticked.remove if label in self._ticked else self._ticked.append)(label)
            self._show(at=int(key) - 1)
        else:
            self._answer(question.options[int(key) - 1].label)

    def written(self, words: str) -> None:
        self._answer(words)

    def declined(self) -> None:
        self.post_message(Answered(p.OneAsk(self.ask.session_id, self.ask.id)))

    def _answer(self, *more: str) -> None:
        answers = (*self._answers, (*self._ticked, *more))
        if len(answers) == len(self.ask.questions):
            self.post_message(Answered(p.ReplyQuestion(self.ask.session_id, self.ask.id, answers)))
        else:
            self._answers, self._ticked = list(answers), []
            self._show()

    def _show(self, at: int = 0) -> None:
        done, questions = len(self._answers), self.ask.questions
        question = questions[done]
        options: list[tuple[str, Content]] = []
        for number, option in enumerate(question.options, 1):
            box = ("[x] " if option.label in self._ticked else "[ ] ") if question.multiple else ""
            label = literal(f"{box}{option.label}  ") + literal(option.description, "$muted")
            options.append((str(number), label))
        options.append(("t", literal("Type your own answer")))
        if question.multiple:
            options.append(("d", literal("Done")))
        if done:
            options.append(("b", literal("Back")))
        place = f" ({done + 1} of {len(questions)})" * (len(questions) > 1)
        body = text_blocks("question", question.question, plain, "bold")
        self.present(question.header + place, body, options, at)


def panel_for(ask: Ask, session_id: str) -> AskPanel:
    kind = PermissionPanel if isinstance(ask, PermissionAsked) else QuestionPanel
    return kind(ask, from_subagent=ask.session_id != session_id)
