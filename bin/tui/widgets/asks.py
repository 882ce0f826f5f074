"""The panels in which the user answers a request for permission, or the model's questions.

A panel never has the focus. The editor offers it each key, so keys keep the order they were typed
in. No letter answers: a sentence begun without looking up cannot grant anything.
"""

import time
from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.widgets import OptionList

from ....protocol import params as p
from ....protocol.events import Ask, PermissionAsked, QuestionAsked
from ....protocol.values import SessionInfo
from ..drawing.blocks import Block, plain, text_blocks
from ..drawing.pages import permission_blocks
from .dialogs import literal
from .scroller import Scroller

ARMING_S = 0.35
"""A key that comes sooner than this after a panel appears was meant for something else."""
SAVE_LABEL_MAX = 100
OPTION_LINES_MAX = 10
_KEY_NAMES = {"escape": "esc", "left": "←", "right": "→"}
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


class AskPanel(Vertical):
    """What is asked, and options with a key each.

    While it `wants_words`, what is sent from the editor is the answer and not a prompt.
    """

    WORDS_WANTED = ""

    class Changed(Message):
        """Its size is new, or whether it wants words."""

    def __init__(self, ask: Ask, session: SessionInfo) -> None:
        super().__init__()
        self.ask = ask
        self.body = Scroller()
        self.wants_words = False
        self._directory = session.location.directory
        self._prefix = "Subagent: " * (ask.session_id != session.id)
        self._options = OptionList()
        self._options.can_focus = False
        self._keys: Sequence[str] = ()
        self.disarm()

    def compose(self) -> ComposeResult:
        yield from (self.body, self._options)

    def chosen(self, key: str) -> None:
        raise NotImplementedError

    def written(self, words: str) -> None:
        raise NotImplementedError

    def present(
        self,
        heading: str,
        body: Sequence[Block],
        options: Sequence[tuple[str, Content]],
        at: int = 0,
    ) -> None:
        self.border_title = literal(self._prefix + " ".join(heading.split()))
        self.body.show(body)
        self._keys = [key for key, _ in options]
        self._options.set_options(
            literal(f"{_KEY_NAMES.get(key, key):>3}  ", "$accent") + label for key, label in options
        )
        self._options.highlighted = at

    def fit(self, lines: int) -> None:
        """The options always stay on the screen. It is the body that scrolls."""
        options = self._options.outer_size.height or len(self._keys)
        self._options.styles.max_height = max(min(lines - 5, OPTION_LINES_MAX), 2)
        self.body.styles.max_height = max(lines - options - 3, 2)

    def on_resize(self) -> None:
        self.post_message(self.Changed())

    def disarm(self) -> None:
        self._armed_at = time.monotonic() + ARMING_S

    def want_words(self, wanted: bool) -> None:
        self.wants_words = wanted
        self.post_message(self.Changed())

    def press(self, key: str, character: str | None) -> bool:
        """Act on a key. Return False if it is not one of the panel's."""
        at = self._options.highlighted or 0
        if key in ("up", "down") and self._keys:
            self._options.highlighted = (at + (1 if key == "down" else -1)) % len(self._keys)
        elif key != "enter" and key not in self._keys:
            return False
        elif time.monotonic() < self._armed_at or not self._keys:
            self.disarm()  # A key that is held down never gets through.
        else:
            self._choose(self._keys[at] if key == "enter" else key)
        return True

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self._choose(self._keys[event.option_index])

    def on_scroller_moved(self) -> None:
        self.border_subtitle = literal("↓ there is more · pgdn" * self.body.more_below)

    def _choose(self, key: str) -> None:
        if key == "tab":
            self.want_words(True)
        else:
            self.chosen(key)


class PermissionPanel(AskPanel):
    """A number always means the same, even where the option before it is missing."""

    WORDS_WANTED = "No. What should it do instead?"
    ask: PermissionAsked

    def on_mount(self) -> None:
        ask, body = self.ask, permission_blocks(self.ask, self._directory)
        options = [("1", literal("Yes, once"))]
        if saved := ", ".join(ask.save):
            if len(saved) > SAVE_LABEL_MAX or "\n" in saved:
                body += text_blocks("save", "\n".join(("Always would allow:", *ask.save)), gap=True)
                saved = "what is listed above"
            elif saved == "*":
                saved = f"any use of {ask.action}"
            always = literal("Yes, always in this project: ") + literal(saved, "$secondary")
            options.append(("2", always))
        if ask.action in ("bash", "edit"):
            options.append(("3", literal("Yes, and allow all edits and commands in this session")))
        options.append(("tab", literal("No, and say what to do instead")))
        options.append(("escape", literal("No, and stop")))
        self.present(_HEADINGS.get(ask.action) or f"Allow {ask.action}?", body, options)

    def chosen(self, key: str) -> None:
        if key == "3":
            self.post_message(Answered(None))
        else:
            reply = "once" if key == "1" else "always" if key == "2" else "reject"
            self.post_message(Answered(p.ReplyPermission(self.ask.session_id, self.ask.id, reply)))

    def written(self, words: str) -> None:
        reply = p.ReplyPermission(self.ask.session_id, self.ask.id, "reject", words)
        self.post_message(Answered(reply))


class QuestionPanel(AskPanel):
    """Asks one question at a time, and sends the answers together."""

    WORDS_WANTED = "Your own answer"
    ask: QuestionAsked

    def __init__(self, ask: Ask, session: SessionInfo) -> None:
        super().__init__(ask, session)
        self._answers: list[tuple[str, ...]] = []
        self._ticked: list[str] = []

    def on_mount(self) -> None:
        self._show()

    def press(self, key: str, character: str | None) -> bool:
        if super().press("enter" if key == "space" else key, character):
            return True
        if character and character.isalnum() and time.monotonic() >= self._armed_at:
            self.want_words(True)  # Whoever starts to type under a question is answering it.
        return False

    def chosen(self, key: str) -> None:
        question = self.ask.questions[len(self._answers)]
        if key == "escape":
            self.post_message(Answered(p.OneAsk(self.ask.session_id, self.ask.id)))
        elif key == "left":
            self._answers.pop()
            self._ticked = []
            self._show()
        elif key == "right":
            self._answer()
        elif question.multiple:
            label = question.options[int(key) - 1].label
            (self._ticked.remove if label in self._ticked else self._ticked.append)(label)
            self._show(at=int(key) - 1)
        else:
            self._answer(question.options[int(key) - 1].label)

    def written(self, words: str) -> None:
        self._answer(words)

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
        if question.multiple:
            options.append(("right", literal("Done")))
        options.append(("tab", literal("Type your own answer")))
        if done:
            options.append(("left", literal("Back")))
        options.append(("escape", literal("Do not answer, and stop")))
        place = f" ({done + 1} of {len(questions)})" * (len(questions) > 1)
        body = text_blocks("question", question.question, plain, "bold")
        self.present(question.header + place, body, options, at)


def panel_for(ask: Ask, session: SessionInfo) -> AskPanel:
    kind = PermissionPanel if isinstance(ask, PermissionAsked) else QuestionPanel
    return kind(ask, session)
