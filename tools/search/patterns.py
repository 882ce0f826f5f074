"""Glob patterns for paths below a folder.

They are matched here, because a glob that is given to ripgrep overrides the ignore files: `**/*`
would list all of node_modules.
"""

import fnmatch
import re
from collections.abc import Callable

from ..contract import ToolError

_ALTERNATIVES_MAX = 256
_PATTERN_CHARS_MAX = 1_000
_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_PLAIN_NAME = re.compile(r"[\w.*?-]+", re.ASCII)

_Segment = Callable[[str], object] | None
"""Matches one name. None is `**`, which matches any number of them."""


class Glob:
    """A pattern without a slash matches a file's name at any depth. A leading `!` inverts it."""

    def __init__(self, pattern: str) -> None:
        self._is_inverted = pattern.startswith("!")
        self._alternatives = _expanded(pattern.removeprefix("!"))
        self._segments = [_segments(alternative) for alternative in self._alternatives]

    def matches(self, path: str) -> bool:
        names = path.split("/")
        for segments in self._segments:
            if _match(segments, names):
                return not self._is_inverted
        return self._is_inverted

    @property
    def ripgrep_options(self) -> list[str]:
        """Spare ripgrep the files that cannot match. A file type, unlike a glob, only narrows."""
        names = [alternative.rpartition("/")[2] for alternative in self._alternatives]
        if self._is_inverted or not all(_PLAIN_NAME.fullmatch(name) for name in names):
            return []
        return [*(f"--type-add=wanted:{name}" for name in names), "--type=wanted"]


def split_folder(pattern: str) -> tuple[str, str]:
    """Split off the leading folders that hold no wildcard: `src/*.py` gives `src/` and `/*.py`."""
    literal = re.split(r"[*?\[{\\]|^!", pattern, maxsplit=1)[0]
    cut = literal.rfind("/") + 1
    return (pattern[:cut], pattern[cut - 1 :]) if cut else ("", pattern)


def _expanded(pattern: str) -> list[str]:
    if len(pattern) > _PATTERN_CHARS_MAX:
        raise ToolError(f"The glob is over the limit of {_PATTERN_CHARS_MAX} characters.")
    done: list[str] = []
    pending = [pattern]
    while pending:
        text = pending.pop()
        if braces := _BRACES.search(text):
            start, end = braces.span()
            pending += (text[:start] + choice + text[end:] for choice in braces[1].split(","))
        else:
            done.append(text)
        if len(done) + len(pending) > _ALTERNATIVES_MAX:
            raise ToolError(f"The glob has over {_ALTERNATIVES_MAX} alternatives. Use wildcards.")
    return done


def _segments(pattern: str) -> list[_Segment]:
    if "/" not in pattern.rstrip("/"):
        pattern = f"**/{pattern}"
    if pattern.endswith("/"):
        pattern += "**"
    names = [name for name in pattern.split("/") if name not in ("", ".")]
    if names[-1:] == ["**"]:
        names.append("*")
    return [None if name == "**" else _name_matcher(name) for name in names]


def _name_matcher(name: str) -> _Segment:
    """Brackets also stand for themselves, as in the `[id].tsx` of web frameworks."""
    as_written = fnmatch.translate(name.replace("[", "[[]"))
    # fnmatch has no escapes, but a class of one character does the same.
    name = re.sub(r"\\(.)", lambda m: f"[{m[1]}]" if m[1] in "*?[" else m[1], name)
    return re.compile(f"{fnmatch.translate(name.replace('[^', '[!'))}|{as_written}").match


def _match(segments: list[_Segment], names: list[str]) -> bool:
    """Only the latest `**` is ever stretched, so no pattern takes exponential time."""
    if len(segments) == 2 and segments[0] is None and segments[1]:
        return bool(segments[1](names[-1]))  # The usual kind, such as `*.py`.
    segment = name = 0
    retry: tuple[int, int] | None = None
    while name < len(names):
        if segment < len(segments):
            if (matcher := segments[segment]) is None:
                segment += 1
                retry = segment, name
                continue
            if matcher(names[name]):
                segment, name = segment + 1, name + 1
                continue
        if retry is None:
            return False
        segment, name = retry = retry[0], retry[1] + 1
    return segment == len(segments)
