"""Turns the fragments of one reply into well-formed stream events, whatever protocol sent them."""

import json
import re
from typing import Any, Literal, cast

from ...protocol.codec import DecodeError, JsonObject, loads
from ...protocol.model import (
    ReasoningDelta,
    ReasoningEnd,
    ReasoningStart,
    StepFinish,
    StepStart,
    StreamEvent,
    StreamFinish,
    TextDelta,
    TextEnd,
    TextStart,
    ToolCall,
    ToolError,
    ToolInputDelta,
    ToolInputEnd,
    ToolInputStart,
    ToolResult,
)
from ...protocol.text import well_formed
from ...protocol.values import Finish, Tokens

Kind = Literal["text", "reasoning", "call"]

# Inputs and metadata are stored some levels down in an event, which has a depth limit of its own.
_DEPTH_MAX = 64
_QUOTE_CHARS = 300
_SURROGATE = re.compile("[\ud800-\udfff]")
# The stream's decoder keeps bytes that are not UTF-8 as U+DC80 to U+DCFF.
_STRAY_BYTES = re.compile("[\udc80-\udcff]+")
_UNFINISHED = re.compile("(?:[\ud800-\udbff]|[\udcc2-\udcf4][\udc80-\udcbf]{0,2})\\Z")
_DELTAS = {"text": TextDelta, "reasoning": ReasoningDelta, "call": ToolInputDelta}


class Part:
    """A text, a piece of reasoning or a call that has started. Its decoder sets `metadata`."""

    __slots__ = ("awaits_result", "half", "hosted", "id", "kind", "metadata", "name", "pieces")

    def __init__(self, kind: Kind, id: str, name: str = "", hosted: bool = False) -> None:
        self.kind: Kind = kind
        self.id, self.name, self.hosted = id, name, hosted
        self.metadata: JsonObject | None = None
        self.awaits_result = False
        self.pieces: list[str] = []
        self.half = ""  # The start of a character whose end is still to come.


class Reply:
    """Keeps the stream's promises: ids are unique, text is well formed, what starts also ends."""

    def __init__(self) -> None:
        self.finished = False
        self.open: dict[str, Part] = {}
        self._events: list[StreamEvent] = [StepStart()]
        self._ids: set[str] = set()
        self._called = False
        self._doubtful: list[Part] = []
        self._growing: Part | None = None
        self._fragments: list[str] = []

    def drain(self) -> list[StreamEvent]:
        """Return the events since the last call, with neighbouring deltas merged."""
        self._merge()
        events, self._events = self._events, []
        return events

    def start(self, kind: Literal["text", "reasoning"]) -> Part:
        self._end_doubtful(cut=False)
        part = Part(kind, self._unique("", f"{kind}-"))
        self.open[part.id] = part
        self._emit(TextStart(part.id) if kind == "text" else ReasoningStart(part.id))
        return part

    def start_call(self, id: str, name: str, *, hosted: bool = False) -> Part:
        """`hosted` marks a call that the provider runs itself."""
        self._end_doubtful(cut=False)
        part = Part("call", self._unique(well_formed(id), "call_"), well_formed(name), hosted)
        self.open[part.id] = part
        self._emit(ToolInputStart(part.id, part.name))
        return part

    def add(self, part: Part, fragment: str) -> None:
        if part is not self._growing:
            self._merge()
            self._growing = part
        self._fragments.append(fragment)

    def text(self, part: Part) -> str:
        """Return what a part holds so far."""
        self._merge()
        return "".join(part.pieces) + part.half

    def is_whole(self, call: Part) -> bool:
        """Say whether a call's arguments so far are a complete JSON object."""
        try:
            return isinstance(loads(self.text(call), _DEPTH_MAX), dict)
        except DecodeError:
            return False

    def close(self, part: Part) -> None:
        """End a part, though a call that is not whole waits for what shows if it was cut short."""
        if part.kind == "call" and not self.is_whole(part):
            self._doubtful.append(self.open.pop(part.id))
        else:
            self.end(part)

    def end(self, part: Part, *, cut: bool = False) -> None:
        """`cut` says that the model was stopped, so that more of this part may have been meant."""
        self._merge()
        part.metadata = part.metadata and _storable(part.metadata)
        if part.half:
            self._delta(part, _mended(part.half))
        self.open.pop(part.id, None)
        text = "".join(part.pieces)
        match part.kind:
            case "text":
                self._emit(TextEnd(part.id, text, part.metadata))
            case "reasoning":
                self._emit(ReasoningEnd(part.id, text, part.metadata))
            case "call":
                self._called |= not part.hosted
                self._emit(ToolInputEnd(part.id, text))
                self._emit(call := _call(part, text, cut))
                part.awaits_result = part.hosted and isinstance(call, ToolCall)

    def hosted_result(self, part: Part, text: str, result: Any) -> None:
        self._end_doubtful(cut=False)
        if part.awaits_result:  # A call that is unfinished, or has failed, can take none.
            part.awaits_result = False
            self._emit(ToolResult(part.id, well_formed(text), _storable(result)))

    def finish(self, finish: Finish, tokens: Tokens) -> None:
        cut = finish in ("length", "content-filter")
        self._end_doubtful(cut)
        for part in tuple(self.open.values()):
            self.end(part, cut=cut)
        # Servers say "stop" after calls, and "tool_calls" after none. The calls decide.
        if finish in ("stop", "tool-calls", "unknown") and self._called:
            finish = "tool-calls"
        self._emit(StepFinish(finish, tokens))
        self._emit(StreamFinish())
        self.finished = True

    def _end_doubtful(self, cut: bool) -> None:
        while self._doubtful:
            self.end(self._doubtful.pop(0), cut=cut)

    def _unique(self, wanted: str, prefix: str) -> str:
        number = len(self._ids)
        while not wanted or wanted in self._ids:
            wanted, number = f"{prefix}{number}", number + 1
        self._ids.add(wanted)
        return wanted

    def _emit(self, event: StreamEvent) -> None:
        self._merge()
        self._events.append(event)

    def _merge(self) -> None:
        if (part := self._growing) is None:
            return
        fragments, self._fragments, self._growing = self._fragments, [], None
        text, part.half = _whole_characters(part.half + "".join(fragments))
        if text:
            self._delta(part, text)

    def _delta(self, part: Part, text: str) -> None:
        part.pieces.append(text)
        self._events.append(_DELTAS[part.kind](part.id, text))


def _whole_characters(text: str) -> tuple[str, str]:
    """Split off a last character that is unfinished, and make the rest well formed."""
    if text.isascii() or not _SURROGATE.search(text):
        return text, ""
    paired = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    unfinished = _UNFINISHED.search(paired)
    end = unfinished.start() if unfinished else len(paired)
    return _mended(paired[:end]), paired[end:]


def _mended(text: str) -> str:
    def decoded(stray: re.Match[str]) -> str:
        return stray[0].encode(errors="surrogateescape").decode(errors="replace")

    return well_formed(_STRAY_BYTES.sub(decoded, text))


def _storable(value: object) -> Any:
    return loads(json.dumps(value), _DEPTH_MAX)


def _call(part: Part, text: str, cut: bool) -> ToolCall | ToolError:
    try:
        # A call without arguments may stream no JSON at all.
        value = loads(text if cut or text.strip() else "{}", _DEPTH_MAX)
    except DecodeError as error:
        problem = "cut off before their end; make a smaller call" if cut else str(error)
    else:
        if isinstance(value, dict):
            return ToolCall(part.id, part.name, cast(JsonObject, value), part.hosted, part.metadata)
        problem = "not a JSON object"
    quote = text if len(text) <= _QUOTE_CHARS else text[:_QUOTE_CHARS] + "…"
    return ToolError(part.id, f"The call did not run. Its arguments were {problem}. Got: {quote}")
