"""A location's MCP servers, which all of its sessions share."""

from pathlib import Path

import attrs
import trio

from ....protocol.catalog import McpServerInfo
from ....protocol.config import McpConfig
from ....protocol.mcp import McpServer, McpTimeouts
from ....protocol.model import ToolSpec
from ....tools.contract import Tool
from ....tools.shell.groups import GroupLedger
from .names import likeness, tool_name
from .supervision import Server


class McpServers:
    """Runs a task for each server in `nursery`. Cancelling that ends them and their processes."""

    def __init__(
        self, nursery: trio.Nursery, directory: Path, log_folder: Path, ledger: GroupLedger
    ) -> None:
        self._nursery, self._directory, self._log_folder = nursery, directory, log_folder
        self._ledger = ledger
        self._servers: dict[str, Server] = {}
        self._offers: list[tuple[Server, str, ToolSpec]] = []
        self.tools: tuple[Tool, ...] = ()
        """In order of name, and the same object until a tool comes, goes or changes."""

    def configure(self, config: McpConfig) -> None:
        """Start, stop and restart servers to match. One whose config is the same runs on."""
        before, self._servers = self._servers, {}
        for name, given in config.servers.items():
            wanted = _with_timeouts(given, config.timeout)
            old = before.pop(name, None)
            is_same = old is not None and old.config == wanted
            self._servers[name] = old if old and is_same else self._start(name, wanted, old)
        for removed in before.values():
            removed.stop()
        self._gather_tools()

    def infos(self) -> tuple[McpServerInfo, ...]:
        return tuple(
            McpServerInfo(
                server.name,
                server.status,
                tuple(name for owner, name, _ in self._offers if owner is server),
                server.notices,
                server.error,
            )
            for server in self._servers.values()
        )

    async def settle(self) -> None:
        """Give newly started servers a moment, so that a first step has their tools."""
        for server in tuple(self._servers.values()):
            await server.settle()

    def _start(self, name: str, config: McpServer, replaced: Server | None) -> Server:
        log_file = self._log_folder / f"{likeness(f'mcp-{name}', (str(self._directory), name))}.log"
        server = Server(name, config, self._directory, log_file, self._ledger, self._gather_tools)
        self._nursery.start_soon(server.supervise, replaced, name=f"mcp {name}")
        if replaced:
            replaced.stop()
        return server

    def _gather_tools(self) -> None:
        offers = [
            (server, tool_name(server.name, spec.name, self._servers), spec)
            for server in self._servers.values()
            for spec in server.specs
        ]
        offers.sort(key=lambda offer: offer[1])
        if offers != self._offers:
            self._offers = offers
            self.tools = tuple(server.tool(spec, name) for server, name, spec in offers)


def _with_timeouts(server: McpServer, shared: McpTimeouts) -> McpServer:
    own = server.timeout
    timeouts = McpTimeouts(own.startup or shared.startup, own.request or shared.request)
    return attrs.evolve(server, timeout=timeouts)
