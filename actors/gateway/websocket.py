"""The WebSocket server: from an accepted socket to an authorised connection."""

import functools
import logging
from typing import TYPE_CHECKING

import trio
from trio_websocket import ConnectionClosed, WebSocketRequest, wrap_server_stream

from ...protocol import codec
from ...protocol.errors import GreenroomError, ServiceUnavailableError
from .access import Access, bearer_token
from .connection import serve_connection
from .outbox import NotReading

if TYPE_CHECKING:
    from ..kernel import Kernel

logger = logging.getLogger(__name__)

HANDSHAKE_TIMEOUT_S = 10
CONNECTIONS_MAX = 2048  # Leaves descriptors for the database, providers and commands.
READ_BYTES = 1 << 16


async def serve_websockets(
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
    try:
        async with trio.open_nursery() as nursery:
            # The library has no deadline of its own, and waits on after it has sent a 400.
            nursery.cancel_scope.relative_deadline = HANDSHAKE_TIMEOUT_S
            request = await wrap_server_stream(
                nursery,
                stream,
                max_message_size=kernel.limits.frame_bytes,
                receive_buffer_size=READ_BYTES,
            )
            try:
                subprotocol = _admit(request, access, places)
            except GreenroomError as refusal:
                headers = [(b"content-type", b"application/json")]
                body = codec.dumps(refusal.body())
                await request.reject(refusal.status, extra_headers=headers, body=body)
            else:
                async with places:
                    socket = await request.accept(subprotocol=subprotocol)
                    nursery.cancel_scope.deadline = float("inf")
                    await serve_connection(kernel, socket)
            nursery.cancel_scope.cancel()
    except* (ConnectionClosed, trio.BrokenResourceError, UnicodeError):
        pass  # The peer left, or its handshake was junk.
    except* NotReading:
        logger.warning("Dropped a client that sent requests and did not read the answers")
    except* Exception:  # Whatever it is, it must cost only this connection.
        logger.exception("A connection crashed")


def _admit(request: WebSocketRequest, access: Access, places: trio.CapacityLimiter) -> str | None:
    """Return the subprotocol to accept: a browser can send its token no other way."""
    headers = {name: value.decode("latin-1") for name, value in request.headers}
    subprotocol = next(filter(access.accepts, request.proposed_subprotocols), None)
    token = subprotocol or bearer_token(headers.get(b"authorization", ""))
    access.check(token, headers.get(b"origin"))
    if not places.available_tokens:
        raise ServiceUnavailableError(f"The limit of {CONNECTIONS_MAX} connections is reached.")
    return subprotocol
