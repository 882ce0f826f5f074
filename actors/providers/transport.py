"""Carries one request to a provider and its reply back. Importing this loads the HTTP library."""

import contextlib
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any

import httpx2
import trio

from ...protocol.codec import loads
from ...protocol.model import ProviderError, Sink, StreamError
from . import sdks
from .connections import CONNECT_TIMEOUT_S, Connections
from .decoder import Decoder, as_object
from .endpoint import Endpoint
from .failures import from_event, from_response, unavailable

USAGE_WAIT_S = 2.0  # For the counts that follow a Chat reply's finish.
BODY_END_WAIT_S = 0.05  # Reading a body to its end keeps the connection for the next step.
# In idle limits. At the default that is half an hour, in which a model writes its whole output cap.
UNSEEN_WORK_MAX = 6
_OPENING_BYTES = 4_096
_NETWORK_ERRORS = (httpx2.HTTPError, ssl.SSLError)


class Transport:
    """One for the daemon. Making it blocks."""

    def __init__(self) -> None:
        # Redirects are not followed: they would take a provider's headers to another server.
        self._http = httpx2.AsyncClient(
            transport=Connections(),
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT_S),
            trust_env=False,
        )
        self._sdks: dict[sdks.SdkName, sdks.Post] = {}
        self._loading = trio.Lock()

    async def aclose(self) -> None:
        await self._http.aclose()

    async def load(self, sdk: sdks.SdkName) -> sdks.Post:
        if sdk not in self._sdks:
            async with self._loading:
                if sdk not in self._sdks:
                    self._sdks[sdk] = await trio.to_thread.run_sync(
                        sdks.load, sdk, self._http, abandon_on_cancel=True
                    )
        return self._sdks[sdk]

    async def ask(self, url: str, headers: Mapping[str, str], body: object = None) -> Any:
        """GET some JSON, or POST for it. Returns None for any kind of failure."""
        try:
            method = "GET" if body is None else "POST"
            response = await self._http.request(method, url, headers=headers, json=body)
            return loads(response.content) if response.is_success else None
        except (*_NETWORK_ERRORS, httpx2.InvalidURL, ValueError):
            return None

    async def stream(self, endpoint: Endpoint, body: bytes, decoder: Decoder, sink: Sink) -> None:
        """Return after a whole reply, or raise ProviderError. Cancelling closes the connection."""
        post = await self.load(endpoint.wire.sdk)
        url, idle_s = endpoint.at(endpoint.wire.path), endpoint.idle_s
        try:
            with trio.fail_after(idle_s):
                response = await post(url, endpoint.headers, body)
        except trio.TooSlowError:
            raise _stalled(idle_s) from None
        except _NETWORK_ERRORS as error:
            raise _unreachable(url, error) from error
        if not response.is_success:
            text = response.headers.get("location", "") if response.is_redirect else response.text
            status, now_s = response.status_code, time.time()
            raise from_response(status, response.headers, text, decoder.sent.carried, now_s)
        reads, wait_s = response.aiter_bytes(), 0.0
        try:
            await _relay(response, reads, decoder, sink, idle_s)
            wait_s = BODY_END_WAIT_S
        finally:
            await _finish(response, reads, trio.current_time() + wait_s)


async def _relay(
    response: httpx2.Response,
    reads: AsyncIterator[bytes],
    decoder: Decoder,
    sink: Sink,
    idle_s: float,
) -> None:
    """Give `sink` the events of each read.

    Real events put off the idle limit. Keep-alives do so only while the model may be at work
    unseen, and not for ever.
    """
    opening, progress_s = b"", trio.current_time()
    deadline = progress_s + idle_s
    while not decoder.done:
        read, progress = await _next_read(reads, deadline), decoder.progress
        if read is None and not decoder.whole:
            raise _stalled(idle_s)
        if not progress:
            opening += (read or b"")[: _OPENING_BYTES - len(opening)]
            if not read:
                _require_a_stream(response, opening, decoder)
        events = decoder.feed(read) if read else decoder.close()
        failure = events.pop() if events and isinstance(events[-1], StreamError) else None
        if events:
            await sink(events)
        if isinstance(failure, StreamError):
            raise failure.error
        now_s = trio.current_time()
        if decoder.progress > progress:
            progress_s, deadline = now_s, now_s + (USAGE_WAIT_S if decoder.whole else idle_s)
        elif decoder.may_work_unseen:
            deadline = min(now_s + idle_s, progress_s + UNSEEN_WORK_MAX * idle_s)


async def _finish(response: httpx2.Response, reads: AsyncIterator[bytes], deadline: float) -> None:
    """Read on to the end or to a cancellation. Either unwinds the libraries' generators."""
    try:
        while await _next_read(reads, deadline):
            pass
    finally:
        await response.aclose()


async def _next_read(reads: AsyncIterator[bytes], deadline: float) -> bytes | None:
    """Return no bytes at the end, and None past the deadline."""
    with trio.move_on_at(deadline):
        try:
            return await anext(reads, b"")
        except _NETWORK_ERRORS:
            return b""  # The decoder knows whether that end was early.
    return None


def _require_a_stream(response: httpx2.Response, opening: bytes, decoder: Decoder) -> None:
    kind = response.headers.get("content-type", "no content type")
    if "text/event-stream" in kind.lower() or not opening:
        return
    with contextlib.suppress(ValueError):
        if "error" in as_object(body := loads(opening)):
            raise from_event(body, decoder.sent.carried)
    message = f"{_server(response.url)} answered with {kind}, not an event stream"
    raise ProviderError("invalid_request", f"{message}: check the provider's api.url")


def _unreachable(url: str, error: Exception) -> ProviderError:
    message = f"could not reach {_server(url)}: {error}"
    if "certificate" in str(error).lower():  # Waiting mends no certificate.
        advice = "check the provider's api.url, or name your own authority in SSL_CERT_FILE"
        return ProviderError("unavailable", f"{message}; {advice}")
    return unavailable(f"{message}; check that the server is running, and the provider's api.url")


def _stalled(idle_s: float) -> ProviderError:
    return unavailable(f"no part of the reply came for {idle_s:g} s (idle_timeout_ms)")


def _server(url: str | httpx2.URL) -> str:
    return httpx2.URL(url).netloc.decode()
