"""Chat Completions, with the rules of OpenAI and of its strictest imitators together."""

from .fake_responses import error
from .fake_rules import (
    fragments,
    require,
    require_arguments,
    require_data_url,
    require_keys,
    require_tools,
    require_word,
    sse,
)

OVERFLOW = "You asked for {} tokens, but this model's maximum context length is {} tokens."
_OPTIONAL = (
    "stream_options tools tool_choice max_tokens max_completion_tokens response_format "
    "reasoning_effort reasoning temperature top_p cache_control"
)
_MESSAGE_KEYS = {
    "system": ("content", ""),
    "user": ("content", ""),
    "assistant": ("content", "tool_calls reasoning_content reasoning reasoning_details"),
    "tool": ("content tool_call_id", ""),
}
_FINISH_REASONS = {"length": "length", "content-filter": "content_filter"}


def check(body, headers):
    require_keys(body, "model messages stream", _OPTIONAL)
    require(body.get("tools", True), "tools: [] is too short")
    require("tool_choice" not in body or "tools" in body, "tool_choice needs tools")
    require_tools([tool["function"] for tool in body.get("tools", [])], "parameters", 64)
    messages = body["messages"]
    roles = [message["role"] for message in messages]
    require("system" not in roles[1:], "System message must be at the beginning")
    require("user" in roles and roles[-1] != "assistant", "The last message must not be a reply")
    awaited, used = set(), set()
    for message in messages:
        _check_message(message)
        if message["role"] == "tool":
            require(message["tool_call_id"] in awaited, "a tool message must answer a call")
            awaited.remove(message["tool_call_id"])
            continue
        require(not awaited, f"tool_call_ids did not have response messages: {awaited}")
        for call in message.get("tool_calls", []):
            require_keys(call, "id type function", "extra_content")
            require_word(call["id"], 40, "tool call id")
            require_word(call["function"]["name"], 64, "function name")
            require_arguments(call["function"]["arguments"])
            require(call["id"] not in used, f"Duplicate tool call id {call['id']}")
            awaited.add(call["id"])
            used.add(call["id"])
    require(not awaited, f"tool_call_ids did not have response messages: {awaited}")


def _check_message(message):
    required, optional = _MESSAGE_KEYS[message["role"]]
    require_keys(message, f"role {required}", optional)
    require(message.get("tool_calls", True), "tool_calls: [] is too short")
    content = message["content"]
    if isinstance(content, list):
        require(message["role"] == "user", "Only a user message may hold an image")
        for part in content:
            if part["type"] != "text":
                require_data_url(part["image_url"]["url"])
    else:
        require(message.get("tool_calls") or (content or "").strip(), "content must not be blank")


class Writer:
    def __init__(self, body, number, signed):
        self.head = {"id": f"chatcmpl-{number}", "object": "chat.completion.chunk", "created": 0}
        self.head["model"] = body["model"]
        self.reports_usage = body.get("stream_options", {}).get("include_usage")
        self.calls = 0

    def start(self):
        return self._chunk(role="assistant", content=None)

    def text(self, text):
        return self._chunk(content=text)

    def think(self, text):
        return self._chunk(reasoning_content=text)

    def call(self, id, name, arguments):
        index, self.calls = self.calls, self.calls + 1
        first = {"id": id, "type": "function", "function": {"name": name, "arguments": ""}}
        rest = ({"function": {"arguments": piece}} for piece in fragments(arguments))
        return b"".join(self._chunk(tool_calls=[{"index": index, **x}]) for x in (first, *rest))

    def search(self, id, arguments, url):
        return b""

    def fail(self, message):
        return sse(error(message, "server_error"), named=False)

    def finish(self, finish, tokens):
        end = self._chunk(_FINISH_REASONS.get(finish, "tool_calls" if self.calls else "stop"))
        cache = {"cached_tokens": tokens.cache.read, "cache_write_tokens": tokens.cache.write}
        usage = {
            "prompt_tokens": tokens.input + tokens.cache.read + tokens.cache.write,
            "prompt_tokens_details": cache,
            "completion_tokens": tokens.output + tokens.reasoning,
            "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
            "total_tokens": tokens.total,
        }
        if self.reports_usage:
            end += sse({**self.head, "choices": [], "usage": usage}, named=False)
        return end + b"data: [DONE]\n\n"

    def _chunk(self, finish_reason=None, **delta):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return sse({**self.head, "choices": [choice]}, named=False)
