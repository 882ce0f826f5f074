"""The daemon: one kernel for each home folder, with gateways in front of it."""

import contextlib
import errno
import fcntl
import gc
import importlib
import logging
import os
import resource
import secrets
import signal
import sys
import time
from collections.abc import AsyncGenerator, Generator

import attrs
import trio

from ..protocol import codec
from ..protocol.errors import ConflictError, GreenroomError, SetupError
from ..protocol.home import Home, ServerInfo
from ..protocol.version import VERSION
from .gateway.access import Access
from .gateway.websocket import serve_websockets
from .kernel import Kernel, open_kernel
from .kit.branch import open_branch
from .kit.supervisor import first_leaf
from .logfile import log_to_file
from .providers.catalogue import ModelSource

logger = logging.getLogger(__name__)

USUAL_PORTS = range(4096, 4196)
LOCK_PATIENCE_S = 0.25  # A client holds the lock for an instant, to see whether we are alive.
FAREWELL_S = 0.02  # Lets connections pass on how the runs ended.
STOP_DEADLINE_S = 5
DESCRIPTORS = 10_240  # macOS allows no more, and starts a process with only 256.
# The loop gives up the interpreter at each system call, and a busy thread keeps it for this long.
SWITCH_INTERVAL_S = 0.0005
# A collection stops every thread. Young ones are kept to milliseconds, and full ones are rare.
GC_THRESHOLDS = 5_000, 1, 200


@attrs.frozen
class Daemon:
    kernel: Kernel
    info: ServerInfo


def serve(home: Home, host: str, port: int | None, http_port: int | None) -> None:
    """Be the daemon until a signal or a client says to stop. This takes over the process."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, DESCRIPTORS)), hard))
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    log_to_file(home)
    try:
        trio.run(_serve, home, host, port, http_port)
    except Exception as errors:
        if not isinstance(error := first_leaf(errors), GreenroomError):
            logger.exception("The daemon crashed")
        raise error from None


async def _serve(home: Home, host: str, port: int | None, http_port: int | None) -> None:
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with (
            open_daemon(home, host=host, port=port, http_port=http_port) as daemon,
            open_branch("process") as nursery,
        ):
            kernel = daemon.kernel

            async def stop_on_signal() -> None:
                await anext(signals)
                kernel.stop_wanted.set()

            nursery.start_soon(stop_on_signal, name="signals")
            nursery.start_soon(_warm_up, kernel, name="warm-up")
            await kernel.stop_wanted.wait()
            # A stop that hangs becomes a crash, which the next start recovers from.
            signal.alarm(STOP_DEADLINE_S)


async def _warm_up(kernel: Kernel) -> None:
    """Load what the first prompt will need, while the first client is still connecting."""
    await kernel.runtime.blocking(lambda: importlib.import_module(".session.actor", __package__))
    await kernel.models.warm(kernel.config, kernel.env)
    gc.freeze()  # All that is loaded by now stays, so collections need not walk it.
    gc.set_threshold(*GC_THRESHOLDS)
    gc.enable()


@contextlib.asynccontextmanager
async def open_daemon(
    home: Home,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    http_port: int | None = None,
    models: ModelSource | None = None,
) -> AsyncGenerator[Daemon]:
    """Listen for as long as the block lasts. Leaving it ends open runs as interrupted."""
    with home_lock(home):
        async with open_kernel(home, models=models) as kernel, open_branch("gateway") as gateway:
            info = await _open_gateways(kernel, gateway, host, port, http_port)
            _publish(home, info)
            logger.info("Listening on %s", " and ".join(filter(None, (info.url, info.http_url))))
            try:
                yield Daemon(kernel, info)
            finally:
                # This goes first: a client that finds the file with no daemon starts another.
                home.server_file.unlink(missing_ok=True)
                logger.info("Stopping")
                # Shielded, so that clients hear how their runs ended even if we were cancelled.
                with trio.move_on_after(STOP_DEADLINE_S, shield=True):
                    await kernel.sessions.stop()
                    await trio.sleep(FAREWELL_S)


@contextlib.contextmanager
def home_lock(home: Home) -> Generator[None]:
    """Be the only kernel in a home folder. The lock dies with its process."""
    home.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.lock_file.touch(0o600)
    with home.lock_file.open("rb") as file:
        deadline = time.monotonic() + LOCK_PATIENCE_S
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    complaint = f"A daemon already runs in {home.data}. `greenroom stop` ends it."
                    raise ConflictError(complaint) from None
                time.sleep(0.005)
        home.server_file.unlink(missing_ok=True)  # A dead daemon's.
        yield


async def _open_gateways(
    kernel: Kernel, nursery: trio.Nursery, host: str, port: int | None, http_port: int | None
) -> ServerInfo:
    settings = kernel.config.daemon
    access = Access(secrets.token_urlsafe(32), settings.origins)
    http_url, http_port = None, settings.http_port if http_port is None else http_port
    if http_port is not None:  # First, so that the search for a free port passes it by.
        from .gateway.http.server import serve_http

        listeners = await _listen(host, http_port)
        http_url = _url("http", listeners[0])
        await nursery.start(serve_http, kernel, access, listeners, name="http")
    listeners = await _listen(host, port)
    await nursery.start(serve_websockets, kernel, access, listeners, name="websocket")
    return ServerInfo(_url("ws", listeners[0]), access.token, os.getpid(), VERSION, http_url)


async def _listen(host: str, port: int | None) -> list[trio.SocketListener]:
    for candidate in (*USUAL_PORTS, 0) if port is None else (port,):
        try:
            return await trio.open_tcp_listeners(candidate, host=host)
        except OSError as error:
            if port is not None or error.errno != errno.EADDRINUSE:
                raise SetupError(
                    f"Cannot listen on {host}:{candidate} ({error.strerror}). "
                    "Choose another host or port."
                ) from None
    raise SetupError(f"No port is free on {host}.")


def _url(scheme: str, listener: trio.SocketListener) -> str:
    bound, port, *_ = listener.socket.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound) or str(bound)
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def _publish(home: Home, info: ServerInfo) -> None:
    draft = home.server_file.with_suffix(".new")
    draft.unlink(missing_ok=True)
    draft.touch(0o600)
    draft.write_bytes(codec.dumps(info))
    draft.replace(home.server_file)
