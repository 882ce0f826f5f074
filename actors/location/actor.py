"""The location actor: one for each directory, which owns its setup, MCP servers and clones."""

import functools
from collections.abc import Callable, Container
from pathlib import Path
from typing import TYPE_CHECKING, assert_never

import attrs
import trio

from ...protocol.catalog import McpServerInfo
from ...protocol.errors import SetupError
from ...protocol.home import Home
from ...tools.contract import Call, Result, Tool
from ...tools.shell.groups import GroupLedger
from ..kit.mailbox import Mailbox, Request
from ..kit.supervisor import Crash, Supervisor
from ..runtime import Runtime
from .disk import Disk
from .load import Loaded, find_place, load
from .references import Checkout, fetch
from .setup import Setup

if TYPE_CHECKING:
    from .mcp.servers import McpServers

IDLE_S = 3600


@attrs.frozen
class Refresh(Request["Location"]):
    """Read the files again if they have changed, and answer with the location."""


@attrs.frozen
class FetchFailed:
    checkout: Checkout
    problem: str


Mail = Refresh | FetchFailed


class Locations:
    """The way to every location. `trusted` gives the digests that the user trusts in a project."""

    def __init__(
        self,
        nursery: trio.Nursery,
        home: Home,
        runtime: Runtime,
        ledger: GroupLedger,
        trusted: Callable[[str], Container[str]],
        on_crash: Callable[[Crash], None],
    ) -> None:
        self.home, self.runtime, self.trusted, self._ledger = home, runtime, trusted, ledger
        self.supervisor = Supervisor[Mail]("location", nursery, self._run, on_crash)
        self._live: dict[str, Location] = {}

    async def setup(self, directory: str, *, for_step: bool = True) -> Setup:
        """Return the setup as the files are now: the same object for as long as nothing changes.

        A step gives MCP servers that have just started a moment to list their tools.
        """
        return (await self._current(directory, settled=for_step)).setup()

    async def mcp_servers(self, directory: str) -> tuple[McpServerInfo, ...]:
        return (await self._current(directory, settled=True)).server_infos()

    def new_servers(self, nursery: trio.Nursery, directory: Path) -> "McpServers":
        from .mcp.servers import McpServers  # Most daemons never have one.

        return McpServers(nursery, directory, self.home.logs, self._ledger)

    def lasting(self, directory: str, tool: Tool) -> Tool:
        """Make an MCP tool outlive its location, which can retire while a call awaits approval."""

        async def run(arguments: object, call: Call) -> Result:
            servers = (await self._current(directory, settled=True)).servers
            same_name = (t for t in (servers.tools if servers else ()) if t.name == tool.name)
            return await next(same_name, tool).run(arguments, call)

        return attrs.evolve(tool, run=run)

    async def _current(self, directory: str, settled: bool) -> "Location":
        # Every step comes through here, so an unchanged location is read without any mail.
        location = self._live.get(directory)
        if location is None or not location.is_current():
            refresh = Refresh()
            self.supervisor.post(directory, refresh)
            location = await refresh.reply.wait()
        location.used_s = trio.current_time()
        if settled and location.servers:
            await location.servers.settle()
        return location

    async def _run(self, directory: str, mailbox: Mailbox[Mail]) -> None:
        async with trio.open_nursery() as nursery:
            location = self._live[directory] = Location(directory, self, mailbox, nursery)
            try:
                await location.serve()
            finally:
                del self._live[directory]
            nursery.cancel_scope.cancel()


class Location:
    """Its MCP servers and its clones run in `nursery`, and end when it retires."""

    def __init__(
        self, directory: str, owner: Locations, mailbox: Mailbox[Mail], nursery: trio.Nursery
    ) -> None:
        self._directory, self._owner = directory, owner
        self._mailbox, self._nursery = mailbox, nursery
        self.used_s = trio.current_time()
        self.servers: McpServers | None = None
        self._loaded: Loaded | None = None
        self._disk: Disk | None = None
        self._fetches: dict[Checkout, str | None] = {}  # Those started, and what went wrong.
        self._offered: tuple[Setup, tuple[Tool, ...]] | None = None

    async def serve(self) -> None:
        while message := await self._next_mail():
            match message:
                case Refresh(reply=reply):
                    try:
                        await self._refresh()
                        reply.send(self)
                    except SetupError as error:
                        reply.fail(error)
                case FetchFailed(checkout, problem):
                    self._fetches[checkout], self._offered = problem, None
                case _:
                    assert_never(message)

    async def _next_mail(self) -> Mail | None:
        """Return None once nobody has come for an hour, or at once if nothing ever loaded."""
        while not len(self._mailbox):
            if self._loaded is None or trio.current_time() >= self.used_s + IDLE_S:
                return None
            with trio.move_on_at(self.used_s + IDLE_S):
                return await self._mailbox.receive()
        return await self._mailbox.receive()

    def is_current(self) -> bool:
        if self._loaded is None or self._disk is None:
            return False
        setup = self._loaded.setup
        return self._disk.unchanged() and setup.trust.trusted == self._is_trusted(setup)

    def setup(self) -> Setup:
        """Return what was loaded, with the tools and notices that have come in since."""
        assert self._loaded is not None
        tools = self.servers.tools if self.servers else ()
        if self._offered is None or self._offered[1] is not tools:
            setup, checkouts, _ = self._loaded
            problems = sorted(filter(None, map(self._fetches.get, checkouts)))
            notices = (*setup.notices, *problems)
            offered = (*setup.tools, *(self._owner.lasting(self._directory, t) for t in tools))
            self._offered = attrs.evolve(setup, tools=offered, notices=notices), tools
        return self._offered[0]

    def server_infos(self) -> tuple[McpServerInfo, ...]:
        assert self._loaded is not None
        withheld = (McpServerInfo(name, "untrusted") for name in self._loaded.withheld)
        return (*(self.servers.infos() if self.servers else ()), *withheld)

    def _is_trusted(self, setup: Setup) -> bool:
        trust, project_id = setup.trust, setup.place.project_id
        return not trust.guarded or trust.digest in self._owner.trusted(project_id)

    async def _refresh(self) -> None:
        """Waiting here is safe: it waits on no actor, and all other mail needs its result."""
        if self.is_current():
            return
        self._disk = None  # If this load fails, the one before must not stand in for it.
        disk, home, blocking = Disk(), self._owner.home, self._owner.runtime.blocking
        loaded = await blocking(lambda: load(find_place(self._directory, home, disk), disk))
        setup = loaded.setup
        if setup.trust.guarded and self._is_trusted(setup):
            trust = attrs.evolve(setup.trust, trusted=True)
            loaded = await blocking(functools.partial(load, setup.place, disk, trust))
        self._loaded, self._disk, self._offered = loaded, disk, None
        self._configure_servers(loaded.setup)
        for checkout in loaded.checkouts:
            if self._fetches.get(checkout, "never tried"):
                self._fetches[checkout] = None
                self._nursery.start_soon(self._fetch, checkout, name=f"fetch {checkout.path.name}")

    def _configure_servers(self, setup: Setup) -> None:
        if self.servers is None and setup.config.mcp.servers:
            self.servers = self._owner.new_servers(self._nursery, setup.place.directory)
        if self.servers:
            self.servers.configure(setup.config.mcp)

    async def _fetch(self, checkout: Checkout) -> None:
        if problem := await fetch(checkout, self._owner.runtime):
            await self._mailbox.send(FetchFailed(checkout, problem))
