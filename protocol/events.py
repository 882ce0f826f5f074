"""Everything that can happen in a session, and the envelope that it travels in.

A durable event has a sequence number and is in the log. The others reach only live subscribers.
"""

from typing import Any, ClassVar, Literal

import attrs

from . import codec
from .codec import JsonObject
from .messages import Message
from .values import (
    CallProvider,
    Content,
    Delivery,
    ErrorInfo,
    FileChange,
    Finish,
    LocationRef,
    ModelRef,
    PermissionReply,
    Prompt,
    Question,
    RevertState,
    Rule,
    RunReason,
    SessionInfo,
    Todo,
    Tokens,
)


class Body:
    """What happened. A subclass's `type` is its name on the wire."""

    __slots__ = ()
    type: ClassVar[str]
    durable: ClassVar[bool] = True
    version: ClassVar[int] = 1


# A session's life.


@attrs.frozen
class SessionCreated(Body):
    """The first event of every session, with sequence number 0."""

    type = "session.created"
    info: SessionInfo


@attrs.frozen
class MessageCopied(Body):
    """A fork received one message of its source."""

    type = "session.next.message.copied"
    message: Message


@attrs.frozen
class Renamed(Body):
    type = "session.next.renamed"
    title: str


@attrs.frozen
class Archived(Body):
    type = "session.next.archived"
    archived: bool


@attrs.frozen
class Moved(Body):
    type = "session.next.moved"
    location: LocationRef
    project_id: str
    subdirectory: str | None = None


@attrs.frozen
class AgentSwitched(Body):
    type = "session.next.agent.switched"
    message_id: str
    agent: str


@attrs.frozen
class ModelSwitched(Body):
    type = "session.next.model.switched"
    message_id: str
    model: ModelRef


@attrs.frozen
class RulesSet(Body):
    """The session's own permission rules were replaced."""

    type = "session.next.permission.set"
    rules: tuple[Rule, ...]


@attrs.frozen
class SessionDeleted(Body):
    type = "session.deleted"
    durable = False


# Input.


@attrs.frozen
class PromptAdmitted(Body):
    """A prompt entered the inbox. `digest` identifies it as it was sent.

    `clientEnv` is true if it is to run in an environment that a client supplied.
    """

    type = "session.next.prompt.admitted"
    message_id: str
    prompt: Prompt
    delivery: Delivery
    digest: str
    format: JsonObject | None = None
    client_env: bool = False


@attrs.frozen
class Prompted(Body):
    """A prompt left the inbox and became a user message."""

    type = "session.next.prompted"
    message_id: str
    prompt: Prompt
    delivery: Delivery
    format: JsonObject | None = None


@attrs.frozen
class PromptCancelled(Body):
    type = "session.next.prompt.cancelled"
    message_id: str


@attrs.frozen
class Synthetic(Body):
    type = "session.next.synthetic"
    message_id: str
    text: str


@attrs.frozen
class ShellStarted(Body):
    type = "session.next.shell.started"
    message_id: str
    call_id: str
    command: str


@attrs.frozen
class ShellEnded(Body):
    type = "session.next.shell.ended"
    message_id: str
    call_id: str
    output: str


# Runs and steps.

RunKind = Literal["prompt", "compaction", "shell"]


@attrs.frozen
class RunStarted(Body):
    """The session became busy. It is `resumed` if it carries on with no new input."""

    type = "session.next.run.started"
    kind: RunKind = "prompt"
    client_env: bool = False
    resumed: bool = False


@attrs.frozen
class RunEnded(Body):
    type = "session.next.run.ended"
    reason: RunReason
    error: ErrorInfo | None = None


@attrs.frozen
class StepStarted(Body):
    """Comes with a model call's first output, or with its failure."""

    type = "session.next.step.started"
    assistant_message_id: str
    agent: str
    model: ModelRef


@attrs.frozen
class StepEnded(Body):
    type = "session.next.step.ended"
    version = 2
    assistant_message_id: str
    finish: Finish
    cost: float
    tokens: Tokens
    files: tuple[str, ...] | None = None


@attrs.frozen
class StepFailed(Body):
    type = "session.next.step.failed"
    version = 2
    assistant_message_id: str
    error: ErrorInfo
    cost: float | None = None
    tokens: Tokens | None = None
    files: tuple[str, ...] | None = None


@attrs.frozen
class RetryCause:
    type: str
    message: str
    is_retryable: bool = True
    status_code: int | None = None


@attrs.frozen
class Retried(Body):
    """A model call failed and will be sent again. What it had streamed is dropped."""

    type = "session.next.retried"
    attempt: int
    error: RetryCause
    delay_ms: int
    assistant_message_id: str | None = None


@attrs.frozen
class TextStarted(Body):
    type = "session.next.text.started"
    assistant_message_id: str
    text_id: str


@attrs.frozen
class TextDelta(Body):
    type = "session.next.text.delta"
    durable = False
    assistant_message_id: str
    text_id: str
    delta: str


@attrs.frozen
class TextEnded(Body):
    type = "session.next.text.ended"
    assistant_message_id: str
    text_id: str
    text: str
    provider_metadata: JsonObject | None = None


@attrs.frozen
class ReasoningStarted(Body):
    type = "session.next.reasoning.started"
    assistant_message_id: str
    reasoning_id: str


@attrs.frozen
class ReasoningDelta(Body):
    type = "session.next.reasoning.delta"
    durable = False
    assistant_message_id: str
    reasoning_id: str
    delta: str


@attrs.frozen
class ReasoningEnded(Body):
    type = "session.next.reasoning.ended"
    assistant_message_id: str
    reasoning_id: str
    text: str
    provider_metadata: JsonObject | None = None


# Tool calls.


@attrs.frozen
class ToolInputStarted(Body):
    type = "session.next.tool.input.started"
    assistant_message_id: str
    call_id: str
    name: str


@attrs.frozen
class ToolInputDelta(Body):
    type = "session.next.tool.input.delta"
    durable = False
    assistant_message_id: str
    call_id: str
    delta: str


@attrs.frozen
class ToolInputEnded(Body):
    type = "session.next.tool.input.ended"
    assistant_message_id: str
    call_id: str
    text: str


@attrs.frozen
class ToolCalled(Body):
    """Committed before the tool starts."""

    type = "session.next.tool.called"
    assistant_message_id: str
    call_id: str
    tool: str
    input: JsonObject
    provider: CallProvider = CallProvider()


@attrs.frozen
class ToolProgress(Body):
    """Replaces what a running call has to show."""

    type = "session.next.tool.progress"
    durable = False
    assistant_message_id: str
    call_id: str
    structured: JsonObject
    content: tuple[Content, ...]


@attrs.frozen
class ToolSuccess(Body):
    type = "session.next.tool.success"
    assistant_message_id: str
    call_id: str
    structured: JsonObject
    content: tuple[Content, ...]
    output_paths: tuple[str, ...] = ()
    result: Any = None
    provider: CallProvider = CallProvider()


@attrs.frozen
class ToolFailed(Body):
    type = "session.next.tool.failed"
    assistant_message_id: str
    call_id: str
    error: ErrorInfo
    provider: CallProvider = CallProvider()


@attrs.frozen
class FilesChanged(Body):
    """What a call changes on disk. `untracked` says what could not be covered, and why."""

    type = "session.next.files.changed"
    message_id: str
    call_id: str
    changes: tuple[FileChange, ...]
    untracked: str | None = None


@attrs.frozen
class SubagentStarted(Body):
    type = "session.next.subagent.started"
    assistant_message_id: str
    call_id: str
    child_id: str


@attrs.frozen
class SubagentEnded(Body):
    """What a child session spent on one call, which counts towards its parent."""

    type = "session.next.subagent.ended"
    child_id: str
    cost: float
    tokens: Tokens


@attrs.frozen
class TodoUpdated(Body):
    type = "todo.updated"
    todos: tuple[Todo, ...]


# Asking the user.


@attrs.frozen
class CallRef:
    message_id: str
    call_id: str
    type: Literal["tool"] = "tool"


@attrs.frozen
class PermissionAsked(Body):
    """`save` holds the patterns that "always" would allow from now on."""

    type = "permission.v2.asked"
    id: str
    session_id: str
    action: str
    resources: tuple[str, ...]
    save: tuple[str, ...] = ()
    metadata: JsonObject | None = None
    source: CallRef | None = None


@attrs.frozen
class PermissionReplied(Body):
    """An ask is over. `withdrawn` is true if it was its call that ended, with no answer."""

    type = "permission.v2.replied"
    request_id: str
    reply: PermissionReply
    message: str | None = None
    withdrawn: bool | None = None


@attrs.frozen
class QuestionAsked(Body):
    type = "question.v2.asked"
    id: str
    session_id: str
    questions: tuple[Question, ...]
    tool: CallRef | None = None


@attrs.frozen
class QuestionReplied(Body):
    type = "question.v2.replied"
    request_id: str
    answers: tuple[tuple[str, ...], ...]


@attrs.frozen
class QuestionRejected(Body):
    type = "question.v2.rejected"
    request_id: str
    withdrawn: bool | None = None


Ask = PermissionAsked | QuestionAsked
Answer = PermissionReplied | QuestionReplied | QuestionRejected


# Context.


@attrs.frozen
class EpochStarted(Body):
    """The request prefix was frozen anew.

    `signature` identifies the agent, model and tools. `inherited` counts the messages in the
    model's window that are older than this epoch: they are sent without their signed reasoning
    and, if `imageless`, without their images.
    """

    type = "session.next.epoch.started"
    baseline: str
    snapshot: dict[str, str]
    signature: str
    inherited: int
    imageless: bool = False


@attrs.frozen
class ContextUpdated(Body):
    type = "session.next.context.updated"
    message_id: str
    text: str
    snapshot: dict[str, str]


@attrs.frozen
class ContentRefused(Body):
    """The provider refused an image or signed reasoning. A new epoch leaves it out."""

    type = "session.next.content.refused"
    content: Literal["image", "reasoning"]
    message: str


@attrs.frozen
class CompactionStarted(Body):
    type = "session.next.compaction.started"
    message_id: str
    reason: Literal["auto", "manual"]


@attrs.frozen
class CompactionDelta(Body):
    type = "session.next.compaction.delta"
    durable = False
    message_id: str
    text: str


@attrs.frozen
class CompactionEnded(Body):
    type = "session.next.compaction.ended"
    message_id: str
    reason: Literal["auto", "manual"]
    text: str
    kept: tuple[str, ...]
    cost: float
    tokens: Tokens
    recent: str = ""


@attrs.frozen
class CompactionFailed(Body):
    """No whole summary came, so the history is as it was."""

    type = "session.next.compaction.failed"
    message_id: str
    error: ErrorInfo
    cost: float
    tokens: Tokens


# Undo.


@attrs.frozen
class RevertStaged(Body):
    type = "session.next.revert.staged"
    revert: RevertState


@attrs.frozen
class RevertCleared(Body):
    type = "session.next.revert.cleared"


@attrs.frozen
class RevertCommitted(Body):
    """Deletes the messages after `messageID`, and that one too if `inclusive`."""

    type = "session.next.revert.committed"
    message_id: str
    inclusive: bool = False


# News that belongs to no log.


@attrs.frozen
class Connected(Body):
    """Opens every `event.subscribe`."""

    type = "server.connected"
    durable = False


@attrs.frozen
class Synced(Body):
    """A live subscription has caught up with the log, as far as `seq`."""

    type = "session.synced"
    durable = False
    seq: int


@attrs.frozen
class Notice(Body):
    """Something that the user should know, such as config that is not yet trusted."""

    type = "session.notice"
    durable = False
    message: str


@attrs.frozen
class ActorCrashed(Body):
    """A fault ended an actor. It is rebuilt from the store unless it is `parked`."""

    type = "daemon.actor.crashed"
    durable = False
    actor: str
    error: ErrorInfo
    parked: bool


# attrs replaces each class with a slotted one, which comes later in this list and so wins.
BODIES: dict[str, type[Body]] = {body.type: body for body in Body.__subclasses__()}


@attrs.frozen
class Event:
    """`seq` is None unless the event is in the log of `session_id`."""

    id: str
    session_id: str
    timestamp: int
    body: Body
    seq: int | None = None


def _to_wire(event: Event) -> JsonObject:
    body = event.body
    data = codec.plain(body)
    if event.session_id:
        data["timestamp"], data["sessionID"] = event.timestamp, event.session_id
    wire: JsonObject = {"id": event.id, "type": body.type, "data": data}
    if event.seq is not None:
        wire["durable"] = {
            "aggregateID": event.session_id,
            "seq": event.seq,
            "version": body.version,
        }
    return wire


def _from_wire(wire: JsonObject) -> Event:
    data = wire["data"]
    return Event(
        wire["id"],
        data.get("sessionID", ""),
        data.get("timestamp", 0),
        codec.restore(data, BODIES[wire["type"]]),
        wire["durable"]["seq"] if "durable" in wire else None,
    )


codec.register_custom(Event, _from_wire, _to_wire)
