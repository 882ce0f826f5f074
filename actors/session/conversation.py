"""One epoch's request, which only ever grows at its end."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from ...protocol import events as e
from ...protocol.fold import Transcript
from ...protocol.messages import AssistantMessage, Message
from ...protocol.model import AssistantTurn, ToolSpec, ToolUse, Turn
from ...protocol.values import ModelRef
from . import budget
from .turns import Reading, turn_of


class Conversation:
    """Each message is turned, measured and encoded once, so a step's cost does not grow."""

    def __init__(
        self, epoch: e.EpochStarted, model: ModelRef, prompt: str, tools: tuple[ToolSpec, ...]
    ) -> None:
        self.system, self.tools = (prompt, epoch.baseline), tools
        self.entries: list[Entry] = []
        self.turns: list[Turn] = []
        self.memo: dict[str, Any] = {}
        self.prefix_tokens = budget.prefix_tokens(self.system, tools)
        self._epoch, self._model = epoch, model
        self._estimated = self._corrected = self.prefix_tokens

    @property
    def tokens(self) -> int:
        """The provider's last count plus an estimate of what came since.

        A server that silently cuts a request reports too few, so the estimate sets a floor.
        """
        return max(self._corrected, self._estimated // 2)

    @property
    def ends_with_answer(self) -> bool:
        last = self.turns[-1] if self.turns else None
        return isinstance(last, AssistantTurn) and not any(
            isinstance(part, ToolUse) and part.provider_result is None for part in last.parts
        )

    def unread(self, window: Transcript) -> list[Message]:
        return list(itertools.islice(reversed(window), len(window) - len(self.entries)))[::-1]

    def extend(
        self, messages: Sequence[Message], blobs: Mapping[str, bytes], results_bytes: int
    ) -> None:
        current = Reading(self._model, blobs, results_bytes)
        inherited = Reading(self._model, blobs, results_bytes, True, self._epoch.imageless)
        for message in messages:
            reading = inherited if len(self.entries) < self._epoch.inherited else current
            turn = turn_of(message, reading)
            tokens = budget.turn_tokens(turn)
            self.entries.append(Entry(message, turn, tokens))
            if turn:
                self.turns.append(turn)
                self._estimated += tokens
                self._corrected += tokens
                if reading is current and (reported := _reported(message)):
                    self._corrected = reported + budget.result_tokens(turn)


@attrs.frozen
class Entry:
    message: Message
    turn: Turn | None
    tokens: int


def _reported(message: Message) -> int:
    return message.tokens.total if isinstance(message, AssistantMessage) and message.tokens else 0
