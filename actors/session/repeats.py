"""Noticing that the model is going round in circles."""

from collections.abc import Sequence

from ...protocol import codec
from ...protocol import messages as m

ROUNDS_BEFORE_WARNING = 8
CALLS_PER_ROUND_MAX = 3
REMEMBERED = (ROUNDS_BEFORE_WARNING + 1) * CALLS_PER_ROUND_MAX

WARNING = (
    f"You have made the same calls {ROUNDS_BEFORE_WARNING} times in a row, with the same results. "
    "Do something different, or tell the user what is in the way. One more repeat ends the run."
)


def fingerprint(call: m.ToolPart) -> int:
    state = call.state
    result = state.content if isinstance(state, m.ToolCompleted) else getattr(state, "error", None)
    return hash((call.name, codec.dumps(state.input), result))


def rounds(fingerprints: Sequence[int]) -> int:
    """Return how many times in a row the last one, two or three calls have been made."""
    most = 0
    for length in range(1, min(CALLS_PER_ROUND_MAX, len(fingerprints)) + 1):
        run = length
        while run < len(fingerprints) and fingerprints[-run - 1] == fingerprints[-run - 1 + length]:
            run += 1
        most = max(most, run // length)
    return most
