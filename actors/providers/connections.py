"""HTTP/1.1 connections to providers, kept alive between steps.

The HTTP library's own transport passes every chunk of a stream through Python alone, which costs
several times as much as decoding it, and its pool looks at every connection for each request.
Here a C parser takes a whole read at once, and idle connections wait on a stack. Requests through
a proxy are left to the library.
"""

import collections
import contextlib
import urllib.request
from collections.abc import AsyncIterator

import httptools
import httpx2
import trio

from ..kit.supervisor import first_leaf
from .presets import is_loopback

CONNECT_TIMEOUT_S = 10.0
IDLE_MAX = 256  # For each server.
KEEP_ALIVE_S = 50.0  # Under the minute after which load balancers commonly hang up.
HEAD_BYTES_MAX = 256 << 10

_Stream = trio.SocketStream | trio.SSLStream[trio.SocketStream]
_Idle = collections.deque[tuple[float, _Stream]]
"""Each with the time when it expires, oldest first."""


class Connections(httpx2.AsyncBaseTransport):
    def __init__(self) -> None:
        """Blocks, to load certificates and the system's proxy settings."""
        self._tls = httpx2.create_ssl_context()
        self._idle: dict[tuple[str, bytes], _Idle] = collections.defaultdict(_Idle)
        self._proxies = urllib.request.getproxies()
        self._proxied: dict[str, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        if proxied := self._proxy_for(url):
            return await proxied.handle_async_request(request)
        idle = self._idle[url.scheme, url.netloc]
        while idle and (len(idle) > IDLE_MAX or idle[0][0] < trio.current_time()):
            _close(idle.popleft()[1])
        if idle:
            # The server may have hung up meanwhile, as llama.cpp does after each reply.
            with contextlib.suppress(httpx2.ReadError):
                return await _Exchange(idle.pop()[1], idle).begin(request)
        return await _Exchange(await self._connect(url), idle).begin(request)

    async def aclose(self) -> None:
        for idle in self._idle.values():
            while idle:
                _close(idle.pop()[1])
        for proxied in self._proxied.values():
            await proxied.aclose()

    async def _connect(self, url: httpx2.URL) -> _Stream:
        host, secure = url.raw_host.decode(), url.scheme == "https"
        try:
            with trio.fail_after(CONNECT_TIMEOUT_S), contextlib.ExitStack() as on_failure:
                tcp = await trio.open_tcp_stream(host, url.port or (443 if secure else 80))
                if not secure:
                    return tcp
                on_failure.callback(_close, tcp)
                stream = trio.SSLStream(tcp, self._tls, server_hostname=host, https_compatible=True)
                await stream.do_handshake()
                on_failure.pop_all()
                return stream
        except trio.TooSlowError:
            raise httpx2.ConnectError(f"no connection after {CONNECT_TIMEOUT_S:g} s") from None
        except (OSError, trio.BrokenResourceError) as error:
            cause = error.__cause__
            cause = first_leaf(cause) if isinstance(cause, Exception) else error
            raise httpx2.ConnectError(str(cause) or "the connection was closed") from cause

    def _proxy_for(self, url: httpx2.URL) -> httpx2.AsyncHTTPTransport | None:
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if not proxy or is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
            return None
        if proxy not in self._proxied:
            try:
                self._proxied[proxy] = httpx2.AsyncHTTPTransport(
                    self._tls,
                    limits=httpx2.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_S),
                    proxy=proxy if "://" in proxy else f"http://{proxy}",
                )
            except (ImportError, ValueError, httpx2.InvalidURL):  # SOCKS needs another package.
                raise httpx2.ProxyError("HTTPS_PROXY must name an http:// proxy") from None
        return self._proxied[proxy]


def _close(stream: _Stream) -> None:
    """Hang up without waiting, so that it works in a cancelled task too."""
    (stream.transport_stream if isinstance(stream, trio.SSLStream) else stream).socket.close()


class _Exchange(httpx2.AsyncByteStream):
    """One request and its response. Closing it frees the connection if the body came whole."""

    def __init__(self, stream: _Stream, idle: _Idle) -> None:
        self._stream, self._idle = stream, idle
        self._parser: httptools.HttpResponseParser | None = None
        self._status = 0
        self._headers: list[tuple[bytes, bytes]] = []
        self._pieces: list[bytes] = []
        self._ended = self._reusable = False
        self.on_body = self._pieces.append

    async def begin(self, request: httpx2.Request) -> httpx2.Response:
        """Return once the response's head is in. Raises ReadError if the server hangs up first."""
        self._parser = httptools.HttpResponseParser(self)
        head = b"%b %b HTTP/1.1\r\n" % (request.method.encode(), request.url.raw_path)
        head += b"".join(b"%b: %b\r\n" % field for field in request.headers.raw)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(_close, self._stream)
            # A server that stops reading may have said why.
            with contextlib.suppress(trio.BrokenResourceError):
                await self._stream.send_all(b"".join((head, b"\r\n", request.content)))
            size = 0
            while not self._status:
                size += (read := await self._receive())
                if not read or size > HEAD_BYTES_MAX:
                    raise httpx2.ReadError("the server gave no answer")
            on_failure.pop_all()
        return httpx2.Response(self._status, headers=self._headers, stream=self)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """Yield what each read held. A body that is cut short just ends: its reader can tell."""
        while self._pieces or (not self._ended and await self._receive()):
            body = b"".join(self._pieces)
            self._pieces.clear()
            yield body

    async def aclose(self) -> None:
        self._parser = None  # It refers to us, and the cycle would outlive the request.
        if self._reusable:
            self._idle.append((trio.current_time() + KEEP_ALIVE_S, self._stream))
        else:
            _close(self._stream)

    async def _receive(self) -> int:
        """Parse one read, and return its size: 0 once the connection has ended."""
        assert self._parser
        try:
            read = await self._stream.receive_some()
            self._parser.feed_data(read)
        except trio.BrokenResourceError:
            return 0
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._reusable = False
            raise httpx2.RemoteProtocolError(f"the answer is not HTTP ({error})") from None
        return len(read)

    # The parser calls these, and `on_body`.

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        assert self._parser
        if (status := self._parser.get_status_code()) >= 200:  # A lower one is only a preamble.
            self._status = status

    def on_message_complete(self) -> None:
        assert self._parser
        if self._status:
            self._ended, self._reusable = True, self._parser.should_keep_alive()
