"""OpenAI's Responses protocol, for a client that stores nothing on the server."""

import itertools
import json

from .fake_rules import (
    digest,
    fragments,
    require,
    require_arguments,
    require_data_url,
    require_keys,
    require_tools,
    require_word,
    sse,
)

OVERFLOW = "Your input of {} tokens exceeds the context window of this model ({})."
_ITEM_KEYS = {
    "message": ("role content", "id status phase"),
    "reasoning": ("id summary", "encrypted_content"),
    "function_call": ("call_id name arguments", "id status"),
    "function_call_output": ("call_id output", ""),
    "web_search_call": ("id status action", ""),
}
_INCOMPLETE = {"length": "max_output_tokens", "content-filter": "content_filter"}
_AFTER = "_after_"  # In an item's id, before the id of the reasoning that led to it.


def error(message, kind="invalid_request_error"):
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def check(body, headers):
    optional = "instructions tools tool_choice max_output_tokens prompt_cache_key text reasoning"
    require_keys(body, "model input stream store", f"{optional} include metadata")
    require(body["store"] is False, "store: this fake keeps nothing")
    require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens: below the minimum")
    require(len(body.get("prompt_cache_key", "")) <= 64, "prompt_cache_key: too long")
    require("tool_choice" not in body or body.get("tools"), "tool_choice needs tools")
    functions = [tool for tool in body.get("tools", []) if tool["type"] == "function"]
    for tool in functions:
        require_keys(tool, "type name parameters strict", "description")
        require(tool["strict"] is False, "strict: every parameter must be required")
    require_tools(functions, "parameters", 64)
    items = body["input"]
    require(items, "input: must not be empty")
    for item in items:
        _check_item(item)
    ids = [item["id"] for item in items if "id" in item]
    require(len(set(ids)) == len(ids), "Duplicate item found")
    _check_pairs(items)
    _check_reasoning(items, body["model"])


def _check_item(item):
    required, optional = _ITEM_KEYS[item["type"]]
    require_keys(item, f"type {required}", optional)
    if item["type"] == "function_call":
        require(0 < len(item["call_id"]) <= 64, "call_id: wrong length")
        require(item.get("id", "fc").startswith("fc"), "Expected an ID that begins with 'fc'")
        require_word(item["name"], 64, "name")
        require_arguments(item["arguments"])
    content = item.get("content", item.get("output"))
    said = item.get("role") == "assistant"
    for part in content if isinstance(content, list) else ():
        kinds = ("output_text",) if said else ("input_text", "input_image")
        require(part["type"] in kinds, f"Invalid value: {part['type']!r}")
        if part["type"] == "input_image":
            require_data_url(part["image_url"])


def _check_pairs(items):
    called, answered = set(), set()
    for item in items:
        id = item.get("call_id")
        if item["type"] == "function_call":
            require(id not in called, f"Duplicate call_id {id}")
            called.add(id)
        elif item["type"] == "function_call_output":
            require(id in called and id not in answered, f"No tool call found for output {id}")
            answered.add(id)
    require(called == answered, f"No tool output found for function call {called - answered}")


def _check_reasoning(items, model):
    seen = set()
    for item, following in itertools.pairwise([*items, {}]):
        id = item.get("id", "")
        if item["type"] == "reasoning":
            require("encrypted_content" in item, f"Item with id '{id}' not found")
            require(item["encrypted_content"] == digest(model, id), "invalid_encrypted_content")
            followed = "id" in following
            require(followed, f"Item '{id}' was provided without its required following item")
            seen.add(id)
        elif _AFTER in id:
            led_by = id.partition(_AFTER)[2]
            require(led_by in seen, f"Item '{id}' lacks its required 'reasoning' item")


class Writer:
    def __init__(self, body, number, signed):
        self.model, self.number = body["model"], number
        self.sequence = itertools.count()
        self.output, self.open, self.pieces, self.reasoning = [], None, [], ""

    def start(self):
        response = self._response("in_progress")
        return b"".join(self._event(n, response=response) for n in ("created", "in_progress"))

    def text(self, text):
        start = b""
        if not self.open or self.open["type"] != "message":
            fields = {"role": "assistant", "content": [], "phase": "final_answer"}
            start = self._begin("msg", type="message", status="in_progress", **fields)
        return start + self._delta("output_text", text, content_index=0, logprobs=[])

    def think(self, text):
        start = b""
        if not self.open or self.open["type"] != "reasoning":
            start = self._begin("rs", type="reasoning", summary=[], encrypted_content="partial")
        return start + self._delta("reasoning_summary_text", text, summary_index=0)

    def call(self, id, name, arguments):
        start = self._begin("fc", type="function_call", call_id=id, name=name, arguments="")
        deltas = [self._delta("function_call_arguments", piece) for piece in fragments(arguments)]
        return start + b"".join(deltas) + self._end()

    def search(self, id, arguments, url):
        action = {"type": "search", **json.loads(arguments)}
        start = self._begin("ws", type="web_search_call", status="in_progress", action=action)
        return start + self._end()

    def fail(self, message):
        failure = {"code": "server_error", "message": message}
        return self._event("failed", response=self._response("failed", error=failure))

    def finish(self, finish, tokens):
        end, reason = self._end(), _INCOMPLETE.get(finish)
        cache = {"cached_tokens": tokens.cache.read, "cache_write_tokens": tokens.cache.write}
        usage = {
            "input_tokens": tokens.input + tokens.cache.read + tokens.cache.write,
            "input_tokens_details": cache,
            "output_tokens": tokens.output + tokens.reasoning,
            "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
            "total_tokens": tokens.total,
        }
        status, details = "incomplete" if reason else "completed", reason and {"reason": reason}
        response = self._response(status, usage=usage, incomplete_details=details)
        return end + self._event(status, response=response)

    def _response(self, status, **fields):
        return {
            "id": f"resp_{self.number}",
            "object": "response",
            "created_at": 0,
            "model": self.model,
            "status": status,
            "output": self.output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            **fields,
        }

    def _event(self, name, **fields):
        return sse({"type": f"response.{name}", "sequence_number": next(self.sequence), **fields})

    def _begin(self, prefix, **item):
        end, id = self._end(), f"{prefix}_{self.number}_{len(self.output)}"
        if prefix == "rs":
            self.reasoning = id
        elif self.reasoning:
            id += _AFTER + self.reasoning
        self.open, self.pieces = {"id": id, **item}, []
        return end + self._event("output_item.added", output_index=len(self.output), item=self.open)

    def _delta(self, name, text, **fields):
        self.pieces.append(text)
        where = {"item_id": self.open["id"], "output_index": len(self.output)}
        return self._event(f"{name}.delta", delta=text, **where, **fields)

    def _end(self):
        item, self.open, text = self.open, None, "".join(self.pieces)
        if not item:
            return b""
        if item["type"] == "reasoning":
            item["summary"] = [{"type": "summary_text", "text": text}]
            item["encrypted_content"] = digest(self.model, item["id"])
        else:
            item["status"] = "completed"
        if item["type"] == "message":
            item["content"] = [{"type": "output_text", "text": text, "annotations": []}]
        elif item["type"] == "function_call":
            item["arguments"] = text
        self.output.append(item)
        return self._event("output_item.done", output_index=len(self.output) - 1, item=item)
