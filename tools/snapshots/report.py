"""From what a command changed to what its session records, and what the user is told."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ...protocol.text import well_formed
from ...protocol.values import FileChange
from .authorship import Account
from .copies import Gap
from .vault import Vault

RECORDED_FILES_MAX = 20_000
RECORDED_BYTES_MAX = 64 << 20
_NAMES_SHOWN = 5


def collect(account: Account, vault: Vault) -> tuple[list[FileChange], dict[str, bytes]]:
    """Read the versions of as many changes as may be recorded. The rest become `missed`."""
    changes: list[FileChange] = []
    contents: dict[str, bytes] = {}
    size = 0
    existed: dict[str, bool] = {}
    for change in account.changes:
        existed.setdefault(change.path, change.before is not None)
    # What was overwritten or deleted goes first: a new file is easily removed by hand.
    for change in sorted(account.changes, key=lambda change: not existed[change.path]):
        if size >= RECORDED_BYTES_MAX or len(changes) >= RECORDED_FILES_MAX:
            account.missed[change.path] = Gap.BUDGET
            continue
        changes.append(change)
        for version in (change.before, change.after):
            # A version with no copy came from a file tool, which has stored it.
            if version and version.blob in account.copies and version.blob not in contents:
                _, contents[version.blob] = vault.get(account.copies[version.blob])
                size += len(contents[version.blob])
    return changes, contents


def untracked_text(
    project: Path, missed: Mapping[str, Gap], left_out: Collection[str], notes: Sequence[str]
) -> str | None:
    sentences = list(notes)
    if left_out:
        sentences.append(
            f"Revert does not cover folders that are too large or unreadable: "
            f"{_some(left_out, project)}. Add what is generated to .gitignore."
        )
    for gap in Gap if missed else ():
        if paths := [path for path, reason in missed.items() if reason is gap]:
            sentences.append(
                f"Revert cannot undo changes to {_some(paths, project)} ({gap.value})."
            )
    return " ".join(sentences) or None


def _some(paths: Collection[str], project: Path) -> str:
    shallowest = sorted(paths, key=lambda path: (path.count(os.sep), path))[:_NAMES_SHOWN]
    names = ", ".join(path.removeprefix(f"{project}/") for path in shallowest)
    more = len(paths) - len(shallowest)
    return well_formed(names) + (f" and {more:,} more" if more else "")
