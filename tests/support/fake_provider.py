"""A model server on loopback that speaks all three protocols and refuses what the real ones do.

    async with open_fake_provider([Think("Hm."), Use("read", {"path": "a"})], "Done.") as fake:
        config = {"model": "chat/model", "providers": fake.providers()}

A script is written as for ScriptedModel, with the parts below as well. A function in it is given
the Received request. Leaving the block fails if any request broke a protocol's rules.
"""

import contextlib
import functools
import itertools
import json

import attrs
import h11
import trio

from greenroom.actors.providers.scripted import Stop, Think, Use
from greenroom.protocol.values import Tokens

from . import fake_chat, fake_messages, fake_responses
from .fake_rules import Refused, Search, require

__all__ = ["Cut", "Fail", "Http", "Search", "Stop", "Think", "Use", "open_fake_provider"]

KEY = "sk-fake-0123456789"
PROTOCOLS = {"messages": fake_messages, "responses": fake_responses, "chat": fake_chat}
PACKAGES = {
    "messages": "@ai-sdk/anthropic",
    "responses": "@ai-sdk/openai",
    "chat": "@ai-sdk/openai-compatible",
}
_PATHS = {"/v1/messages": "messages", "/v1/responses": "responses", "/v1/chat/completions": "chat"}
_STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
)
_LAST_CHUNK = b"0\r\n\r\n"
_WRITE_CHUNKS = 100


@attrs.frozen
class Http:
    """A whole answer in place of a stream. A string is put in the protocol's error envelope."""

    status: int
    body: object = "It went wrong"
    headers: dict = attrs.Factory(dict)


@attrs.frozen
class Fail:
    """An error event inside the stream, of a kind that passes."""

    message: str = "Overloaded"


@attrs.frozen
class Cut:
    """The stream stops here: with a proper end of the HTTP body, or by hanging up."""

    cleanly: bool = False


@attrs.frozen(slots=False)
class Received:
    protocol: str
    headers: dict
    raw: bytes = attrs.field(repr=False)

    @functools.cached_property
    def body(self):
        return json.loads(self.raw)

    @property
    def history(self):
        return self.body["input" if self.protocol == "responses" else "messages"]


@attrs.define
class FakeProvider:
    """Each accepted request takes the first reply off `script`, or `fallback` once that is empty.

    Bytes in a reply are sent as they are. With `strict` off, requests are neither checked nor
    kept, which a benchmark wants. A request of more than `window` tokens, at four bytes each,
    overflows. `pages` holds the JSON for other paths.
    """

    script: list
    fallback: object = "ok"
    strict: bool = True
    window: int | None = None
    key: str | None = None
    pages: dict = attrs.Factory(dict)
    url: str = ""
    requests: list = attrs.Factory(list)
    refusals: list = attrs.Factory(list)
    visits: list = attrs.Factory(list)
    connections: int = 0
    _numbers: object = attrs.Factory(lambda: itertools.count(1))

    def providers(self, **model):
        """Config for three providers, named after their protocols, that each have a `model`."""
        model.setdefault("limit", {"context": self.window or 200_000})
        return {
            name: {
                "api": {"package": package, "url": self.url, "settings": {"apiKey": KEY}},
                "models": {"model": model},
            }
            for name, package in PACKAGES.items()
        }

    async def serve(self, stream):
        self.connections += 1
        with contextlib.suppress(trio.BrokenResourceError, h11.RemoteProtocolError):
            while (request := await _read_request(stream)) and await self._answer(stream, *request):
                pass

    async def _answer(self, stream, path, headers, raw):
        """Return whether the connection stays open."""
        if not (protocol := _PATHS.get(path)):
            self.visits.append(path)
            page = self.pages.get(path)
            reply = [Http(200, page() if callable(page) else page) if page else Http(404)]
            return await self._play(stream, Received("chat", headers, raw), reply)
        request = Received(protocol, headers, raw)
        if self.strict:
            self.requests.append(request)
        reply = self._refusal(request) or (self.script.pop(0) if self.script else self.fallback)
        while callable(reply):
            reply = reply(request)
        return await self._play(
            stream, request, reply if isinstance(reply, list | tuple) else [reply]
        )

    def _refusal(self, request):
        rules, given = PROTOCOLS[request.protocol], request.headers.get("authorization", "")
        if self.key and self.key not in (given[len("Bearer ") :], request.headers.get("x-api-key")):
            return Http(401, f"Incorrect API key provided: {given}")
        try:
            if self.strict:
                json.dumps(request.body, ensure_ascii=False).encode()  # No half surrogate pairs.
                require(request.body["stream"] is True, "this fake only streams")
                rules.check(request.body, request.headers)
        except (Refused, LookupError, TypeError, ValueError, AttributeError) as fault:
            self.refusals.append(f"{request.protocol}: {fault!r}")
            return Http(400, str(fault))
        if self.window and (tokens := len(request.raw) // 4) > self.window:
            return Http(400, rules.OVERFLOW.format(tokens, self.window))
        return None

    async def _play(self, stream, request, parts):
        rules = PROTOCOLS[request.protocol]
        if parts and isinstance(parts[0], Http):
            await stream.send_all(_whole_answer(parts[0], rules))
            return True
        body = request.body if self.strict else _UNREAD
        writer = rules.Writer(body, next(self._numbers), self.strict)
        pending = [_STREAM_HEAD, _chunk(writer.start())]

        async def flush(*last):
            await stream.send_all(b"".join([*pending, *last]))
            pending.clear()

        for part in [*parts, Stop(tokens=Tokens(len(request.raw) // 4, len(parts)))]:
            if isinstance(part, trio.Event):
                await flush()
                await part.wait()
            elif isinstance(part, float | int):
                await flush()
                await trio.sleep(part)
            elif isinstance(part, Cut):
                await flush(_LAST_CHUNK if part.cleanly else b"")
                return part.cleanly
            else:
                pending.append(_chunk(self._write(writer, part)))
                if isinstance(part, Stop | Fail):
                    break
                if len(pending) >= _WRITE_CHUNKS:
                    await flush()
        await flush(_LAST_CHUNK)
        return True

    def _write(self, writer, part):
        match part:
            case str():
                return writer.text(part)
            case Think(text):
                return writer.think(text)
            case Use():
                id = f"call_{next(self._numbers)}" if part.id is None else part.id
                return writer.call(id, part.name, part.arguments)
            case Search(query, url):
                id = f"srvtoolu_{next(self._numbers)}"
                return writer.search(id, json.dumps({"query": query}), url)
            case Fail(message):
                return writer.fail(message)
            case Stop(finish, tokens):
                return writer.finish(finish, tokens)
            case bytes():
                return part
        raise TypeError(f"{part!r} is no part of a script")


_UNREAD = {"model": "model", "stream_options": {"include_usage": True}}


@contextlib.asynccontextmanager
async def open_fake_provider(*replies, **options):
    fake = FakeProvider(list(replies), **options)
    async with trio.open_nursery() as nursery:
        serve = functools.partial(trio.serve_tcp, fake.serve, 0, host="127.0.0.1")
        (listener,) = await nursery.start(serve)
        fake.url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}/v1"
        yield fake
        nursery.cancel_scope.cancel()
    assert not fake.refusals, fake.refusals


async def _read_request(stream):
    parser, events = h11.Connection(h11.SERVER), []
    while not isinstance(event := parser.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            parser.receive_data(await stream.receive_some(1 << 20))
        elif isinstance(event, h11.ConnectionClosed):
            return None
        else:
            events.append(event)
    headers = {name.decode(): value.decode() for name, value in events[0].headers}
    path = events[0].target.decode().partition("?")[0]
    return path, headers, b"".join(event.data for event in events[1:])


def _chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""


def _whole_answer(answer, rules):
    body = rules.error(answer.body) if isinstance(answer.body, str) else answer.body
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"content-type": "application/json", "content-length": len(body), **answer.headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {answer.status} Status\r\n{lines}\r\n".encode() + body
