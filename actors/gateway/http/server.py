"""The HTTP server: from an accepted socket to hypercorn, and from its requests to an answer."""

import functools
import logging
import math
import sys
from typing import TYPE_CHECKING, Any, cast

import attrs
import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from ....protocol.errors import GreenroomError, ServiceUnavailableError
from ..access import Access
from ..websocket import CONNECTIONS_MAX, HANDSHAKE_TIMEOUT_S
from . import admission
from .exchange import Exchange

if TYPE_CHECKING:
    from ...kernel import Kernel

logger = logging.getLogger(__name__)


async def serve_http(
    kernel: "Kernel",
    access: Access,
    listeners: list[trio.SocketListener],
    task_status: trio.TaskStatus[list[trio.SocketListener]] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Hypercorn's own `serve` would let one connection's fault end all the others."""
    config = Config.from_mapping(
        errorlog=logger,
        include_date_header=False,
        include_server_header=False,
        # Closing an idle connection would race with its client's next prompt.
        keep_alive_timeout=math.inf,
        keep_alive_max_requests=sys.maxsize,
    )
    admitted = set[trio.CancelScope]()
    serve = functools.partial(_serve_socket, kernel, access, config, admitted)
    await trio.serve_listeners(serve, listeners, task_status=task_status)


async def _serve_socket(
    kernel: "Kernel",
    access: Access,
    config: Config,
    admitted: set[trio.CancelScope],
    stream: trio.SocketStream,
) -> None:
    trio.lowlevel.current_task().name = f"connection {stream.socket.fileno()}"
    lifetime = trio.move_on_after(HANDSHAKE_TIMEOUT_S)
    # Hypercorn's annotations admit only a TLS stream, and its own spelling of ASGI.
    app, plain = cast(tuple[Any, Any], (_App(kernel, access, admitted, lifetime), stream))
    server = _Server(ASGIWrapper(app), config, WorkerContext(None), ConnectionState({}), plain)
    try:
        with lifetime:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_hold, stream, name="socket")
                await server.run()
                nursery.cancel_scope.cancel()
    except* Exception:  # Whatever it is, it must cost only this connection.
        logger.exception("A connection crashed")
    finally:
        admitted.discard(lifetime)


async def _hold(stream: trio.SocketStream) -> None:
    """Hypercorn shields its writes, so only closing the socket ends one to a stalled reader."""
    try:
        await trio.sleep_forever()
    finally:
        stream.socket.close()


class _Server(TCPServer):
    async def _read_data(self) -> None:
        await super()._read_data()
        # Hypercorn would otherwise sit out the keep-alive time of a client that has left.
        await self.context.terminated.set()


@attrs.frozen
class _App:
    """The ASGI application of one connection, which has a deadline until a request is let in."""

    kernel: "Kernel"
    access: Access
    admitted: set[trio.CancelScope]
    lifetime: trio.CancelScope

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":  # Those have a port of their own.
            await send({"type": "websocket.close"})
            return
        request = Request(scope, receive)
        exchange = Exchange(request, send, admission.cors_headers(self.access, request))
        try:
            try:
                self._admit(request)
            except GreenroomError as refusal:
                await exchange.refuse_unread(refusal)
            else:
                await exchange.serve(self.kernel)
        except* ClientDisconnect:
            pass  # What has reached a session goes on without its client.

    def _admit(self, request: Request) -> None:
        admission.check(self.access, request)
        if self.lifetime not in self.admitted:
            if len(self.admitted) >= CONNECTIONS_MAX:
                complaint = f"The limit of {CONNECTIONS_MAX} connections is reached."
                raise ServiceUnavailableError(complaint)
            self.admitted.add(self.lifetime)
            self.lifetime.deadline = math.inf
