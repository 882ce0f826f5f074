"""From the bytes of a server-sent event stream to stream events. Pure: no I/O and no clock."""

import abc
import json
from typing import Any, cast

import attrs
import orjson

from ...protocol.codec import JsonObject
from ...protocol.model import ProviderError, StreamError, StreamEvent
from ...protocol.values import CacheTokens, Tokens
from .failures import Refusable, unavailable
from .reply import Reply

EVENT_BYTES_MAX = 64 << 20  # One event may repeat a whole reply, images included.
_COUNT_MAX = 1 << 40  # Far above any real usage, and sums of it still fit the database.


class EventSplitter:
    """Gives the data of all the events that a read completes, so their deltas can be merged."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False

    def feed(self, read: bytes) -> list[bytes]:
        if not read:
            return []
        if self._after_cr:
            read = read.removeprefix(b"\n")
        self._after_cr = read.endswith(b"\r")
        self._size += len(read)
        if self._size > EVENT_BYTES_MAX:
            raise unavailable(f"an event of the stream is larger than {EVENT_BYTES_MAX} bytes")
        end = max(read.rfind(b"\n"), read.rfind(b"\r")) + 1
        if not end:
            self._line.append(read)
            return []
        lines = b"".join([*self._line, read[:end]]).removeprefix(b"\xef\xbb\xbf").splitlines()
        self._line = [read[end:]]
        events: list[bytes] = []
        data = self._data
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif data and not line:
                events.append(b"\n".join(data))
                data.clear()
        if events or not data:
            self._size = len(read) - end
        return events


@attrs.frozen
class Sent:
    """What a reply's meaning depends on: the content of its request, and the bounds in tokens."""

    carried: frozenset[Refusable] = frozenset()
    cap: int | None = None
    window: int | None = None


class Decoder(abc.ABC):
    """One reply. A failure is the last event given, as a StreamError, and is never raised."""

    def __init__(self, sent: Sent) -> None:
        self.sent = sent
        self.reply = Reply()
        self.progress = 0
        """How many events have come that were not mere keep-alives."""
        self._splitter = EventSplitter()
        self._failed = False

    @property
    def done(self) -> bool:
        return self._failed or self.reply.finished

    @property
    def whole(self) -> bool:
        """True once nothing that the reply needs can be missing, though usage may yet follow."""
        return self.reply.finished

    @property
    def may_work_unseen(self) -> bool:
        """Providers hide thinking, and hold back a call's argument until all of it is written."""
        return any(part.kind != "text" for part in self.reply.open.values())

    @abc.abstractmethod
    def handle(self, event: JsonObject) -> bool:
        """Take one event, and say whether it was a real one."""

    def conclude(self) -> None:
        """The server has no more to say."""
        raise unavailable("the stream ended before the reply was complete")

    def feed(self, read: bytes) -> list[StreamEvent]:
        if self.done:
            return []
        reply = self.reply
        try:
            for data in self._splitter.feed(read):
                try:
                    event = orjson.loads(data)
                except orjson.JSONDecodeError:
                    event = self._unusual(data)
                if event is not None:
                    self.progress += self.handle(event)
                if reply.finished:
                    break
        except ProviderError as error:
            return self._fail(error)
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
            # Handlers trust an event's shape, and this is what the wrong shape raises in them.
            return self._fail(unavailable(f"the stream held a malformed event ({error!r})"))
        return reply.drain()

    def close(self) -> list[StreamEvent]:
        """End the stream, whose last event may lack its blank line."""
        return self.feed(b"\n\n\n") + self.feed(b"data: [DONE]\n\n")

    def _unusual(self, data: bytes) -> Any:
        if data.strip() == b"[DONE]":
            self.conclude()
            return None
        # Half a character is kept as it is, since the next delta may hold the other half.
        return json.loads(data.decode(errors="surrogateescape")) if data.strip() else None

    def _fail(self, error: ProviderError) -> list[StreamEvent]:
        self._failed = True
        return [*self.reply.drain(), StreamError(error)]


# Servers send null, or nothing, for a field that has no value.


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_object(value: object) -> JsonObject:
    return cast(JsonObject, value) if isinstance(value, dict) else {}


def as_objects(value: object) -> list[JsonObject]:
    return [as_object(item) for item in cast(list[Any], value)] if isinstance(value, list) else []


def as_count(value: object) -> int:
    return int(value) if isinstance(value, int) and 0 <= value <= _COUNT_MAX else 0


def openai_tokens(usage: JsonObject, prompt: str, output: str) -> Tokens:
    """Make disjoint counts of OpenAI's totals, whose names differ between its two protocols."""
    cache = as_object(usage.get(f"{prompt}_details"))
    read = as_count(cache.get("cached_tokens")) or as_count(usage.get("prompt_cache_hit_tokens"))
    written = as_count(cache.get("cache_write_tokens"))
    reasoning = as_count(as_object(usage.get(f"{output}_details")).get("reasoning_tokens"))
    return Tokens(
        max(as_count(usage.get(prompt)) - read - written, 0),
        max(as_count(usage.get(output)) - reasoning, 0),
        reasoning,
        CacheTokens(read, written),
    )
