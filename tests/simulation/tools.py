"""The tool that simulated models call. Like a command, it dawdles, fails and is slow to die."""

import attrs
import trio

from greenroom.protocol.model import Image
from greenroom.tools.contract import Result, ToolError, tool
from greenroom.tools.permissions.policy import Access

from .history import Mishap

FREE, FORBIDDEN, GUARDED = "free", "forbidden", ("left", "right")


@attrs.frozen
class Work:
    mark: str
    resource: str


def work_tool(world, life):
    async def work(input, call):
        """Do some work."""
        mark, resource = input.mark, input.resource
        await call.host.authorise(Access("work", (resource,), (resource,), {"mark": mark}))
        await life.unless_dead()
        is_allowed = resource == FREE or not world.history.approved.isdisjoint(
            (mark, resource, "*")
        )
        world.require(is_allowed and resource != FORBIDDEN, 5, f"{mark} ran without permission")
        with life.activity(call.session_id) as activity:
            life.begin_tool(mark, activity)
            call.host.report_progress("working")
            await _dawdle(world)
        world.moment()
        if world.misbehaves():
            raise world.rng.choice((ToolError, Mishap))(f"failed {world.new_mark()}")
        images = (Image("image/png", mark.encode()),) if world.chance(0.1) else ()
        return Result(f"did {world.new_mark()}{world.filler()}", images=images)

    return tool(Work, authorises_itself=True)(work)


async def _dawdle(world):
    try:
        await trio.sleep(200 if world.misbehaves() else world.rng.choice((0, 0.01, 0.3, 3)))
    except trio.Cancelled:
        with trio.CancelScope(shield=True):
            await trio.sleep(world.rng.choice((0, 0.3)))
        raise
