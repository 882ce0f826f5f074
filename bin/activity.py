"""A run as it happens: the answer on stdout, and what the agent is doing on stderr."""

import sys
from collections.abc import Generator
from contextlib import contextmanager

from ..actors.client.asks import UNATTENDED
from ..actors.client.turn import Unseen
from ..protocol import codec
from ..protocol import events as e
from ..protocol.codec import JsonObject
from ..protocol.events import Event
from ..protocol.text import headline
from .output import DIM, Colour, say

# The argument that says most about a call, in order of preference.
_TELLING_ARGUMENTS = ("command", "pattern", "path", "url", "query", "description", "name")
_LINE_WIDTH = 160
RESTART_MARK = "[The reply was cut off here, and starts again.]"
_CUT_SHORT = {
    "length": "The answer was cut off at the model's output limit.",
    "content-filter": "The answer was cut off by the provider's content filter.",
}


def describe_call(tool: str, input: JsonObject) -> str:
    telling = (input[key] for key in _TELLING_ARGUMENTS if isinstance(input.get(key), str))
    subject = next(telling, None) or (codec.dumps(input).decode() if input else "")
    return headline(f"{tool} {subject}", _LINE_WIDTH)


def aside(body: e.Body) -> str | None:
    """Return what the user has to be told about an event, apart from the model's own doings."""
    match body:
        case e.Notice(message):
            return message
        case e.Retried(attempt, error, delay_ms, step):
            dropped = " What the model had written is dropped." if step else ""
            cause = headline(error.message, _LINE_WIDTH)
            cause += "" if cause.endswith(tuple(".?!…")) else "."
            return f"Retry {attempt} in {delay_ms / 1000:.1f} s: {cause}{dropped}"
        case e.StepEnded(finish=finish):
            return _CUT_SHORT.get(finish)
        case e.FilesChanged(untracked=str(untracked)):
            return f"Not covered by undo: {untracked}"
        case e.CompactionStarted():
            return "Summarising the history, to fit the model's window."
        case e.CompactionFailed(error=error):
            return f"The summary failed: {error.message}"
        case e.ActorCrashed(error=error, parked=False):
            return f"The session is being restarted after a fault: {error.message}"
        case e.RunEnded("crashed"):
            return "The run was cut off by a crash. It goes on from what was recorded, if it can."
        case _:
            return None


class Narrator:
    """Prints the events of one prompt, starting at its admission.

    What belongs to prompts ahead of it is left out. With `answer` off, so is the model's text,
    and with `activity` off its calls. Warnings are always printed.
    """

    def __init__(self, *, answer: bool = True, activity: bool = True) -> None:
        self._answer, self._activity = answer, activity
        self._prompt_id: str | None = None
        self._began = False
        self._calls: dict[str, str] = {}
        self._unseen = Unseen()
        self._mid_line = False
        self._step_has_text = False
        self._held: list[Event] | None = None

    def show(self, event: Event) -> None:
        if self._held is not None:
            self._held.append(event)
            return
        match event.body:
            case e.PromptAdmitted(id) if self._prompt_id is None:
                self._prompt_id = id
            case e.Prompted(self._prompt_id):
                self._began = True
            case body if self._began or isinstance(body, e.Notice):
                self._show_text(body)
                if warning := aside(body):
                    self.note(warning, "yellow")
                if self._activity:
                    self._show_activity(body)
            case e.Prompted(prompt=prompt) if self._activity:
                self.note(f"An earlier prompt goes first: {headline(prompt.text)}")
            case _:
                pass

    @contextmanager
    def paused(self) -> Generator[None]:
        """Hold events back, so that nothing is printed into a question. The step waits for it."""
        self.end_line()
        held: list[Event] = []
        self._held = held
        try:
            yield
        finally:
            self._held = None
            for event in held:
                self.show(event)

    def note(self, text: str, colour: Colour = DIM) -> None:
        if sys.stdout.isatty():
            self.end_line()
        say(text, colour, err=True)

    def end_line(self) -> None:
        if self._mid_line:
            say()
            self._mid_line = False

    def _show_text(self, body: e.Body) -> None:
        if isinstance(body, e.Retried | e.StepEnded | e.StepFailed | e.ToolCalled):
            self.end_line()
        if isinstance(body, e.Retried) and self._step_has_text:
            say(RESTART_MARK, DIM)  # What is printed cannot be taken back, and stderr may be lost.
        if isinstance(body, e.Retried | e.StepEnded | e.StepFailed):
            self._step_has_text = False
        text = self._unseen.take(body)
        if text and self._answer and isinstance(body, e.TextDelta | e.TextEnded):
            self._mid_line, self._step_has_text = not text.endswith("\n"), True
            say(text, end="")

    def _show_activity(self, body: e.Body) -> None:
        match body:
            case e.ToolCalled(_, call_id, tool, input):
                self._calls[call_id] = tool
                self.note(f"→ {describe_call(tool, input)}")
            case e.ToolSuccess(_, call_id):
                self._calls.pop(call_id, None)
            case e.ToolFailed(_, call_id, error) if error.message.endswith(UNATTENDED.message):
                self._calls.pop(call_id, None)  # The refusal has had its line.
            case e.ToolFailed(_, call_id, error):
                tool = self._calls.pop(call_id, "call")
                self.note(f"✗ {tool}: {headline(error.message, _LINE_WIDTH)}", "red")
            case e.Prompted(prompt=prompt, delivery=delivery):
                self.note(f"» {delivery}: {headline(prompt.text, _LINE_WIDTH)}", "cyan")
            case _:
                pass
