"""What a connection has yet to send, and its one writer."""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import NoReturn

import trio

ROOMY_BYTES = 1 << 18


class NotReading(Exception):
    """A client has left more answers unread than its limit allows."""


class Outbox:
    """Nobody else writes to the socket, since a sender cancelled in mid-frame would corrupt it."""

    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._frames = deque[bytes]()
        self._bytes = 0
        self._filled, self._drained = trio.lowlevel.ParkingLot(), trio.lowlevel.ParkingLot()

    def post(self, frame: bytes) -> None:
        if self._bytes > self._limit_bytes:
            raise NotReading
        self._frames.append(frame)
        self._bytes += len(frame)
        self._filled.unpark()

    async def room(self) -> None:
        """Hold back a producer that can afford to wait, for as long as the client is behind."""
        while self._bytes > ROOMY_BYTES:
            await self._drained.park()

    async def write(self, send: Callable[[str], Awaitable[None]]) -> NoReturn:
        try:
            while True:
                while self._frames:
                    frame = self._frames.popleft()
                    await send(frame.decode())
                    self._bytes -= len(frame)
                    if self._bytes <= ROOMY_BYTES:
                        self._drained.unpark_all()
                await self._filled.park()
        finally:
            self._frames.clear()  # Tracebacks keep a dead connection until a full collection.
