"""What each provider's errors mean, and when a request is sent again."""

import json
import random

import pytest

from greenroom.actors.providers.failures import from_event, from_response, unavailable
from greenroom.actors.providers.retry import retry_delay_s
from greenroom.protocol.model import ProviderError

BOTH = {"image", "reasoning"}


def error(message="No", **fields):
    return {"error": {"message": message, **fields}}


def classify(status, body, carried=frozenset(), **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    text = body if isinstance(body, str) else json.dumps(body)
    return from_response(status, headers, text, carried, now_s=0)


@pytest.mark.parametrize(
    ("status", "body", "kind", "retryable"),
    [
        (401, error(), "auth", False),
        (403, "<html>Forbidden</html>", "auth", False),
        (400, error(), "invalid_request", False),
        (404, "", "invalid_request", False),
        (422, {"detail": [{"msg": "bad"}]}, "invalid_request", False),
        (408, "", "unavailable", True),
        (409, error(), "unavailable", True),
        (500, "[" * 100_000, "unavailable", True),
        (503, error("Loading model"), "unavailable", True),
        (529, error(type="overloaded_error"), "unavailable", True),
        (429, error(code="slow_down"), "rate_limit", True),
        (429, error("Request too large for gpt"), "rate_limit", False),
        (429, error(code="insufficient_quota"), "quota", False),
        (429, error(type="project_spend_limit_exceeded"), "quota", False),
        (429, error(details={"error_code": "enforced_spend_limit_reached"}), "quota", False),
        (429, [error("Quota exceeded: GenerateRequestsPerDay")], "quota", False),
        (400, error("You have reached your specified API usage limits"), "quota", False),
        (402, error(), "quota", False),
        (400, error("prompt is too long: 9 tokens > 8 maximum"), "context_overflow", False),
        (400, error(code="context_length_exceeded"), "context_overflow", False),
        (400, {"message": "maximum context length is 8"}, "context_overflow", False),
        (400, error(type="exceed_context_size_error"), "context_overflow", False),
        (400, [error("The input token count (9) exceeds the maximum")], "context_overflow", False),
        (500, {"error": "no user query found in messages"}, "context_overflow", False),
        (413, error(type="request_too_large"), "context_overflow", False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_the_body_decides_first_and_the_status_second(status, body, kind, retryable):
    found = classify(status, body)
    assert (found.type, found.retryable, found.status) == (kind, retryable, status)


@pytest.mark.parametrize(
    ("status", "message", "refused"),
    [
        (400, "messages.1.content.0: bound to a different conversation", "reasoning"),
        (400, "Invalid `signature` in `thinking` block", "reasoning"),
        (400, "invalid_encrypted_content", "reasoning"),
        (404, "Item with id 'rs_1' not found", "reasoning"),
        (400, "Item 'rs_1' was provided without its required following item", "reasoning"),
        (400, "image dimensions exceed max allowed size", "image"),
        (500, "image input is not supported", "image"),
        (413, "Request too big", "image"),
    ],
)
def test_only_what_a_request_carried_can_have_been_refused(status, message, refused):
    found = classify(status, error(message), BOTH)
    assert (found.refused, found.retryable) == (refused, False)
    assert classify(status, error(message)).refused is None


@pytest.mark.parametrize(
    ("event", "kind", "retryable"),
    [
        (error(type="overloaded_error"), "unavailable", True),
        ({"type": "error", "code": "rate_limit_exceeded"}, "rate_limit", True),
        ({"type": "error", "code": "context_length_exceeded"}, "context_overflow", False),
        (error(code="insufficient_quota"), "quota", False),
        (error(type="invalid_request_error"), "invalid_request", False),
        (error(code=401), "auth", False),
        (error(code="bio_policy"), "invalid_request", False),
        (error(code="misalignment_policy_violation"), "invalid_request", False),
        (error(code="data_residency_mismatch"), "invalid_request", False),
        (error(code="never_seen"), "unavailable", True),
    ],
)
def test_errors_inside_a_stream(event, kind, retryable):
    found = from_event(event, frozenset())
    assert (found.type, found.retryable) == (kind, retryable)


@pytest.mark.parametrize(
    ("headers", "wait_s"),
    [
        ({"retry_after": "7"}, 7),
        ({"retry_after": "7", "retry_after_ms": "250"}, 0.25),
        ({"retry_after": "Thu, 01 Jan 1970 00:00:30 GMT"}, 30),
        ({"retry_after": "-5"}, 0),
        ({"retry_after": "nan"}, None),
        ({"retry_after": "soon"}, None),
    ],
)
def test_wait_hints(headers, wait_s):
    assert classify(429, error(), **headers).retry_after_s == wait_s


def test_headers_can_overrule_the_status_but_not_a_spent_quota():
    assert not classify(503, error(), x_should_retry="false").retryable
    assert classify(400, error(), x_should_retry="true").retryable
    assert classify(402, error(), retry_after="1").retryable
    assert not classify(429, error(code="insufficient_quota"), x_should_retry="true").retryable


def test_retries_back_off_and_end():
    delays = [retry_delay_s(unavailable("No"), n, random.Random(n)) for n in range(1, 9)]
    assert delays.pop() is None
    assert delays == sorted(delays)
    assert 45 < sum(delays) < 62


def test_a_hint_is_never_undercut_and_one_of_no_time_or_of_hours_is_not_followed():
    def delay(retryable, wait_s):
        failure = ProviderError("rate_limit", "No", retryable, retry_after_s=wait_s)
        return retry_delay_s(failure, 1, random.Random(1))

    assert 60 <= delay(True, 60) <= 66
    assert delay(True, 0) > 0.3
    assert delay(True, 3_600) is None
    assert delay(False, 1) is None
