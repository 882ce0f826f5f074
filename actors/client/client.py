"""The typed client: any operation of the table, and streams of events that survive reconnects."""

import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
import trio

from ...protocol import codec
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.errors import ServiceUnavailableError
from ...protocol.home import Home
from ...protocol.ids import Ids
from ...protocol.values import LocationRef, ModelRef
from .cursor import Cursor
from .dialer import stay_connected
from .exchange import Exchange, Feed
from .session import Session
from .stream import EventStream
from .ungrouped import ungrouped

if TYPE_CHECKING:
    from ...protocol.mcp import McpServer
    from ...tools.function import FunctionTool

P = TypeVar("P")
R = TypeVar("R")

# About six seconds in all, which outlasts an actor's restart and a daemon's orderly stop.
BUSY_DELAYS_S = (0.02, 0.05, 0.1, 0.25, 0.5, 1, 2, 2)


class Client:
    """Made by `connect` or `embed`. Any number of tasks can use one at once."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._ids = Ids()

    @property
    def connected(self) -> bool:
        return self._exchange.connected

    async def connection_changed(self) -> None:
        """Wait until `connected` next changes."""
        await self._exchange.changed.wait()

    async def call(self, operation: ops.Operation[P, R], params: P) -> R:
        """Return an operation's result, or raise its error.

        If the connection drops, a request that is safe to repeat is sent again, a prompt under
        the same id. Any other raises AnswerLostError.
        """
        request = partial(self._exchange.request, operation, self._with_id(params))
        result = await _while_busy(request)
        return result if result is None else codec.restore(result, operation.result)  # pyright: ignore[reportReturnType]

    async def create(
        self,
        directory: str | Path = ".",
        *,
        model: str | ModelRef | None = None,
        agent: str | None = None,
        title: str | None = None,
    ) -> Session:
        """Create a session that works in a folder. A model's name is `provider/model`."""
        location = LocationRef(os.path.abspath(directory))  # noqa: ASYNC240 (reads no disk)
        ref = ModelRef.parse(model) if isinstance(model, str) else model
        params = p.CreateSession(agent=agent, model=ref, title=title, location=location)
        return self.session((await self.call(ops.CREATE, params)).data.id)

    def session(self, session_id: str) -> Session:
        """Return a handle on an existing session."""
        return Session(self, session_id)

    def follow(self, session_id: str, after: int = 0, live: bool = False) -> EventStream:
        """Stream a session's events past `after`, with no gap or repeat. `live` adds deltas."""
        cursor = Cursor(after)
        return EventStream(
            self._exchange,
            lambda: self._open_feed(ops.EVENTS, p.Follow(session_id, cursor.seq, live)),
            cursor,
        )

    def subscribe(self) -> EventStream:
        """Stream all sessions' events from now on. A further `Connected` marks each gap."""
        return EventStream(self._exchange, lambda: self._open_feed(ops.SUBSCRIBE, p.Nothing()))

    async def lend(self, session_id: str, tool: "FunctionTool[..., Any]") -> None:
        """Register a tool with a session, now and after each reconnect."""
        if not hasattr(tool, "spec"):
            raise TypeError(f"{tool!r} is no tool. Put @greenroom.tool above its definition.")
        spec = tool.spec
        registration = p.RegisterTool(session_id, spec.name, spec.description, spec.schema)
        # A running session may call it before the answer to the registration is read.
        self._exchange.lent[session_id, spec.name] = tool.answer
        await self.call(ops.TOOL_REGISTER, registration)
        self._exchange.standing[session_id, spec.name] = ops.TOOL_REGISTER, registration

    async def lend_servers(self, session_id: str, servers: dict[str, "McpServer"]) -> None:
        """Have the daemon run these MCP servers for a session, as long as this client lasts."""
        registration = p.RegisterMcp(session_id, servers)
        await self.call(ops.MCP_REGISTER, registration)
        self._exchange.standing[session_id] = ops.MCP_REGISTER, registration

    async def _open_feed(self, operation: ops.Operation[P, None], params: P) -> Feed:
        async def attempt() -> Feed:
            feed = Feed()
            await self._exchange.request(operation, params, feed)
            return feed

        return await _while_busy(attempt)

    def _with_id(self, params: object) -> object:
        match params:
            case p.SendPrompt(id=None) | p.RunCommand(id=None):
                return attrs.evolve(params, id=self._ids.new("msg"))
            case p.CreateSession(id=None):
                return attrs.evolve(params, id=self._ids.new("ses"))
            case _:
                return params


async def _while_busy(attempt: Callable[[], Awaitable[R]]) -> R:
    for delay_s in BUSY_DELAYS_S:
        try:
            return await attempt()
        except ServiceUnavailableError:
            await trio.sleep(delay_s)
    return await attempt()


def as_home(given: Home | str | Path) -> Home:
    return given if isinstance(given, Home) else Home.at(Path(given).expanduser().absolute())


@asynccontextmanager
async def connect(
    home: Home | str | Path | None = None, *, start: bool = True, patience_s: float = 30
) -> AsyncGenerator[Client]:
    """Connect to the daemon, and again whenever the connection drops.

    With `start`, a daemon is started if there is none, and again if it crashes. Once it has been
    away for `patience_s`, calls and streams that wait for it raise DaemonUnreachableError.
    """
    exchange = Exchange()
    home = as_home(home) if home else Home.find(os.environ)
    with ungrouped():
        async with trio.open_nursery() as nursery:
            await nursery.start(stay_connected, exchange, home, start, patience_s)
            try:
                yield Client(exchange)
            finally:
                exchange.close()
                nursery.cancel_scope.cancel()
