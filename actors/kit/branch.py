"""A named part of the task tree that stops in its turn."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

import trio


@asynccontextmanager
async def open_branch(name: str) -> AsyncGenerator[trio.Nursery]:
    """Yield a nursery whose tasks are cancelled when the block ends, and no sooner.

    Nested branches therefore stop in the reverse of their start order, even under a cancellation
    from outside: each can use those before it while it cleans up.
    """
    async with trio.open_nursery() as parent:
        nursery = await parent.start(_hold_nursery, name=name)
        assert isinstance(nursery, trio.Nursery)
        nursery.cancel_scope.shield = True
        try:
            yield nursery
        finally:
            nursery.cancel_scope.cancel()


async def _hold_nursery(task_status: trio.TaskStatus[trio.Nursery]) -> None:
    async with trio.open_nursery() as nursery:
        task_status.started(nursery)
        await trio.sleep_forever()
