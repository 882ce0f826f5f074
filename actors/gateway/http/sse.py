"""A subscription as server-sent events."""

import re

import trio

from ....protocol import codec
from ....protocol.errors import GreenroomError
from ..subscriptions import NextEvents

HEARTBEAT_S = 15  # Proxies and Node's fetch give up on a response that stays silent.
HEADERS = {"content-type": "text/event-stream", "cache-control": "no-store"}

# How a stored event ends, except on `event.subscribe`, where its location comes last.
_SEQ = re.compile(rb'"seq":(\d+),"version":\d+}}$')
_TAIL_BYTES = 48


async def next_frames(next_events: NextEvents) -> bytes:
    with trio.move_on_after(HEARTBEAT_S):
        return b"".join(map(_frame, await next_events()))
    return b": heartbeat\n\n"


def last_frame(cause: GreenroomError) -> bytes:
    data = {"reason": cause.message, "error": cause.body()}
    return _frame(codec.dumps({"type": "subscription.ended", "data": data}))


def _frame(event: bytes) -> bytes:
    """A client that reconnects sends the last `id` back, and so sees no event twice."""
    seq = _SEQ.search(event[-_TAIL_BYTES:])
    return b"data: %b\nid: %b\n\n" % (event, seq[1]) if seq else b"data: %b\n\n" % event
