"""A session's messages as blocks, with its subagents' in place."""

from collections.abc import Iterator, Mapping

import attrs
from rich.text import Text

from ....protocol import messages as m
from ....protocol.text import headline
from ..view import View
from .blocks import Block, Gutter, marked, one_line, plain, text_blocks
from .cards import card_blocks, draw_head, draw_output, left_out, output_blocks
from .figures import counted, duration
from .prose import GrowingProse, prose_blocks

PROMPT_LINES_SHOWN = 20
_NOTE_MARKS = {"warning": "! ", "error": "✗ "}
_CUT_SHORT = {
    "length": "The answer reached the model's output limit.",
    "content-filter": "The provider's content filter stopped the answer.",
}


@attrs.frozen
class Folds:
    """What is open: everything or nothing, except for the folds that were `flipped`."""

    everything: bool = False
    flipped: frozenset[str] = frozenset()

    def is_open(self, key: str) -> bool:
        return self.everything != (key in self.flipped)

    def flip(self, key: str) -> "Folds":
        return Folds(self.everything, self.flipped ^ {key})

    def flip_all(self) -> "Folds":
        return Folds(not self.everything)


class Layout:
    """Makes a view's blocks, and makes again only those of the messages that have changed.

    After `blocks`, `wanted` names the subagents whose own transcripts it would show.
    """

    def __init__(self) -> None:
        self.folds = Folds()
        self.wanted: list[str] = []
        self._made: dict[str, tuple[m.Message, Folds, list[Block]]] = {}
        self._streaming = GrowingProse()

    def blocks(self, view: View, views: Mapping[str, View]) -> list[Block]:
        self.wanted = []
        return self._session(view, views)

    def _session(self, view: View, views: Mapping[str, View]) -> list[Block]:
        blocks = _notes(view, "")
        for message in view.messages():
            made = self._made.get(message.id)
            if made and made[0] is message and made[1] is self.folds:
                blocks += made[2]
            else:
                fresh = self._message(message, view, views)
                if _is_self_contained(message):
                    self._made[message.id] = message, self.folds, fresh
                blocks += fresh
            if message.id in view.notes:
                blocks += _notes(view, message.id)
        if revert := view.info.revert:
            hidden = counted(len(view.transcript) - len(view.messages()), "message")
            text = (
                f"Undone: {hidden} and {counted(len(revert.files), 'file')}. "
                "/redo brings them back; a new prompt makes it final."
            )
            blocks.append(Block("undone", marked, ("↶ ", text, "warning"), True))
        return blocks

    def _message(self, message: m.Message, view: View, views: Mapping[str, View]) -> list[Block]:
        key, opened = message.id, self.folds.is_open(message.id)
        match message:
            case m.UserMessage():
                return _prompt(message, opened)
            case m.AssistantMessage():
                return list(self._step(message, view, views))
            case m.ShellMessage(command=command, time=time):
                head = ("accent" if time.completed else "warning", "!", command, Text())
                output = message.output if time.completed else view.progress.get(key, "")
                # People run a command to read what it prints, so this fold starts open.
                whole = bool(time.completed) and key not in self.folds.flipped
                return [Block(key, draw_head, head, True, key), *output_blocks(key, output, whole)]
            case m.CompactionMessage(summary=summary):
                title = _folded(key, "Compacted: the model now sees a summary of the above", opened)
                return [title, *(prose_blocks(key, summary, key) if opened else ())]
            case m.SystemMessage(text=text):
                return _aside(key, "The context changed", text, opened)
            case m.SyntheticMessage(text=text):
                return _aside(key, f"Note to the model: {headline(text)}", text, opened)
            case m.AgentSwitchedMessage(agent=agent):
                return [Block(key, marked, ("→ ", f"Agent: {agent}", "muted"), True)]
            case m.ModelSwitchedMessage(model=model):
                return [Block(key, marked, ("→ ", f"Model: {model}", "muted"), True)]

    def _step(
        self, step: m.AssistantMessage, view: View, views: Mapping[str, View]
    ) -> Iterator[Block]:
        follows_a_line = False
        for index, part in enumerate(step.content):
            key = f"{step.id}/{index}"
            opened = self.folds.is_open(key)
            if isinstance(part, m.TextPart):
                grows = step.time.completed is None and part is step.content[-1]
                blocks = (self._streaming.blocks if grows else prose_blocks)(key, part.text)
            elif isinstance(part, m.ReasoningPart):
                blocks = _reasoning(key, part, opened, streaming=step.time.completed is None)
            else:
                blocks = card_blocks(key, part, opened, view.info.location.directory)
                if child_id := view.child_of(step.id, part):
                    blocks += self._subagent(key, part, child_id, views)
                if follows_a_line:  # A run of one-line cards reads best as a list.
                    blocks[0] = blocks[0]._replace(gap=False)
            follows_a_line = isinstance(part, m.ToolPart) and len(blocks) == 1
            yield from blocks
        if step.error and step.error.type not in ("interrupted", "declined"):
            yield Block(f"{step.id}/end", marked, ("✗ ", step.error.message, "error"), True)
        elif cause := _CUT_SHORT.get(step.finish or ""):
            yield Block(f"{step.id}/end", marked, ("! ", cause, "warning"), True)

    def _subagent(
        self, key: str, call: m.ToolPart, child_id: str, views: Mapping[str, View]
    ) -> list[Block]:
        opened = self.folds.is_open(key)
        if opened or call.is_open:
            self.wanted.append(child_id)
        if not (child := views.get(child_id)):
            return []
        if opened:
            return [
                block._replace(key=f"{key}/{block.key}", depth=block.depth + 1)
                for block in self._session(child, views)
            ]
        step = child.last_step()
        if not (call.is_open and step and step.calls):
            return []
        latest = card_blocks(f"{key}/latest", step.calls[-1], False, child.info.location.directory)
        return [latest[0]._replace(gap=False, fold=key, depth=1)]


def _is_self_contained(message: m.Message) -> bool:
    """Say whether a message's looks depend on nothing else, such as a subagent's progress."""
    if isinstance(message, m.AssistantMessage):
        return all(call.name != "task" for call in message.calls)
    return not isinstance(message, m.ShellMessage) or message.time.completed is not None


def _notes(view: View, after: str) -> list[Block]:
    return [
        Block(f"{after}/note{at}", marked, (_NOTE_MARKS[note.tone], note.text, note.tone), not at)
        for at, note in enumerate(view.notes.get(after, ()))
    ]


def _prompt(message: m.UserMessage, opened: bool) -> list[Block]:
    """Fold the end of a long one, such as a pasted log."""
    key, lines = message.id, message.text.strip("\n").split("\n")
    shown = lines if opened else lines[:PROMPT_LINES_SHOWN]
    attached = [f"+ {file.name or file.uri}" for file in message.files or ()]
    blocks = text_blocks(key, "\n".join([*shown, *attached]), _draw_prompt, gap=True, fold=key)
    return blocks + left_out(key, len(lines) - len(shown))


def _reasoning(key: str, part: m.ReasoningPart, opened: bool, streaming: bool) -> list[Block]:
    if not part.text.strip():
        return []
    if streaming and part.time.completed is None:
        latest = " ".join(part.text[-300:].split())[-60:]
        title = "Thinking" if opened else f"Thinking … {latest}"
    else:
        took_ms = (part.time.completed or 0) - part.time.created
        title = f"Thought for {duration(took_ms)}" if took_ms >= 1000 else "Thought"
        title += "" if opened else f": {headline(part.text, 200)}"
    return _aside(key, title, part.text.strip(), opened)


def _aside(key: str, title: str, text: str, opened: bool) -> list[Block]:
    body = text_blocks(key, text, draw_output, "thought", fold=key) if opened else []
    return [_folded(key, title, opened), *body]


def _folded(key: str, title: str, opened: bool) -> Block:
    return Block(key, _draw_fold, (title, opened), True, key)


def _draw_fold(title: str, opened: bool) -> Text:
    return one_line(plain("▾ " if opened else "▸ ", "muted"), plain(title, "thought"))


def _draw_prompt(text: str) -> Gutter:
    bar = plain("▌ ", "accent")
    return Gutter(bar, plain(text), bar, style="raised")
