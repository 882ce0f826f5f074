"""A wire between clients and a daemon that a test can cut."""

import contextlib
from urllib.parse import urlsplit

import attrs
import trio

from greenroom.protocol import codec


class Relay:
    """While `muted`, the daemon hears the client and its answers are lost."""

    def __init__(self, port):
        self._port, self._connections, self._mended = port, set(), trio.Event()
        self.mend()

    def cut(self):
        """Drop every connection, and hold new ones until `mend`."""
        self._mended = trio.Event()
        for scope in self._connections:
            scope.cancel()

    def mend(self):
        self.muted = False
        self._mended.set()

    async def carry(self, client):
        await self._mended.wait()
        daemon = await trio.open_tcp_stream("127.0.0.1", self._port)
        async with daemon, trio.open_nursery() as nursery:
            self._connections.add(nursery.cancel_scope)
            nursery.start_soon(self._copy, client, daemon, nursery, False)
            nursery.start_soon(self._copy, daemon, client, nursery, True)

    async def _copy(self, source, sink, nursery, can_be_muted):
        with contextlib.suppress(trio.BrokenResourceError):
            async for data in source:
                if not (can_be_muted and self.muted):
                    await sink.send_all(data)
        nursery.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def open_relay(home, info):
    """Clients that connect from now on go through the relay."""
    relay = Relay(urlsplit(info.url).port)
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    url = f"ws://127.0.0.1:{listeners[0].socket.getsockname()[1]}"
    home.server_file.write_bytes(codec.dumps(attrs.evolve(info, url=url)))
    async with trio.open_nursery() as nursery:
        await nursery.start(trio.serve_listeners, relay.carry, listeners)
        yield relay
        nursery.cancel_scope.cancel()
