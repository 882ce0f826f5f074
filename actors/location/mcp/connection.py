"""One live connection to an MCP server. Import this off the event loop: the SDK is heavy."""

import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from pathlib import Path
from typing import Any, Literal, Self

import anyio
import httpx2
import mcp
import trio
from mcp import types
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from ....protocol.codec import JsonObject
from ....protocol.mcp import McpServer, RemoteMcpServer
from ....protocol.model import ToolSpec
from ....protocol.text import headline
from ....protocol.version import VERSION
from ....tools.contract import Call, Result, ToolError
from ....tools.shell.groups import GroupLedger
from ...kit.supervisor import first_leaf
from .results import result_of
from .schemas import vet_tools
from .secrets import Secrets
from .stdio import MESSAGE_BYTES_MAX, StderrLog, open_stdio

TOOLS_MAX = 1_000

_PAGES_MAX = 100
_RELIST_PAUSE_S = 0.05  # A server that announces changes without end must not keep us busy.
_RELISTEN_PAUSE_S = 1
_UNKNOWN_OUTCOME = "The call may or may not have taken effect, and was not repeated."

# Or the first connection would import its backend, on the event loop.
anyio.get_available_backends()


class Connection:
    """Any number of tasks may `call` at once. One task lists the tools."""

    def __init__(self, transport: Any, secrets: Secrets, mode: Literal["auto", "legacy"]) -> None:
        self._secrets = secrets
        self._stale = trio.Event()
        self._notices: list[str] = []
        self._calls: set[trio.CancelScope] = set()
        self._is_open = True
        self._client = mcp.Client(
            transport,
            mode=mode,
            client_info=types.Implementation(name="greenroom", version=VERSION),
            message_handler=self._hear,
            middleware=[self._vet_listing],
            validate_tool_results=False,  # A result that strays from its schema is still of use.
            cache=None,
        )

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncGenerator[Self]:
        async with self._client, trio.open_nursery() as nursery:
            try:
                await nursery.start(self._listen)
                yield self
            finally:
                self._is_open = False
                for scope in (*self._calls, nursery.cancel_scope):
                    scope.cancel()

    async def list_tools(self, timeout_s: float) -> tuple[tuple[ToolSpec, ...], tuple[str, ...]]:
        """Return the tools that a provider accepts, and a notice for each that was left out."""
        self._stale, self._notices = trio.Event(), []
        if self._client.server_capabilities.tools is None:
            return (), ("It offers no tools.",)
        specs: dict[str, ToolSpec] = {}
        cursor = None
        with trio.move_on_after(timeout_s):
            for _ in range(_PAGES_MAX):
                page = await self._client.list_tools(cursor=cursor)
                for tool in page.tools:
                    description = self._secrets.hide_credentials(tool.description or "")
                    specs.setdefault(tool.name, ToolSpec(tool.name, description, tool.input_schema))
                if len(specs) + len(self._notices) > TOOLS_MAX:
                    break
                if not (cursor := page.next_cursor):
                    return tuple(specs.values()), tuple(map(self._secrets.hide, self._notices))
            raise ConnectionError(f"It lists over {TOOLS_MAX:,} tools or {_PAGES_MAX} pages.")
        raise ConnectionError(f"It did not list its tools within {timeout_s:g} s.")

    async def wait_until_stale(self) -> None:
        """Return when the tools may have changed, or the server may be gone. Listing tells both."""
        await self._stale.wait()
        await trio.sleep(_RELIST_PAUSE_S)

    async def call(self, name: str, arguments: JsonObject, call: Call, timeout_s: float) -> Result:
        """Send the call once. Cancelling tells the server to stop, and leaves it connected."""

        async def report(progress: float, total: float | None, message: str | None) -> None:
            count = f"{progress:g}/{total:g}" if total else f"{progress:g}"
            call.host.report_progress(headline(self._secrets.hide(message or count), 500))

        answer = None
        with trio.move_on_after(timeout_s) as scope:
            self._calls.add(scope)
            try:
                answer = await self._client.call_tool(name, arguments, progress_callback=report)
            except (ConnectionClosedError, SessionNotFoundError):
                self._stale.set()
            except Exception as error:  # The SDK has many ways to refuse what a server sends.
                self._stale.set()
                cause = headline(self._secrets.hide(str(error)), 2_000)
                raise ToolError(f"The MCP call failed: {cause}") from None
            finally:
                self._calls.remove(scope)
        if answer is not None:
            image_config = call.config.attachments.image
            return await trio.to_thread.run_sync(result_of, answer, image_config, self._secrets)
        if scope.cancelled_caught and self._is_open:
            raise ToolError(f"The MCP call timed out after {timeout_s:g} s. {_UNKNOWN_OUTCOME}")
        raise ToolError(f"The connection to the MCP server was lost. {_UNKNOWN_OUTCOME}")

    async def _listen(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """From protocol 2026-07-28 on, a server announces changes only to those who subscribe."""
        tools = self._client.server_capabilities.tools
        # A server that will not be subscribed to can still be called.
        with contextlib.suppress(ListenNotSupportedError, MCPError):
            while tools and tools.list_changed:
                with contextlib.suppress(SubscriptionLost, ConnectionClosedError):
                    async with self._client.listen(tools_list_changed=True) as changes:
                        task_status.started()
                        task_status = trio.TASK_STATUS_IGNORED
                        self._stale.set()  # For whatever changed while nobody listened.
                        async for _ in changes:
                            self._stale.set()
                    await trio.sleep_forever()  # It has said that there will be no more.
                self._stale.set()
                await trio.sleep(_RELISTEN_PAUSE_S)
        task_status.started()

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._stale.set()

    async def _vet_listing(
        self, message: Any, call_next: Callable[[Any], Awaitable[JsonObject]]
    ) -> JsonObject:
        """Take bad tools out of a listing before the SDK sees it: for one, it refuses them all."""
        answer = await call_next(message)
        if message.method != "tools/list":
            return answer
        listed = answer.get("tools", [])[: TOOLS_MAX + 1]
        tools, notices = await trio.to_thread.run_sync(vet_tools, listed, abandon_on_cancel=True)
        self._notices += notices
        return answer | {"tools": tools}


@contextlib.asynccontextmanager
async def open_connection(
    server: McpServer, directory: Path, log: StderrLog, secrets: Secrets, ledger: GroupLedger
) -> AsyncGenerator[Connection]:
    """Connect and shake hands. A fault cancels the body, and open calls fail with it."""
    if isinstance(server, RemoteMcpServer):
        async with _open_http(server) as http, Connection(http, secrets, "auto").opened() as ready:
            yield ready
        return
    # Some older servers exit at the question of which protocol they speak, so one that ends
    # before the handshake is started once more and not asked.
    for mode in ("auto", "legacy"):
        ready, stdio = None, open_stdio(server, directory, log, ledger)
        try:
            async with Connection(stdio, secrets, mode).opened() as ready:
                yield ready
            return
        except* ConnectionError:
            if ready or mode == "legacy":
                raise
            log.forget_last_words()


@contextlib.asynccontextmanager
async def _open_http(server: RemoteMcpServer) -> AsyncGenerator[Any]:
    """Give a transport, and put its faults in words: the SDK drops the status of a refusal."""
    refusal = None

    async def note_status(response: httpx2.Response) -> None:
        nonlocal refusal
        if response.request.method == "POST":
            refusal = None if response.is_success else response.status_code

    def new_client() -> httpx2.AsyncClient:
        # No timeout here: the handshake, each listing and each call have their own.
        hooks = {"response": [note_status]}
        unproxied = {f"all://{host}": None for host in ("localhost", "127.0.0.1", "[::1]")}
        return httpx2.AsyncClient(
            headers=server.headers, timeout=None, event_hooks=hooks, mounts=unproxied
        )

    try:
        # In a thread, since a new client loads the certificates.
        async with await trio.to_thread.run_sync(new_client) as http:
            yield streamable_http_client(
                server.url,
                http_client=http,
                max_sse_event_size=MESSAGE_BYTES_MAX,
                keep_open_on_network_error=True,  # One broken request spares the others.
            )
    except* (MCPError, httpx2.HTTPError, httpx2.InvalidURL, anyio.BrokenResourceError) as errors:
        error = first_leaf(errors)
        if refusal:
            setting = "headers" if refusal in (401, 403) else "url"
            raise ConnectionError(f"It answered HTTP {refusal}. Check its {setting}.") from None
        cause = str(error.__cause__ or "") or error
        raise ConnectionError(f"It could not be reached: {cause}. Check its url.") from None
