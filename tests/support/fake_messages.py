"""Anthropic's Messages protocol, as strict as its newest models."""

import itertools
import re

from .fake_rules import (
    digest,
    fragments,
    require,
    require_keys,
    require_tools,
    require_word,
    sse,
)

OVERFLOW = "prompt is too long: {} tokens > {} maximum"
THINKING = ("thinking", "redacted_thinking")
_BLOCK_KEYS = {
    "text": ("text", "cache_control citations"),
    "image": ("source", "cache_control"),
    "thinking": ("thinking signature", ""),
    "redacted_thinking": ("data", ""),
    "tool_use": ("id name input", "cache_control"),
    "tool_result": ("tool_use_id", "content is_error cache_control"),
    "server_tool_use": ("id name input", "cache_control"),
    "web_search_tool_result": ("tool_use_id content", "cache_control"),
}
_STOP_REASONS = {"length": "max_tokens", "content-filter": "refusal"}


def error(message, kind="invalid_request_error"):
    return {"type": "error", "error": {"type": kind, "message": message}}


def check(body, headers):
    require("anthropic-version" in headers, "anthropic-version: header is required")
    optional = "system tools tool_choice thinking output_config metadata stop_sequences"
    require_keys(body, "model max_tokens messages stream", optional)
    require(body["max_tokens"] >= 1, "max_tokens: must be at least 1")
    if "thinking" in body:
        _check_thinking(body["thinking"], body["model"], body["max_tokens"])
    if "tool_choice" in body:
        require(body.get("tools"), "tool_choice may only be given with tools")
        require(body["tool_choice"]["type"] in ("auto", "none"), "tool_choice: not supported")
    ours = [tool for tool in body.get("tools", []) if "type" not in tool]
    for tool in ours:
        require_keys(tool, "name input_schema", "description cache_control")
    require_tools(ours, "input_schema", 128)
    turns = _turns(body)
    blocks = [*body.get("system", []), *(block for _, turn in turns for block in turn)]
    blocks += [
        inner for b in blocks if b["type"] == "tool_result" for inner in b.get("content", [])
    ]
    for block in blocks:
        _check_block(block)
    require(sum("cache_control" in b for b in blocks) <= 4, "at most 4 blocks with cache_control")
    require(sum(b["type"] == "image" for b in blocks) <= 100, "too many images")
    ids = [block["id"] for block in blocks if "id" in block]
    require(len(set(ids)) == len(ids), "`tool_use` ids must be unique")
    _check_turns(turns)
    _check_signatures(body)


def _check_thinking(thinking, model, cap):
    if thinking["type"] == "enabled":
        require(1024 <= thinking["budget_tokens"] < cap, "thinking.budget_tokens: out of range")
    if named := re.match(r"claude-[a-z]+-(\d)(?:-(\d)\b)?", model):
        version = float(f"{named[1]}.{named[2] or 0}")
        takes = {"enabled": version <= 4.6, "adaptive": version >= 4.6, "disabled": version < 5.5}
        require(takes[thinking["type"]], f"thinking.type: {model} does not support it")


def _turns(body):
    """Neighbouring messages of one role are one turn."""
    for message in body["messages"]:
        require_keys(message, "role content")
        require(message["role"] in ("user", "assistant"), "role is not supported")
        require(message["content"], "all messages must have non-empty content")
    runs = itertools.groupby(body["messages"], lambda message: message["role"])
    return [(role, [block for m in run for block in m["content"]]) for role, run in runs]


def _check_block(block):
    required, optional = _BLOCK_KEYS[block["type"]]
    require_keys(block, f"type {required}", optional)
    if block["type"] == "text":
        require(block["text"].strip(), "text content blocks must contain non-whitespace text")
    elif block["type"] == "image":
        kind, data = block["source"]["media_type"], block["source"]["data"]
        require(kind in ("image/png", "image/jpeg", "image/gif", "image/webp"), "bad image type")
        require(0 < len(data) <= 10 << 20, "image exceeds 10 MB maximum")
    elif "input" in block:
        require_word(block["id"], 256, "tool_use.id")
        require_word(block["name"], 128, "tool_use.name")
        require(isinstance(block["input"], dict), "tool_use.input: should be a valid dictionary")


def _check_turns(turns):
    require(turns and turns[0][0] == "user", "the first message must use the user role")
    require(turns[-1][0] == "user", "This model does not support assistant message prefill")
    awaited = []
    for role, blocks in turns:

        def ids(kind, key, blocks=blocks):
            return sorted(block[key] for block in blocks if block["type"] == kind)

        require(ids("tool_result", "tool_use_id") == awaited, "each `tool_use` needs one result")
        first = blocks[: len(awaited)]
        require(all(b["type"] == "tool_result" for b in first), "`tool_result` blocks go first")
        awaited = ids("tool_use", "id")
        require(role == "assistant" or not awaited, "`tool_use` belongs to the assistant")
        searched = ids("web_search_tool_result", "tool_use_id")
        require(ids("server_tool_use", "id") == searched, "each `server_tool_use` needs a result")
        require(blocks[-1]["type"] not in THINKING, "The final block cannot be `thinking`")


def _check_signatures(body):
    """Return the prefix's digest and the last thought's, to which the next thought is bound."""
    prefix = digest(body["model"], list(map(_bare, body.get("system", []))), body.get("tools"))
    previous = None
    for number, message in enumerate(body["messages"]):
        before = prefix
        for place, block in enumerate(message["content"]):
            if block["type"] != "thinking":
                prefix = digest(prefix, message["role"], _bare(block))
                continue
            where = f"messages.{number}.content.{place}: "
            text, bound, follows = [*block["signature"].split("."), "", ""][:3]
            require(text == digest(block["thinking"]), f"{where}Invalid `signature` in `thinking`")
            holds = bound == before and previous in (None, follows)
            require(holds, f"{where}The block is bound to a different conversation")
            previous = text
    return prefix, previous


def _bare(block):
    return {key: value for key, value in block.items() if key != "cache_control"}


class Writer:
    def __init__(self, body, number, signed):
        self.model, self.number = body["model"], number
        self.prefix, self.previous = _check_signatures(body) if signed else ("", None)
        self.index, self.open, self.thought, self.called = -1, None, "", False

    def start(self):
        message = {"id": f"msg_{self.number}", "type": "message", "role": "assistant"}
        usage = {"input_tokens": 0, "output_tokens": 1}
        message |= {"model": self.model, "content": [], "usage": usage}
        return sse({"type": "message_start", "message": message}) + sse({"type": "ping"})

    def text(self, text):
        start = b"" if self.open == "text" else self._begin(type="text", text="")
        return start + self._delta(type="text_delta", text=text)

    def think(self, text):
        going = self.open == "thinking"
        start = b"" if going else self._begin(type="thinking", thinking="", signature="")
        self.thought += text
        return start + self._delta(type="thinking_delta", thinking=text)

    def call(self, id, name, arguments, kind="tool_use"):
        self.called |= kind == "tool_use"
        start = self._begin(type=kind, id=id, name=name, input={})
        deltas = (
            self._delta(type="input_json_delta", partial_json=p) for p in fragments(arguments)
        )
        return start + b"".join(deltas) + self._end()

    def search(self, id, arguments, url):
        hit = {"type": "web_search_result", "title": "A page", "url": url, "encrypted_content": "x"}
        call = self.call(id, "web_search", arguments, "server_tool_use")
        result = self._begin(type="web_search_tool_result", tool_use_id=id, content=[hit])
        return call + result + self._end()

    def fail(self, message):
        return sse(error(message, "overloaded_error"))

    def finish(self, finish, tokens):
        reason = _STOP_REASONS.get(finish, "tool_use" if self.called else "end_turn")
        usage = {
            "input_tokens": tokens.input,
            "cache_read_input_tokens": tokens.cache.read,
            "cache_creation_input_tokens": tokens.cache.write,
            "output_tokens": tokens.output + tokens.reasoning,
            "output_tokens_details": {"thinking_tokens": tokens.reasoning},
        }
        delta = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
        return self._end() + sse(delta) + sse({"type": "message_stop"})

    def _begin(self, **block):
        end = self._end()
        self.index, self.open = self.index + 1, block["type"]
        return end + sse(
            {"type": "content_block_start", "index": self.index, "content_block": block}
        )

    def _delta(self, **delta):
        return sse({"type": "content_block_delta", "index": self.index, "delta": delta})

    def _end(self):
        kind, self.open, signed = self.open, None, b""
        if kind == "thinking":
            own = digest(self.thought)
            signature = f"{own}.{self.prefix}.{self.previous}"
            signed = self._delta(type="signature_delta", signature=signature)
            self.previous, self.thought = own, ""
        return signed + sse({"type": "content_block_stop", "index": self.index}) if kind else b""
