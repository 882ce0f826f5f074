"""Goes through the files that a search covers, and keeps the first few that the model may see.

Protected files are counted whether or not they match. A count of those that match would give
their content away, one guess at a time.
"""

import heapq
import os
import stat
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence

import trio

from ...protocol.codec import JsonObject
from ...protocol.errors import SetupError
from ..contract import Call, ToolError
from ..files.targets import Target, explained
from ..permissions.policy import Access
from .patterns import Glob
from .ripgrep import run_ripgrep
from .screen import screen

RESULTS_DEFAULT = 100
RESULTS_MAX = 2_000
SEARCH_TIMEOUT_S = 60
_UNMENTIONED_NAME = "\x01" * 20  # Only a rule that covers a whole folder matches it.

Found = tuple[str, int]
"""A real path, and how many results it holds."""


class Survey:
    """`first` is in the order of the paths, so the same files always give the same answer."""

    def __init__(self, call: Call, root: Target, glob: Glob | None, limit: int) -> None:
        if limit < 1:
            raise ToolError("limit must be 1 or more.")
        self._call, self._root, self._glob = call, root, glob
        self._prefix = os.path.join(root.path, "")
        self._suspect = screen(call.policy)
        self._all_suspect = False
        self.limit = min(limit, RESULTS_MAX)
        self.first: list[Found] = []
        self.files = self.results = self.protected = 0

    async def authorise(self, action: str, pattern: str, metadata: JsonObject) -> None:
        """Ask for the search and for leaving the project, but never for a protected file."""
        *outside, _ = self._root.accesses
        await self._call.host.authorise(*outside, Access(action, (pattern,), ("*",), metadata))

    async def run(
        self, options: Sequence[str], parse: Callable[[str], Iterable[Found]], terminator: bytes
    ) -> None:
        async def take(batch: str) -> None:
            await trio.to_thread.run_sync(self._add, parse(batch))

        await trio.to_thread.run_sync(self._check_root)
        narrowing = self._glob.ripgrep_options if self._glob else []
        if not self._call.place.is_git:  # In a repository, git's own reach is the right one.
            narrowing.append("--no-require-git")
        await search([*options, *narrowing], [self._root.path], take, terminator)

    def _check_root(self) -> None:
        with explained(self._call, self._root):
            self._root.check_unmoved()
            mode = os.lstat(self._root.path).st_mode
        if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
            raise ToolError(f"{self._root.given} is neither a folder nor a regular file.")
        below = _UNMENTIONED_NAME if stat.S_ISDIR(mode) else ""
        is_linked = self._root.spelt != self._root.path  # Rules may name the link.
        self._all_suspect = is_linked or not self._root.may_show(self._call, below)

    def _add(self, batch: Iterable[Found]) -> None:
        self.first = heapq.nsmallest(self.limit, [*self.first, *self._admitted(batch)])

    def _admitted(self, batch: Iterable[Found]) -> Iterator[Found]:
        for path, results in batch:
            below = path[len(self._prefix) :]
            is_suspect = self._all_suspect or self._suspect(path)
            if not (results or is_suspect):
                continue
            if self._glob and not self._glob.matches(below or os.path.basename(path)):
                continue
            if is_suspect and not self._root.may_show(self._call, below):
                self.protected += 1
            elif results:
                self.files += 1
                self.results += results
                yield path, results


async def search(
    options: Sequence[str],
    paths: Sequence[str],
    take: Callable[[str], Awaitable[None]],
    terminator: bytes,
) -> None:
    """Run ripgrep for the model, which is told the cause of any failure."""
    complaint = f"It took over {SEARCH_TIMEOUT_S} s. Search a smaller folder."
    try:
        with trio.move_on_after(SEARCH_TIMEOUT_S):
            complaint = await run_ripgrep(options, paths, take, terminator)
    except (SetupError, OSError) as error:
        complaint = str(error)
    if complaint:
        raise ToolError(f"The search failed. {complaint}")
