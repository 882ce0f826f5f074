"""A bounded mailbox, and the reply that a message can carry."""

import contextlib
from collections.abc import Generator
from typing import Any, Generic, TypeVar
from weakref import WeakSet

import attrs
import trio

from ...protocol.errors import GreenroomError, ServiceUnavailableError

M = TypeVar("M")
T = TypeVar("T")


class Reply(Generic[T]):
    """An answer that is given once. Giving it never blocks, and a second one is ignored."""

    _value: T

    def __init__(self) -> None:
        self._given = trio.Event()
        self._error: Exception | None = None

    def send(self, value: T) -> None:
        if not self._given.is_set():
            self._value = value
            self._given.set()

    def fail(self, error: Exception) -> None:
        if not self._given.is_set():
            self._error = error
            self._given.set()

    @contextlib.contextmanager
    def passing_on_refusal(self) -> Generator[None]:
        """A refusal that the block raises is the answer. Any other error is a bug, and rises."""
        try:
            yield
        except GreenroomError as refusal:
            self.fail(refusal)

    async def wait(self) -> T:
        """Return or raise the answer. Cancelling this does not withdraw the request."""
        await self._given.wait()
        if self._error:
            raise self._error
        return self._value


@attrs.frozen
class Request(Generic[T]):
    """A message that is owed an answer."""

    reply: Reply[T] = attrs.field(factory=Reply[T], init=False, repr=False, eq=False)


class Mailbox(Generic[M]):
    """Messages for one actor, in the order posted."""

    def __init__(self, name: str, capacity: int) -> None:
        self.name = name
        self._sender, self._receiver = trio.open_memory_channel[M](capacity)
        # Weak, so that a reply is forgotten along with its message and its caller.
        self._owed: WeakSet[Reply[Any]] = WeakSet()

    def __len__(self) -> int:
        return self._sender.statistics().current_buffer_used

    def post(self, message: M) -> None:
        """Deliver now, or refuse with an error that is safe to retry."""
        try:
            self._sender.send_nowait(message)
        except trio.WouldBlock:
            raise ServiceUnavailableError(f"{self.name} has too much mail. Try again.") from None
        except trio.ClosedResourceError:
            raise ServiceUnavailableError(f"{self.name} has stopped. Try again.") from None
        if isinstance(message, Request):
            self._owed.add(message.reply)  # pyright: ignore[reportUnknownMemberType, reportUnknownArgumentType]

    async def send(self, message: M) -> None:
        """Wait for room. This is for an actor's own children, whose news must not be refused."""
        await self._sender.send(message)

    async def receive(self) -> M:
        return await self._receiver.receive()

    def drain(self) -> list[M]:
        """Take all that has arrived."""
        return [self._receiver.receive_nowait() for _ in range(len(self))]

    def close(self, error: Exception) -> None:
        """Refuse further mail, and fail each request that has no answer yet, taken or not."""
        self._sender.close()
        for reply in self._owed:
            reply.fail(error)
