"""HTTP connections to providers, at a cost per request that does not grow with their number.

The HTTP library's pool looks at every connection, with a system call for each idle one, whenever
a request starts or ends. So each connection here has a pool to itself, and the idle ones are
kept on a stack.
"""

import collections
import urllib.request
from collections.abc import AsyncIterator, Callable

import httpx2
import trio

from .presets import is_loopback

IDLE_MAX = 256  # For each server.
KEEP_ALIVE_S = 50.0  # Under the minute after which load balancers commonly hang up.
_ONE = httpx2.Limits(max_connections=1, keepalive_expiry=KEEP_ALIVE_S)

_Idle = collections.deque[tuple[float, httpx2.AsyncHTTPTransport]]


class Connections(httpx2.AsyncBaseTransport):
    def __init__(self) -> None:
        """Blocks, to load certificates and the system's proxy settings."""
        self._tls = httpx2.create_ssl_context()
        self._proxies = urllib.request.getproxies()
        self._idle: dict[tuple[str, bytes], _Idle] = collections.defaultdict(_Idle)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        idle = self._idle[url.scheme, url.netloc]
        while idle and (len(idle) > IDLE_MAX or idle[0][0] < trio.current_time()):
            await idle.popleft()[1].aclose()
        if idle:
            try:
                return await self._send(idle.pop()[1], request, idle)
            except (httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError):
                pass  # The server hung up while it was idle, as llama.cpp does after each reply.
        fresh = httpx2.AsyncHTTPTransport(self._tls, limits=_ONE, proxy=self._proxy_for(url))
        return await self._send(fresh, request, idle)

    async def aclose(self) -> None:
        for idle in tuple(self._idle.values()):
            while idle:
                await idle.pop()[1].aclose()

    async def _send(
        self, connection: httpx2.AsyncHTTPTransport, request: httpx2.Request, idle: _Idle
    ) -> httpx2.Response:
        response = await connection.handle_async_request(request)
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Body(
            response.stream, lambda: idle.append((trio.current_time() + KEEP_ALIVE_S, connection))
        )
        return response

    def _proxy_for(self, url: httpx2.URL) -> str | None:
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if not proxy or is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"


class _Body(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, release: Callable[[], None]) -> None:
        self._stream, self._release = stream, release

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._stream.__aiter__()

    async def aclose(self) -> None:
        await self._stream.aclose()
        self._release()
