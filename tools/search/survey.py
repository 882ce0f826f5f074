"""The files that a search covers, and which of them the model may see."""

import functools
import os
import stat
from collections.abc import Callable, Sequence

import trio

from ...protocol.codec import JsonObject
from ...protocol.errors import SetupError
from ..contract import Call, ToolError
from ..files.targets import Target, explained
from ..permissions.policy import Access
from .patterns import Glob
from .ripgrep import run_ripgrep
from .screen import Screen

RESULTS_DEFAULT = 100
RESULTS_MAX = 2_000
SEARCH_TIMEOUT_S = 60
_UNMENTIONED_NAME = "\x01" * 20  # Only a rule that covers a whole folder matches it.


class Survey:
    """`protected` and `shown` take real paths, as ripgrep gives them, and block."""

    def __init__(self, call: Call, root: Target, glob: Glob | None, limit: int) -> None:
        if limit < 1:
            raise ToolError("limit must be 1 or more.")
        self._call, self._root, self._glob = call, root, glob
        self._prefix = os.path.join(root.path, "")
        self._screen: Screen | None = None
        self.limit = min(limit, RESULTS_MAX)

    async def begin(self, action: str, pattern: str, metadata: JsonObject) -> None:
        """Ask for the search and for leaving the project, but never for a protected file."""
        *outside, _ = self._root.accesses
        await self._call.host.authorise(*outside, Access(action, (pattern,), ("*",), metadata))
        await trio.to_thread.run_sync(self._inspect_root)

    async def run(self, options: Sequence[str], take: Callable[[list[str]], None]) -> str | None:
        """Call `take`, in a thread, with batches of ripgrep's output as split at each NUL.

        Return the cause if the search fails.
        """

        hand_over = functools.partial(trio.to_thread.run_sync, take)
        options = [*options, *(self._glob.ripgrep_options if self._glob else ())]
        if not self._call.place.is_git:  # In a repository, git's own reach is the right one.
            options.append("--no-require-git")
        try:
            with trio.move_on_after(SEARCH_TIMEOUT_S):
                return await run_ripgrep(options, self._root.path, hand_over)
        except (SetupError, OSError) as error:
            return str(error)
        return f"It took over {SEARCH_TIMEOUT_S} s. Search a smaller folder."

    def protected(self, paths: Sequence[str]) -> set[str]:
        suspects = self._screen.suspects(paths) if self._screen else paths
        return {
            path
            for path in filter(self._is_wanted, suspects)
            if not self._root.may_show(self._call, path[len(self._prefix) :])
        }

    def shown(self, paths: Sequence[str]) -> tuple[list[str], int]:
        """Return those that are wanted and may be read, and how many may not."""
        protected = self.protected(paths)
        return [p for p in paths if p not in protected and self._is_wanted(p)], len(protected)

    def _is_wanted(self, path: str) -> bool:
        below = path[len(self._prefix) :] or os.path.basename(path)
        return self._glob is None or self._glob.matches(below)

    def _inspect_root(self) -> None:
        root = self._root
        with explained(self._call, root):
            root.check_unmoved()
            mode = os.lstat(root.path).st_mode
        if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
            raise ToolError(f"{root.given} is neither a folder nor a regular file.")
        # A real path tells nothing if rules may name a link to it, or hide the whole folder.
        is_plain_folder = stat.S_ISDIR(mode) and root.spelt == root.path
        if is_plain_folder and root.may_show(self._call, _UNMENTIONED_NAME):
            self._screen = Screen(self._call.policy)


def search_failed(cause: str) -> ToolError:
    return ToolError(f"The search failed. {cause}")
