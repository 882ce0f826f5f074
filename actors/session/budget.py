"""How big things are in tokens, and how a model's window is divided."""

import sys
from collections.abc import Iterable

import attrs

from ...protocol import codec
from ...protocol.config import CompactionConfig
from ...protocol.model import Image, Limit, Reasoning, Text, ToolSpec, ToolUse, Turn

BYTES_PER_TOKEN = 3  # Code runs at about this and prose at 4, so estimates err on the large side.
PROSE_BYTES_PER_TOKEN = 4
IMAGE_TOKENS = 1_600
PART_TOKENS = 8  # The markup that a provider puts around each part.
SUMMARY_TOKENS_MAX = 16_000
UNKNOWN_WINDOW = 128_000  # Sizes a summary when only an overflow has shown that there is a limit.


@attrs.frozen
class Budget:
    """A request is compacted when it passes `threshold`, and then `tail` stays verbatim."""

    window: int
    output: int
    threshold: int
    tail: int
    summary: int
    results_bytes: int

    @classmethod
    def of(cls, limit: Limit, config: CompactionConfig) -> "Budget":
        window = limit.context or UNKNOWN_WINDOW
        output = min(limit.output, window // 2) or window // 4
        reserve = max(output, min(config.buffer, window // 4))
        return cls(
            window,
            output,
            threshold=window - reserve if limit.context else sys.maxsize,
            tail=min(config.keep.tokens, window // 8),
            summary=min(output, window // 6, SUMMARY_TOKENS_MAX),
            results_bytes=window // 4 * BYTES_PER_TOKEN,
        )

    def admits(self, text_bytes: int, images: int) -> bool:
        """Say whether a prompt could fit beside the system prompt and a summary, at best."""
        tokens = text_bytes // PROSE_BYTES_PER_TOKEN + images * IMAGE_TOKENS
        return tokens <= self.threshold - min(self.window // 4, 4_000)


def text_tokens(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN + PART_TOKENS


def prefix_tokens(system: Iterable[str], tools: Iterable[ToolSpec]) -> int:
    return sum(map(text_tokens, system)) + len(codec.dumps(list(tools))) // BYTES_PER_TOKEN


def turn_tokens(turn: Turn | None) -> int:
    return sum(map(_part_tokens, turn.parts)) if turn else 0


def result_tokens(turn: Turn) -> int:
    uses = (part for part in turn.parts if isinstance(part, ToolUse))
    return sum(_part_tokens(item) for use in uses for item in use.result)


def _part_tokens(part: Text | Image | Reasoning | ToolUse) -> int:
    match part:
        case Text() | Reasoning():
            return text_tokens(part.text)
        case Image():
            return IMAGE_TOKENS
        case ToolUse():
            arguments = len(codec.dumps(part.input)) // BYTES_PER_TOKEN
            return 3 * PART_TOKENS + arguments + sum(map(_part_tokens, part.result))
