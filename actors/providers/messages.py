"""Anthropic's Messages protocol."""

from collections.abc import Sequence
from typing import ClassVar

from ...protocol.codec import JsonObject
from ...protocol.model import Image, Reasoning, Request, Text, ToolSpec, ToolUse
from ...protocol.values import CacheTokens, Finish, Tokens
from .decoder import Decoder, Sent, as_count, as_object, as_objects, as_text
from .encoder import (
    AssistantPart,
    Encoder,
    base64_of,
    may_call,
    object_schema,
    own,
    safe_name,
    strict_format,
    system_text,
    to_json,
)
from .failures import from_event, unavailable
from .reply import Part

API_VERSION = "2026-10-21"
_KEY = "anthropic"
_CACHE = {"type": "ephemeral"}
_BLOCK_END = b"}]}"
_CACHED_BLOCK_END = b',"cache_control":' + to_json(_CACHE) + _BLOCK_END
_CAP_IF_UNKNOWN = 8_192  # The field is required.
_BUDGET_MIN = 1_024
_FINISHES: dict[str, Finish] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "stop",
    "pause_turn": "tool-calls",  # The provider's own tools have more to do.
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content-filter",
}


class MessagesEncoder(Encoder):
    no_tool_choice: ClassVar[object] = {"type": "none"}

    def fields(self, request: Request) -> JsonObject:
        fields: JsonObject = {}
        if text := system_text(request):
            marker = {"cache_control": _CACHE} if request.cache_key else {}
            fields["system"] = [{"type": "text", "text": text, **marker}]
        if not may_call(request) and (schema := strict_format(self.target, request)):
            fields["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return fields

    def adjust(self, fields: JsonObject) -> None:
        cap = fields["max_tokens"] = as_count(fields.get("max_tokens")) or _CAP_IF_UNKNOWN
        thinking = as_object(fields.get("thinking"))
        if as_count(thinking.get("budget_tokens")) >= cap:
            budget = cap // 2
            fields["thinking"] = (
                thinking | {"budget_tokens": budget} if budget >= _BUDGET_MIN else None
            )

    def history_bytes(self, request: Request) -> Sequence[bytes | memoryview]:
        if not request.cache_key:
            return super().history_bytes(request)
        # The last message is the user's and ends in a block, which is where the marker goes.
        return memoryview(self.history)[1 : -len(_BLOCK_END)], _CACHED_BLOCK_END

    def tool(self, name: str, spec: ToolSpec) -> JsonObject:
        return {"name": name, "description": spec.description, "input_schema": object_schema(spec)}

    def user_items(self, parts: Sequence[Text | Image]) -> list[JsonObject]:
        return [{"role": "user", "content": [_block(part) for part in parts]}]

    def assistant_items(self, parts: Sequence[AssistantPart]) -> tuple[list[JsonObject], bool]:
        blocks: list[JsonObject] = []
        results: list[JsonObject] = []
        for part in parts:
            match part:
                case Text():
                    # Results must follow their calls at once, so later text moves ahead of those.
                    types = [block["type"] for block in blocks]
                    place = types.index("tool_use") if results else len(blocks)
                    blocks.insert(place, _block(part) | own(part, _KEY))
                case Reasoning():
                    blocks += self._thinking(part)
                case ToolUse() if own(part, _KEY) and as_object(part.provider_result):
                    id = self.call_id(part.id)
                    blocks.append(own(part, _KEY) | {"id": id, "input": part.input})
                    blocks.append(part.provider_result | {"tool_use_id": id})
                case ToolUse():
                    id, name = self.call_id(part.id), safe_name(part.name)
                    blocks.append({"type": "tool_use", "id": id, "name": name, "input": part.input})
                    results.append(self._result(id, part))
        while blocks[-1]["type"] in ("thinking", "redacted_thinking"):
            blocks.pop()
        items: list[JsonObject] = [{"role": "assistant", "content": blocks}]
        if results:
            items.append({"role": "user", "content": results})
        return items, bool(results)

    def _thinking(self, part: Reasoning) -> list[JsonObject]:
        noted = own(part, _KEY)
        if data := noted.get("redactedData"):
            block = {"type": "redacted_thinking", "data": data}
        elif signature := noted.get("signature"):
            block = {"type": "thinking", "thinking": part.text, "signature": signature}
        else:
            return []
        self.carried.add("reasoning")
        return [block]

    def _result(self, id: str, call: ToolUse) -> JsonObject:
        content = [_block(part) for part in self.result(call)]
        flag = {"is_error": True} if call.is_error else {}
        return {"type": "tool_result", "tool_use_id": id, "content": content, **flag}


def _block(part: Text | Image) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    source = {"type": "base64", "media_type": part.mime, "data": base64_of(part)}
    return {"type": "image", "source": source}


class MessagesDecoder(Decoder):
    def __init__(self, sent: Sent) -> None:
        super().__init__(sent)
        self._blocks: dict[int, Part] = {}
        self._inputs: dict[str, JsonObject] = {}
        self._hosted: dict[str, Part] = {}
        self._usage: JsonObject = {}
        self._stop_reason = ""

    def handle(self, event: JsonObject) -> bool:
        match event.get("type"):
            case "content_block_delta":
                if part := self._blocks.get(event["index"]):
                    self._grow(part, event["delta"])
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_stop":
                if part := self._blocks.pop(event["index"], None):
                    self._stop(part)
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._stop_reason = as_text(event["delta"].get("stop_reason")) or self._stop_reason
                self._count(event.get("usage"))
            case "message_stop":
                self._finish()
            case _ if "error" in event:
                raise from_event(event, self.sent.carried)
            case _:
                return False
        return True

    def _start(self, index: int, block: JsonObject) -> None:
        reply, kind = self.reply, as_text(block.get("type"))
        if kind == "text":
            part = self._blocks[index] = reply.start("text")
            reply.add(part, as_text(block.get("text")))
        elif kind in ("thinking", "redacted_thinking"):
            part = self._blocks[index] = reply.start("reasoning")
            reply.add(part, as_text(block.get("thinking")))
            _note(part, "signature", block.get("signature"))
            _note(part, "redactedData", block.get("data"))
        elif kind.endswith("tool_use"):
            id, hosted = as_text(block.get("id")), kind != "tool_use"
            part = reply.start_call(id, as_text(block.get("name")), hosted=hosted)
            self._blocks[index], self._inputs[part.id] = part, as_object(block.get("input"))
            if hosted:
                self._hosted[id] = part
                part.metadata = {_KEY: {k: v for k, v in block.items() if k not in ("id", "input")}}
        elif part := self._hosted.pop(as_text(block.get("tool_use_id")), None):
            reply.hosted_result(part, _describe(block.get("content")), block)

    def _grow(self, part: Part, delta: JsonObject) -> None:
        match delta["type"]:
            case "text_delta":
                self.reply.add(part, as_text(delta["text"]))
            case "thinking_delta":
                self.reply.add(part, as_text(delta["thinking"]))
            case "input_json_delta":
                self.reply.add(part, as_text(delta["partial_json"]))
            case "signature_delta":
                _note(part, "signature", delta["signature"])
            case "citations_delta" if part.kind == "text":
                part.metadata = part.metadata or {_KEY: {"citations": []}}
                part.metadata[_KEY]["citations"].append(delta["citation"])
            case _:
                pass

    def _stop(self, part: Part) -> None:
        if (given := self._inputs.pop(part.id, None)) and not self.reply.text(part):
            self.reply.add(part, to_json(given).decode())
        self.reply.close(part)

    def _count(self, usage: object) -> None:
        """Counts are cumulative, and null where they have not changed."""
        self._usage |= {key: value for key, value in as_object(usage).items() if value is not None}

    def _finish(self) -> None:
        if self._stop_reason == "schema_enforcement_failed":
            raise unavailable("the provider could not hold the reply to its schema")
        count = {key: as_count(value) for key, value in self._usage.items()}.get
        details = as_object(self._usage.get("output_tokens_details"))
        output = count("output_tokens", 0)
        thinking = min(as_count(details.get("thinking_tokens")), output)
        cache = CacheTokens(
            count("cache_read_input_tokens", 0), count("cache_creation_input_tokens", 0)
        )
        tokens = Tokens(count("input_tokens", 0), output - thinking, thinking, cache)
        self.reply.finish(_FINISHES.get(self._stop_reason, "unknown"), tokens)


def _note(part: Part, key: str, value: object) -> None:
    if part.kind == "reasoning" and (text := as_text(value)):
        noted = as_object(part.metadata and part.metadata[_KEY])
        part.metadata = {_KEY: {key: noted.get(key, "") + text}}


def _describe(content: object) -> str:
    """Put the result of a provider's own tool in words, for people and for other models."""
    links = [f"{hit.get('title', '')} {hit['url']}" for hit in as_objects(content) if "url" in hit]
    return "\n".join(links) or to_json(content).decode()
