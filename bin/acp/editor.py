"""The editor at the other end of a pipe: JSON-RPC, one message a line, in both directions."""

import itertools
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple

import trio

from ...actors.kit.mailbox import Reply
from ...protocol import codec
from ...protocol.codec import JsonObject
from ...protocol.errors import (
    GreenroomError,
    InvalidRequestError,
    MalformedRequestError,
    NotFoundError,
    ParseError,
    SetupError,
    UnknownError,
)

LINE_BYTES_MAX = 48 << 20  # The daemon would refuse a longer one.
# ACP gives two codes a meaning of its own: -32002 is "not found", and -32000 opens a log-in form.
_CODES = {NotFoundError: -32002, SetupError: GreenroomError.code}

logger = logging.getLogger(__name__)


class Opened(NamedTuple):
    """A result, and an update that must follow it: until then the editor has no such session."""

    result: JsonObject
    session_id: str
    update: JsonObject


Dispatch = Callable[[str, object], Awaitable[JsonObject | Opened]]


class Editor:
    """Callers wait while the editor is slow to read, so nothing piles up here."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._to_write, self._lines = trio.open_memory_channel[bytes](0)
        self._ids = itertools.count(1)
        self._unanswered: dict[object, Reply[Any]] = {}

    async def update(self, session_id: str, *updates: JsonObject) -> None:
        for update in updates:
            params = {"sessionId": session_id, "update": update}
            await self._send(method="session/update", params=params)

    async def request(self, method: str, params: JsonObject) -> Any:
        """Return the editor's result, or None if it answers with an error."""
        id = next(self._ids)
        reply = self._unanswered[id] = Reply[Any]()
        try:
            await self._send(id=id, method=method, params=params)
            return await reply.wait()
        finally:
            del self._unanswered[id]

    async def serve(self, dispatch: Dispatch) -> None:
        """Answer requests side by side, until the editor closes either pipe."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._write, nursery.cancel_scope)
            async for line in _lines_of(self._stream):
                try:
                    message = _message_of(line)
                except GreenroomError as error:
                    await self._send(id=None, error=_error_body(error))
                    continue
                if "method" in message:
                    # Each runs to its first wait in turn, so a cancel finds the prompt before it.
                    await nursery.start(self._answer, message, dispatch)
                elif reply := self._unanswered.get(message["id"]):
                    reply.send(message.get("result"))
            nursery.cancel_scope.cancel()

    async def _answer(
        self, message: JsonObject, dispatch: Dispatch, task_status: trio.TaskStatus[None]
    ) -> None:
        task_status.started()
        try:
            result = await dispatch(message["method"], message.get("params", {}))
        except GreenroomError as error:
            await self._respond(message, error=_error_body(error))
        except Exception as error:  # A bug costs this request, and not the editor's other sessions.
            logger.exception("%s failed", message["method"])
            await self._respond(message, error=_error_body(UnknownError(f"A bug: {error!r}")))
        else:
            if isinstance(result, Opened):
                await self._respond(message, result=result.result)
                await self.update(result.session_id, result.update)
            else:
                await self._respond(message, result=result)

    async def _respond(self, message: JsonObject, **outcome: object) -> None:
        if "id" in message:
            await self._send(id=message["id"], **outcome)

    async def _send(self, **fields: object) -> None:
        await self._to_write.send(codec.dumps({"jsonrpc": "2.0", **fields}) + b"\n")

    async def _write(self, connection: trio.CancelScope) -> None:
        # Callers never write, since one cancelled in mid-line would corrupt the stream.
        try:
            async for line in self._lines:
                await self._stream.send_all(line)
        except trio.BrokenResourceError:
            connection.cancel()


async def _lines_of(stream: trio.abc.Stream) -> AsyncIterator[bytes]:
    """A line past the limit is cut just beyond it, so that it is refused and the next is read."""
    line = bytearray()
    async for chunk in stream:
        for piece in chunk.splitlines(keepends=True):
            line += piece[: LINE_BYTES_MAX + 1 - len(line)]
            if piece.endswith(b"\n"):
                if line.strip():
                    yield bytes(line)
                line.clear()


def _message_of(line: bytes) -> JsonObject:
    if len(line) > LINE_BYTES_MAX:
        raise InvalidRequestError(f"The message is past the limit of {LINE_BYTES_MAX >> 20} MiB.")
    try:
        message = codec.loads(line)
    except codec.DecodeError as error:
        raise ParseError(f"The line is {error}.") from None
    match message:
        case {"method": str()} | {"id": int() | str(), "result": _} | {"id": int(), "error": _}:
            return codec.parse(message, JsonObject)
        case _:
            raise MalformedRequestError("Send one JSON-RPC 2.0 request or response a line.")


def _error_body(error: GreenroomError) -> JsonObject:
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), error.code)
    return {"code": code, "message": error.message}
