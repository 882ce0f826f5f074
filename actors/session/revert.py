"""Staging a revert, taking it back, and showing what a session has changed.

The log always leads to the files' old bytes. A stage is committed, with all that it will overwrite,
before its first write; a clear is committed after its last. Either can be run again after a crash.
"""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import attrs

from ...protocol import events as e
from ...protocol.errors import ConflictError
from ...protocol.params import StageRevert
from ...protocol.values import FileChange, FileDiff, RevertConflict, RevertState, SessionInfo
from ...store import changes, queries
from ...store.sqlite import Connection
from ...tools.snapshots.diffs import describe, net_changes
from ...tools.snapshots.plan import Contents, histories
from ...tools.snapshots.restore import Rehearsal, carry_out
from .journal import Journal

if TYPE_CHECKING:
    from ..kernel import Kernel

_CONFLICTS_NAMED = 10


class _Writes(NamedTuple):
    changes: Sequence[FileChange]
    contents: Mapping[str, bytes]


async def stage(journal: Journal, kernel: "Kernel", params: StageRevert) -> RevertState:
    """Undo what came after a message, in place of any revert that is staged already."""
    info = journal.state.info
    await journal.flush()
    recorded = await kernel.store.read(
        lambda db: changes.recorded(db, info.id, params.message_id, inclusive=params.inclusive)
    )
    recorded = recorded if params.files else []
    paths = {change.path for event in recorded for change in event.changes}
    async with kernel.file_locks.holding(paths | {write.path for write in _staged_writes(info)}):
        clearing, staging, state = await kernel.store.read(
            lambda db: _plan_stage(db, info, params, recorded)
        )
        if params.preview:
            return state
        if info.revert:
            await _clear(journal, kernel, clearing)
        journal.keep(staging.contents)
        journal.record(e.RevertStaged(state))
        await journal.flush()
        if failures := await _write(journal, kernel, staging):
            state = _without(state, failures, _project(info))
            journal.record(e.RevertStaged(state))
            await journal.flush()
        return state


async def clear(journal: Journal, kernel: "Kernel") -> None:
    """Put back what a staged revert overwrote. Edits made since are merged, or it is refused."""
    info = journal.state.info
    if info.revert:
        async with kernel.file_locks.holding(write.path for write in info.revert.writes):
            clearing = await kernel.store.read(
                lambda db: _plan_clear(Rehearsal(_contents(db)), info)
            )
            await _clear(journal, kernel, clearing)


async def diff(kernel: "Kernel", session_id: str) -> tuple[FileDiff, ...]:
    def read(db: Connection) -> tuple[FileDiff, ...]:
        info, contents = queries.state(db, session_id).info, _contents(db)
        by_path = _histories(changes.recorded(db, session_id))
        for write in _staged_writes(info):
            by_path.setdefault(write.path, []).append(write)
        return describe(net_changes(by_path, contents), contents, _project(info))

    return await kernel.store.read(read)


async def _clear(journal: Journal, kernel: "Kernel", clearing: _Writes) -> None:
    if failures := await _write(journal, kernel, clearing):
        raise _cannot_clear(failures, "Put that right and try again")
    journal.record(e.RevertCleared())
    await journal.flush()


async def _write(journal: Journal, kernel: "Kernel", writes: _Writes) -> list[RevertConflict]:
    info = journal.state.info
    kernel.snapshots.tool_wrote(info.id, writes.changes)
    folders = _project(info), Path(info.location.directory)
    return await kernel.runtime.blocking(functools.partial(carry_out, *writes, *folders))


def _plan_stage(
    db: Connection, info: SessionInfo, params: StageRevert, recorded: Sequence[e.FilesChanged]
) -> tuple[_Writes, _Writes, RevertState]:
    """Return the writes that clear an earlier stage, those that follow them, and the new state."""
    rehearsal = Rehearsal(_contents(db))
    clearing = _plan_clear(rehearsal, info)
    writes, conflicts = rehearsal.undo(_histories(recorded))
    files = describe(writes, rehearsal.contents, _project(info))
    state = RevertState(
        params.message_id,
        params.inclusive,
        diff="".join(file.patch for file in files),
        files=files,
        conflicts=tuple(conflicts),
        writes=tuple(writes),
        untracked=tuple(dict.fromkeys(event.untracked for event in recorded if event.untracked)),
    )
    return clearing, _with_contents(writes, rehearsal.contents), state


def _plan_clear(rehearsal: Rehearsal, info: SessionInfo) -> _Writes:
    writes, conflicts = rehearsal.undo({w.path: [w] for w in _staged_writes(info)}, refill=True)
    if conflicts:
        raise _cannot_clear(conflicts, "Nothing was changed. Move your version aside and try again")
    return _with_contents(writes, rehearsal.contents)


def _cannot_clear(conflicts: Sequence[RevertConflict], advice: str) -> ConflictError:
    named = "; ".join(f"{c.path}: {c.reason}" for c in conflicts[:_CONFLICTS_NAMED])
    return ConflictError(
        f"The staged revert cannot be taken back. {named}. {advice}, or commit the revert.",
        paths=[conflict.path for conflict in conflicts],
    )


def _without(state: RevertState, failures: Sequence[RevertConflict], project: Path) -> RevertState:
    """Turn the writes that failed into conflicts."""
    failed = {failure.path for failure in failures}
    files = tuple(file for file in state.files if str(project / file.path) not in failed)
    return attrs.evolve(
        state,
        diff="".join(file.patch for file in files),
        files=files,
        conflicts=(*state.conflicts, *failures),
        writes=tuple(write for write in state.writes if write.path not in failed),
    )


def _histories(recorded: Sequence[e.FilesChanged]) -> dict[str, list[FileChange]]:
    return histories((event.message_id, change) for event in recorded for change in event.changes)


def _contents(db: Connection) -> Contents:
    return Contents(functools.partial(changes.content, db))


def _with_contents(writes: Sequence[FileChange], contents: Contents) -> _Writes:
    versions = (version for write in writes for version in (write.before, write.after) if version)
    return _Writes(writes, {version.blob: contents.of(version) for version in versions})


def _staged_writes(info: SessionInfo) -> Sequence[FileChange]:
    return info.revert.writes if info.revert else ()


def _project(info: SessionInfo) -> Path:
    """The disk is not asked, since the change to undo may be that the folder was deleted."""
    directory = Path(info.location.directory)
    return directory.parents[len(Path(info.subpath).parts) - 1] if info.subpath else directory
