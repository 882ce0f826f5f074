"""Bare WebSocket and HTTP clients.

A general library takes longer over a frame or a request than the daemons do. It would hide the
differences between them, and would count against whichever sends the most frames.
"""

import itertools
import socket
import struct
from urllib.parse import quote, urlencode, urlsplit

import httptools
import orjson
import trio

READ_BYTES = 1 << 20
_TEXT, _FINAL, _MASKED = 0x01, 0x80, 0x80
_OVERLOADED = -32001  # Codex asks for the request to be sent again.
_UPGRADE = {
    "upgrade": "websocket",
    "connection": "upgrade",
    "sec-websocket-key": "A" * 22 + "==",
    "sec-websocket-version": "13",
}


class Refused(Exception):
    pass


async def _dial(url):
    return await trio.open_tcp_stream("127.0.0.1", urlsplit(url).port)


def _head(url, verb, target, headers):
    lines = [f"{verb} {target} HTTP/1.1", f"host: {urlsplit(url).netloc}"]
    return "\r\n".join([*lines, *map(": ".join, headers.items()), "", ""]).encode()


class SocketLink:
    """JSON-RPC. Notifications that belong to no subscription go to `on_notice`."""

    def __init__(self, stream, on_notice):
        self._stream, self._on_notice = stream, on_notice
        self._ids, self._sending = itertools.count(1), trio.Lock()
        self._answers, self._sinks = {}, {}

    @classmethod
    async def open(cls, nursery, url, headers, on_notice=None):
        stream = await _dial(url)
        await stream.send_all(_head(url, "GET", "/", headers | _UPGRADE))
        if not (greeting := await stream.receive_some()).startswith(b"HTTP/1.1 101"):
            raise Refused(greeting)
        link = cls(stream, on_notice)
        nursery.start_soon(link._read)
        return link

    async def call(self, method, /, sink=None, **params):
        id, (answer, answers) = next(self._ids), trio.open_memory_channel(1)
        self._answers[id], self._sinks[id] = answer, sink
        await self.send(id=id, method=method, params=params)
        match await answers.receive():
            case {"result": result}:
                return result
            case {"error": {"code": code}} if code == _OVERLOADED and self._on_notice:
                await trio.sleep(0.05)
                return await self.call(method, **params)
            case refusal:
                raise Refused(method, refusal)

    async def follow(self, method, sink, /, **params):
        await self.call(method, sink, **params)

    async def send(self, **message):
        data = orjson.dumps({"jsonrpc": "2.0", **message})
        if len(data) < 126:
            size = struct.pack("!B", _MASKED | len(data))
        elif len(data) < 1 << 16:
            size = struct.pack("!BH", _MASKED | 126, len(data))
        else:
            size = struct.pack("!BQ", _MASKED | 127, len(data))
        async with self._sending:  # A mask of zeros leaves the data as it is.
            await self._stream.send_all(bytes([_FINAL | _TEXT]) + size + bytes(4) + data)

    async def _read(self):
        unread = bytearray()
        async with self._stream:
            while data := await self._stream.receive_some(READ_BYTES):
                if hasattr(socket, "TCP_QUICKACK"):  # Codex holds a write back until it has an ACK.
                    self._stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                unread += data
                for text in _take_frames(unread):
                    self._route(orjson.loads(text))
        raise ConnectionError("The daemon hung up.")

    def _route(self, message):
        if "method" not in message:
            self._answers.pop(message["id"]).send_nowait(message)
        elif self._on_notice:
            self._on_notice(message["method"], message.get("params"))
        else:
            sink = self._sinks[message["params"]["subscription"]]
            for event in message["params"].get("events", ()):
                sink(event)


def _take_frames(unread):
    while len(unread) >= 2:
        start = {126: 4, 127: 10}.get(unread[1], 2)
        end = start + (int.from_bytes(unread[2:start]) if start > 2 else unread[1])
        if len(unread) < end:
            return
        if unread[0] == _FINAL | _TEXT:
            yield unread[start:end]
        del unread[:end]


class HttpMessages:
    """Reads the requests or the responses that arrive on one connection."""

    def __init__(self, stream, parser_class):
        self.stream, self.parser = stream, parser_class(self)
        self._pieces, self._whole = [], False

    def on_body(self, piece):
        self._pieces.append(piece)

    def on_message_complete(self):
        self._whole = True

    async def more_body(self):
        if not (data := await self.stream.receive_some(READ_BYTES)):
            raise trio.BrokenResourceError("The other side hung up.")
        self.parser.feed_data(data)
        body, self._pieces = b"".join(self._pieces), []
        return body

    async def body(self):
        self._whole, pieces = False, []
        while not self._whole:
            pieces.append(await self.more_body())
        return b"".join(pieces)


class HttpLink:
    """`routes` gives each method's verb and path. Connections are kept for the next call."""

    def __init__(self, nursery, url, headers, routes):
        self._nursery, self._url, self._headers, self._routes = nursery, url, headers, routes
        self._idle = []

    async def call(self, method, /, **params):
        # A server that has closed an idle connection has made it readable.
        while self._idle and self._idle[-1].stream.socket.is_readable():
            await self._idle.pop().stream.aclose()
        responses = self._idle.pop() if self._idle else await self._connect()
        await responses.stream.send_all(self._request(method, params))
        body = await responses.body()
        self._idle.append(responses)
        if responses.parser.get_status_code() >= 400:
            raise Refused(method, body)
        return orjson.loads(body) if body.startswith(b"{") else body

    async def follow(self, method, sink, /, **params):
        responses = await self._connect()
        await responses.stream.send_all(self._request(method, params))
        self._nursery.start_soon(_read_events, responses, sink)

    async def _connect(self):
        return HttpMessages(await _dial(self._url), httptools.HttpResponseParser)

    def _request(self, method, params):
        verb, path = self._routes[method].split()
        for name in [name for name in params if f"{{{name}}}" in path]:
            path = path.replace(f"{{{name}}}", quote(params.pop(name)))
        body = orjson.dumps(params) if params and verb != "GET" else b""
        if params and not body:
            if location := params.pop("location", None):
                params["location[directory]"] = location["directory"]
            path += f"?{urlencode(params)}"
        about_body = {"content-type": "application/json", "content-length": str(len(body))}
        return _head(self._url, verb, path, self._headers | about_body) + body


async def _read_events(responses, sink):
    unread = bytearray()
    async with responses.stream:
        while True:
            unread += (piece := await responses.more_body())
            if b"\n" in piece:
                *lines, unread = unread.split(b"\n")
                for line in lines:
                    if line.startswith(b"data:"):
                        sink(orjson.loads(line[5:]))
