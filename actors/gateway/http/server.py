"""The HTTP server: one task for each connection, which answers its requests in turn."""

import base64
import functools
import logging
from contextlib import nullcontext
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

import trio

from ....protocol import codec
from ....protocol.errors import GreenroomError, ServiceUnavailableError, UnauthorizedError
from ....protocol.operations import Operation
from ....protocol.results import FileBytes
from ..access import Access
from ..dispatch import perform
from ..handlers.caller import Caller
from ..subscriptions import subscribe
from ..websocket import CONNECTIONS_MAX, HANDSHAKE_TIMEOUT_S
from . import admission
from .routes import read_call
from .sse import send_events
from .wire import Headers, Request, Wire

if TYPE_CHECKING:
    from ...kernel import Kernel

logger = logging.getLogger(__name__)

_JSON = ("content-type", "application/json")
# Not Basic: a browser would keep that password and add it to any page's requests.
_CHALLENGE = ("www-authenticate", 'Bearer realm="greenroom"')
_INERT = (("content-security-policy", "sandbox"), ("x-content-type-options", "nosniff"))


async def serve_http(
    kernel: "Kernel",
    access: Access,
    listeners: list[trio.SocketListener],
    task_status: trio.TaskStatus[list[trio.SocketListener]] = trio.TASK_STATUS_IGNORED,
) -> None:
    places = trio.CapacityLimiter(CONNECTIONS_MAX)
    serve = functools.partial(_serve_socket, kernel, access, places)
    await trio.serve_listeners(serve, listeners, task_status=task_status)


async def _serve_socket(
    kernel: "Kernel", access: Access, places: trio.CapacityLimiter, stream: trio.SocketStream
) -> None:
    trio.lowlevel.current_task().name = f"connection {stream.socket.fileno()}"
    wire = Wire(stream)
    try:
        try:
            if not places.available_tokens:
                complaint = f"The limit of {CONNECTIONS_MAX} connections is reached."
                raise ServiceUnavailableError(complaint)
            with trio.fail_after(HANDSHAKE_TIMEOUT_S):
                request = await wire.next_request()
            async with places:
                while request:
                    await _serve_request(kernel, access, wire, request)
                    request = await wire.next_request()
        except GreenroomError as refusal:
            await _send(wire, (), refusal)
        await wire.linger()
    except* (trio.BrokenResourceError, trio.TooSlowError):
        pass  # The peer left, or never spoke.
    except* Exception:  # Whatever it is, it must cost only this connection.
        logger.exception("A connection crashed")


async def _serve_request(kernel: "Kernel", access: Access, wire: Wire, request: Request) -> None:
    """A request that is refused before its body is read is the last of its connection."""
    headers = admission.cors_headers(access, request)
    try:
        admission.check(access, request)
        if request.verb == "OPTIONS":
            await _send(wire, headers, None)
            return
        body = await wire.read_body(request, kernel.limits.frame_bytes)
        operation, params = read_call(request, body, kernel.limits.json_depth)
    except GreenroomError as refusal:
        await _send(wire, headers, refusal)
        return
    async with wire.watching() if operation.streams or operation.waits else nullcontext():
        await _answer(kernel, wire, headers, operation, params)


async def _answer(
    kernel: "Kernel", wire: Wire, headers: Headers, operation: Operation[Any, Any], params: Any
) -> None:
    try:
        if operation.streams:
            async with subscribe(kernel, params) as next_events:
                await send_events(wire, headers, next_events)
        else:
            await _send(wire, headers, await perform(Caller(kernel), operation, params))
    except GreenroomError as refusal:
        await _send(wire, headers, refusal)


async def _send(wire: Wire, headers: Headers, answer: object) -> None:
    match answer:
        case None:
            await wire.respond(HTTPStatus.NO_CONTENT, headers)
        case FileBytes(mime, encoded):
            file = [*headers, ("content-type", mime), *_INERT]
            await wire.respond(HTTPStatus.OK, file, base64.b64decode(encoded))
        case GreenroomError():
            challenge = [_CHALLENGE] if isinstance(answer, UnauthorizedError) else []
            body = codec.dumps(answer.body())
            await wire.respond(answer.status, [*headers, _JSON, *challenge], body)
        case _:
            await wire.respond(HTTPStatus.OK, [*headers, _JSON], codec.dumps(answer))
