"""A run as it happens: the answer on stdout, and what the agent is doing on stderr."""

import sys
from collections.abc import Generator
from contextlib import contextmanager

from ..protocol import codec
from ..protocol import events as e
from ..protocol.codec import JsonObject
from ..protocol.events import Event
from ..protocol.text import headline
from .output import DIM, Colour, say

# The argument that says most about a call, in order of preference.
_TELLING_ARGUMENTS = ("command", "pattern", "path", "url", "query", "description", "name")
_LINE_WIDTH = 160
_CUT_SHORT = {
    "length": "The answer was cut off at the model's output limit.",
    "content-filter": "The answer was cut off by the provider's content filter.",
}


def describe_call(tool: str, input: JsonObject) -> str:
    telling = (input[key] for key in _TELLING_ARGUMENTS if isinstance(input.get(key), str))
    subject = next(telling, None) or (codec.dumps(input).decode() if input else "")
    return headline(f"{tool} {subject}", _LINE_WIDTH)


class Narrator:
    """Prints the events of one prompt, starting at its admission.

    Text that belongs to prompts ahead of it is left out. With `answer` off, so is all text.
    """

    def __init__(self, *, answer: bool = True) -> None:
        self._answer = answer
        self._prompt_id: str | None = None
        self._began = False
        self._ran = False
        self._calls: dict[str, str] = {}
        self._part_characters: dict[str, int] = {}  # How much of the step's text is printed.
        self._mid_line = False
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
            case e.RunStarted():
                self._ran = True
            case e.Synced() if not (self._began or self._ran):
                self.note("Queued behind the session's current work.")
            case e.Notice(message):
                self.note(message, "yellow")
            case body if self._began:
                self._show_text(body)
                self._show_activity(body)
            case _:
                pass

    @contextmanager
    def paused(self) -> Generator[None]:
        """Hold events back, so that nothing is printed into a question. The step waits for it."""
        self.end_line()
        self._held = held = []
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
        match body:
            case e.TextDelta(_, part, delta):
                self._write(part, delta)
            case e.TextEnded(_, part, text):
                # A part that was over before we followed it has had no deltas.
                self._write(part, text[self._part_characters.get(part, 0) :])
            case e.Retried(attempt, error, delay_ms):
                self.end_line()
                dropped = " The text so far is dropped." if self._part_characters else ""
                cause = headline(error.message, _LINE_WIDTH)
                retry = f"Retry {attempt} in {delay_ms / 1000:.1f} s: {cause}{dropped}"
                self.note(retry, "yellow")
                self._part_characters.clear()
            case e.StepEnded() | e.StepFailed():
                self.end_line()
                self._part_characters.clear()
            case _:
                pass

    def _write(self, part: str, text: str) -> None:
        if text and self._answer:
            self._part_characters[part] = self._part_characters.get(part, 0) + len(text)
            self._mid_line = not text.endswith("\n")
            say(text, end="")

    def _show_activity(self, body: e.Body) -> None:
        match body:
            case e.ToolCalled(_, call_id, tool, input):
                self.end_line()
                self._calls[call_id] = tool
                self.note(f"→ {describe_call(tool, input)}")
            case e.ToolSuccess(_, call_id):
                self._calls.pop(call_id, None)
            case e.ToolFailed(_, call_id, error):
                tool = self._calls.pop(call_id, "call")
                self.note(f"✗ {tool}: {headline(error.message, _LINE_WIDTH)}", "red")
            case e.StepEnded(finish=finish) if finish in _CUT_SHORT:
                self.note(_CUT_SHORT[finish], "yellow")
            case e.Prompted(prompt=prompt, delivery=delivery):
                self.note(f"» {delivery}: {headline(prompt.text, _LINE_WIDTH)}", "cyan")
            case e.FilesChanged(untracked=str(untracked)):
                self.note(f"Not covered by undo: {untracked}", "yellow")
            case e.CompactionStarted():
                self.note("Summarising the history, to fit the model's window.")
            case e.CompactionFailed(error=error):
                self.note(f"The summary failed: {error.message}", "yellow")
            case e.RunEnded("crashed"):
                self.note("The run was cut off by a crash.", "yellow")
            case _:
                pass
