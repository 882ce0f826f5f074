"""One request and one stream of events, whichever provider carries them."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, Protocol

import attrs

from .codec import JsonObject
from .values import ErrorType, Finish, Limit, ModelRef, Tokens

# The request.


@attrs.frozen
class Text:
    text: str
    metadata: JsonObject | None = None


@attrs.frozen
class Image:
    mime: str
    data: bytes = attrs.field(repr=False)


@attrs.frozen
class Reasoning:
    """Only ever this model's own. `metadata` is what its stream gave, such as a signature."""

    text: str
    metadata: JsonObject | None = None


@attrs.frozen
class ToolUse:
    """A call together with its result, so that no history can hold one without the other.

    `provider_result` is set for a call that this model's provider ran itself.
    """

    id: str
    name: str
    input: JsonObject
    result: tuple[Text | Image, ...]
    is_error: bool = False
    metadata: JsonObject | None = None
    provider_result: Any = None


@attrs.frozen(eq=False)
class UserTurn:
    parts: tuple[Text | Image, ...]


@attrs.frozen(eq=False)
class AssistantTurn:
    parts: tuple[Text | Reasoning | ToolUse, ...]


Turn = UserTurn | AssistantTurn


@attrs.frozen(eq=False)
class ToolSpec:
    name: str
    description: str
    schema: JsonObject


@attrs.frozen
class Request:
    """`memo` lets a provider encode each turn once.

    Requests that share a memo go to one model, have the same `system` and `tools`, and each has
    the `messages` of the one before as its prefix.
    """

    system: tuple[str, ...]
    messages: Sequence[Turn]
    tools: tuple[ToolSpec, ...] = ()
    tool_choice: Literal["auto", "none"] = "auto"
    max_output_tokens: int | None = None
    response_format: JsonObject | None = None
    provider_options: JsonObject = attrs.Factory(JsonObject)
    headers: dict[str, str] = attrs.Factory(dict[str, str])
    cache_key: str | None = None
    """Names the conversation for prompt caching. None asks for no caching."""
    memo: dict[str, Any] = attrs.field(factory=dict[str, Any], repr=False, eq=False)


# The stream. Every part that starts also ends, and its id is unique within the stream.


@attrs.frozen
class StepStart: ...


@attrs.frozen
class TextStart:
    id: str


@attrs.frozen
class TextDelta:
    id: str
    text: str


@attrs.frozen
class TextEnd:
    id: str
    text: str
    metadata: JsonObject | None = None


@attrs.frozen
class ReasoningStart:
    id: str


@attrs.frozen
class ReasoningDelta:
    id: str
    text: str


@attrs.frozen
class ReasoningEnd:
    id: str
    text: str
    metadata: JsonObject | None = None


@attrs.frozen
class ToolInputStart:
    id: str
    name: str


@attrs.frozen
class ToolInputDelta:
    id: str
    text: str


@attrs.frozen
class ToolInputEnd:
    """Followed by a ToolCall, or by a ToolError if `text` is not a JSON object."""

    id: str
    text: str


@attrs.frozen
class ToolCall:
    id: str
    name: str
    input: JsonObject
    provider_executed: bool = False
    metadata: JsonObject | None = None


@attrs.frozen
class ToolResult:
    """The result of a call that the provider ran itself."""

    id: str
    text: str
    result: Any


@attrs.frozen
class ToolError:
    """A call that must not run, with the reason for the model."""

    id: str
    message: str


@attrs.frozen
class StepFinish:
    finish: Finish
    tokens: Tokens


@attrs.frozen
class StreamFinish:
    """The provider has said that the reply is whole."""


@attrs.frozen
class StreamError:
    """A failure inside a stream. `Model.stream` raises it instead of passing it on."""

    error: "ProviderError"


StreamEvent = (
    StepStart
    | TextStart
    | TextDelta
    | TextEnd
    | ReasoningStart
    | ReasoningDelta
    | ReasoningEnd
    | ToolInputStart
    | ToolInputDelta
    | ToolInputEnd
    | ToolCall
    | ToolResult
    | ToolError
    | StepFinish
    | StreamFinish
    | StreamError
)


@attrs.define(auto_exc=True, str=False)
class ProviderError(Exception):
    """`refused` names what to leave out of the history for a new request to be accepted."""

    type: ErrorType
    message: str
    retryable: bool = False
    status: int | None = None
    retry_after_s: float | None = None
    refused: Literal["image", "reasoning"] | None = None

    def __str__(self) -> str:
        return self.message


Sink = Callable[[Sequence[StreamEvent]], Awaitable[None]]


class Model(Protocol):
    @property
    def ref(self) -> ModelRef: ...

    @property
    def limit(self) -> Limit: ...

    def cost(self, tokens: Tokens) -> float:
        """Return the price of one call, in US dollars."""
        ...

    async def stream(self, request: Request, sink: Sink) -> None:
        """Make one attempt, and give `sink` the events of each read.

        Returns only after a whole reply, and otherwise raises ProviderError. Cancelling it
        closes the connection.
        """
        ...
