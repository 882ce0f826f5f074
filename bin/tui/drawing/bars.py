"""What surrounds the transcript: the title, the plan, the inbox and the status line."""

from collections.abc import Sequence

import attrs
from rich.console import Console, ConsoleOptions, RenderResult

from ....protocol.text import headline
from ....protocol.values import Todo
from ..view import Activity, Pending
from .blocks import Block, one_line, plain
from .figures import count, dollars, duration

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
TODOS_SHOWN = 4
PENDING_SHOWN = 4
_TODO_LOOKS = {
    "completed": ("✓", "accent", "muted"),
    "in_progress": ("▸", "warning", "bold"),
    "pending": ("○", "muted", ""),
    "cancelled": ("✗", "muted", "strike"),
}
Words = tuple[tuple[str, str], ...]
"""Pieces of text, each with the name of its style."""


@attrs.frozen
class _Ends:
    """One line, with text at each end. The left gives way."""

    left: Words
    right: Words

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        left, right = (one_line(*(plain(*word) for word in end)) for end in (self.left, self.right))
        room = max(options.max_width - right.cell_len - 2, options.max_width // 3)
        left.truncate(room, overflow="ellipsis", pad=True)
        yield one_line(left, "  ", right)


def line(key: str, left: Words, right: Words = (), gap: bool = False) -> Block:
    return Block(key, _Ends, (left, right), gap)


def title_bar(title: str, directory: str, is_subagent: bool) -> list[Block]:
    where = directory if len(directory) <= 32 else f"…{directory[-31:]}"
    name = ("subagent  " if is_subagent else "greenroom  ", "accent")
    return [line("title", (name, (headline(title, 200), "bold")), ((where, "muted"),))]


def todo_blocks(todos: Sequence[Todo], whole: bool) -> list[Block]:
    """Show the part of the plan that is in hand, and nothing once all of it is done."""
    still_open = [at for at, todo in enumerate(todos) if todo.status in ("pending", "in_progress")]
    if not still_open and not whole:
        return []
    start = 0 if whole else max(min(still_open[0] - 1, len(todos) - TODOS_SHOWN), 0)
    progress = ((f"{len(todos) - len(still_open)} of {len(todos)} done", "muted"),)
    blocks: list[Block] = []
    for todo in todos if whole else todos[start : start + TODOS_SHOWN]:
        mark, mark_style, style = _TODO_LOOKS[todo.status]
        words = ((f"{mark} ", mark_style), (headline(todo.content, 300), style))
        blocks.append(line(f"todo{len(blocks)}", words, () if blocks else progress))
    return blocks


def inbox_blocks(pending: Sequence[Pending], running: bool, brief: bool) -> list[Block]:
    blocks: list[Block] = []
    for item in pending[: 2 if brief else PENDING_SHOWN]:
        if not item.admitted:
            when = "sending…"
        elif running:
            when = "at the next step" if item.delivery == "steer" else "when the run is done"
        else:
            when = "waiting"
        label = ("↳ steer  ", "accent") if item.delivery == "steer" else ("≡ queue  ", "info")
        text = (headline(item.prompt.text, 300), "")
        blocks.append(line(item.id, (label, text), ((when, "muted"),)))
    if any(item.admitted for item in pending):
        more = f"{len(pending) - len(blocks)} more · " * (len(pending) > len(blocks))
        keys = (
            "↑ edit · " * (not brief)
            + "ctrl+q withdraw or edit any"
            + " · enter sends them" * (not running)
        )
        blocks.append(line("keys", ((f"{'':9}{more}{keys}", "muted"),)))
    return blocks


def activity_line(
    activity: Activity | None, now_ms: int, *, connected: bool, more_below: bool
) -> list[Block]:
    spinner = SPINNER[now_ms // 100 % len(SPINNER)]
    left: Words = ()
    if not connected:
        advice = " · if you stopped it, run `greenroom serve`"
        left = ((f"{spinner} Reconnecting to the daemon", "error"), (advice, "muted"))
    elif activity and activity.until_ms and activity.until_ms > now_ms:
        wait = duration(activity.until_ms - now_ms + 999)
        left = ((f"{spinner} Retrying in {wait}", "warning"), (" · esc interrupts", "muted"))
    elif activity:
        spent = f" {duration(now_ms - activity.since_ms)} · esc interrupts"
        left = ((f"{spinner} {activity.doing}", "accent"), (spent, "muted"))
    return [line("activity", left, (("↓ more below · pgdn", "info"),) if more_below else ())]


@attrs.frozen
class Status:
    """`running` and `waiting` count the other sessions that are so."""

    agent: str
    model: str
    used: int = 0
    window: int = 0
    cost: float = 0
    allows_work: bool = False
    running: int = 0
    waiting: int = 0


def status_line(status: Status) -> list[Block]:
    left = [(status.agent, "accent"), (status.model, "")]
    right: list[tuple[str, str]] = []
    if status.allows_work:
        left.insert(1, ("auto-allow", "warning"))
    if status.waiting:
        right.append((f"{status.waiting} waiting (ctrl+s)", "warning"))
    elif status.running:
        right.append((f"{status.running} more running", "info"))
    if status.used and status.window:
        share = status.used / status.window
        right.append(
            (f"{share:.0%} of {count(status.window)}", "warning" if share > 0.75 else "muted")
        )
    elif status.used:
        right.append((f"{count(status.used)} tokens", "muted"))
    right.append((dollars(status.cost) if status.cost or status.used else "/help", "muted"))
    return [line("status", _dotted(left), _dotted(right))]


def _dotted(words: Sequence[tuple[str, str]]) -> Words:
    return tuple(part for word in words if word[0] for part in ((" · ", "muted"), word))[1:]
