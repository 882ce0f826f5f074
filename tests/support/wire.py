"""A bare WebSocket to the daemon, for tests that must control each frame."""

import contextlib
import json

import attrs
from trio_websocket import open_websocket_url


@attrs.frozen
class Wire:
    socket: object

    async def send(self, id, method, /, **params):
        request = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
        await self.socket.send_message(json.dumps(request))

    async def receive(self):
        return json.loads(await self.socket.get_message())

    async def call(self, method, **params):
        await self.send("call", method, **params)
        return await self.receive()

    async def events_until(self, suffix):
        """Return the events that arrive, through the batch with a type that ends like this."""
        events = []
        while not any(event["type"].endswith(suffix) for event in events):
            events += (await self.receive())["params"]["events"]
        return events


@contextlib.asynccontextmanager
async def open_wire(info):
    headers = [(b"Authorization", f"Bearer {info.token}".encode())]
    options = {"extra_headers": headers, "max_message_size": 1 << 26, "disconnect_timeout": 1}
    async with open_websocket_url(info.url, **options) as socket:
        yield Wire(socket)
