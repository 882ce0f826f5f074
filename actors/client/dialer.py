"""Keeping an exchange connected to whichever daemon holds the home folder."""

import warnings
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import cast
from urllib.parse import urlsplit

import attrs
import trio
from trio_websocket import ConnectionClosed, HandshakeError, WebSocketConnection, wrap_client_stream

from ...protocol.errors import InvalidRequestError
from ...protocol.home import Home, ServerInfo
from ...protocol.version import VERSION
from .errors import DaemonUnreachableError, VersionWarning
from .exchange import Exchange
from .launch import find_daemon, has_crashed, start_daemon

HANDSHAKE_TIMEOUT_S = 5
FIRST_CONTACT_TIMEOUT_S = 10  # Enough for a daemon that is stopping to make way for the next.
REDIAL_S = 0.1
# The daemon is trusted, and one answer can hold a whole session's messages.
MESSAGE_MAX_CHARACTERS = 1 << 30
_TOO_BIG = 1009  # A WebSocket close code.


async def stay_connected(
    exchange: Exchange,
    home: Home,
    start: bool,
    patience_s: float,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Count as started once connected. After that, redial whenever the connection drops."""
    deadline = trio.current_time() + FIRST_CONTACT_TIMEOUT_S
    while not await _talk(exchange, await _first_address(home, start), task_status):
        if trio.current_time() > deadline:
            raise DaemonUnreachableError(
                f"The daemon is running but does not answer. Its log is {home.log_file}."
            )
        await trio.sleep(REDIAL_S)

    lost_at = trio.current_time()
    while True:
        await trio.sleep(REDIAL_S)
        try:
            # One that the user stopped stays stopped.
            revive = start and has_crashed(home)
            info = await start_daemon(home) if revive else find_daemon(home)
        except DaemonUnreachableError as error:
            exchange.fail_waiting(error)
            continue
        if info and await _talk(exchange, info, trio.TASK_STATUS_IGNORED):
            lost_at = trio.current_time()
        elif trio.current_time() - lost_at >= patience_s:
            exchange.fail_waiting(
                DaemonUnreachableError("The daemon has stopped. `greenroom serve` starts it again.")
            )


async def _first_address(home: Home, start: bool) -> ServerInfo:
    if info := find_daemon(home):
        return info
    if not start:
        raise DaemonUnreachableError("The daemon is not running. `greenroom serve` starts it.")
    return await start_daemon(home)


async def _talk(exchange: Exchange, info: ServerInfo, task_status: trio.TaskStatus[None]) -> bool:
    """Run the exchange over one connection until it ends. Say whether it ever opened."""
    opened = False
    try:
        async with _dial(info) as socket:
            opened = True
            if info.version != VERSION:
                warnings.warn(
                    f"The daemon is version {info.version} and this client is {VERSION}. "
                    "Run `greenroom stop`, and the next command starts a matching one.",
                    VersionWarning,
                    stacklevel=1,
                )
            await exchange.run(socket, task_status)
    except* ConnectionClosed as errors:
        if errors.subgroup(_is_too_big):
            exchange.fail_largest(
                InvalidRequestError(
                    "The request is past the daemon's limit for one message (limits.frame_bytes)."
                )
            )
    except* (OSError, HandshakeError, trio.TooSlowError):
        pass
    return opened


def _is_too_big(error: Exception) -> bool:
    return isinstance(error, ConnectionClosed) and getattr(error.reason, "code", 0) == _TOO_BIG


@attrs.frozen
class _ReaderHost:
    """Stands in for the nursery of trio-websocket's reader, to call off the handshake at its end.

    When the peer hangs up in mid-handshake, that reader returns, and nothing tells the caller.
    """

    _nursery: trio.Nursery
    _handshake: trio.CancelScope

    def start_soon(self, read: Callable[[], Awaitable[None]]) -> None:
        async def read_to_the_end() -> None:
            await read()
            self._handshake.cancel()

        self._nursery.start_soon(read_to_the_end, name="reader")


@asynccontextmanager
async def _dial(info: ServerInfo) -> AsyncGenerator[WebSocketConnection]:
    url = urlsplit(info.url)
    with trio.fail_after(HANDSHAKE_TIMEOUT_S):
        stream = await trio.open_tcp_stream(url.hostname or "", url.port or 80)
    async with stream, trio.open_nursery() as nursery:
        with trio.fail_after(HANDSHAKE_TIMEOUT_S) as handshake:
            socket = await wrap_client_stream(
                cast(trio.Nursery, _ReaderHost(nursery, handshake)),
                stream,
                url.netloc,
                url.path or "/",
                extra_headers=[(b"Authorization", f"Bearer {info.token}".encode())],
                max_message_size=MESSAGE_MAX_CHARACTERS,
                receive_buffer_size=1 << 16,
            )
        yield socket
