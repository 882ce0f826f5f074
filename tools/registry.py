"""Which tools a model is offered, and the one path that every call takes."""

from collections.abc import Iterable

import attrs

from ..protocol.codec import DecodeError, JsonObject
from ..protocol.config import Config
from ..protocol.text import well_formed
from .contract import Call, Result, Tool, ToolError
from .conversing import question, task_tool, todowrite
from .files.edit import edit
from .files.patch import apply_patch
from .files.read import read
from .files.write import write
from .output import bound
from .permissions.policy import Access, Policy
from .search.glob import glob
from .search.grep import grep
from .shell.bash import bash, job
from .web.fetch import webfetch
from .web.search import websearch

BUILT_IN = (read, write, edit, apply_patch, bash, job, grep, glob, webfetch, question, todowrite)
RESERVED_NAMES = frozenset({*(tool.name for tool in BUILT_IN), websearch.name, "task", "skill"})


def offered(
    policy: Policy, config: Config, subagents: tuple[tuple[str, str], ...], others: Iterable[Tool]
) -> dict[str, Tool]:
    """Return the tools that an agent could ever use, by name. The first with a name keeps it."""
    tools = list(BUILT_IN)
    if config.websearch:
        tools.append(websearch)
    if subagents:
        tools.append(task_tool(subagents))
    by_name: dict[str, Tool] = {}
    for tool in (*tools, *others):
        if policy.offers(tool.action):
            by_name.setdefault(tool.name, tool)
    return by_name


async def execute(tool: Tool, arguments: JsonObject, call: Call) -> Result:
    """Decode, authorise, run and bound. Raises ToolError for the model."""
    try:
        input = tool.decode(arguments)
    except DecodeError as error:
        raise ToolError(f"Wrong arguments for {tool.name}: {error}.") from None
    if not tool.authorises_itself:
        await call.host.authorise(Access(tool.action, ("*",), ("*",), {"input": arguments}))
    result = await tool.run(input, call)
    text, path = well_formed(result.text), result.output_path
    if path is None:
        text, path = await bound(text, call.output)
    return attrs.evolve(result, text=text, output_path=path)
