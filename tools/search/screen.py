"""A quick first look at a path, which tells whether any rule against reading could apply to it.

Judging a path takes many times longer than searching its file. But a rule can match only a path
that holds its fixed text, such as `.pem`, so all other paths need no judging.
"""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence

from ..permissions.policy import Policy
from ..permissions.wildcards import fixed_start, matches, split_at_wildcard
from ..place import Place

_NAME = re.compile(r"[^*?/\\\[\]]+")


class Screen:
    """Rules with no fixed text, such as `*`, are left to the caller."""

    def __init__(self, policy: Policy) -> None:
        patterns = set(_against_reading(policy))
        self._clues = {_folded(c) for pattern in patterns for c in _clues(policy.place, pattern)}

    def suspects(self, paths: Sequence[str]) -> list[str]:
        """Return those of some real paths that the rules must judge."""
        text = _folded("\0".join(paths))
        if not (present := [re.escape(clue) for clue in self._clues if clue in text]):
            return []
        verdicts = map(re.compile("|".join(present)).search, text.split("\0"))
        return list(itertools.compress(paths, verdicts))


def _against_reading(policy: Policy) -> Iterator[str]:
    for rule in policy.rules:
        if rule.effect != "allow" and any(
            matches(rule.action, action) for action in ("read", "external_directory")
        ):
            yield rule.resource
    if policy.parent:
        yield from _against_reading(policy.parent)


def _clues(place: Place, pattern: str) -> list[str]:
    """Return some texts, one of which is in each path that the pattern matches."""
    start = os.path.expandvars(os.path.expanduser(fixed_start(pattern))).replace("\\", "/")
    if (names := _NAME.findall(split_at_wildcard(pattern)[1])) or not start:
        return names[-1:]
    linked = (os.path.realpath(folder / start) for folder in (place.project, place.directory))
    return [os.path.normpath(os.path.join("/", start)), *linked]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
