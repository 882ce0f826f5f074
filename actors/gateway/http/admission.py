"""The token and the origin rule, in HTTP's headers."""

import base64

from starlette.requests import Request

from ..access import Access, bearer_token

_PREFLIGHT = {
    "access-control-allow-methods": "GET, POST, DELETE",
    "access-control-allow-headers": "authorization, *",  # A star leaves that one out.
    "access-control-max-age": "600",
}


def check(access: Access, request: Request) -> None:
    origin = request.headers.get("origin")
    if request.method == "OPTIONS" and origin in access.origins:
        return  # A browser asks this first, and never with a token.
    access.check(_token(request.headers.get("authorization", "")), origin)


def cors_headers(access: Access, request: Request) -> dict[str, str]:
    """Let a page from a listed origin read the response."""
    origin = request.headers.get("origin", "")
    if origin not in access.origins:
        return {}
    preflight = _PREFLIGHT if request.method == "OPTIONS" else {}
    return {"access-control-allow-origin": origin, "vary": "origin", **preflight}


def _token(authorization: str) -> str | None:
    """opencode's clients send Basic auth. The token is the password, under any user name."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() != "basic":
        return bearer_token(authorization)
    try:
        return base64.b64decode(credentials).decode().partition(":")[2]
    except ValueError:
        return None
