"""A subscription as server-sent events."""

import re

import trio

from ....protocol import codec
from ....protocol.errors import GreenroomError
from ..subscriptions import NextEvents
from .wire import Headers, Wire

HEARTBEAT_S = 15  # Proxies and Node's fetch give up on a response that stays silent.

_HEADERS = (("content-type", "text/event-stream"), ("cache-control", "no-store"))
# How a stored event ends, except on `event.subscribe`, where its location comes last.
_SEQ = re.compile(rb'"seq":(\d+),"version":\d+}}$')
_TAIL_BYTES = 48


async def send_events(wire: Wire, headers: Headers, next_events: NextEvents) -> None:
    """Send until the subscription ends, and then say why it did."""
    await wire.begin([*headers, *_HEADERS])
    try:
        while True:
            frames = b": heartbeat\n\n"
            with trio.move_on_after(HEARTBEAT_S):
                frames = b"".join(map(_frame, await next_events()))
            await wire.write(frames)
    except GreenroomError as cause:
        data = {"reason": cause.message, "error": cause.body()}
        await wire.write(_frame(codec.dumps({"type": "subscription.ended", "data": data})))
        await wire.finish()


def _frame(event: bytes) -> bytes:
    """A client that reconnects sends the last `id` back, and so sees no event twice."""
    seq = _SEQ.search(event[-_TAIL_BYTES:])
    return b"data: %b\nid: %b\n\n" % (event, seq[1]) if seq else b"data: %b\n\n" % event
