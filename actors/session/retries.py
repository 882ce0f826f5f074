"""Sending a request again, where everybody can see it."""

import itertools
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from ...protocol import events as e
from ...protocol.model import ProviderError
from ..providers.retry import retry_delay_s
from .session import Session

T = TypeVar("T")


async def with_retries(
    session: Session,
    attempt: Callable[[], Awaitable[T]],
    abandon: Callable[[], str | None] = lambda: None,
) -> T:
    """Raise the last ProviderError if no attempt works. Cancelling ends a wait at once.

    `abandon` forgets a failed attempt, and names the message whose content goes with it.
    """
    for number in itertools.count(1):
        try:
            return await attempt()
        except ProviderError as error:
            delay_s = retry_delay_s(error, number, session.kernel.runtime.jitter)
            if delay_s is None:
                raise
            cause = e.RetryCause(error.type, error.message, status_code=error.status)
            session.journal.record(e.Retried(number, cause, round(delay_s * 1000), abandon()))
        await trio.sleep(delay_s)
    raise AssertionError("unreachable")
