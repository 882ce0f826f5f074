"""What a provider's error means for us. The body decides first, and the status second."""

import email.utils
import json
import math
import re
from collections.abc import Mapping, Set
from typing import Any, Literal, cast

from ...protocol.codec import JsonObject
from ...protocol.model import ProviderError
from ...protocol.values import ErrorType

Refusable = Literal["image", "reasoning"]

_BODY_CHARS_MAX = 16_384  # The patterns are tried on this much.
# Patterns stay strings until the first failure: compiling them would slow every start-up.
_QUOTA = (
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(exceeded|reached)|billing_error"
    r"|organization_usage_limit_exceeded|credit balance is too low|api usage limits"
    r"|quota.{0,200}per ?day"
)
_OVERFLOW = (
    r"prompt is too long|exceed context limit|context_length_exceeded|exceeds the context window"
    r"|exceed the configured limit|maximum context length|exceed_context_size_error"
    r"|exceeds the available context size|input token count.{0,60}exceeds the maximum"
    r"|no user query found|context (size|length) (has been )?exceeded|context length of only"
)
_REFUSALS: dict[Refusable, str] = {
    "reasoning": (
        r"bound to a different conversation|signature|thinking.{0,200}cannot be modified"
        r"|encrypted.content|required following item|required .{0,2}reasoning"
        r"|rs_\w+.{0,20}not found"
    ),
    "image": r"image|\bvision|multi-?modal",
}
# An error inside a stream has no status of its own, so its type or code stands in for one.
_STATUS_OF = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "invalid_image": 400,
    "bio_policy": 400,
    "misalignment_policy_violation": 400,
    "data_residency_mismatch": 400,
    "invalid_encrypted_content": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "slow_down": 429,
}


def unavailable(message: str) -> ProviderError:
    return ProviderError("unavailable", message, retryable=True)


def from_response(
    status: int, headers: Mapping[str, str], text: str, carried: Set[Refusable], now_s: float
) -> ProviderError:
    """`carried` says what the request held, since only that can have been refused."""
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = text
    wait_s = _retry_after_s(headers, now_s)
    error = _classify(status, _message(body) or "no reason given", text, carried, wait_s)
    error.message, error.status = f"{error.message} (HTTP {status})", status
    if error.type in ("rate_limit", "unavailable", "invalid_request") and not error.refused:
        advice = {"true": True, "false": False}
        error.retryable = advice.get(headers.get("x-should-retry", ""), error.retryable)
    return error


def from_event(body: object, carried: Set[Refusable]) -> ProviderError:
    """Classify an error that came after HTTP 200. One of an unknown kind is taken to pass."""
    inner = _innermost(body)
    code = inner.get("code")
    if isinstance(code, int) and 400 <= code < 600:
        status = code
    else:
        status = _STATUS_OF.get(str(code)) or _STATUS_OF.get(str(inner.get("type")), 500)
    text = json.dumps(body)
    return _classify(status, _message(body) or text, text, carried, None)


def _classify(
    status: int, message: str, text: str, carried: Set[Refusable], wait_s: float | None
) -> ProviderError:
    def says(pattern: str) -> bool:
        return re.search(pattern, text[:_BODY_CHARS_MAX], re.IGNORECASE | re.DOTALL) is not None

    def final(kind: ErrorType, refused: Refusable | None = None) -> ProviderError:
        return ProviderError(kind, message, refused=refused)

    if says(_QUOTA) or (status == 402 and wait_s is None):
        return final("quota")
    if status in (401, 403):
        return final("auth")
    if status == 429 and says("request too large"):  # Above a whole minute's allowance.
        return final("rate_limit")
    if status in (402, 429):
        return ProviderError("rate_limit", message, retryable=True, retry_after_s=wait_s)
    if says(_OVERFLOW):
        return final("context_overflow")
    if status == 413:  # Too many bytes: images if there are any, and otherwise a long history.
        return (
            final("invalid_request", "image") if "image" in carried else final("context_overflow")
        )
    if status <= 500:  # Local servers use 500 for requests that they will never accept.
        for content, pattern in _REFUSALS.items():
            if content in carried and says(pattern):
                return final("invalid_request", content)
    if status in (408, 409) or status >= 500:
        return ProviderError("unavailable", message, retryable=True, retry_after_s=wait_s)
    return final("invalid_request")


def _innermost(body: Any) -> JsonObject:
    """Take off the wrappers that servers put around an error: an array, an `error` key or both."""
    if isinstance(body, list):
        body = next(iter(cast(list[Any], body)), None)
    if isinstance(body, dict):
        body = cast(JsonObject, body).get("error") or cast(JsonObject, body)
    return cast(JsonObject, body) if isinstance(body, dict) else {"message": body}


def _message(body: object) -> str:
    inner = _innermost(body)
    message = str(inner.get("message") or inner.get("detail") or inner.get("type") or "")
    match inner:
        case {"metadata": {"raw": str(upstream)}}:  # OpenRouter passes on its upstream's words.
            return f"{message}: {upstream}"
        case _:
            return message


def _retry_after_s(headers: Mapping[str, str], now_s: float) -> float | None:
    def date_s(value: str) -> float:
        return email.utils.parsedate_to_datetime(value).timestamp() - now_s

    def milliseconds_s(value: str) -> float:
        return float(value) / 1000

    forms = (("retry-after-ms", milliseconds_s), ("retry-after", float), ("retry-after", date_s))
    for name, read in forms:
        try:
            wait_s = read(headers[name])
        except (KeyError, ValueError, OverflowError):
            continue
        if math.isfinite(wait_s):
            return max(wait_s, 0.0)
    return None
