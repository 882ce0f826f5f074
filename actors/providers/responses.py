"""OpenAI's Responses protocol, with nothing stored on the server."""

from collections.abc import Sequence
from typing import ClassVar

from ...protocol.codec import JsonObject
from ...protocol.model import Image, Reasoning, Request, Text, ToolSpec, ToolUse
from ...protocol.values import Finish
from .decoder import Decoder, Sent, as_object, as_objects, as_text, openai_tokens
from .encoder import (
    AssistantPart,
    Encoder,
    data_url,
    joined,
    object_schema,
    own,
    safe_name,
    strict_format,
    system_text,
    to_json,
)
from .failures import from_event
from .reply import Kind, Part

_KEY = "openai"
_CAP_MIN = 16
_CACHE_KEY_CHARS_MAX = 64
_DELTAS: dict[str, Kind] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.function_call_arguments.delta": "call",
}
_ITEMS: dict[str, Kind] = {"message": "text", "reasoning": "reasoning", "function_call": "call"}
_KEPT = {
    "text": ("id", "phase"),
    "reasoning": ("id", "summary", "encrypted_content"),
    "call": ("id",),
}


class ResponsesEncoder(Encoder):
    history_key: ClassVar[str] = "input"
    cap_key = "max_output_tokens"

    def fields(self, request: Request) -> JsonObject:
        fields: JsonObject = {"store": False, "instructions": system_text(request) or None}
        if request.cache_key and "cache_key" in self.target.traits:
            fields["prompt_cache_key"] = request.cache_key[:_CACHE_KEY_CHARS_MAX]
        if schema := strict_format(self.target, request):
            form = {"type": "json_schema", "name": "answer", "schema": schema, "strict": True}
            fields["text"] = {"format": form}
        return fields

    def adjust(self, fields: JsonObject) -> None:
        if isinstance(cap := fields.get(self.cap_key), int):
            fields[self.cap_key] = max(cap, _CAP_MIN)

    def tool(self, name: str, spec: ToolSpec) -> JsonObject:
        # Unless told otherwise the server makes a schema strict, and optional arguments required.
        return {
            "type": "function",
            "name": name,
            "description": spec.description,
            "parameters": object_schema(spec),
            "strict": False,
        }

    def user_items(self, parts: Sequence[Text | Image]) -> list[JsonObject]:
        return [{"type": "message", "role": "user", "content": [_input(part) for part in parts]}]

    def assistant_items(self, parts: Sequence[AssistantPart]) -> tuple[list[JsonObject], bool]:
        items: list[JsonObject] = []
        outputs: list[JsonObject] = []
        parts = list(parts)
        while isinstance(parts[-1], Reasoning):
            parts.pop()
        tied = self._ties(parts)
        for part in parts:
            noted = own(part, _KEY)
            match part:
                case Reasoning():
                    items += [{"type": "reasoning", "summary": [], **noted}] if tied else []
                case Text():
                    items.append(_message(part, noted["id"] if tied else None))
                case ToolUse() if _is_hosted(part) and (tied or self._stands_alone(part)):
                    items.append(part.provider_result)
                case ToolUse():
                    call, output = self._call(part)
                    items.append(call | {"id": noted["id"]} if tied else call)
                    outputs.append(output)
        return items + outputs, bool(outputs)

    def _ties(self, parts: Sequence[AssistantPart]) -> bool:
        """Say whether a turn goes back with its reasoning and its items' ids.

        The server wants each of those beside the other, so it gets all of them or none.
        """
        tied = any(isinstance(part, Reasoning) for part in parts) and all(
            (id := _item_id(part)) and self.claim(id) for part in parts
        )
        if tied:
            self.carried.add("reasoning")
        return tied

    def _stands_alone(self, call: ToolUse) -> bool:
        return not own(call, _KEY)["reasoned"] and self.claim(_item_id(call))

    def _call(self, call: ToolUse) -> tuple[JsonObject, JsonObject]:
        id, result = self.call_id(call.id), self.result(call)
        name, arguments = safe_name(call.name), to_json(call.input).decode()
        plain = all(isinstance(part, Text) for part in result)
        output = joined(result) if plain else [_input(part) for part in result]
        return (
            {"type": "function_call", "call_id": id, "name": name, "arguments": arguments},
            {"type": "function_call_output", "call_id": id, "output": output},
        )


def _is_hosted(call: ToolUse) -> bool:
    return "reasoned" in own(call, _KEY) and "type" in as_object(call.provider_result)


def _item_id(part: AssistantPart) -> str:
    """Return the id under which the server would take a part back, if there is one."""
    noted = own(part, _KEY)
    id = as_text(noted.get("id"))
    match part:
        case Reasoning():
            return id if noted.get("encrypted_content") else ""
        case Text():
            return id
        case ToolUse() if _is_hosted(part):
            return as_text(part.provider_result.get("id"))
        case ToolUse():
            return id if id.startswith("fc") else ""


def _input(part: Text | Image) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}


def _message(part: Text, id: str | None) -> JsonObject:
    item: JsonObject = {"type": "message", "role": "assistant", "content": part.text}
    if id:
        content: list[JsonObject] = [{"type": "output_text", "text": part.text, "annotations": []}]
        item |= {"id": id, "status": "completed", "content": content}
    if phase := own(part, _KEY).get("phase"):
        item["phase"] = phase
    return item


class ResponsesDecoder(Decoder):
    def __init__(self, sent: Sent) -> None:
        super().__init__(sent)
        self._items: dict[str, Part] = {}
        self._saw_item = self._reasoned = self._refused = False

    def handle(self, event: JsonObject) -> bool:
        name = event.get("type", "")
        if kind := _DELTAS.get(name):
            part = self._find(kind, event.get("item_id")) or self._start(kind, {})
            self.reply.add(part, as_text(event["delta"]))
            return True
        match name:
            case "response.output_item.added":
                if kind := _ITEMS.get(event["item"]["type"]):
                    self._start(kind, event["item"])
            case "response.output_item.done":
                self._end(event["item"])
            case "response.reasoning_summary_part.added":
                part = self._find("reasoning", event.get("item_id"))
                if part and self.reply.text(part):
                    self.reply.add(part, "\n\n")
            case "response.completed" | "response.incomplete":
                self._finish(event["response"], name == "response.completed")
            case "response.failed":
                error = event["response"].get("error") or "the reply failed"
                raise from_event(error, self.sent.carried)
            case _ if name == "error" or event.get("error"):
                raise from_event(event, self.sent.carried)
            case _:
                return name.startswith("response.") and name != "response.in_progress"
        return True

    def _find(self, kind: Kind, id: object) -> Part | None:
        """Some servers leave out ids, or change them with every event. The latest part is meant."""
        part = self._items.get(as_text(id))
        if part and part.kind == kind and part.id in self.reply.open:
            return part
        return next((p for p in reversed(self.reply.open.values()) if p.kind == kind), None)

    def _start(self, kind: Kind, item: JsonObject) -> Part:
        call_id = as_text(item.get("call_id"))
        if kind == "call":
            part = self.reply.start_call(call_id, as_text(item.get("name")))
        else:
            part = self.reply.start(kind)
        self._items[as_text(item.get("id")) or call_id] = part
        self._saw_item = True
        return part

    def _end(self, item: JsonObject) -> None:
        reply, kind = self.reply, _ITEMS.get(item["type"])
        if kind is None:
            if item["type"].endswith("_call"):
                self._hosted(item)
            return
        part = self._find(kind, item.get("id") or item.get("call_id")) or self._start(kind, item)
        content = as_objects(item.get("summary")) or as_objects(item.get("content"))
        if not reply.text(part):
            texts = [as_text(piece.get("text") or piece.get("refusal")) for piece in content]
            reply.add(part, as_text(item.get("arguments")) or "\n\n".join(texts))
        self._refused |= any(piece.get("type") == "refusal" for piece in content)
        self._reasoned |= kind == "reasoning"
        if noted := {key: item[key] for key in _KEPT[kind] if item.get(key)}:
            part.metadata = {_KEY: noted}
        if item.get("status") == "incomplete":
            reply.end(part, cut=True)
        else:
            reply.close(part)

    def _hosted(self, item: JsonObject) -> None:
        name = as_text(item.get("name")) or item["type"].removesuffix("_call")
        part = self.reply.start_call(as_text(item.get("id")), name, hosted=True)
        part.metadata = {_KEY: {"reasoned": self._reasoned}}
        self.reply.add(part, to_json(as_object(item.get("action"))).decode())
        self.reply.end(part)
        text = as_text(item.get("output")) or f"The provider ran {name}: {item.get('status')}."
        self.reply.hosted_result(part, text, item)
        self._saw_item = True

    def _finish(self, response: JsonObject, completed: bool) -> None:
        if not self._saw_item:
            for item in as_objects(response.get("output")):
                self._end(item)
        reason = as_object(response.get("incomplete_details")).get("reason")
        tokens = openai_tokens(as_object(response.get("usage")), "input_tokens", "output_tokens")
        # llama.cpp calls every reply complete. A count past a bound means that it was not enforced.
        filled = (
            tokens.output + tokens.reasoning == self.sent.cap or tokens.total == self.sent.window
        )
        finish: Finish = "stop" if completed and not reason and not filled else "length"
        if self._refused or reason == "content_filter":
            finish = "content-filter"
        self.reply.finish(finish, tokens)
