"""A tool call as a card: one line that says what it is, and a glimpse of what came of it."""

import re
from typing import Any

import attrs
from rich.text import Text

from ....protocol import codec
from ....protocol import messages as m
from ....protocol.codec import JsonObject
from ....protocol.text import headline
from ..view import text_of
from .blocks import Block, Gutter, one_line, plain, text_blocks
from .code import change_counts, diff_blocks, diff_rows
from .figures import count, counted, duration

GLIMPSE_LINES = 5
GLIMPSE_DIFF_ROWS = 12
_EXIT_STATUS = re.compile(r"^\[exit code \d+\]\Z", re.MULTILINE)


@attrs.frozen
class _Kind:
    """`subject` names the input that the card's first line shows."""

    title: str
    subject: str = ""
    shows_output: bool = False


_KINDS = {
    "bash": _Kind("Run", "command", shows_output=True),
    "job": _Kind("Job", "id", shows_output=True),
    "read": _Kind("Read", "path"),
    "write": _Kind("Write", "path"),
    "edit": _Kind("Edit", "path"),
    "apply_patch": _Kind("Patch"),
    "grep": _Kind("Search", "pattern"),
    "glob": _Kind("Find", "pattern"),
    "webfetch": _Kind("Fetch", "url"),
    "websearch": _Kind("Search the web", "query"),
    "skill": _Kind("Skill", "name"),
    "task": _Kind("Subagent", "description"),
    "todowrite": _Kind("Plan"),
    "question": _Kind("Question", shows_output=True),
}


def card_blocks(key: str, call: m.ToolPart, opened: bool, directory: str) -> list[Block]:
    state = call.state
    kind = _KINDS.get(call.name) or _Kind(call.name, shows_output=True)
    if isinstance(state, m.ToolPending):
        written = f"{count(len(state.input))} characters…" if len(state.input) > 200 else "…"
        return [Block(key, draw_head, ("warning", kind.title, "", plain(written, "muted")), True)]
    files = _changed_files(call)
    subject = _subject(call.name, kind, state.input, files).removeprefix(f"{directory}/")
    head = (_colour(state), kind.title, headline(subject, 160), _outcome(call, files))
    blocks = [Block(key, draw_head, head, True, key)]
    if opened and headline(subject, 160) != subject:
        blocks += text_blocks(f"{key}.input", subject, draw_output, "", fold=key)
    if isinstance(state, m.ToolErrored):
        stopped = state.error.type in ("interrupted", "declined")
        return blocks + output_blocks(
            key, state.error.message, opened, "muted" if stopped else "error"
        )
    if files:
        rows = diff_rows("".join(file["patch"] for file in files))
        shown = rows if opened else rows[:GLIMPSE_DIFF_ROWS]
        blocks += diff_blocks(key, shown, indent=2, fold=key)
        return blocks + left_out(key, len(rows) - len(shown))
    if kind.shows_output or (opened and call.name != "task"):
        output = text_of(state.content)
        if call.name == "bash":  # The card's first line has it.
            output = _EXIT_STATUS.sub("", output)
        blocks += output_blocks(key, output, opened)
    return blocks


def output_blocks(key: str, output: str, opened: bool, style: str = "muted") -> list[Block]:
    """Show all of a tool's output, or only its last lines."""
    output = output.strip("\n").rstrip()
    if not output:
        return []
    if opened:
        return text_blocks(f"{key}.output", output, draw_output, style, fold=key)
    tail = output.rsplit("\n", GLIMPSE_LINES)[-GLIMPSE_LINES:]
    # A progress bar rewrites its line, and only the last version counts.
    glimpse = "\n".join(line.rstrip("\r").rpartition("\r")[2][:300] for line in tail)
    return [
        *left_out(key, output.count("\n") + 1 - len(tail)),
        Block(f"{key}.output.0", draw_output, (glimpse, style), fold=key),
    ]


def draw_head(colour: str, title: str, subject: str, outcome: Text) -> Gutter:
    words = (plain(title, "bold"), plain(subject), outcome)
    mark = {"warning": "○ ", "error": "✗ "}.get(colour, "● ")
    return Gutter(plain(mark, colour), Text(" ").join(word for word in words if word))


def draw_output(text: str, style: str) -> Gutter:
    bar = plain("  │ ", "line")
    return Gutter(bar, plain(text, style), bar)


def left_out(key: str, lines: int) -> list[Block]:
    hint = one_line(plain(f"  … {counted(lines, 'more line')} · ctrl+o", "muted"))
    return [Block(f"{key}.more", Text.copy, (hint,), fold=key)] if lines else []


def _changed_files(call: m.ToolPart) -> list[JsonObject]:
    # Other tools' results come from outside, and may mean anything by `files`.
    if call.name in ("write", "edit", "apply_patch") and isinstance(call.state, m.ToolCompleted):
        return call.state.structured.get("files", [])
    return []


def _subject(name: str, kind: _Kind, arguments: JsonObject, files: list[JsonObject]) -> str:
    if name not in _KINDS:
        return codec.dumps(arguments).decode() if arguments else ""
    if files:
        return ", ".join(file["file"] for file in files)
    subject = str(arguments.get(kind.subject, ""))
    if name in ("grep", "glob") and (where := arguments.get("include") or arguments.get("path")):
        return f"{subject} in {where}"
    return subject


def _colour(state: m.ToolRunning | m.ToolCompleted | m.ToolErrored) -> str:
    if isinstance(state, m.ToolRunning):
        return "warning"
    failed = isinstance(state, m.ToolErrored) or state.structured.get("exit")
    return "error" if failed or state.structured.get("timeout") else "accent"


def _outcome(call: m.ToolPart, files: list[JsonObject]) -> Text:
    if files:
        return change_counts(*(sum(f[side] for f in files) for side in ("additions", "deletions")))
    if not isinstance(call.state, m.ToolCompleted):
        return Text()
    result: dict[str, Any] = call.state.structured
    facts: list[str] = []
    if call.name in ("grep", "glob") and "value" in result:
        facts.append(counted(len(result["value"]), "result"))
    if call.name == "task":
        facts.append("ctrl+o shows its work")
    if call.name == "todowrite":
        todos = result.get("todos", ())
        facts.append(f"{sum(todo['status'] == 'completed' for todo in todos)} of {len(todos)} done")
    if call.name == "bash" and (result.get("timeout") or result.get("exit")):
        facts.append("timed out" if result.get("timeout") else f"exit {result['exit']}")
    if (took_ms := (call.time.completed or 0) - (call.time.ran or 0)) >= 2000 and call.time.ran:
        facts.append(duration(took_ms))
    return plain("".join(f"· {fact} " for fact in facts).rstrip(), "muted")
