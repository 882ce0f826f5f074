"""Tools that a client lends to sessions, for as long as its connection lasts."""

import itertools
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

import trio

from ...protocol import codec, rpc
from ...protocol.codec import JsonObject
from ...protocol.config import McpConfig
from ...protocol.errors import ConflictError, InvalidRequestError
from ...protocol.model import ToolSpec
from ...protocol.params import CallLentTool, RegisterMcp, RegisterTool
from ...protocol.results import LentToolResult
from ...store import queries
from ...tools.contract import Call, Result, Tool, ToolError
from ...tools.permissions.policy import Access
from ..kit.mailbox import Reply
from .outbox import NotReading, Outbox

if TYPE_CHECKING:
    from ..kernel import Kernel
    from ..location.mcp.servers import McpServers

LOANS_MAX = 100  # OpenAI refuses a request with more than 128 tools.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # What every provider takes.


class Loans:
    """Leaving the `with` block takes the tools back, and fails their open calls."""

    def __init__(self, kernel: "Kernel", outbox: Outbox) -> None:
        self._kernel, self._outbox = kernel, outbox
        self._tools: dict[str, dict[str, Tool]] = {}
        self._servers: dict[str, McpServers] = {}
        self._open_calls: dict[rpc.Id, Reply[rpc.Response]] = {}
        self._call_ids = (f"call_{number}" for number in itertools.count(1))
        self._gone: ToolError | None = None

    def __enter__(self) -> Self:
        self._kernel.lenders.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._gone = ToolError("The client that lent this tool has gone away.")
        for reply in self._open_calls.values():
            reply.fail(self._gone)
        self._kernel.lenders.remove(self)

    def lends(self, session_id: str, name: str) -> bool:
        return name in self._tools.get(session_id, ())

    async def tools_for(self, session_id: str) -> list[Tool]:
        if servers := self._servers.get(session_id):
            await servers.settle()
        return [*self._tools.get(session_id, {}).values(), *(servers.tools if servers else ())]

    async def register(self, request: RegisterTool) -> None:
        kernel, session_id, name = self._kernel, request.session_id, request.name
        spec = await kernel.runtime.blocking(lambda: _checked_spec(request))
        kernel.store.peek(lambda db: queries.head(db, session_id))
        is_anothers = any(x.lends(session_id, name) for x in kernel.lenders if x is not self)
        if is_anothers or any(t.name == name for t in kernel.tools):
            raise ConflictError(f"The session already has a tool {name!r}. Use another name.")
        if len(self._tools.get(session_id, ())) >= LOANS_MAX:
            raise InvalidRequestError(f"A client can lend a session at most {LOANS_MAX} tools.")

        async def run(input: JsonObject, call: Call) -> Result:
            await call.host.authorise(Access("tool", (name,), (name,), {"input": input}))
            return _result_of(await self._call(CallLentTool(session_id, call.id, name, input)))

        self._tools.setdefault(session_id, {})[name] = Tool(spec, "tool", run, dict, True)

    def register_servers(self, request: RegisterMcp, nursery: trio.Nursery) -> None:
        """The servers are children of the connection's nursery, and so end with it."""
        kernel, session_id = self._kernel, request.session_id
        info = kernel.store.peek(lambda db: queries.state(db, session_id)).info
        if session_id not in self._servers:
            servers = kernel.locations.new_servers(nursery, Path(info.location.directory))
            self._servers[session_id] = servers
        self._servers[session_id].configure(McpConfig(servers=request.servers))

    def settle(self, response: rpc.Response) -> None:
        """Take a client's answer. That of a call which was interrupted meanwhile is dropped."""
        if reply := self._open_calls.get(response.id):
            reply.send(response)

    async def _call(self, call: CallLentTool) -> rpc.Response:
        if self._gone:
            raise self._gone
        id = next(self._call_ids)
        reply = self._open_calls[id] = Reply[rpc.Response]()
        try:
            self._outbox.post(rpc.request_frame(id, "tool.call", call))
            return await reply.wait()
        except trio.Cancelled:
            with suppress(NotReading):  # That is for the connection to deal with.
                self._outbox.post(rpc.cancel_frame(id))
            raise
        finally:
            del self._open_calls[id]


def _checked_spec(request: RegisterTool) -> ToolSpec:
    """One tool that a provider refuses would fail each of the session's requests. Blocks."""
    from ...tools.registry import RESERVED_NAMES
    from ..location.mcp.schemas import sendable_schema

    if request.name in RESERVED_NAMES:
        raise ConflictError(f"{request.name!r} is a built-in tool. Use another name.")
    if not _NAME.fullmatch(request.name):
        raise InvalidRequestError("name: use 1 to 64 letters, digits, '_' or '-'", field="name")
    try:
        return ToolSpec(request.name, request.description, sendable_schema(request.input_schema))
    except ValueError as error:
        raise InvalidRequestError(f"inputSchema: {error}", field="inputSchema") from None


def _result_of(response: rpc.Response) -> Result:
    match response.error:
        case {"message": str(message)}:
            raise ToolError(message)
        case None:
            pass
        case _:
            raise ToolError("The client's tool failed, and did not say why.")
    try:
        result = codec.parse(response.result, LentToolResult)
    except codec.DecodeError as error:
        raise ToolError(f"The client's answer is malformed: {error}.") from None
    return Result(result.text, result.structured or {})
