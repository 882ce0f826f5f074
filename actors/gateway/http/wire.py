"""One HTTP/1.1 connection: h11 reads and writes the protocol, and trio carries the bytes."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager
from http import HTTPStatus

import attrs
import h11
import trio

from ....protocol.errors import InvalidRequestError, MalformedRequestError

Headers = Sequence[tuple[str, str]]

LINGER_S = 2  # Long enough for a local client to finish a refused upload.


@attrs.frozen
class Request:
    """All that comes before the body. Header names are in lower case."""

    verb: str
    target: str
    headers: dict[str, str] = attrs.field(repr=False)


class Wire:
    """Bytes that are not HTTP raise MalformedRequestError."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream = stream
        self._http = h11.Connection(h11.SERVER)
        self._verb = ""

    async def next_request(self) -> Request | None:
        """Return None if the connection has carried its last request."""
        if self._http.our_state is self._http.their_state is h11.DONE:
            self._http.start_next_cycle()
        if self._http.their_state is not h11.IDLE:
            return None
        self._verb = ""
        head = await self._next_event()
        if not isinstance(head, h11.Request):
            return None
        self._verb = head.method.decode()
        headers = {name.decode(): value.decode(errors="replace") for name, value in head.headers}
        return Request(self._verb, head.target.decode(), headers)

    async def read_body(self, request: Request, limit_bytes: int) -> bytes:
        _check_size(int(request.headers.get("content-length", 0)), limit_bytes)
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while isinstance(piece := await self._next_event(), h11.Data):
            body += piece.data
            _check_size(len(body), limit_bytes)
        return bytes(body)

    async def respond(self, status: int, headers: Headers, body: bytes = b"") -> None:
        """Send a whole response in one write."""
        if status != HTTPStatus.NO_CONTENT:
            headers = [*headers, ("content-length", str(len(body)))]
        data = [h11.Data(body)] if body and self._verb != "HEAD" else []
        await self._send(self._head(status, headers), *data, h11.EndOfMessage())

    async def begin(self, headers: Headers) -> None:
        """Start a response of unknown length. `write` adds to it, and `finish` ends it."""
        await self._send(self._head(HTTPStatus.OK, headers))

    async def write(self, data: bytes) -> None:
        await self._send(h11.Data(data))

    async def finish(self) -> None:
        await self._send(h11.EndOfMessage())

    @asynccontextmanager
    async def watching(self) -> AsyncGenerator[None]:
        """Raise `trio.BrokenResourceError` out of a long wait if the client hangs up."""

        async def watch() -> None:
            if not (data := await self._stream.receive_some()):
                raise trio.BrokenResourceError
            self._http.receive_data(data)  # Its next request. Reading on would have no bound.

        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch, name="hang-up")
            yield
            nursery.cancel_scope.cancel()

    async def linger(self) -> None:
        """Let the client read the last response: closing on unread input would reset it."""
        with trio.move_on_after(LINGER_S):
            await self._stream.send_eof()
            async for _ in self._stream:
                pass

    def _head(self, status: int, headers: Headers) -> h11.Response:
        if self._http.their_state is not h11.DONE:
            headers = [*headers, ("connection", "close")]  # The body was left unread.
        return h11.Response(
            status_code=status, reason=HTTPStatus(status).phrase, headers=[*headers]
        )

    async def _next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(await self._stream.receive_some())
        except h11.RemoteProtocolError as error:
            # The error's own text can quote a header, and so the token.
            raise MalformedRequestError("Send HTTP/1.1, with at most 16 KiB of headers.") from error
        return event

    async def _send(self, *events: h11.Event) -> None:
        await self._stream.send_all(b"".join(self._http.send(event) or b"" for event in events))


def _check_size(size: int, limit_bytes: int) -> None:
    if size > limit_bytes:
        raise InvalidRequestError(
            f"The body is larger than the limit of {limit_bytes:,} bytes. "
            "Send less, or raise `limits.frame_bytes` in the config."
        )
