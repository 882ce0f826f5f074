"""One HTTP exchange, bounded in time and size. Import this off the event loop: httpx is heavy."""

import functools
import ssl
import zlib
from collections.abc import Mapping
from typing import NamedTuple

import httpx
import trio

from ...protocol.codec import JsonObject
from ...protocol.version import VERSION
from ..contract import ToolError

BODY_BYTES_MAX = 5 << 20

_ERROR_BYTES_MAX = 16_384
_HEADERS = {"User-Agent": f"greenroom/{VERSION}", "Accept-Encoding": "gzip"}
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class Answer(NamedTuple):
    """A redirect has a `location` and no body. A failure has only the start of its body."""

    status: int
    reason: str
    mime: str
    charset: str | None
    body: bytes
    location: str | None

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300


def web_address(given: str) -> httpx.URL:
    """Give a URL the one spelling that rules see and the server is asked for."""
    try:
        url = httpx.URL(given.strip())
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65_535:
            raise ValueError("it needs http:// or https://, a host, and any port below 65536")
        if "*" in url.host or "%" in url.host:  # "Always" would save it as a pattern.
            raise ValueError("its host is not a name or an address")
        return url.copy_with(host=url.host.rstrip("."), raw_path=url.raw_path, fragment=None)
    except (httpx.InvalidURL, ValueError) as error:
        raise ToolError(f"The URL is not valid: {error}.") from None


def origin_of(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


async def exchange(
    url: httpx.URL, headers: Mapping[str, str], timeout_s: float, json: JsonObject | None = None
) -> Answer:
    """GET, or POST `json`. Follows no redirect. Raises ToolError with the cause."""
    origin = origin_of(url)
    client = await trio.to_thread.run_sync(_new_client)
    try:
        with trio.move_on_after(timeout_s):
            async with client:
                method = "GET" if json is None else "POST"
                async with client.stream(method, url, headers=headers, json=json) as response:
                    location = response.next_request and str(response.next_request.url)
                    return Answer(
                        response.status_code,
                        response.reason_phrase,
                        response.headers.get("content-type", "").partition(";")[0].strip().lower(),
                        response.charset_encoding,
                        b"" if location else await _receive(response),
                        location,
                    )
    except httpx.ConnectError as error:
        raise ToolError(f"Could not connect to {origin}: {_root_cause(error)}") from None
    except (httpx.HTTPError, httpx.InvalidURL, zlib.error) as error:
        raise ToolError(f"The answer from {origin} was broken: {_root_cause(error)}") from None
    raise ToolError(f"The request to {origin} timed out after {timeout_s:.3g} s.")


def _new_client() -> httpx.AsyncClient:
    # httpx would time each read alone, which a server that drips bytes never trips.
    return httpx.AsyncClient(headers=_HEADERS, verify=_certificates(), timeout=None)


@functools.cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


async def _receive(response: httpx.Response) -> bytes:
    """Inflate here, to a bound, since httpx inflates each piece whole: a thousandfold at worst."""
    limit = BODY_BYTES_MAX if response.is_success else _ERROR_BYTES_MAX
    too_large = ToolError(f"The response is larger than the limit of {BODY_BYTES_MAX >> 20} MiB.")
    if response.is_success and int(response.headers.get("content-length", 0)) > limit:
        raise too_large
    coding = response.headers.get("content-encoding", "").lower()
    if coding not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise ToolError(f"The response is compressed as {coding[:40]!r}, which was not asked for.")
    inflater = None if coding in ("", "identity") else zlib.decompressobj(_GZIP_OR_ZLIB)
    body = bytearray()
    async for piece in response.aiter_raw():
        body += inflater.decompress(piece, limit + 1 - len(body)) if inflater else piece
        if max(len(body), response.num_bytes_downloaded) > limit:
            if response.is_success:
                raise too_large
            return bytes(body)
    if inflater and response.num_bytes_downloaded and not inflater.eof:
        raise zlib.error("its compressed data was cut short")
    return bytes(body)


def _root_cause(error: BaseException) -> str:
    """Look past wrappers such as "all attempts to connect failed" for what the system said."""
    said = str(error) or type(error).__name__
    inner = error.__cause__ or error.__context__
    while inner is not None:
        if isinstance(inner, OSError):
            said = inner.strerror or said
        group = inner.exceptions if isinstance(inner, BaseExceptionGroup) else ()  # pyright: ignore
        inner = group[0] if group else inner.__cause__ or inner.__context__  # pyright: ignore
    return said
