"""Matching paths against patterns, however either of them is spelt."""

import functools
import os
import re
import unicodedata
from collections.abc import Iterable

from ..place import Place
from .wildcards import any_of, fixed_start, literal, split_at_wildcard

_HOME = re.compile(r"(~|\$HOME|\$\{HOME\})(?=/|\Z)")
_BACKSLASH = re.compile(r"(?<!\[)\\|\\(?!\])")


def below(folder: str | os.PathLike[str], path: str) -> str | None:
    """Return a normal, absolute path relative to a folder that holds it, or else None."""
    start = os.fspath(folder).rstrip("/") + "/"
    return (path[len(start) :] or ".") if (path + "/").startswith(start) else None


class Spellings:
    """The names by which a rule can refer to one absolute path."""

    def __init__(self, place: Place, path: str) -> None:
        folders = str(place.project), str(place.directory)
        self.absolute, self.folded_absolute = path, _folded(path)
        self.relative = _relative(folders, path)
        # On macOS `/users/me/APP/ci` is in the project `/Users/me/app`, though it does not look it.
        self.folded_relative = _relative(map(_folded, folders), self.folded_absolute)


def _relative(folders: Iterable[str], path: str) -> set[str]:
    return {name for folder in folders if (name := below(folder, path))} or {path}


class PathPattern:
    """A rule's pattern, normalised for one place.

    A `cautious` one ignores case and Unicode form, as many file systems do, and also covers
    wherever the links in it lead.
    """

    def __init__(self, place: Place, pattern: str, *, cautious: bool) -> None:
        pattern = _normalised(place, pattern)
        targets = tuple(_through_links(place, pattern, cautious=cautious))
        absolute, relative = ((pattern,), ()) if pattern.startswith("/") else ((), (pattern,))
        self._cautious = cautious
        self._absolute = _compiled(absolute + targets, cautious)
        self._relative = _compiled(relative, cautious)

    def matches(self, path: Spellings) -> bool:
        absolute = path.folded_absolute if self._cautious else path.absolute
        relative = path.folded_relative if self._cautious else path.relative
        return bool(self._absolute.match(absolute) or any(map(self._relative.match, relative)))


def _normalised(place: Place, pattern: str) -> str:
    pattern = _BACKSLASH.sub("/", pattern)
    if home := _HOME.match(pattern):
        pattern = literal(os.path.expanduser("~")) + pattern[home.end() :]
    pattern = os.path.normpath(pattern + "*" if pattern.endswith("/") else pattern)
    if pattern.partition("/")[0] == "..":
        return os.path.normpath(f"{literal(str(place.directory))}/{pattern}")
    return pattern


def _through_links(place: Place, pattern: str, *, cautious: bool) -> set[str]:
    """Return the pattern with the links in its fixed part followed, if there are any."""
    fixed, wild = split_at_wildcard(pattern)
    if wild:
        fixed = fixed[: fixed.rfind("/") + 1]
    if not fixed or "\0" in fixed:
        return set()
    rest = pattern[len(fixed) :]
    starts = {
        os.path.normpath(os.path.join(folder, fixed_start(fixed)))
        for folder in (place.project, place.directory)
    }
    return {
        os.path.normpath(os.path.join(literal(real), rest))
        for start in starts
        # The agent can make links in the project, so those must never widen an allow.
        if cautious or not below(place.project, start)
        if (real := os.path.realpath(start)) != start
    }


@functools.lru_cache(maxsize=4096)
def _compiled(patterns: tuple[str, ...], fold: bool) -> re.Pattern[str]:
    """`**/` also stands for no folder at all, and `folder/*` also covers the folder itself."""
    forms = {*patterns}
    forms |= {form.replace("/**/", "/") for form in forms}
    forms |= {form.removeprefix("**/") for form in forms}
    forms |= {re.sub(r"/\*+\Z", "", form) for form in forms}
    return any_of(tuple(sorted(map(_folded, forms) if fold else forms)))


def _folded(text: str) -> str:
    """Spell alike what macOS takes for one file. It shows its data volume in two places."""
    return unicodedata.normalize("NFC", text).casefold().removeprefix("/system/volumes/data")
