"""Whether to send a failed request again, and when."""

import random

from ...protocol.model import ProviderError

ATTEMPTS_MAX = 8  # The waits add up to about a minute, which outlasts most overloads.
FIRST_DELAY_S = 0.5
DELAY_MAX_S = 30.0
# A provider that asks for more has a limit that the user should hear of, not wait out unawares.
RETRY_AFTER_MAX_S = 900.0


def retry_delay_s(error: ProviderError, attempt: int, jitter: random.Random) -> float | None:
    """Return the wait after failed attempt number `attempt`, from 1, or None to give up."""
    if not error.retryable or attempt >= ATTEMPTS_MAX:
        return None
    if error.retry_after_s:  # A hint of 0, or a date gone by, would spend every attempt at once.
        if error.retry_after_s > RETRY_AFTER_MAX_S:
            return None
        # Never early, and spread out, so that sessions refused together don't return together.
        return error.retry_after_s * jitter.uniform(1.0, 1.1)
    return min(FIRST_DELAY_S * 2 ** (attempt - 1), DELAY_MAX_S) * jitter.uniform(0.75, 1.0)
