"""What operations answer with, where that is more than a value from another module."""

from typing import Generic, Literal, TypeVar

import attrs

from .catalog import LocationInfo
from .codec import JsonObject
from .events import Event, PermissionAsked, QuestionAsked
from .messages import Message
from .values import Admitted, Effect, ErrorInfo, Rule, RunReason, SessionInfo, Todo

T = TypeVar("T")


@attrs.frozen
class Data(Generic[T]):
    data: T


@attrs.frozen
class Located(Generic[T]):
    location: LocationInfo
    data: T


@attrs.frozen
class Cursor:
    previous: str | None = None
    next: str | None = None


@attrs.frozen
class Page(Generic[T]):
    """The end of a listing is an empty page."""

    data: tuple[T, ...]
    cursor: Cursor


@attrs.frozen
class HistoryPage:
    data: tuple[Event, ...]
    has_more: bool


@attrs.frozen
class Health:
    healthy: bool
    version: str


@attrs.frozen
class Running:
    """`waiting` is true while the session, or a subagent of it, needs an answer."""

    waiting: bool = False
    type: Literal["running"] = "running"


@attrs.frozen
class Outcome:
    """How the last run ended. There is no `reason` if there has been none."""

    reason: RunReason | None = None
    error: ErrorInfo | None = None


@attrs.frozen
class Snapshot:
    """A session as of event `seq`, with its latest messages. Follow it from there.

    `older` is the cursor of `session.messages` that goes on backwards.
    """

    seq: int
    info: SessionInfo
    running: bool
    messages: tuple[Message, ...]
    inbox: tuple[Admitted, ...]
    todos: tuple[Todo, ...]
    permissions: tuple[PermissionAsked, ...]
    questions: tuple[QuestionAsked, ...]
    older: str | None = None
    rules: tuple[Rule, ...] = ()


@attrs.frozen
class Verdict:
    id: str
    effect: Effect


@attrs.frozen
class SearchHit:
    session: SessionInfo
    message_id: str
    snippet: str


@attrs.frozen
class FileBytes:
    """Over HTTP the bytes are the body itself."""

    mime: str
    base64: str


@attrs.frozen
class LentToolResult:
    """A lender's answer to `tool.call`."""

    text: str
    structured: JsonObject | None = None


@attrs.frozen
class TaskNode:
    name: str
    children: tuple["TaskNode", ...]
    mail: int | None = None
    restarts: int | None = None


attrs.resolve_types(TaskNode)


@attrs.frozen
class Inspection:
    pid: int
    version: str
    started: int
    tree: TaskNode
