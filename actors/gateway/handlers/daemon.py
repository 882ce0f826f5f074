"""Operations on the daemon itself."""

import os
from collections.abc import Mapping

import trio

from ....protocol import operations as ops
from ....protocol import params as p
from ....protocol.codec import JsonObject
from ....protocol.results import Data, Health, Inspection, TaskNode
from ....protocol.version import VERSION
from .caller import Caller, handles


@handles(ops.HEALTH)
async def health(caller: Caller, _: p.Nothing) -> Health:
    return Health(True, VERSION)


@handles(ops.STOP)
async def stop(caller: Caller, _: p.Nothing) -> None:
    caller.kernel.stop_wanted.set()


@handles(ops.DISCOVER)
async def discover(caller: Caller, _: p.Nothing) -> JsonObject:
    from ....protocol.openrpc import document

    return await caller.kernel.runtime.blocking(document)


@handles(ops.INSPECT)
async def inspect(caller: Caller, _: p.Nothing) -> Data[Inspection]:
    kernel = caller.kernel
    actors = {
        child.mailbox.name: (len(child.mailbox), child.restarts)
        for child in (*kernel.sessions, *kernel.locations.supervisor)
    }
    actors["store"] = len(kernel.store.mailbox), 0
    tree = TaskNode("daemon", _children(kernel.task, actors))
    return Data(Inspection(os.getpid(), VERSION, kernel.started_ms, tree))


def _children(
    task: trio.lowlevel.Task, actors: Mapping[str, tuple[int, int]]
) -> tuple[TaskNode, ...]:
    """Describe the tasks that trio itself has beneath this one."""
    return tuple(
        TaskNode(_label(child), _children(child, actors), *actors.get(child.name, ()))
        for nursery in task.child_nurseries
        for child in sorted(nursery.child_tasks, key=lambda child: child.name)
    )


def _label(task: trio.lowlevel.Task) -> str:
    """Put into words the name of a task that has only its function's path, as a library's has."""
    function: str = getattr(task.coro, "__qualname__", "")
    if not task.name.endswith(f".{function}"):
        return task.name
    words = function.rpartition(".")[2].replace("_", " ").strip()
    return {"reader task": "reader", "serve one listener": "listener"}.get(words, words)
