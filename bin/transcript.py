"""A session's messages as Markdown, which also reads well on a terminal."""

import re
from collections.abc import Iterator, Sequence

from ..protocol import codec
from ..protocol import messages as m
from ..protocol.values import SessionInfo, TextContent
from .activity import describe_call


def as_markdown(info: SessionInfo, messages: Sequence[m.Message], *, full: bool) -> str:
    """With `full`, add reasoning, each call's input and output, and notes to the model."""
    blocks = [f"# {info.title or 'Untitled'}", f"`{info.id}` in `{info.location.directory}`"]
    speaker = ""
    standing = m.left_standing(messages, info.revert)
    for message in standing:
        if said := list(_blocks(message, full)):
            heading = _heading(message)
            blocks += said if heading in ("", speaker) else [heading, *said]
            speaker = heading or speaker
    if undone := len(messages) - len(standing):
        blocks.append(f"*Undone messages: {undone}. `greenroom redo` brings them back.*")
    return "\n\n".join(blocks) + "\n"


def _heading(message: m.Message) -> str:
    match message:
        case m.UserMessage() | m.ShellMessage():
            return "## User"
        case m.AssistantMessage():
            return f"## Assistant ({message.agent}, {message.model})"
        case _:
            return ""


def _blocks(message: m.Message, full: bool) -> Iterator[str]:
    match message:
        case m.UserMessage():
            yield message.text.strip()
            for file in message.files or ():
                yield f"*Attached: {file.name or file.uri}*"
        case m.AssistantMessage():
            for part in message.content:
                yield from _part_blocks(part, full)
            if message.error:
                yield f"*Failed: {message.error.message}*"
        case m.ShellMessage():
            yield fenced(f"$ {message.command}\n{message.output}", "console")
        case m.CompactionMessage():
            yield "*From here on, the model saw a summary of the above.*"
            if full:
                yield _quoted(message.summary)
        case m.SystemMessage() | m.SyntheticMessage():
            if full:
                yield _quoted(message.text)
        case m.AgentSwitchedMessage():
            yield f"*Switched to the agent {message.agent}.*"
        case m.ModelSwitchedMessage():
            yield f"*Switched to the model {message.model}.*"


def _part_blocks(part: m.Part, full: bool) -> Iterator[str]:
    match part:
        case m.TextPart(text=text) if text.strip():
            yield text.strip()
        case m.ReasoningPart(text=text) if full and text.strip():
            yield _quoted(text)
        case m.ToolPart(state=m.ToolPending()):
            yield f"→ {part.name}"
        case m.ToolPart(state=m.ToolRunning() | m.ToolCompleted() | m.ToolErrored() as state):
            yield f"→ {part.name if full else describe_call(part.name, state.input)}"
            if full:
                yield fenced(codec.dumps(state.input).decode(), "json")
                yield from (fenced(c.text) for c in state.content if isinstance(c, TextContent))
            if isinstance(state, m.ToolErrored):
                yield _quoted(f"✗ {state.error.message}")
        case _:
            pass


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max((len(run) + 1 for run in re.findall("```+", text)), default=3)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.strip().split("\n"))
