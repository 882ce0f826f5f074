"""The kernel inside the caller's own task, behind the same client as the daemon."""

import tempfile
from collections.abc import AsyncGenerator, Iterable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import attrs
import trio

from ...protocol.errors import ConflictError
from ...protocol.home import Home
from ...tools.function import FunctionTool
from ...tools.registry import RESERVED_NAMES
from ..daemon import home_lock
from ..gateway.connection import serve_connection
from ..kernel import open_kernel
from ..location.context import ContextSource
from ..providers.catalogue import ModelSource
from .client import Client, as_home
from .exchange import Exchange
from .ungrouped import ungrouped


@attrs.frozen
class _ChannelPeer:
    incoming: trio.MemoryReceiveChannel[str]
    outgoing: trio.MemorySendChannel[str]

    async def get_message(self) -> str:
        return await self.incoming.receive()

    async def send_message(self, message: str) -> None:
        await self.outgoing.send(message)


@asynccontextmanager
async def embed(
    home: Home | str | Path | None = None,
    *,
    tools: Iterable[FunctionTool[..., Any]] = (),
    sources: Iterable[ContextSource] = (),
    model: ModelSource | None = None,
) -> AsyncGenerator[Client]:
    """Run a kernel for as long as the block lasts. No socket is opened.

    With no `home`, sessions live in a temporary folder that goes at the end. A `model`, such as a
    ScriptedModel, stands in for every provider.
    """
    own_tools = tuple(tool.for_kernel() for tool in tools)
    taken = set(RESERVED_NAMES)
    for tool in own_tools:
        if tool.name in taken:
            raise ConflictError(f"There already is a tool {tool.name!r}. Use another name.")
        taken.add(tool.name)
    with ExitStack() as stack, ungrouped():
        if home is None:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="greenroom-"))
            home = Path(await trio.Path(scratch).resolve())
        home = as_home(home)
        stack.enter_context(home_lock(home))
        opening = open_kernel(home, models=model, tools=own_tools, sources=tuple(sources))
        async with opening as kernel, trio.open_nursery() as nursery:
            send_request, requests = trio.open_memory_channel[str](0)
            send_answer, answers = trio.open_memory_channel[str](0)
            exchange = Exchange()
            nursery.start_soon(serve_connection, kernel, _ChannelPeer(requests, send_answer))
            await nursery.start(exchange.run, _ChannelPeer(answers, send_request))
            try:
                yield Client(exchange)
            finally:
                exchange.close()
                nursery.cancel_scope.cancel()
