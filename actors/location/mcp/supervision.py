"""One MCP server's task: connect, follow its tools, and start over when it is lost."""

import importlib
import logging
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import attrs
import trio

from ....protocol.codec import JsonObject
from ....protocol.mcp import McpServer
from ....protocol.model import ToolSpec
from ....protocol.text import well_formed
from ....tools.contract import Call, Result, Tool, ToolError
from ....tools.shell.groups import GroupLedger
from ...kit.supervisor import first_leaf
from .secrets import Secrets, with_variables

if TYPE_CHECKING:
    from .connection import Connection

log = logging.getLogger(__name__)

STARTUP_TIMEOUT_MS = 30_000
REQUEST_TIMEOUT_MS = 120_000
SETTLE_S = 2
BACKOFF_S = 0.25
BACKOFF_MAX_S = 60
HEALTHY_AFTER_S = 30  # A connection that lasts this long wipes out the failures before it.
BRIEF_OUTAGE_S = 2


def reconnect_delay_s(failures: int) -> float:
    """Return the wait after this many failures in a row. A server is never given up on."""
    return min(BACKOFF_S * 2 ** min(failures - 1, 16), BACKOFF_MAX_S)


class Server:
    """Only the task in `supervise` changes this state. Calls run in their sessions' own tasks."""

    def __init__(
        self,
        name: str,
        config: McpServer,
        directory: Path,
        log_file: Path,
        ledger: GroupLedger,
        on_change: Callable[[], None],
    ) -> None:
        self.name, self.config, self._ledger = name, config, ledger
        self._directory, self._log_file, self._on_change = directory, log_file, on_change
        self.status: Literal["connecting", "connected", "failed", "disabled"] = (
            "disabled" if config.disabled else "connecting"
        )
        self.specs: tuple[ToolSpec, ...] = ()
        self.notices: tuple[str, ...] = ()
        self.error: str | None = None
        self._secrets = Secrets(config)
        self._connection: Connection | None = None
        self._has_connected = False  # In the present attempt.
        self._settle_by_s = trio.current_time() + SETTLE_S
        self._attempt_ended = trio.Event()
        self._lifetime, self._stopped = trio.CancelScope(), trio.Event()

    def stop(self) -> None:
        self._lifetime.cancel()

    async def settle(self) -> None:
        if self.status == "connecting" and trio.current_time() < self._settle_by_s:
            with trio.move_on_at(self._settle_by_s):
                await self._attempt_ended.wait()

    def tool(self, spec: ToolSpec, name: str) -> Tool:
        async def run(arguments: JsonObject, call: Call) -> Result:
            if self.status == "connecting":
                await self._attempt_ended.wait()
            if self._connection is None:
                raise ToolError(f"The MCP server {self.name} is not connected. {self.error}")
            timeout_s = (self.config.timeout.request or REQUEST_TIMEOUT_MS) / 1000
            return await self._connection.call(spec.name, arguments, call, timeout_s)

        return Tool(attrs.evolve(spec, name=name), name, run)

    async def supervise(self, replaced: "Server | None") -> None:
        """Keep the server connected until it is stopped. Nothing that it does can escape."""
        try:
            if replaced:  # It may still hold a port or a lock that this one needs.
                await replaced._stopped.wait()
            del replaced
            with self._lifetime:
                failures = 0
                while not self.config.disabled:
                    started_s, self._has_connected = trio.current_time(), False
                    error = await self._attempt()
                    was_up = self._has_connected
                    if was_up and trio.current_time() - started_s >= HEALTHY_AFTER_S:
                        failures = 0
                    failures += 1
                    delay_s = reconnect_delay_s(failures)
                    self._lost(error, keep_tools=was_up and delay_s <= BRIEF_OUTAGE_S)
                    await trio.sleep(delay_s)
        finally:
            self._withdraw("It was stopped.")
            self._stopped.set()

    async def _attempt(self) -> str:
        """Connect, and follow the server for as long as that works. Return why it ended."""
        startup_s = (self.config.timeout.startup or STARTUP_TIMEOUT_MS) / 1000
        cause = f"It did not answer within {startup_s:g} s. Check it, or raise timeout.startup."
        stderr = None
        try:
            config = with_variables(self.config, os.environ)
            self._secrets = Secrets(config)
            await trio.to_thread.run_sync(
                importlib.import_module, ".connection", __package__, abandon_on_cancel=True
            )
            from .connection import open_connection
            from .stdio import StderrLog

            stderr = StderrLog(self._log_file, self._secrets)
            with trio.move_on_after(startup_s) as startup:
                async with open_connection(
                    config, self._directory, stderr, self._secrets, self._ledger
                ) as connection:
                    await self._follow(connection, startup, startup_s)
        except* Exception as errors:  # A bug in the server or the SDK must cost only this server.
            error = first_leaf(errors)
            cause = str(error) if isinstance(error, ConnectionError) else repr(error)[:500]
        return well_formed(self._secrets.hide(cause) + (stderr.last_words() if stderr else ""))

    async def _follow(
        self, connection: "Connection", startup: trio.CancelScope, timeout_s: float
    ) -> None:
        try:
            while True:
                specs, self.notices = await connection.list_tools(timeout_s)
                if list(map(attrs.astuple, specs)) != list(map(attrs.astuple, self.specs)):
                    self.specs = specs  # Sessions know a spec by its identity.
                startup.deadline, self._has_connected = math.inf, True
                self._connection, self.status, self.error = connection, "connected", None
                self._attempt_ended.set()
                self._on_change()
                await connection.wait_until_stale()
        finally:
            # At once, so that a call made while the old process is cleared away waits for the new.
            if self._connection:
                self._connection, self.status = None, "connecting"
                self._attempt_ended = trio.Event()

    def _lost(self, error: str, keep_tools: bool) -> None:
        """Through a brief outage the tools stay listed, and calls wait.

        A list that changed and changed back would cost every session its prompt cache twice.
        """
        if error != self.error:
            log.warning("MCP server %s: %s", self.name, error)
        self.error = error
        if not keep_tools:
            self._withdraw(error)

    def _withdraw(self, error: str) -> None:
        if not self.config.disabled:
            self.status, self.error, self.specs, self.notices = "failed", error, (), ()
            self._attempt_ended.set()
            self._on_change()
