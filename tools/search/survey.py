"""Goes through the files that a search covers, and keeps the first few that the model may see.

Protected files are counted whether or not they match. A count of those that match would give
their content away, one guess at a time.
"""

import heapq
import os
import re
import stat
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence

import trio

from ...protocol.codec import JsonObject
from ...protocol.errors import SetupError
from ..contract import Call, ToolError
from ..files.targets import Target, explained
from ..permissions.policy import Access, Policy
from ..permissions.wildcards import matches
from .patterns import Glob
from .ripgrep import run_ripgrep

RESULTS_DEFAULT = 100
RESULTS_MAX = 2_000
SEARCH_TIMEOUT_S = 60
_READING = ("read", "external_directory")

Found = tuple[str, int]
"""A real path, and how many results it holds."""


class Survey:
    """`first` is in the order of the paths, so the same files always give the same answer."""

    def __init__(self, call: Call, root: Target, glob: Glob | None, limit: int) -> None:
        if limit < 1:
            raise ToolError("limit must be 1 or more.")
        self._call, self._root, self._glob = call, root, glob
        self._prefix = os.path.join(root.path, "")
        self._suspect = _protected_names(call.policy)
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
        await search([*options, *narrowing], [self._root.path], take, terminator)
        await trio.to_thread.run_sync(self._confirm)

    def _check_root(self) -> None:
        with explained(self._call, self._root):
            self._root.check_unmoved()
            mode = os.lstat(self._root.path).st_mode
        if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
            raise ToolError(f"{self._root.given} is neither a folder nor a regular file.")
        # If no ordinary name may be read there, then names tell nothing.
        ordinary = "x" if stat.S_ISDIR(mode) else ""
        self._all_suspect = not self._root.may_show(self._call, ordinary)

    def _add(self, batch: Iterable[Found]) -> None:
        self.first = heapq.nsmallest(self.limit, [*self.first, *self._admitted(batch)])

    def _admitted(self, batch: Iterable[Found]) -> Iterator[Found]:
        for path, results in batch:
            below = path[len(self._prefix) :]
            # Judging a path is slow beside searching it, so most wait until they are to be shown.
            is_suspect = self._all_suspect or self._suspect.search(below.lower())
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

    def _confirm(self) -> None:
        """Have the rules themselves pass each file that will be shown, and drop the others."""
        confirmed: list[Found] = []
        room = self.limit
        for path, results in self.first:
            if room <= 0:
                break
            if self._root.may_show(self._call, path[len(self._prefix) :]):
                confirmed.append((path, results))
                room -= results
            else:
                self.protected += 1
                self.files -= 1
                self.results -= results
        self.first = confirmed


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


def _protected_names(policy: Policy) -> re.Pattern[str]:
    """Match the last fixed part of each rule against reading, such as `.pem` or `.ssh`."""
    parts: set[str] = set()
    layer: Policy | None = policy
    while layer:
        for rule in layer.rules:
            if rule.effect != "allow" and any(matches(rule.action, action) for action in _READING):
                parts.update(re.findall(r"[^*?/\\\[\]]+", rule.resource.lower())[-1:])
        layer = layer.parent
    return re.compile("|".join(map(re.escape, sorted(parts))) or "(?!)")
