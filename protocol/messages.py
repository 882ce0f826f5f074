"""The eight kinds of message in a session's transcript."""

from collections.abc import Iterable
from typing import Any, Literal

import attrs

from .codec import JsonObject
from .values import (
    AgentMention,
    Attachment,
    CallProvider,
    Content,
    ErrorInfo,
    Finish,
    ModelRef,
    RevertState,
    Tokens,
)


@attrs.frozen
class Time:
    created: int
    ran: int | None = None
    completed: int | None = None


@attrs.frozen
class TextPart:
    id: str
    text: str
    provider_metadata: JsonObject | None = None
    type: Literal["text"] = "text"


@attrs.frozen
class ReasoningPart:
    id: str
    text: str
    time: Time
    provider_metadata: JsonObject | None = None
    type: Literal["reasoning"] = "reasoning"


@attrs.frozen
class ToolPending:
    """The model is still writing the call; `input` is the raw text so far."""

    input: str
    status: Literal["pending"] = "pending"


@attrs.frozen
class ToolRunning:
    input: JsonObject
    structured: JsonObject
    content: tuple[Content, ...]
    status: Literal["running"] = "running"


@attrs.frozen
class ToolCompleted:
    input: JsonObject
    structured: JsonObject
    content: tuple[Content, ...]
    output_paths: tuple[str, ...] = ()
    result: Any = None
    status: Literal["completed"] = "completed"


@attrs.frozen
class ToolErrored:
    input: JsonObject
    structured: JsonObject
    content: tuple[Content, ...]
    error: ErrorInfo
    status: Literal["error"] = "error"


ToolState = ToolPending | ToolRunning | ToolCompleted | ToolErrored


@attrs.frozen
class ToolPart:
    id: str
    name: str
    state: ToolState
    time: Time
    provider: CallProvider | None = None
    type: Literal["tool"] = "tool"

    @property
    def is_open(self) -> bool:
        return isinstance(self.state, ToolPending | ToolRunning)


Part = TextPart | ReasoningPart | ToolPart


@attrs.frozen
class UserMessage:
    id: str
    time: Time
    text: str
    files: tuple[Attachment, ...] | None = None
    agents: tuple[AgentMention, ...] | None = None
    format: JsonObject | None = None
    type: Literal["user"] = "user"


@attrs.frozen
class StepFiles:
    files: tuple[str, ...]


@attrs.frozen
class AssistantMessage:
    """One step: a model's reply with the results of its calls."""

    id: str
    time: Time
    agent: str
    model: ModelRef
    content: tuple[Part, ...] = ()
    finish: Finish | None = None
    cost: float | None = None
    tokens: Tokens | None = None
    snapshot: StepFiles | None = None
    error: ErrorInfo | None = None
    type: Literal["assistant"] = "assistant"

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.content if isinstance(part, TextPart))

    @property
    def calls(self) -> list[ToolPart]:
        return [part for part in self.content if isinstance(part, ToolPart)]


@attrs.frozen
class SystemMessage:
    """A change to the system context since its baseline was frozen."""

    id: str
    time: Time
    text: str
    type: Literal["system"] = "system"


@attrs.frozen
class SyntheticMessage:
    """A note from greenroom to the model."""

    id: str
    time: Time
    session_id: str
    text: str
    type: Literal["synthetic"] = "synthetic"


@attrs.frozen
class ShellMessage:
    """A command that the user ran."""

    id: str
    time: Time
    call_id: str
    command: str
    output: str = ""
    type: Literal["shell"] = "shell"


@attrs.frozen
class CompactionMessage:
    """Stands in for all earlier messages, except those in `kept`, which the model still sees."""

    id: str
    time: Time
    reason: Literal["auto", "manual"]
    summary: str
    kept: tuple[str, ...] = ()
    recent: str = ""
    type: Literal["compaction"] = "compaction"


@attrs.frozen
class AgentSwitchedMessage:
    id: str
    time: Time
    agent: str
    type: Literal["agent-switched"] = "agent-switched"


@attrs.frozen
class ModelSwitchedMessage:
    id: str
    time: Time
    model: ModelRef
    type: Literal["model-switched"] = "model-switched"


Message = (
    UserMessage
    | AssistantMessage
    | SystemMessage
    | SyntheticMessage
    | ShellMessage
    | CompactionMessage
    | AgentSwitchedMessage
    | ModelSwitchedMessage
)


def left_standing(messages: Iterable[Message], revert: RevertState | None) -> list[Message]:
    """Return those of a session's latest messages that a staged undo does not take back."""
    messages = list(messages)
    if not revert:
        return messages
    for index, message in enumerate(messages):
        if message.id == revert.message_id:
            return messages[: index if revert.inclusive else index + 1]
    return []
