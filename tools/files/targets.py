"""The path that a call names: where it leads, who may touch it, and why it cannot be used."""

import contextlib
import difflib
import itertools
import os
from collections.abc import Generator
from pathlib import Path
from typing import Literal, NamedTuple

from ...protocol.text import well_formed
from ..contract import Call, ToolError
from ..permissions.paths import path_accesses, readable
from ..permissions.policy import Access

_NEIGHBOURS_MAX = 5_000


class Target(NamedTuple):
    """`path` is real. `spelt` is absolute, but still goes through any links that were given."""

    given: str
    path: str
    spelt: str
    accesses: tuple[Access, ...]

    @classmethod
    def of(cls, call: Call, action: Literal["read", "edit"], given: str) -> "Target":
        if not given:
            raise ToolError("The path is empty.")
        path, accesses = path_accesses(call.place, action, given)
        spelt = os.path.join(call.place.directory, accesses[-1].resources[-1])
        return cls(given, str(path), os.path.normpath(spelt), accesses)

    def check_unmoved(self) -> None:
        """Refuse a path whose folder has become a link since it was judged, as during an ask."""
        folder = os.path.dirname(self.path)
        if os.path.realpath(folder) != folder:
            raise ToolError(f"{self.given} leads somewhere else than a moment ago. Try again.")

    def may_show(self, call: Call, below: str = "") -> bool:
        """Whether, once this target is authorised, the model may read it or a path below it."""
        paths = (os.path.join(path, below) for path in {self.path, self.spelt})
        return all(readable(call.policy, path, within=Path(self.path)) for path in paths)


def short_name(call: Call, path: str) -> str:
    """Name a real path from the session's directory, if it is inside."""
    return well_formed(path.removeprefix(f"{call.place.directory}/"))


def not_found(call: Call, target: Target) -> ToolError:
    """Blocking. Suggest the names nearest to the first part of the path that is missing."""
    missing = Path(target.path)
    while not os.path.lexists(missing.parent):
        missing = missing.parent
    paths: dict[str, str] = {}
    with contextlib.suppress(OSError), os.scandir(missing.parent) as entries:
        for entry in itertools.islice(entries, _NEIGHBOURS_MAX):
            paths[entry.name.casefold()] = entry.path
    close = difflib.get_close_matches(missing.name.casefold()[:255], paths, cutoff=0.7)
    near = [paths[name] for name in close if readable(call.policy, paths[name])]
    hint = " or ".join(short_name(call, path) for path in near)
    advice = f"Did you mean {hint}?" if near else "Check the path, or find the file with glob."
    return ToolError(f"{target.given} does not exist. {advice}")


@contextlib.contextmanager
def explained(call: Call, target: Target) -> Generator[None]:
    """Turn what the system says about a target into a cause for the model."""
    try:
        yield
    except FileNotFoundError:
        raise not_found(call, target) from None
    except OSError as error:
        raise ToolError(f"{target.given}: {error.strerror}.") from None
