"""What the three encoders share: a history that any provider accepts, encoded once and appended to.

An encoder lives in the request's memo. It keeps the bytes of the turns that it has seen, so a
step encodes only what is new, and each request extends the one before.
"""

import abc
import base64
import json
import re
from collections.abc import Iterable, Sequence
from typing import ClassVar, Literal, Self

import attrs
import orjson

from ...protocol.codec import JsonObject, trimmed
from ...protocol.model import (
    AssistantTurn,
    Image,
    ProviderError,
    Reasoning,
    Request,
    Text,
    ToolSpec,
    ToolUse,
    Turn,
    UserTurn,
)
from ...protocol.text import well_formed
from .decoder import as_count, as_object, as_objects
from .failures import Refusable

Trait = Literal[
    "cache_key",  # Takes `prompt_cache_key`.
    "claude_cache",  # Caches Claude's prompts only if a Chat request asks for it.
    "completion_tokens",  # Calls Chat's output cap `max_completion_tokens`.
    "echo_reasoning",  # Wants `reasoning_content` on every reply, once tools are in use.
    "json_schema",  # Can hold an answer to a schema.
    "no_sampling",  # Refuses `temperature`, `top_p` and `top_k`.
    "thought_signatures",  # Wants a signature on every turn with calls.
]
AssistantPart = Text | Reasoning | ToolUse

IMAGES_MAX = 100
IMAGE_BYTES_MAX = 18 << 20  # 24 MiB in base64, which leaves room in a body of 32 MB.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_CAP_ALWAYS_TAKEN = 4_096
_ID_CHARS_MAX = 40
_NAME_CHARS_MAX = 64
_NUDGE = Text("Continue.")
_NO_OUTPUT = Text("(no output)")
_STRICT_KEYWORDS = frozenset(
    ("type", "properties", "required", "additionalProperties", "items", "enum", "description")
)


@attrs.frozen
class Target:
    """The model as its encoder sees it. `body` holds the fields that config adds to a request."""

    id: str
    max_output_tokens: int | None = None
    body: JsonObject = attrs.Factory(JsonObject)
    traits: frozenset[Trait] = frozenset()
    sees_images: bool = True
    calls_tools: bool = True


class Encoder(abc.ABC):
    history_key: ClassVar[str] = "messages"
    no_tool_choice: ClassVar[object] = "none"
    cap_key = "max_tokens"

    def __init__(self, target: Target, request: Request) -> None:
        self.target, self.system, self.specs = target, request.system, request.tools
        self.carried: set[Refusable] = set()
        self.cap: int | None = None
        """The output cap in the latest body."""
        self.history = bytearray()
        """The items so far, each after a comma."""
        self._turns = 0
        self._last_turn: Turn | None = None
        self._awaits_user = True
        self._ids: set[str] = set()
        self._images = self._image_bytes = self._images_before_turn = 0
        specs = {safe_name(spec.name): spec for spec in request.tools if target.calls_tools}
        self._tools = [
            orjson.Fragment(to_json(self.tool(name, spec))) for name, spec in specs.items()
        ]

    @classmethod
    def catch_up(cls, target: Target, request: Request) -> Self:
        """Return the memo's encoder, or a new one, with all of the request's turns encoded."""
        # It is out of the memo while it changes, so that a failure leaves no half-encoded turn.
        encoder = request.memo.pop("encoder", None)
        if not (isinstance(encoder, cls) and encoder._is_extended_by(target, request)):
            encoder = cls(target, request)
        for index in range(encoder._turns, len(request.messages)):
            encoder._add(request.messages[index])
        encoder._nudge()
        request.memo["encoder"] = encoder
        return encoder

    @staticmethod
    def turns_behind(request: Request) -> int:
        encoder: Encoder | None = request.memo.get("encoder")
        return len(request.messages) - (encoder._turns if encoder else 0)

    def body(self, request: Request) -> bytes:
        extra = merged(self.target.body, request.provider_options)
        # Tools in config are the provider's own, such as its web search. They join ours.
        tools = [*self._tools, *as_objects(extra.pop("tools", None))]
        fields = merged(self.fields(request), extra) | {"model": self.target.id, "stream": True}
        fields[self.cap_key] = self._cap(fields, request.max_output_tokens)
        if "no_sampling" in self.target.traits:
            fields.update(temperature=None, top_p=None, top_k=None)
        if tools:
            fields["tools"] = tools
            if request.tool_choice == "none":
                fields["tool_choice"] = self.no_tool_choice
        else:
            fields.pop("tool_choice", None)
        fields.pop(self.history_key, None)
        self.adjust(fields)
        self.cap = as_count(fields[self.cap_key]) or None
        head = to_json({name: value for name, value in fields.items() if value is not None})
        key = f',"{self.history_key}":['.encode()
        return b"".join((head[:-1], key, *self.history_bytes(request), b"]}"))

    # What each protocol fills in.

    @abc.abstractmethod
    def fields(self, request: Request) -> JsonObject:
        """Return the body's fields, short of the model, the tools, the cap and the history."""

    @abc.abstractmethod
    def tool(self, name: str, spec: ToolSpec) -> JsonObject: ...

    @abc.abstractmethod
    def user_items(self, parts: Sequence[Text | Image]) -> list[JsonObject]: ...

    @abc.abstractmethod
    def assistant_items(self, parts: Sequence[AssistantPart]) -> tuple[list[JsonObject], bool]:
        """Return a turn's items, and whether they end in the results of calls."""

    def adjust(self, fields: JsonObject) -> None:  # noqa: B027 (most protocols have none)
        """Take out of config's fields what this protocol would refuse."""

    def history_bytes(self, request: Request) -> Sequence[bytes | memoryview]:
        return (memoryview(self.history)[1:],)

    # What the protocols call.

    def append(self, items: Iterable[JsonObject]) -> None:
        for item in items:
            self.history += b","
            self.history += to_json(item)

    def claim(self, id: str) -> bool:
        """Take an id for this request, if it is still free."""
        free = id not in self._ids
        self._ids.add(id)
        return free

    def call_id(self, wanted: str) -> str:
        """Return an id that is valid everywhere and unique here: the call's own, if it can be."""
        id = _safe(wanted)[:_ID_CHARS_MAX]
        number = len(self._ids)
        while not id or not self.claim(id):
            id, number = f"call_{number}", number + 1
        return id

    def result(self, call: ToolUse) -> list[Text | Image]:
        return self._sendable(call.result) or [_NO_OUTPUT]

    # The rules that hold for every provider.

    def _cap(self, fields: JsonObject, wanted: int | None) -> int | None:
        """A request may lower the model's output cap. One above the model's own is refused."""
        known = as_count(fields.get(self.cap_key, self.target.max_output_tokens))
        if known:
            return min(known, wanted or known)
        return wanted if wanted and wanted <= _CAP_ALWAYS_TAKEN else None

    def _is_extended_by(self, target: Target, request: Request) -> bool:
        seen = self._turns
        return (
            (self.target, self.system, self.specs) == (target, request.system, request.tools)
            and seen <= len(request.messages)
            and (not seen or request.messages[seen - 1] is self._last_turn)
        )

    def _add(self, turn: Turn) -> None:
        self._turns, self._last_turn = self._turns + 1, turn
        self._images_before_turn = self._images
        match turn:
            case UserTurn():
                if parts := self._sendable(turn.parts):
                    self.append(self.user_items(parts))
                    self._awaits_user = False
            case AssistantTurn():
                said = [part for part in turn.parts if not _is_blank(part)]
                if not all(isinstance(part, Reasoning) for part in said):
                    self._nudge()
                    items, has_results = self.assistant_items(said)
                    self.append(items)
                    self._awaits_user = not has_results

    def _nudge(self) -> None:
        """A history may not start or end with the assistant, nor let it speak twice in a row."""
        if self._awaits_user:
            self.append(self.user_items([_NUDGE]))
            self._awaits_user = False

    def _sendable(self, parts: Iterable[Text | Image]) -> list[Text | Image]:
        return [
            self._admit(part) if isinstance(part, Image) else part
            for part in parts
            if not _is_blank(part)
        ]

    def _admit(self, image: Image) -> Text | Image:
        if not self.target.sees_images:
            return Text("[An image is left out here: this model cannot see images.]")
        if image.mime not in _IMAGE_TYPES or not 0 < len(image.data) <= IMAGE_BYTES_MAX:
            return Text("[An image is left out here: its type or size cannot be sent.]")
        if self._images == IMAGES_MAX or self._image_bytes + len(image.data) > IMAGE_BYTES_MAX:
            if self._images_before_turn:
                # Dropping old images changes the prefix, which only the session may do.
                message = "the conversation holds more images than one request may carry"
                raise ProviderError("invalid_request", message, refused="image")
            return Text("[An image is left out here: there are too many for one request.]")
        self._images += 1
        self._image_bytes += len(image.data)
        self.carried.add("image")
        return image


def to_json(value: object) -> bytes:
    try:
        return trimmed(orjson.dumps(value))
    except orjson.JSONEncodeError:  # Half a surrogate pair, or an integer past 64 bits.
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_unpack)
        return well_formed(text).encode()


def merged(base: JsonObject, over: JsonObject) -> JsonObject:
    """Lay one body over another, joining the objects that both have."""
    result = dict(base)
    for key, value in over.items():
        both = as_object(result.get(key)) and as_object(value)
        result[key] = merged(result[key], value) if both else value
    return result


def own(part: AssistantPart, protocol: str) -> JsonObject:
    """Return what this protocol's decoder noted about a part."""
    return as_object((part.metadata or {}).get(protocol))


def safe_name(name: str) -> str:
    return _safe(name)[:_NAME_CHARS_MAX] or "unnamed"


def object_schema(spec: ToolSpec) -> JsonObject:
    """Return a tool's schema with the root that providers insist on: one plain object."""
    kept = {
        key: value for key, value in spec.schema.items() if key not in ("oneOf", "anyOf", "allOf")
    }
    return {**kept, "type": "object", "properties": as_object(kept.get("properties"))}


def strict_format(target: Target, request: Request) -> JsonObject | None:
    """Return the answer's schema, if the provider is sure to accept it as a constraint."""
    schema = request.response_format
    if schema and "json_schema" in target.traits and schema.get("type") == "object":
        return schema if _is_strict(schema) else None
    return None


def may_call(request: Request) -> bool:
    return bool(request.tools) and request.tool_choice == "auto"


def base64_of(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.mime};base64,{base64_of(image)}"


def joined(parts: Iterable[object]) -> str:
    return "\n\n".join(part.text for part in parts if isinstance(part, Text))


def system_text(request: Request) -> str:
    return "\n\n".join(text for text in request.system if text and not text.isspace())


def _is_blank(part: object) -> bool:
    return isinstance(part, Text) and (not part.text or part.text.isspace())


def _safe(text: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", text)


def _unpack(fragment: orjson.Fragment) -> object:
    return json.loads(orjson.dumps(fragment))


def _is_strict(schema: JsonObject) -> bool:
    if not schema.keys() <= _STRICT_KEYWORDS:
        return False
    match schema.get("type"):
        case "object":
            properties = as_object(schema.get("properties"))
            return (
                schema.get("additionalProperties") is False
                and sorted(schema.get("required", ())) == sorted(properties)
                and all(_is_strict(as_object(value)) for value in properties.values())
            )
        case "array":
            return _is_strict(as_object(schema.get("items")))
        case kind:
            return kind in ("string", "number", "integer", "boolean", "null")
