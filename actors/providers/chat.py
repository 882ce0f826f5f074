"""Chat Completions, as OpenAI defined it and as other servers imitate it."""

from collections.abc import Sequence
from typing import Literal

from ...protocol.codec import JsonObject
from ...protocol.model import Image, Reasoning, Request, Text, ToolSpec, ToolUse
from ...protocol.values import Finish
from .chat_calls import KEY, Calls
from .decoder import Decoder, Sent, as_object, as_objects, as_text, openai_tokens
from .encoder import (
    AssistantPart,
    Encoder,
    Target,
    data_url,
    joined,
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

_NEWER_CAP = "max_completion_tokens"
_REASONING_FIELDS = ("reasoning_content", "reasoning")
# What Gemini takes in place of a signature, on calls that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_FINISHES: dict[str, Finish] = {
    "stop": "stop",
    "tool_calls": "stop",
    "length": "length",
    "content_filter": "content-filter",
}
_FAILED_FINISHES = ("error", "insufficient_system_resource", "aborted")


class ChatEncoder(Encoder):
    def __init__(self, target: Target, request: Request) -> None:
        super().__init__(target, request)
        if text := system_text(request):  # Some chat templates allow only one, and only first.
            self.append([{"role": "system", "content": text}])
        if "completion_tokens" in target.traits or _NEWER_CAP in target.body:
            self.cap_key = _NEWER_CAP

    def fields(self, request: Request) -> JsonObject:
        fields: JsonObject = {"stream_options": {"include_usage": True}}
        if request.cache_key and "claude_cache" in self.target.traits:
            fields["cache_control"] = {"type": "ephemeral"}
        # A local server turns the schema into a grammar, under which the model can call nothing.
        if not may_call(request) and (schema := strict_format(self.target, request)):
            form = {"name": "answer", "schema": schema, "strict": True}
            fields["response_format"] = {"type": "json_schema", "json_schema": form}
        return fields

    def tool(self, name: str, spec: ToolSpec) -> JsonObject:
        function = {
            "name": name,
            "description": spec.description,
            "parameters": object_schema(spec),
        }
        return {"type": "function", "function": function}

    def user_items(self, parts: Sequence[Text | Image]) -> list[JsonObject]:
        plain = all(isinstance(part, Text) for part in parts)
        return [{"role": "user", "content": joined(parts) if plain else list(map(_content, parts))}]

    def assistant_items(self, parts: Sequence[AssistantPart]) -> tuple[list[JsonObject], bool]:
        message: JsonObject = {"role": "assistant", "content": joined(parts) or None}
        message |= self._reasoning([part for part in parts if isinstance(part, Reasoning)])
        calls: list[JsonObject] = []
        results: list[JsonObject] = []
        pictures: list[Text | Image] = []  # A tool message holds only text.
        for use in (part for part in parts if isinstance(part, ToolUse)):
            id, result = self.call_id(use.id), self.result(use)
            function = {"name": safe_name(use.name), "arguments": to_json(use.input).decode()}
            calls.append({"id": id, "type": "function", "function": function, **own(use, KEY)})
            text = joined(result) or "The image follows."
            results.append({"role": "tool", "tool_call_id": id, "content": text})
            if images := [part for part in result if isinstance(part, Image)]:
                pictures += [Text(f"From the result of {id}:"), *images]
        if calls:
            message["tool_calls"] = calls
            if any("extra_content" in call for call in calls):
                self.carried.add("reasoning")
            elif "thought_signatures" in self.target.traits:
                calls[0]["extra_content"] = _UNSIGNED
        return [message, *results, *(self.user_items(pictures) if pictures else ())], bool(calls)

    def _reasoning(self, parts: Sequence[Reasoning]) -> JsonObject:
        """Send reasoning back in the fields that it came in."""
        fields: JsonObject = {}
        if "echo_reasoning" in self.target.traits:
            fields["reasoning_content"] = ""
        for part in parts:
            noted = own(part, KEY)
            if (field := noted.get("field")) in _REASONING_FIELDS:
                fields[field] = fields.get(field, "") + part.text
            if details := as_objects(noted.get("details")):
                fields.setdefault("reasoning_details", []).extend(details)
                self.carried.add("reasoning")
        return fields


def _content(part: Text | Image) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}


class ChatDecoder(Decoder):
    def __init__(self, sent: Sent) -> None:
        super().__init__(sent)
        self._calls = Calls(self.reply)
        self._prose: Part | None = None
        self._field: str | None = None
        self._details: list[list[JsonObject]] = []
        """The open reasoning's details, each as the pieces that it came in."""
        self._finish: Finish | None = None
        self._refused = False
        self._usage: JsonObject = {}

    @property
    def whole(self) -> bool:
        return self._finish is not None

    def handle(self, event: JsonObject) -> bool:
        if event.get("error"):
            raise from_event(event, self.sent.carried)
        if usage := event.get("usage"):
            self._usage = as_object(usage)
        if not (choices := event.get("choices")):
            return False
        choice, real = choices[0], False
        if delta := choice.get("delta"):
            text = delta.get("content")
            if len(delta) > 1 or not text:
                real = self._take(delta)
            else:  # Nearly every chunk.
                self.reply.add(self._open("text"), as_text(text))
                real = True
        if reason := choice.get("finish_reason"):
            if reason in _FAILED_FINISHES:
                error = choice.get("error") or f"the reply ended as {reason}"
                raise from_event(error, self.sent.carried)
            self._end_prose()
            if self._finish in (None, "stop"):  # Some servers give a reason after every call.
                finish = _FINISHES.get(reason, "unknown")
                self._finish = "content-filter" if self._refused else finish
            self._calls.end_all(cut=self._finish in ("length", "content-filter"))
            real = True
        return real

    def conclude(self) -> None:
        if self._finish is None:
            raise unavailable("the stream ended before the reply was complete")
        tokens = openai_tokens(self._usage, "prompt_tokens", "completion_tokens")
        self.reply.finish(self._finish, tokens)

    def _take(self, delta: JsonObject) -> bool:
        real = False
        for field in _REASONING_FIELDS:
            if thought := as_text(delta.get(field)):
                self.reply.add(self._open("reasoning"), thought)
                self._field, real = field, True
                break  # A server that fills both fields says the same in each.
        for piece in as_objects(delta.get("reasoning_details")):
            self._open("reasoning")
            if self._details and _continues(self._details[-1][-1], piece):
                self._details[-1].append(piece)
            else:
                self._details.append([piece])
            real = True
        refusal = as_text(delta.get("refusal"))
        if text := as_text(delta.get("content")) + refusal:
            self.reply.add(self._open("text"), text)
            self._refused, real = self._refused or bool(refusal), True
        for fragment in as_objects(delta.get("tool_calls")):
            self._end_prose()
            self._calls.take(fragment)
            real = True
        return real

    def _open(self, kind: Literal["text", "reasoning"]) -> Part:
        if self._prose is None or self._prose.kind != kind:
            self._end_prose()
            self._prose = self.reply.start(kind)
        return self._prose

    def _end_prose(self) -> None:
        if (part := self._prose) is None:
            return
        if part.kind == "reasoning":
            noted = {"field": self._field, "details": [_detail(run) for run in self._details]}
            part.metadata = {KEY: {key: value for key, value in noted.items() if value}}
        self._prose, self._field, self._details = None, None, []
        self.reply.end(part)


def _continues(last: JsonObject, piece: JsonObject) -> bool:
    same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
    return same and "data" not in piece and not last.get("signature")


def _detail(pieces: Sequence[JsonObject]) -> JsonObject:
    """Put one of OpenRouter's reasoning details back together."""
    detail = {key: value for piece in pieces for key, value in piece.items() if value is not None}
    for key in detail.keys() & {"text", "summary"}:
        detail[key] = "".join(as_text(piece.get(key)) for piece in pieces)
    return detail
