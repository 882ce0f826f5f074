"""Keeping the client's nurseries out of its caller's `except` clauses."""

from collections.abc import Generator
from contextlib import contextmanager
from typing import cast

import trio


@contextmanager
def ungrouped() -> Generator[None]:
    """Around nurseries, raise their one failure as it was raised. Several stay a group."""
    try:
        yield
    except BaseExceptionGroup as group:
        # A scope that is still cancelled raises again at the next checkpoint.
        _, failures = group.split(trio.Cancelled)
        if failures is None or (failure := _only_leaf(failures)) is None:
            raise
        context = failure.__context__
        try:
            raise failure
        finally:
            failure.__context__ = context


def _only_leaf(group: BaseExceptionGroup[BaseException]) -> BaseException | None:
    first, *others = group.exceptions
    if others:
        return None
    if isinstance(first, BaseExceptionGroup):
        return _only_leaf(cast("BaseExceptionGroup[BaseException]", first))
    return first
