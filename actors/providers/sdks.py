"""The makers' clients, which carry requests that are already encoded.

Each is imported only when asked for, which blocks for up to a few seconds. Left alone they add
keys and headers from the daemon's environment to every request, whichever server it is for. Here
a request has the headers that its provider was given, and no others.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal

import anyio
import httpx2

from ...protocol.version import VERSION

SdkName = Literal["anthropic", "openai"]
Post = Callable[[str, Mapping[str, str], bytes], Awaitable[httpx2.Response]]
"""Takes a URL, headers and a body. The response is open if it is a success, and read if not."""

_HEADERS = {
    "Accept": "text/event-stream, application/json",
    "Content-Type": "application/json",
    "User-Agent": f"greenroom/{VERSION}",
}
# Every request names its own URL and key, and the session does the retrying.
_SETTINGS: dict[str, Any] = {"api_key": "none", "base_url": "http://localhost", "max_retries": 0}


class _NoImplicitHeaders:
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._custom_headers: Mapping[str, str] = {}  # No option keeps the environment's out.

    @property
    def default_headers(self) -> Any:
        return _HEADERS


def load(name: SdkName, http: httpx2.AsyncClient) -> Post:
    if name == "anthropic":
        import anthropic as sdk

        class Anthropic(_NoImplicitHeaders, sdk.AsyncAnthropic): ...

        client = Anthropic(
            http_client=http, timeout=http.timeout, open_telemetry=False, **_SETTINGS
        )
    else:
        import openai as sdk

        class OpenAI(_NoImplicitHeaders, sdk.AsyncOpenAI): ...

        client = OpenAI(http_client=http, timeout=http.timeout, **_SETTINGS)

    anyio.get_available_backends()  # Or the first request would import one, on the event loop.

    async def post(url: str, headers: Mapping[str, str], body: bytes) -> httpx2.Response:
        try:
            return await client.post(
                url,
                cast_to=httpx2.Response,
                content=body,
                stream=True,
                options={"headers": headers},
            )
        except sdk.APIStatusError as error:
            return error.response
        except sdk.APIConnectionError as error:
            cause = error.__cause__ or error
            raise httpx2.TransportError(str(cause) or type(cause).__name__) from error

    return post
