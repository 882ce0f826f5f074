"""What undoing some changes would leave in a file. Pure: contents come from a function."""

import itertools
import stat
from collections.abc import Callable, Iterable, Sequence

from ...protocol.ids import content_hash
from ...protocol.values import FileChange, FileVersion
from .merge import merge

Version = FileVersion | None


class Conflict(Exception):
    """A file cannot be restored without a guess. The message says why."""


class Contents:
    """Bytes by hash: those that were added here, and else those that `load` finds."""

    def __init__(self, load: Callable[[str], bytes | None]) -> None:
        self._load = load
        self._added: dict[str, bytes] = {}

    def add(self, content: bytes) -> str:
        self._added[blob := content_hash(content)] = content
        return blob

    def of(self, version: FileVersion) -> bytes:
        content = self._added.get(version.blob)
        if content is None and (content := self._load(version.blob)) is None:
            raise Conflict("a saved version of it is gone")
        return content


def histories(log: Iterable[tuple[str, FileChange]]) -> dict[str, list[FileChange]]:
    """Sort changes, each with its message's id, by path and then in the order they were made."""
    by_path: dict[str, list[FileChange]] = {}
    for _, entries in itertools.groupby(log, key=lambda entry: entry[0]):
        in_message: dict[str, list[FileChange]] = {}
        for _, change in entries:
            _insert(in_message.setdefault(change.path, []), change)
        for path, history in in_message.items():
            by_path.setdefault(path, []).extend(history)
    return by_path


def _insert(history: list[FileChange], change: FileChange) -> None:
    """A command is recorded when it ends, which may be after an edit that built on its work."""
    if history and history[-1].after != change.before:
        for index, later in enumerate(history):
            follows_on = index > 0 and history[index - 1].after == later.before
            if later.before == change.after and not follows_on:
                history.insert(index, change)
                return
    history.append(change)


def undo(history: Sequence[FileChange], current: Version, contents: Contents) -> Version:
    """Take one path's changes out of its current version, and keep what anybody else did."""
    result = current
    for versions in reversed(_unbroken_runs(history)):
        first, last = versions[0], versions[-1]
        if first == last:
            continue
        # It may be at any of them: a change is recorded first, and a crash can stop it landing.
        result = first if result in versions else _merge_versions(last, result, first, contents)
    if result != current and any(change.contested for change in history):
        raise Conflict("it changed while another session was at work too, so its author is unknown")
    return result


def _unbroken_runs(history: Sequence[FileChange]) -> list[list[Version]]:
    """Split a history wherever someone else changed the file, and list each part's versions."""
    runs: list[list[Version]] = []
    for change in history:
        if not runs or runs[-1][-1] != change.before:
            runs.append([change.before])
        runs[-1].append(change.after)
    return runs


def _merge_versions(base: Version, ours: Version, theirs: Version, contents: Contents) -> Version:
    """`ours` is on disk, and differs from both of the others."""
    if ours is None:
        raise Conflict("someone else has deleted it")
    if base is None:
        raise Conflict("someone else has made a new file of that name")
    if theirs is None:
        raise Conflict("someone else has changed it, and undoing would delete their work")
    if not all(stat.S_ISREG(version.mode) for version in (base, ours, theirs)):
        raise Conflict("someone else has changed it, and a link cannot be merged")
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if theirs.blob in (base.blob, ours.blob):
        return FileVersion(ours.blob, mode)
    if ours.blob == base.blob:
        return FileVersion(theirs.blob, mode)
    merged = merge(contents.of(base), contents.of(ours), contents.of(theirs))
    if merged is None:
        raise Conflict("someone else has changed it in a way that cannot be merged")
    return FileVersion(contents.add(merged), mode)
