"""Carries one request to a provider and its reply back. Importing this loads the HTTP library."""

import contextlib
import ssl
import time
from collections.abc import Mapping
from typing import Any

import httpx2
import trio

from ...protocol.codec import loads
from ...protocol.model import ProviderError, Sink, StreamError, StreamEvent
from . import sdks
from .connections import Connections
from .decoder import Decoder, as_object
from .failures import from_event, from_response, unavailable

CONNECT_TIMEOUT_S = 10.0
USAGE_WAIT_S = 2.0  # For the counts that follow a Chat reply's finish.
BODY_END_WAIT_S = 0.05  # Reading a body to its end keeps the connection for the next step.
_CHUNKS_MAX = 512  # About as many tiny deltas as one read from the socket can hold.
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

    async def stream(
        self,
        sdk: sdks.SdkName,
        url: str,
        headers: Mapping[str, str],
        body: bytes,
        decoder: Decoder,
        sink: Sink,
        idle_s: float,
    ) -> None:
        """Return after a whole reply, or raise ProviderError. Cancelling closes the connection."""
        post = await self.load(sdk)
        try:
            with trio.fail_after(idle_s):
                response = await post(url, headers, body)
        except trio.TooSlowError:
            raise _stalled(idle_s) from None
        except _NETWORK_ERRORS as error:
            raise unavailable(f"could not reach {_server(url)}: {error}") from error
        if not response.is_success:
            text = response.headers.get("location", "") if response.is_redirect else response.text
            status, now_s = response.status_code, time.time()
            raise from_response(status, response.headers, text, decoder.carried, now_s)
        try:
            await _Relay(response, decoder, sink, idle_s).run()
        finally:
            await response.aclose()


class _Relay:
    """Two tasks, so that all the chunks of one read are decoded together and their deltas merged.

    The library hands over each HTTP chunk alone, and waits only when the socket has no more. So
    the reader runs ahead until then, and the decoder takes all that has piled up.
    """

    def __init__(self, response: httpx2.Response, decoder: Decoder, sink: Sink, idle_s: float):
        self._response, self._decoder, self._sink, self._idle_s = response, decoder, sink, idle_s
        self._send, self._chunks = trio.open_memory_channel[bytes](_CHUNKS_MAX)
        self._opening = b""

    async def run(self) -> None:
        failure: Exception | None = None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._read, name="provider stream")
            try:
                await self._decode()
            except Exception as error:  # Ours or the sink's: callers get it bare, not in a group.
                failure = error
            nursery.cancel_scope.deadline = trio.current_time() + (
                0 if failure else BODY_END_WAIT_S
            )
        if failure:
            raise failure

    async def _read(self) -> None:
        # A broken connection is just the end of the bytes. The decoder knows if that was early.
        with self._send, contextlib.suppress(*_NETWORK_ERRORS):
            async for chunk in self._response.aiter_bytes():
                try:
                    self._send.send_nowait(chunk)
                except trio.WouldBlock:
                    await self._send.send(chunk)

    async def _decode(self) -> None:
        decoder = self._decoder
        deadline = trio.current_time() + self._idle_s
        while not decoder.done:
            read, progress = await self._next_read(deadline), decoder.progress
            if read is None and not decoder.whole:
                raise _stalled(self._idle_s)
            if not read and not progress:
                self._require_a_stream()
            events = decoder.feed(read) if read else decoder.close()
            await self._deliver(events)
            if decoder.progress > progress:
                deadline = trio.current_time() + (USAGE_WAIT_S if decoder.whole else self._idle_s)

    async def _next_read(self, deadline: float) -> bytes | None:
        """Return all the bytes that are ready: none at the end, and None past the deadline."""
        with trio.move_on_at(deadline):
            chunks = [await anext(self._chunks, b"")]
            waiting = self._chunks.statistics().current_buffer_used
            read = b"".join(chunks + [self._chunks.receive_nowait() for _ in range(waiting)])
            self._opening += read[: _OPENING_BYTES - len(self._opening)]
            return read
        return None

    async def _deliver(self, events: list[StreamEvent]) -> None:
        last = events[-1] if events else None
        if isinstance(last, StreamError):
            events.pop()
        if events:
            await self._sink(events)
        if isinstance(last, StreamError):
            raise last.error

    def _require_a_stream(self) -> None:
        kind = self._response.headers.get("content-type", "no content type")
        if "text/event-stream" in kind.lower() or not self._opening:
            return
        with contextlib.suppress(ValueError):
            if "error" in as_object(body := loads(self._opening)):
                raise from_event(body, self._decoder.carried)
        message = f"{_server(str(self._response.url))} answered with {kind}, not an event stream"
        raise ProviderError("invalid_request", f"{message}: check the provider's api.url")


def _stalled(idle_s: float) -> ProviderError:
    return unavailable(f"no part of the reply came for {idle_s:g} s (idle_timeout_ms)")


def _server(url: str) -> str:
    return httpx2.URL(url).netloc.decode()
