"""Putting a session's permission requests and questions to the person at the terminal."""

import os
import re
import sys
import termios

import attrs
import trio

from ..actors.client.asks import Decision, Refusal
from ..protocol import codec
from ..protocol.events import PermissionAsked, QuestionAsked
from ..protocol.text import headline
from ..protocol.values import Question
from .activity import Narrator
from .output import DIM, print_patch, say

# Every line of the model's text stands behind this, so that none can pass for one of ours.
_MARGIN = "│ "
_LINE_BYTES_MAX = 1 << 16


def has_terminal(*, stdin_is_spent: bool) -> bool:
    """Piping in a prompt does not mean that nobody is there. Any other use of stdin does."""
    return sys.stderr.isatty() and (stdin_is_spent or sys.stdin.isatty())


@attrs.frozen
class Interviewer:
    narrator: Narrator
    preface: str = ""

    async def permission(self, ask: PermissionAsked) -> Decision:
        with self.narrator.paused():
            _show_request(ask, self.preface)
            choices = "[y]es, [a]lways, [n]o" if ask.save else "[y]es, [n]o"
            while True:
                line = await read_line(f"{choices}, or tell the model what to do instead: ")
                if decision := decision_of(line, can_save=bool(ask.save)):
                    return decision

    async def questions(self, ask: QuestionAsked) -> list[list[str]]:
        with self.narrator.paused():
            return [await _put(question) for question in ask.questions]


def decision_of(line: str | None, *, can_save: bool) -> Decision | None:
    """Read a typed answer. None in is the end of input; None out means to ask again."""
    match "no" if line is None else line.lower():
        case "y" | "yes":
            return "once"
        case "a" | "always":
            return "always" if can_save else None
        case "n" | "no":
            return "reject"
        case _:
            return Refusal(line) if line else None


def choices_of(line: str, question: Question) -> list[str]:
    """Read option numbers as their labels, and anything else as the user's own words."""
    labels = {str(number): option.label for number, option in enumerate(question.options, 1)}
    words = re.split(r"[,\s]+", line)
    if all(word in labels for word in words) and (question.multiple or len(words) == 1):
        return [labels[word] for word in dict.fromkeys(words)]
    return [line] if line else []


def particulars(ask: PermissionAsked) -> tuple[list[str], str | None]:
    """Return all that a request is about, and apart from that the diff of an edit."""
    details = dict(ask.metadata or {})
    command, diff = details.pop("command", None), details.pop("diff", None)
    lines = [command] if isinstance(command, str) else list(ask.resources)
    for key, value in details.items():
        if value is not None:
            shown = value if isinstance(value, str) else codec.dumps(value).decode()
            lines.append(f"{key}: {shown}")
    return lines, diff if isinstance(diff, str) else None


def gist(ask: PermissionAsked) -> str:
    return headline(" ".join((ask.action, *particulars(ask)[0][:1])), 160)


def _show_request(ask: PermissionAsked, preface: str) -> None:
    lines, diff = particulars(ask)
    say(f"{preface}Allow {ask.action}?", "yellow", err=True)
    _quote("\n".join(lines))
    if diff:
        print_patch(diff, err=True, margin=_MARGIN)
    if ask.save:
        say("“Always” would allow, in this project:", DIM, err=True)
        for pattern in ask.save:
            _quote(f"{ask.action} {pattern}")


async def _put(question: Question) -> list[str]:
    say("The model asks:", "yellow", err=True)
    _quote(question.question)
    for number, option in enumerate(question.options, 1):
        _quote(f"{number}. {option.label}{option.description and f': {option.description}'}")
    wanted = "Numbers" if question.multiple else "A number"
    return choices_of(await read_line(f"{wanted}, or your own answer: ") or "", question)


def _quote(text: str) -> None:
    for line in text.split("\n"):
        say(_MARGIN + line, err=True)


async def read_line(prompt: str) -> str | None:
    if sys.stdin.isatty():
        terminal = os.dup(sys.stdin.fileno())
    else:
        terminal = os.open(os.ttyname(sys.stderr.fileno()), os.O_RDONLY | os.O_NOCTTY)
    line = b""
    try:
        # What was typed before the question appeared is no answer to it.
        termios.tcflush(terminal, termios.TCIFLUSH)
        say(prompt, "yellow", err=True, end="")
        await trio.lowlevel.wait_readable(terminal)
        line = os.read(terminal, _LINE_BYTES_MAX)
    finally:
        os.close(terminal)
        if not line.endswith(b"\n"):
            say(err=True)
    return line.decode(errors="replace").strip() if line else None
