"""Keeping the client's nurseries out of its caller's `except` clauses."""

from collections.abc import Generator
from contextlib import contextmanager

import trio


@contextmanager
def ungrouped() -> Generator[None]:
    """Around nurseries, raise their one failure as it was raised. Several stay a group."""
    try:
        yield
    except BaseExceptionGroup as group:
        # A scope that is still cancelled raises again at the next checkpoint.
        _, failures = group.split(trio.Cancelled)
        failure: BaseException | None = failures
        while isinstance(failure, BaseExceptionGroup):
            failure, *others = failure.exceptions
            if others:
                raise
        if failure is None:
            raise
        context = failure.__context__
        try:
            raise failure
        finally:
            failure.__context__ = context
