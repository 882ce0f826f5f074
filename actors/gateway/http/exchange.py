"""One request and its response."""

import base64
from collections.abc import AsyncGenerator
from contextlib import aclosing, asynccontextmanager, nullcontext
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

import attrs
import trio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Send

from ....protocol import codec
from ....protocol.errors import GreenroomError, InvalidRequestError, UnauthorizedError
from ....protocol.operations import Operation
from ....protocol.results import FileBytes
from ...feed import Allowance
from ..dispatch import perform
from ..handlers.caller import Caller
from ..subscriptions import NextEvents, subscribe
from . import sse
from .routes import read_call

if TYPE_CHECKING:
    from ...kernel import Kernel

_JSON = "application/json"
# Not Basic: a browser would keep that password and add it to any page's requests.
_CHALLENGE = {"www-authenticate": 'Bearer realm="greenroom"'}
_INERT = {"content-security-policy": "sandbox", "x-content-type-options": "nosniff"}


@attrs.frozen
class Exchange:
    """`headers` go on any response. A client that leaves early raises ClientDisconnect."""

    request: Request
    send: Send
    headers: dict[str, str]

    async def serve(self, kernel: "Kernel") -> None:
        try:
            body = await self._read_body(kernel.limits.frame_bytes)
        except GreenroomError as refusal:
            await self.refuse_unread(refusal)
            return
        if self.request.method == "OPTIONS":
            await self._respond(None)
            return
        try:
            operation, params = read_call(self.request, body, kernel.limits.json_depth)
            if operation.streams:
                allowance = Allowance(kernel.limits.backlog_bytes)
                async with subscribe(kernel, params, allowance) as next_events:
                    await self._stream(next_events)
            else:
                await self._perform(Caller(kernel), operation, params)
        except GreenroomError as refusal:
            await self._respond(refusal)

    async def refuse_unread(self, refusal: GreenroomError) -> None:
        """Answer at once, then discard the body: closing on it would reset the connection."""
        response = _response(refusal, self.headers)
        await self._begin(response.status_code, response.raw_headers)
        await self._write(response.body, more=True)
        async for _ in self.request.stream():
            pass
        await self._write(b"", more=False)

    async def _read_body(self, limit_bytes: int) -> bytes:
        body = bytearray()
        if int(self.request.headers.get("content-length", 0)) <= limit_bytes:
            async with aclosing(self.request.stream()) as pieces:
                while len(body) <= limit_bytes:
                    if (piece := await anext(pieces, None)) is None:
                        return bytes(body)
                    body += piece
        raise InvalidRequestError(
            f"The body is larger than the limit of {limit_bytes:,} bytes. "
            "Send less, or raise `limits.frame_bytes` in the config."
        )

    async def _perform(self, caller: Caller, operation: Operation[Any, Any], params: Any) -> None:
        async with self._until_hang_up() if operation.waits else nullcontext():
            try:
                answer = await perform(caller, operation, params)
            except GreenroomError as refusal:  # A nursery would wrap it in a group.
                answer = refusal
        await self._respond(answer)

    async def _stream(self, next_events: NextEvents) -> None:
        headers = (self.headers | sse.HEADERS).items()
        await self._begin(HTTPStatus.OK, [(key.encode(), text.encode()) for key, text in headers])
        async with self._until_hang_up():
            try:
                while True:
                    await self._write(await sse.next_frames(next_events), more=True)
            except GreenroomError as cause:
                await self._write(sse.last_frame(cause), more=True)
        await self._write(b"", more=False)

    @asynccontextmanager
    async def _until_hang_up(self) -> AsyncGenerator[None]:
        """Cancel the block and raise ClientDisconnect if the client leaves."""
        async with trio.open_nursery() as nursery:

            async def watch() -> None:
                await self.request.receive()  # After the body, nothing else can come.
                raise ClientDisconnect

            nursery.start_soon(watch, name="hang-up")
            yield
            nursery.cancel_scope.cancel()

    async def _respond(self, answer: object) -> None:
        await _response(answer, self.headers)(self.request.scope, self.request.receive, self.send)

    async def _begin(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        await self.send({"type": "http.response.start", "status": status, "headers": headers})

    async def _write(self, data: bytes | memoryview, *, more: bool) -> None:
        await self.send({"type": "http.response.body", "body": data, "more_body": more})


def _response(answer: object, headers: dict[str, str]) -> Response:
    match answer:
        case None:
            return Response(None, HTTPStatus.NO_CONTENT, headers)
        case FileBytes(mime, encoded):
            return Response(
                base64.b64decode(encoded), headers=headers | _INERT | {"content-type": mime}
            )
        case GreenroomError():
            challenge = _CHALLENGE if isinstance(answer, UnauthorizedError) else {}
            return Response(codec.dumps(answer.body()), answer.status, headers | challenge, _JSON)
        case _:
            return Response(codec.dumps(answer), HTTPStatus.OK, headers, _JSON)
