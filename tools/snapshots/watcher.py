"""Finds out what each shell command changes, by a scan of its project before and after.

A project's first copy is taken in the background, and dropped when the project has long been idle.
Nothing here outlives the daemon: what a command changed is recorded in its session's log.
"""

import contextlib
import logging
import math
import os
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from pathlib import Path

import trio

from ...protocol.home import Home
from ...protocol.values import FileChange
from ..place import Place
from .authorship import LANDING_S, Authorship, Write
from .feed import Feed
from .report import collect, untracked_text
from .tree import Tree
from .vault import Vault

Record = Callable[[Sequence[FileChange], Mapping[str, bytes], str | None], None]
"""Takes changes, their versions' bytes by hash, and a word on what could not be covered."""

FIRST_COPY_WAIT_S = 3.0
SCAN_S = 5.0
IDLE_S = 3600.0
PROJECTS_MAX = 16
# A thread competes with the event loop for the interpreter, so unhurried work comes in slices.
WARM_DELAY_S, WARM_SLICE_S, WARM_PAUSE_S = 0.5, 0.002, 0.006

_UNFINISHED = "The project's snapshot was not finished in time, so revert may miss some changes."
_JOBS = "Revert does not cover what background jobs change between commands."
_TOO_WIDE = "Revert does not cover commands in a home folder or in /. Work in a project's folder."

logger = logging.getLogger(__name__)


class Snapshots:
    """One per daemon. Each project in use has a task in `nursery`."""

    def __init__(self, home: Home, nursery: trio.Nursery) -> None:
        self._home, self._nursery = home, nursery
        self._projects: dict[Path, _Project] = {}
        self._recent_writes = deque[Write]()  # They may land after a command has started.
        self._too_wide = {Path("/"), Path(os.path.realpath(os.path.expanduser("~")))}

    def warm(self, place: Place) -> None:
        """Start on a project's first copy, so that its first command need not wait."""
        if place.project not in self._projects and place.project not in self._too_wide:
            self._project(place.project)

    @contextlib.asynccontextmanager
    async def watch(
        self, place: Place, session_id: str, record: Record, has_jobs: Callable[[], bool]
    ) -> AsyncGenerator[None]:
        """Call `record` on leaving, even if cancelled."""
        if place.project in self._too_wide:
            record((), {}, _TOO_WIDE)
            yield
            return
        project = self._project(place.project)
        if not project.commands:
            project.hear(self._recent_writes)
        with project.in_use():
            notes = await project.begin(session_id)
            try:
                yield
            finally:
                notes += [_JOBS] if has_jobs() else []
                # An interrupted command has changed files too. `SCAN_S` bounds the wait.
                with trio.CancelScope(shield=True):
                    record(*await project.end(session_id, notes))

    def tool_wrote(self, session_id: str, changes: Sequence[FileChange]) -> None:
        """Announce writes that are about to be made, so that no command is blamed for them."""
        now_s = time.monotonic()
        writes = [Write(session_id, change, now_s) for change in changes]
        while self._recent_writes and now_s - self._recent_writes[0].at_s > LANDING_S:
            self._recent_writes.popleft()
        self._recent_writes += writes
        for project in self._projects.values():
            if project.commands:
                project.hear(writes)

    def _project(self, root: Path) -> "_Project":
        project = self._projects.get(root)
        if project is None or project.lifetime.cancel_called:
            live = [p for p in self._projects.values() if not p.lifetime.cancel_called]
            if len(live) >= PROJECTS_MAX and (idle := [p for p in live if not p.commands]):
                min(idle, key=lambda p: p.lifetime.deadline).lifetime.cancel()
            self._projects[root] = project = _Project(root, self._home)
            self._nursery.start_soon(self._keep, project, name=f"snapshot:{root}")
        return project

    async def _keep(self, project: "_Project") -> None:
        try:
            with project.lifetime:
                await project.warm_up()
                await trio.sleep_forever()
        finally:
            if self._projects.get(project.root) is project:
                del self._projects[project.root]
            with trio.CancelScope(shield=True):  # It waits for one scan at most.
                await project.close()


class _Project:
    """The tree is used from threads, and the lock gives it to one of them at a time."""

    def __init__(self, root: Path, home: Home) -> None:
        self.root, self._home = root, home
        self.lifetime = trio.CancelScope(deadline=trio.current_time() + IDLE_S)
        self.authorship = Authorship()
        self.commands = 0
        self._heard_s = -math.inf
        self._turn = trio.Lock()
        self._tree: Tree | None = None
        self._failure: str | None = None

    @contextlib.contextmanager
    def in_use(self) -> Generator[None]:
        self.commands += 1
        self.lifetime.deadline = math.inf
        try:
            yield
        finally:
            self.commands -= 1
            if not self.commands:
                self.lifetime.deadline = trio.current_time() + IDLE_S
                if self._failure or (self._tree and self._tree.is_worn):
                    self.lifetime.cancel()  # The next command starts afresh.

    def hear(self, writes: Iterable[Write]) -> None:
        heard_s, inside = self._heard_s, f"{self.root}/"
        for write in writes:
            if write.at_s > heard_s and write.change.path.startswith(inside):
                self.authorship.tool_wrote(write)
                self._heard_s = write.at_s

    async def warm_up(self) -> None:
        await trio.sleep(WARM_DELAY_S)
        while not self._failure and not (self._tree and self._tree.is_explored):
            async with self._turn:
                with self._surviving_failure():
                    await self._explore(WARM_SLICE_S)
            await trio.sleep(WARM_PAUSE_S if self.authorship.is_quiet else WARM_DELAY_S)
        if self._failure and not self.commands:
            self.lifetime.cancel()

    async def begin(self, session_id: str) -> list[str]:
        """Bring the snapshot up to date. Return what the user must be told if that fell short."""
        async with self._turn:
            with self._surviving_failure():
                await self._explore(FIRST_COPY_WAIT_S)
                await self._scan()
            if self._tree and not self._tree.is_current:
                self._failure = "the project could not be scanned in time"
            self.authorship.command_started(session_id)
            return [] if self._tree and self._tree.is_explored else [_UNFINISHED]

    async def end(
        self, session_id: str, notes: list[str]
    ) -> tuple[Sequence[FileChange], Mapping[str, bytes], str | None]:
        async with self._turn:
            with self._surviving_failure():
                await self._scan()
            account = self.authorship.command_ended(session_id)
            changes, contents, tree = (), {}, self._tree
            if tree and account.changes:
                with self._surviving_failure():
                    changes, contents = await trio.to_thread.run_sync(collect, account, tree.vault)
            if self._failure:
                notes = [f"Revert does not cover this command: {self._failure}."]
            elif tree and not tree.is_current:
                notes = [*dict.fromkeys([*notes, _UNFINISHED])]
            left_out = tree.left_out if tree else ()
            return changes, contents, untracked_text(self.root, account.missed, left_out, notes)

    async def close(self) -> None:
        async with self._turn:
            tree, self._tree, self._failure = self._tree, None, "the daemon is stopping"
            if tree:
                await trio.to_thread.run_sync(tree.close)

    async def _explore(self, seconds: float) -> None:
        if self._failure:
            return
        tree = self._tree = self._tree or await trio.to_thread.run_sync(self._open_tree)
        # A copy taken while a command runs could be of a file that it has half written.
        if not tree.is_explored and self.authorship.is_quiet:
            await trio.to_thread.run_sync(tree.explore, _for_at_most(seconds))

    async def _scan(self) -> None:
        if self._tree and not self._failure:
            began_s = time.monotonic()
            found = await trio.to_thread.run_sync(self._tree.scan, _for_at_most(SCAN_S))
            self.authorship.scanned(found, began_s)

    def _open_tree(self) -> Tree:
        home = self._home
        return Tree(self.root, Vault(home.snapshots), Feed.open(), (home.data, home.logs))

    @contextlib.contextmanager
    def _surviving_failure(self) -> Generator[None]:
        try:
            yield
        except Exception as error:  # A command must not fail for want of a snapshot.
            logger.exception("The snapshot of %s failed", self.root)
            self._failure = f"its snapshot failed ({error!r})"


def _for_at_most(seconds: float) -> Callable[[], bool]:
    """Return what a thread asks between folders. It raises if the waiting task is cancelled."""
    deadline_s = time.monotonic() + seconds

    def keep_going() -> bool:
        trio.from_thread.check_cancelled()
        return time.monotonic() < deadline_s

    return keep_going
