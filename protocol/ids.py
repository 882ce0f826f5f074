"""Identifiers: a prefix, 12 hex digits of time, and 14 random ones."""

import hashlib
import random
import time
from collections.abc import Callable
from typing import Literal

import attrs

Prefix = Literal["ses", "msg", "evt", "per", "que", "psv", "tool", "job", "own"]

_TIME_MASK = (1 << 48) - 1


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000


@attrs.define
class Ids:
    """Makes ids that sort by age. A seeded `rng` and a fake clock make them repeatable."""

    now_ms: Callable[[], int] = wall_clock_ms
    rng: random.Random = attrs.Factory(random.Random)
    _last_tick: int = attrs.field(default=0, init=False)

    def new(self, prefix: Prefix) -> str:
        self._last_tick = tick = max(self.now_ms() << 12, self._last_tick) + 1
        if prefix == "ses":
            tick = ~tick  # The newest session sorts first.
        return f"{prefix}_{tick & _TIME_MASK:012x}{self.rng.getrandbits(56):014x}"


def content_hash(content: bytes) -> str:
    """Name some bytes by what they are, as the blob store does."""
    return hashlib.sha256(content).hexdigest()
