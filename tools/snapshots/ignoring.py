"""Which paths are not worth undoing: those that git would ignore, in a repository or not."""

import contextlib
import os
from typing import TYPE_CHECKING, NamedTuple

from ..files.writing import open_regular

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILE = ".gitignore"
_IGNORED_BY_DEFAULT = frozenset({"node_modules", "__pycache__", ".venv", ".DS_Store"})
_VERSION_CONTROL = frozenset({".git", ".hg", ".jj", ".svn"})
_IGNORE_FILE_BYTES_MAX = 1 << 18


class IgnoreFile(NamedTuple):
    folder: str
    patterns: "GitIgnoreSpec"


Rules = tuple[IgnoreFile, ...]
"""The files that bear on a folder, nearest first."""


def is_version_control(name: str) -> bool:
    return name.lower() in _VERSION_CONTROL


def read_rules(folder: str, name: str = IGNORE_FILE) -> Rules:
    try:
        with open_regular(os.path.join(folder, name)) as file:
            text = file.read(_IGNORE_FILE_BYTES_MAX).decode("utf-8-sig", "surrogateescape")
    except OSError:
        return ()
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    if not lines:
        return ()
    from pathspec import GitIgnoreSpec
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    patterns: list[GitIgnoreSpecPattern] = []
    for line in lines:
        with contextlib.suppress(Exception):  # As in git, a malformed pattern matches nothing.
            patterns.append(GitIgnoreSpecPattern(line))
    return (IgnoreFile(folder, GitIgnoreSpec(patterns)),)


def is_ignored(rules: Rules, path: str, *, is_folder: bool = False) -> bool:
    for folder, patterns in rules:
        relative = path[len(folder) + 1 :] + ("/" if is_folder else "")
        if (verdict := patterns.check_file(relative).include) is not None:
            return verdict
    return os.path.basename(path) in _IGNORED_BY_DEFAULT
