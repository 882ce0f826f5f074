"""Our messages, calls and asks in the shapes that an editor draws."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from ...protocol import messages as m
from ...protocol.codec import JsonObject
from ...protocol.events import PermissionAsked
from ...protocol.values import Content, TextContent, Todo
from ..activity import describe_call
from ..interview import gist, particulars
from ..terminal import printable
from ..transcript import fenced

Speaker = Literal["user_message", "agent_message", "agent_thought"]

_KINDS = {
    "read": "read",
    **dict.fromkeys(("edit", "write", "apply_patch"), "edit"),
    **dict.fromkeys(("grep", "glob"), "search"),
    **dict.fromkeys(("bash", "job"), "execute"),
    **dict.fromkeys(("webfetch", "websearch"), "fetch"),
    **dict.fromkeys(("todowrite", "task"), "think"),
}


def chunk(speaker: Speaker, text: str) -> JsonObject:
    return {"sessionUpdate": f"{speaker}_chunk", "content": {"type": "text", "text": text}}


def remark(text: str) -> JsonObject:
    """A word from greenroom itself, set apart from the model's."""
    return chunk("agent_message", f"\n\n> greenroom: {' '.join(text.split())}\n\n")


def plan(todos: Sequence[Todo]) -> JsonObject:
    entries = [todo for todo in todos if todo.status != "cancelled"]  # ACP has no such state.
    return {"sessionUpdate": "plan", "entries": entries}


def call_key(message_id: str, call_id: str) -> str:
    """A model may use an id again after a summary, and an editor never forgets one."""
    return f"{message_id}:{call_id}"


def call_started(key: str, tool: str, input: JsonObject, directory: str) -> JsonObject:
    path = input.get("path")
    return {
        "sessionUpdate": "tool_call",
        "toolCallId": key,
        "title": printable(describe_call(tool, input)),
        "kind": _KINDS.get(tool, "other"),
        "status": "in_progress",
        "rawInput": input,
        "locations": [{"path": os.path.join(directory, path)}] if isinstance(path, str) else [],
    }


def call_changed(
    key: str, status: Literal["in_progress", "completed", "failed"], content: Iterable[JsonObject]
) -> JsonObject:
    change = {"toolCallId": key, "status": status, "content": list(content)}
    return {"sessionUpdate": "tool_call_update", **change}


def verbatim(text: str, language: str = "") -> JsonObject:
    """Editors read text as Markdown, in which a command or its output could hide things."""
    shown = fenced(printable(text), language)
    return {"type": "content", "content": {"type": "text", "text": shown}}


def output(content: Sequence[Content]) -> list[JsonObject]:
    return [verbatim(part.text) for part in content if isinstance(part, TextContent) and part.text]


def permission_request(ask: PermissionAsked) -> JsonObject:
    """An option's id is the daemon's name for that reply."""
    lines, diff = particulars(ask)
    source = ask.source
    options = [("once", "Allow", "allow_once"), ("reject", "Reject", "reject_once")]
    if ask.save:
        always = printable(f"Always allow {ask.action} {', '.join(ask.save)}")
        options.insert(1, ("always", always, "allow_always"))
    return {
        "toolCall": {
            "toolCallId": call_key(source.message_id, source.call_id) if source else ask.id,
            "title": printable(gist(ask)),
            "kind": _KINDS.get(ask.action, "other"),
            "status": "pending",
            "content": [verbatim("\n".join(lines)), *([verbatim(diff, "diff")] if diff else [])],
        },
        "options": [{"optionId": id, "name": name, "kind": kind} for id, name, kind in options],
    }


def replay(message: m.Message, directory: str) -> Iterator[JsonObject]:
    match message:
        case m.UserMessage():
            yield chunk("user_message", message.text)
        case m.ShellMessage():
            yield chunk("user_message", fenced(f"$ {message.command}\n{message.output}"))
        case m.AssistantMessage():
            for part in message.content:
                yield from _replay_part(message.id, part, directory)
            if message.error:
                yield remark(message.error.message)
        case _:
            pass


def _replay_part(message_id: str, part: m.Part, directory: str) -> Iterator[JsonObject]:
    if not isinstance(part, m.ToolPart):
        yield chunk("agent_message" if isinstance(part, m.TextPart) else "agent_thought", part.text)
    elif not isinstance(state := part.state, m.ToolPending):
        key = call_key(message_id, part.id)
        yield call_started(key, part.name, state.input, directory)
        if isinstance(state, m.ToolErrored):
            yield call_changed(key, "failed", [verbatim(state.error.message)])
        elif isinstance(state, m.ToolCompleted):
            files = state.structured.get("files", ()) if _KINDS.get(part.name) == "edit" else ()
            patches = [verbatim(file["patch"], "diff") for file in files]
            yield call_changed(key, "completed", [*output(state.content), *patches])
