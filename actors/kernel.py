"""The kernel: the store, the locations and the sessions, with no way in from outside."""

import functools
import logging
import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from typing import NoReturn, Protocol, TypeVar, cast

import attrs
import trio

from ..protocol import events as e
from ..protocol.config import Config, Limits
from ..protocol.errors import SetupError, StorageError
from ..protocol.home import Home
from ..protocol.text import well_formed
from ..protocol.values import ErrorInfo
from ..store import log, queries, settings
from ..store.database import Database
from ..tools import output
from ..tools.contract import Tool
from ..tools.files.tracker import FileLocks
from ..tools.shell.groups import end_leftovers
from ..tools.snapshots.watcher import Snapshots
from .kit.branch import open_branch
from .kit.mailbox import Mailbox, Request
from .kit.supervisor import Crash, Supervisor
from .location.actor import Locations
from .location.context import ContextSource
from .location.setup import user_config
from .providers.catalogue import ModelSource, open_catalogue
from .runtime import Runtime
from .session.mail import Mail
from .session.workbench import StoredGroups
from .store import Store

T = TypeVar("T")
logger = logging.getLogger(__name__)

HEARTBEAT_S = 60  # Recovery judges a crash's age in minutes.
SWEEP_S = 6 * 3600


class Lender(Protocol):
    """A connection that offers tools of its own to some sessions."""

    def lends(self, session_id: str, name: str) -> bool: ...

    async def tools_for(self, session_id: str) -> Sequence[Tool]: ...


@attrs.frozen
class Kernel:
    """How actors find each other. `config` is the user's own, as it was at the start."""

    home: Home
    config: Config
    runtime: Runtime
    store: Store
    locations: Locations
    sessions: Supervisor[Mail]
    models: ModelSource
    snapshots: Snapshots
    tools: Sequence[Tool]
    sources: Sequence[ContextSource]
    started_ms: int
    task: trio.lowlevel.Task = attrs.Factory(trio.lowlevel.current_task)
    env: Mapping[str, str] = attrs.field(factory=lambda: dict(os.environ), repr=False)
    file_locks: FileLocks = attrs.Factory(FileLocks)
    stop_wanted: trio.Event = attrs.Factory(trio.Event)
    lenders: list[Lender] = attrs.Factory(list[Lender])
    admitting: set[str] = attrs.Factory(set[str])
    """The ids of prompts that are on their way to the disk."""

    @property
    def limits(self) -> Limits:
        return self.config.limits

    async def ask(self, session_id: str, request: Request[T]) -> T:
        """Post to a session, starting its actor if need be. Cancelling does not withdraw it."""
        self.sessions.post(session_id, cast(Mail, request))
        return await request.reply.wait()


@asynccontextmanager
async def open_kernel(
    home: Home,
    *,
    models: ModelSource | None = None,
    tools: Sequence[Tool] = (),
    sources: Sequence[ContextSource] = (),
    runtime: Runtime | None = None,
) -> AsyncGenerator[Kernel]:
    """Run a kernel for as long as the block lasts. The caller must hold the home folder's lock."""
    runtime = runtime or Runtime()
    async with AsyncExitStack() as stack:
        # Each of these outlives all that come after it, so a session can record how it ended.
        database = stack.enter_context(closing(Database(home.database, runtime.vfs)))
        store = Store(database, runtime)
        (await stack.enter_async_context(open_branch("store"))).start_soon(store.run, name="writer")
        models = models or await stack.enter_async_context(open_catalogue())
        location_nursery = await stack.enter_async_context(open_branch("locations"))
        session_nursery = await stack.enter_async_context(open_branch("sessions"))
        chores = await stack.enter_async_context(open_branch("chores"))

        def trusted(project_id: str) -> set[str]:
            return store.peek(lambda db: settings.trusted_digests(db, project_id))

        async def session_actor(session_id: str, mailbox: Mailbox[Mail]) -> None:
            from .session.actor import run_session  # With all the tools: a tenth of start-up.

            await run_session(kernel, session_id, mailbox)

        announce = functools.partial(_announce_crash, store, runtime)
        kernel = Kernel(
            home,
            _config_at_start(home),
            runtime,
            store,
            Locations(location_nursery, home, runtime, StoredGroups(store), trusted, announce),
            Supervisor("session", session_nursery, session_actor, announce),
            models,
            Snapshots(home, location_nursery),
            tools,
            sources,
            runtime.now_ms(),
        )
        await _pick_up_leftovers(kernel)
        chores.start_soon(_beat, kernel, name="heartbeat")
        chores.start_soon(_sweep, kernel, name="sweep")
        yield kernel


def _config_at_start(home: Home) -> Config:
    try:
        return user_config(home)
    except SetupError as error:
        # Sessions stay readable, and each run reads the file again and reports this.
        logger.warning("Starting with the default `daemon` and `limits` settings: %s", error)
        return Config()


def _announce_crash(store: Store, runtime: Runtime, crash: Crash) -> None:
    kind = "storage" if isinstance(crash.error, StorageError) else "unknown"
    error = ErrorInfo(kind, well_formed(str(crash.error) or repr(crash.error)))
    session_id = crash.key if crash.kind == "session" else ""
    body = e.ActorCrashed(f"{crash.kind} {crash.key}", error, crash.parked)
    store.feed.announce(e.Event(runtime.ids.new("evt"), session_id, runtime.now_ms(), body))


async def _pick_up_leftovers(kernel: Kernel) -> None:
    """End a dead daemon's commands, then let the sessions that it left open recover."""
    store = kernel.store
    if groups := store.peek(settings.process_groups):
        await kernel.runtime.blocking(lambda: end_leftovers(groups))
        with suppress(StorageError):  # A stale row names a start time that will not come again.
            await store.write(lambda db: settings.forget_groups(db, [id for id, _ in groups]))
    for session_id in (*store.peek(queries.running), *store.peek(queries.asking)):
        kernel.sessions.start(session_id)


async def _beat(kernel: Kernel) -> NoReturn:
    """Note that the open runs are alive, even those that have long waited for a person."""
    store, runtime = kernel.store, kernel.runtime
    while True:
        await trio.sleep(HEARTBEAT_S)
        with suppress(StorageError):  # The sessions report a bad disk.
            await store.write(lambda db: log.mark_alive(db, store.owner_id, runtime.now_ms()))


async def _sweep(kernel: Kernel) -> NoReturn:
    folder, runtime = kernel.home.tool_output, kernel.runtime
    while True:
        await runtime.blocking(lambda: output.sweep(folder, runtime.now_ms() / 1000))
        await trio.sleep(SWEEP_S)
