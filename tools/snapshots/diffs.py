"""Changes as people read them."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import attrs

from ...protocol.values import FileChange, FileDiff
from ..files.diffs import file_diff
from .plan import Conflict, Contents, undo

PATCH_CHARACTERS_MAX = 4 << 20


def net_changes(
    histories: Mapping[str, Sequence[FileChange]], contents: Contents
) -> list[FileChange]:
    """Return one change for each path, without others' edits in between where those come apart."""
    changes: list[FileChange] = []
    for path, history in sorted(histories.items()):
        before, after = history[0].before, history[-1].after
        with contextlib.suppress(Conflict):
            before = undo(history, after, contents)
        if before != after:
            changes.append(FileChange(path, before, after))
    return changes


def describe(
    changes: Iterable[FileChange], contents: Contents, project: Path
) -> tuple[FileDiff, ...]:
    """Once the patches fill their limit, the rest have line counts alone."""
    diffs: list[FileDiff] = []
    room = PATCH_CHARACTERS_MAX
    for change in changes:
        path = change.path.removeprefix(f"{project}/")
        try:
            before, after = (v and contents.of(v) for v in (change.before, change.after))
        except Conflict:
            diffs.append(FileDiff(path, "modified", 0, 0, ""))
            continue
        diff = file_diff(path, before, after)
        if len(diff.patch) > room:
            diff = attrs.evolve(diff, patch="")
        room -= len(diff.patch)
        diffs.append(diff)
    return tuple(diffs)
