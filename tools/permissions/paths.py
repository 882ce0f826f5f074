"""From a path as the model spelt it to the real file, and the accesses that touching it needs."""

import os
from pathlib import Path
from typing import Literal

from ...protocol.codec import JsonObject
from ..contract import ToolError
from ..place import Place
from .locations import below
from .policy import Access, Policy
from .wildcards import literal

PATH_CHARACTERS_MAX = 4096


def resolve(place: Place, given: str) -> Path:
    """Return the real path, whether or not anything is there yet."""
    return Path(_real(_absolute(place, given)))


def path_accesses(
    place: Place, action: Literal["read", "edit"], given: str, metadata: JsonObject | None = None
) -> tuple[Path, tuple[Access, ...]]:
    """Return the real path, and what to authorise. Both it and the given spelling are judged."""
    paths = _spellings(place, given)
    resources = tuple(below(place.directory, path) or path for path in paths)
    access = Access(action, resources, tuple(map(literal, paths)), metadata)
    leaving = [path for path in paths if action == "edit" or not _is_saved_output(place, path)]
    return Path(paths[0]), (*_outside_accesses(place, leaving), access)


def folder_accesses(place: Place, given: str) -> tuple[Path, tuple[Access, ...]]:
    """Return the real path of a folder to run a command in, and what to authorise."""
    paths = _spellings(place, given)
    return Path(paths[0]), _outside_accesses(place, paths)


def readable(policy: Policy, path: str | Path, *, within: Path | None = None) -> bool:
    """Return whether a file may be read with no ask.

    `within` is the real path of a search's root, once authorised. A file there is not held back
    just for being outside the project.
    """
    try:
        real, (*outside, read) = path_accesses(policy.place, "read", str(path))
    except ToolError:
        return False
    enough = ("allow", "ask") if within and below(within, str(real)) else ("allow",)
    return policy.judge(read) == "allow" and all(policy.judge(step) in enough for step in outside)


def _absolute(place: Place, given: str) -> str:
    if "\0" in given:
        raise ToolError("A path cannot hold a NUL character.")
    if len(given) > PATH_CHARACTERS_MAX:
        raise ToolError(f"A path can have at most {PATH_CHARACTERS_MAX} characters.")
    if given.partition("/")[0] == "~":
        given = os.path.expanduser(given)
    # POSIX lets a path begin with exactly two slashes, and `normpath` would keep them.
    return "/" + os.path.join(place.directory, given).lstrip("/")


def _real(path: str) -> str:
    real = os.path.realpath(path)
    # At a loop `realpath` stops following links, so `loop/../link` would pass for a real path.
    if real != path and os.path.realpath(real) != real:
        raise ToolError(f"{path} goes through a loop of links. Name the file directly.")
    return real


def _spellings(place: Place, given: str) -> list[str]:
    """Return the real path, and then the given one if links make it differ."""
    absolute = _absolute(place, given)
    real, spelt = _real(absolute), os.path.normpath(absolute)
    if spelt != real and not below(place.project, spelt):
        spelt = _from_project(place, spelt)
    return [real] if spelt == real else [real, spelt]


def _from_project(place: Place, path: str) -> str:
    """Respell a path that enters the project by a link, as all of `/tmp` does on macOS."""
    for folder in reversed((Path(path), *Path(path).parents)):
        if os.path.isdir(folder) and below(place.project, real := os.path.realpath(folder)):
            return os.path.normpath(os.path.join(real, os.path.relpath(path, folder)))
    return path


def _is_saved_output(place: Place, path: str) -> bool:
    """Such a file has a random name, which only its own session is told. Listing them asks."""
    name = below(place.home.tool_output, path)
    return name is not None and name.count("/") == 1


def _outside_accesses(place: Place, paths: list[str]) -> tuple[Access, ...]:
    areas = dict(_area(path) for path in paths if not below(place.project, path))
    return (Access("external_directory", tuple(areas), tuple(areas.values())),) if areas else ()


def _area(path: str) -> tuple[str, str]:
    """Return the resource and the saved pattern for going to a path outside the project."""
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    if folder != path and below(folder, os.path.expanduser("~")):
        # "Always" for one file in the home folder or `/` must not open all that is below them.
        return path, literal(path)
    return os.path.join(folder, "*"), os.path.join(literal(folder), "*")
