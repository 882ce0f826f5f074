"""What each operation takes."""

from typing import Any, Literal

import attrs

from .codec import DecodeError, JsonObject
from .events import CallRef
from .mcp import McpServer
from .values import Delivery, LocationRef, ModelRef, PermissionReply, Prompt, Rule

Order = Literal["asc", "desc"]
ID_LENGTH_MAX = 128


def _count(default: int, most: int) -> Any:
    def check(_: object, field: "attrs.Attribute[int]", value: int) -> None:
        if not 1 <= value <= most:
            raise DecodeError(f"must be from 1 to {most}", (field.name,))

    return attrs.field(default=default, validator=check, metadata={"minimum": 1, "maximum": most})


def _chosen_id(prefix: str) -> Any:
    # Ids end up in URLs, file names and terminals.
    def check(_: object, field: "attrs.Attribute[str | None]", value: str | None) -> None:
        if value is None:
            return
        plain = value.isascii() and value.replace("_", "").replace("-", "").isalnum()
        if not (plain and value.startswith(prefix) and len(value) <= ID_LENGTH_MAX):
            raise DecodeError(
                f"must start with {prefix!r} and have at most {ID_LENGTH_MAX} letters, digits, "
                "'_' or '-'",
                (field.name,),
            )

    return attrs.field(default=None, validator=check)


@attrs.frozen
class Nothing: ...


@attrs.frozen
class InLocation:
    """With no `location`, the daemon's working directory is meant."""

    location: LocationRef | None = attrs.field(default=None, kw_only=True)


@attrs.frozen
class InSession:
    session_id: str


@attrs.frozen
class CreateSession(InLocation):
    id: str | None = _chosen_id("ses")
    agent: str | None = None
    model: ModelRef | None = None
    title: str | None = None


@attrs.frozen
class ListSessions:
    """`search` is part of a title, `prefix` the start of an id, and `roots` hides subagents."""

    limit: int = _count(50, 1000)
    order: Order = "desc"
    by: Literal["created", "updated"] = "created"
    search: str | None = None
    prefix: str | None = None
    directory: str | None = None
    project: str | None = None
    parent_id: str | None = None
    roots: bool = False
    archived: bool = False
    cursor: str | None = None


@attrs.frozen
class SearchSessions:
    query: str
    limit: int = _count(20, 200)
    directory: str | None = None


@attrs.frozen
class SendPrompt(InSession):
    """`env` is the environment for keys and commands, and is never stored."""

    prompt: Prompt
    id: str | None = _chosen_id("msg_")
    delivery: Delivery = "steer"
    resume: bool = True
    format: JsonObject | None = None
    env: dict[str, str] | None = attrs.field(default=None, repr=False)


@attrs.frozen
class WithEnv(InSession):
    env: dict[str, str] | None = attrs.field(default=None, repr=False, kw_only=True)


@attrs.frozen
class RunShell(WithEnv):
    command: str


@attrs.frozen
class RunCommand(WithEnv):
    command: str
    arguments: str = ""
    id: str | None = _chosen_id("msg_")
    delivery: Delivery = "steer"


@attrs.frozen
class LoadSkill(InSession):
    name: str


@attrs.frozen
class SwitchAgent(InSession):
    agent: str


@attrs.frozen
class SwitchModel(InSession):
    model: ModelRef


@attrs.frozen
class Rename(InSession):
    title: str


@attrs.frozen
class Archive(InSession):
    archived: bool = True


@attrs.frozen
class Move(InSession):
    location: LocationRef


@attrs.frozen
class Fork(InSession):
    """The fork has the history up to and including `messageID`, or all of it."""

    message_id: str | None = None


@attrs.frozen
class OneMessage(InSession):
    message_id: str


@attrs.frozen
class ListMessages(InSession):
    limit: int = _count(50, 200)
    order: Order | None = None
    cursor: str | None = None


@attrs.frozen
class History(InSession):
    limit: int = _count(50, 100)
    after: int = 0


@attrs.frozen
class Follow(InSession):
    after: int = 0
    live: bool = False


@attrs.frozen
class StageRevert(InSession):
    """With `preview`, the answer says what would happen and nothing is changed."""

    message_id: str
    files: bool = True
    inclusive: bool = False
    preview: bool = False


@attrs.frozen
class SetRules(InSession):
    rules: tuple[Rule, ...]


@attrs.frozen
class CheckPermission(InSession):
    action: str
    resources: tuple[str, ...]
    id: str | None = _chosen_id("per")
    save: tuple[str, ...] = ()
    metadata: JsonObject | None = None
    source: CallRef | None = None
    agent: str | None = None


@attrs.frozen
class OneAsk(InSession):
    request_id: str


@attrs.frozen
class ReplyPermission(OneAsk):
    reply: PermissionReply
    message: str | None = None


@attrs.frozen
class ReplyQuestion(OneAsk):
    answers: tuple[tuple[str, ...], ...]


@attrs.frozen
class ListSaved(InLocation):
    project_id: str | None = None


@attrs.frozen
class RemoveSaved:
    id: str


@attrs.frozen
class OneJob(InSession):
    job_id: str


@attrs.frozen
class OneBlob(InSession):
    hash: str


@attrs.frozen
class RegisterTool(InSession):
    name: str
    description: str
    input_schema: JsonObject


@attrs.frozen
class RegisterMcp(InSession):
    """`servers` is as in config, and replaces those that this connection gave the session."""

    servers: dict[str, McpServer] = attrs.field(repr=False)


@attrs.frozen
class CallLentTool(InSession):
    """The parameters of the `tool.call` request that the daemon sends to a tool's lender."""

    call_id: str
    name: str
    input: JsonObject


@attrs.frozen
class ListModels(InLocation):
    """`env` holds the keys that decide which providers are usable."""

    env: dict[str, str] | None = attrs.field(default=None, repr=False)


@attrs.frozen
class OneProvider(InLocation):
    provider_id: str


@attrs.frozen
class Trust(InLocation):
    """With no `trusted` this only reports. A `digest` makes it fail if the config has changed."""

    trusted: bool | None = None
    digest: str | None = None


@attrs.frozen
class ReadFile(InLocation):
    path: str


@attrs.frozen
class ListFiles(InLocation):
    path: str = "."


@attrs.frozen
class FindFiles(InLocation):
    query: str
    type: Literal["file", "directory"] | None = None
    limit: int = _count(50, 1000)


@attrs.frozen
class CancelSubscription:
    subscription: int | str
