"""A model on loopback that takes no time: each reply is bytes before the clock starts."""

import contextlib
import functools
import itertools
import time
from collections import deque
from unittest import mock

import attrs
import httptools
import trio

from greenroom.actors.providers.scripted import Use
from greenroom.protocol.values import Tokens
from support.fake_provider import PROTOCOLS

from .links import HttpMessages

_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_PAGE = b"HTTP/1.1 %b\r\ncontent-type: text/html\r\ncontent-length: %d\r\n\r\n%b"
_ASKED = {"model": "model", "stream_options": {"include_usage": True}}
ARGUMENT_DELTA_CHARS = 64


@attrs.frozen
class Reply:
    data: bytes
    calls: int
    characters: int


class Model:
    """Each request takes a reply off `script`, or once that is empty gets `choose(its body)`.

    Any GET is answered with `page`, if there is one.
    """

    def __init__(self, protocol):
        self.protocol, self.url = protocol, None
        self.script, self.choose, self.page = deque(), None, b""
        self.asked_at, self.last_request = [], b""
        self._numbers = itertools.count(1)

    def reply(self, *parts, ends=True):
        """A part is a text delta, a `Use`, or the bytes of a tool call."""
        rules = PROTOCOLS[self.protocol]
        writer = rules.Writer(_ASKED, next(self._numbers), False)
        with mock.patch.object(rules, "fragments", _small_fragments):
            events = [writer.start(), *(self._write(writer, part) for part in parts)]
        if ends:
            events += [writer.finish("stop", Tokens(100, 10)), b""]
        data = _HEAD + b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in events)
        texts = [part for part in parts if isinstance(part, str)]
        return Reply(data, len(parts) - len(texts), sum(map(len, texts)))

    def _write(self, writer, part):
        if isinstance(part, Use):
            return writer.call(f"call_{next(self._numbers)}", part.name, part.arguments)
        return writer.text(part) if isinstance(part, str) else part

    async def listen(self, nursery):
        serve = functools.partial(trio.serve_tcp, self._serve, 0, host="127.0.0.1")
        (listener,) = await nursery.start(serve)
        self.url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}/v1"

    async def _serve(self, stream):
        requests = HttpMessages(stream, httptools.HttpRequestParser)
        with contextlib.suppress(trio.BrokenResourceError):
            while True:
                body = await requests.body()
                if requests.parser.get_method() != b"POST":
                    status = b"200 OK" if self.page else b"404 Not Found"
                    await stream.send_all(_PAGE % (status, len(self.page), self.page))
                    continue
                self.asked_at.append(time.perf_counter())
                self.last_request = body
                assert self.script or self.choose, "The daemon sent a request too many."
                reply = self.script.popleft() if self.script else self.choose(body)
                await stream.send_all(reply.data)


def _small_fragments(text):
    starts = range(0, len(text), ARGUMENT_DELTA_CHARS)
    return [text[start : start + ARGUMENT_DELTA_CHARS] for start in starts]
