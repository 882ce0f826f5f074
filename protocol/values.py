"""The small shapes that events, messages and operations share."""

from typing import Literal

import attrs

from .codec import JsonObject

Delivery = Literal["steer", "queue"]
Effect = Literal["allow", "ask", "deny"]
Finish = Literal["stop", "length", "tool-calls", "content-filter", "error", "unknown"]
PermissionReply = Literal["once", "always", "reject"]
RunReason = Literal["completed", "failed", "declined", "interrupted", "crashed"]
ErrorType = Literal[
    "auth",  # The provider refused the key, or there is none.
    "quota",  # The account is out of money.
    "rate_limit",
    "unavailable",  # The provider could not be reached, failed, or cut its stream.
    "context_overflow",
    "invalid_request",  # The provider will never accept this request.
    "setup",  # No model, broken config, a folder that is gone.
    "tool",
    "denied",  # By a rule.
    "declined",  # By the user.
    "interrupted",
    "loop",  # The model kept repeating itself.
    "format",  # The final answer would not fit its schema.
    "storage",
    "unknown",
]


@attrs.frozen
class ErrorInfo:
    type: ErrorType
    message: str


@attrs.frozen
class LocationRef:
    directory: str


@attrs.frozen
class ModelRef:
    id: str
    provider_id: str
    variant: str = "default"

    @classmethod
    def parse(cls, name: str) -> "ModelRef":
        """Read `provider/model`, or `provider/model#variant`."""
        provider_id, _, rest = name.partition("/")
        model_id, _, variant = rest.partition("#")
        if not provider_id or not model_id:
            raise ValueError(f"{name!r} is not a model name: write it as provider/model")
        return cls(model_id, provider_id, variant or "default")

    def __str__(self) -> str:
        variant = "" if self.variant == "default" else f"#{self.variant}"
        return f"{self.provider_id}/{self.id}{variant}"


@attrs.frozen
class Limit:
    """Sizes in tokens. A `context` of 0 means that the window is not known."""

    context: int
    output: int


@attrs.frozen
class CacheTokens:
    read: int = 0
    write: int = 0


@attrs.frozen
class Tokens:
    """Disjoint counts: `input` leaves out cached tokens, and `output` leaves out reasoning."""

    input: int = 0
    output: int = 0
    reasoning: int = 0
    cache: CacheTokens = CacheTokens()

    @property
    def total(self) -> int:
        return self.input + self.output + self.reasoning + self.cache.read + self.cache.write

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            self.input + other.input,
            self.output + other.output,
            self.reasoning + other.reasoning,
            CacheTokens(self.cache.read + other.cache.read, self.cache.write + other.cache.write),
        )


@attrs.frozen
class TextSpan:
    start: int
    end: int
    text: str


@attrs.frozen
class Attachment:
    """A `file:` or `data:` URI, or a path. Admission fills in `mime` and `blob`."""

    uri: str
    name: str | None = None
    description: str | None = None
    source: TextSpan | None = None
    mime: str | None = None
    blob: str | None = None


@attrs.frozen
class AgentMention:
    """Asks the model to hand the prompt to a subagent, which then runs on `model` if given."""

    name: str
    source: TextSpan | None = None
    model: ModelRef | None = None


@attrs.frozen
class Prompt:
    text: str
    files: tuple[Attachment, ...] | None = None
    agents: tuple[AgentMention, ...] | None = None


@attrs.frozen
class Admitted:
    """The receipt for a prompt. Its `id` becomes the id of the user message."""

    id: str
    session_id: str
    prompt: Prompt
    delivery: Delivery
    admitted_seq: int
    time_created: int
    format: JsonObject | None = None
    promoted_seq: int | None = None
    cancelled_seq: int | None = None


@attrs.frozen
class TextContent:
    text: str
    type: Literal["text"] = "text"


@attrs.frozen
class FileContent:
    """Bytes in the blob store. `uri` is `blob:` and their hash."""

    uri: str
    mime: str
    name: str | None = None
    type: Literal["file"] = "file"


Content = TextContent | FileContent


@attrs.frozen
class CallProvider:
    """`executed` is true for a call that the model's provider ran itself."""

    executed: bool = False
    metadata: JsonObject | None = None


@attrs.frozen
class Rule:
    action: str
    resource: str
    effect: Effect


@attrs.frozen
class SavedRule:
    """An "always" answer. It turns a matching ask into an allow, in one project."""

    id: str
    project_id: str
    action: str
    resource: str


@attrs.frozen
class QuestionOption:
    label: str
    description: str = ""


@attrs.frozen
class Question:
    question: str
    header: str
    options: tuple[QuestionOption, ...]
    multiple: bool | None = None


@attrs.frozen
class Todo:
    content: str
    status: Literal["pending", "in_progress", "completed", "cancelled"]
    priority: Literal["high", "medium", "low"] = "medium"


@attrs.frozen
class FileVersion:
    """What a path held: its bytes' hash, and `st_mode`. A link's bytes are its target."""

    blob: str
    mode: int


@attrs.frozen
class FileChange:
    """One real path before and after a call. A missing version means that there was no file."""

    path: str
    before: FileVersion | None = None
    after: FileVersion | None = None
    contested: bool | None = None
    """True if another session's command was running too, so that the author is unknown."""


@attrs.frozen
class FileDiff:
    path: str
    status: Literal["added", "modified", "deleted"]
    additions: int
    deletions: int
    patch: str


@attrs.frozen
class RevertConflict:
    path: str
    reason: str


@attrs.frozen
class RevertState:
    """A staged undo. `writes` holds each file as it was before staging, and as it is after."""

    message_id: str
    inclusive: bool = False
    diff: str = ""
    files: tuple[FileDiff, ...] = ()
    conflicts: tuple[RevertConflict, ...] = ()
    writes: tuple[FileChange, ...] = ()
    untracked: tuple[str, ...] = ()
    """What the undone commands did that revert does not cover."""


@attrs.frozen
class SessionTime:
    created: int
    updated: int
    archived: int | None = None


@attrs.frozen
class SessionInfo:
    id: str
    project_id: str
    location: LocationRef
    time: SessionTime
    title: str = ""
    cost: float = 0
    tokens: Tokens = Tokens()
    parent_id: str | None = None
    agent: str | None = None
    model: ModelRef | None = None
    subpath: str | None = None
    revert: RevertState | None = None


@attrs.frozen
class JobInfo:
    """A background command. `exit` is set once it has ended."""

    id: str
    command: str
    status: Literal["running", "exited", "stopped"]
    started: int
    output_path: str
    exit: int | None = None
