"""The one path from an editing call to the disk: authorise, lock, plan, record, write."""

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import attrs
import trio

from ...protocol.codec import JsonObject
from ...protocol.values import FileChange, FileDiff
from ..contract import Call, ToolError
from ..output import shorten
from ..permissions.policy import Access
from .draft import Draft, Proposal
from .targets import Target, short_name
from .tracker import Sighting, sighting
from .writing import apply_changes

T = TypeVar("T")

_ASKED_DIFF_BYTES_MAX = 1 << 20
_REPORTED_DIFF_BYTES_MAX = 64 << 10


async def change_files(
    call: Call, targets: Sequence[Target], plan: Callable[[Draft], T]
) -> tuple[T, JsonObject]:
    """Make the changes that `plan` drafts, and return its result and what clients are told.

    `plan` runs in a thread, twice if the user is asked.
    A cancelled call has changed nothing, or everything that it recorded.
    """

    def drafted(approved: list[FileDiff] | None = None) -> tuple[T, Draft, Proposal]:
        outcome, proposal = plan(draft := Draft(call)), draft.proposal()
        if approved is not None and _changed_lines(approved) != _changed_lines(proposal.diffs):
            raise ToolError(
                "A file changed while the user was deciding, so this is no longer the change that "
                "they approved. Nothing was written. Read the file again, then retry."
            )
        return outcome, draft, proposal

    approved = await _authorise(call, targets, lambda: drafted()[2].diffs)
    for target in targets:
        call.host.visit(Path(target.path))
    async with call.files.locks.holding(target.path for target in targets):
        outcome, draft, proposal = await trio.to_thread.run_sync(drafted, approved)
        await trio.lowlevel.checkpoint_if_cancelled()
        seen: Sighting = {}
        # The record and the disk must agree, so neither step may be cancelled alone.
        # Both wait on nothing but the disk.
        with trio.CancelScope(shield=True):
            seen = await _commit(call, draft, proposal)
        call.files.follow(proposal.changes)
        call.files.saw(seen)
    return outcome, {"files": _reported(proposal.diffs), "seen": seen}


def _reported(diffs: Sequence[FileDiff]) -> list[JsonObject]:
    """Give diffs their form in `structured`. `session.diff` has the whole of a long one."""
    room = max(_REPORTED_DIFF_BYTES_MAX // max(len(diffs), 1), 1024)
    return [
        {
            "file": diff.path,
            "patch": shorten(diff.patch, room),
            "additions": diff.additions,
            "deletions": diff.deletions,
            "status": diff.status,
        }
        for diff in diffs
    ]


async def _authorise(
    call: Call, targets: Sequence[Target], preview: Callable[[], list[FileDiff]]
) -> list[FileDiff] | None:
    """Return the diffs that the user approved, or None if the rules were enough."""
    accesses = _merged([access for target in targets for access in target.accesses])
    verdicts = {call.policy.judge(access) for access in accesses}
    if "deny" in verdicts or "ask" not in verdicts:
        await call.host.authorise(*accesses)
        return None
    try:
        diffs = await trio.to_thread.run_sync(preview)
    except ToolError as error:
        # Why it fails says something of the file, so even that waits for the user's word.
        problem = {"problem": str(error)}
        await call.host.authorise(*(attrs.evolve(access, metadata=problem) for access in accesses))
        raise
    diff = shorten("".join(diff.patch for diff in diffs), _ASKED_DIFF_BYTES_MAX)
    await call.host.authorise(*(attrs.evolve(a, metadata={"diff": diff}) for a in accesses))
    return diffs


def _merged(accesses: Sequence[Access]) -> list[Access]:
    """Make one access of each action, so that a patch of many files is one question."""
    merged: list[Access] = []
    for action in dict.fromkeys(access.action for access in accesses):
        alike = [access for access in accesses if access.action == action]
        resources = dict.fromkeys(resource for access in alike for resource in access.resources)
        save = dict.fromkeys(pattern for access in alike for pattern in access.save)
        merged.append(Access(action, tuple(resources), tuple(save)))
    return merged


def _changed_lines(diffs: Sequence[FileDiff]) -> list[str]:
    """Leave out where the changes are and what surrounds them: others may have moved that."""
    lines = (line for diff in diffs for line in diff.patch.split("\n"))
    return [line for line in lines if not line.startswith((" ", "@@", "\\"))]


async def _commit(call: Call, draft: Draft, proposal: Proposal) -> Sighting:
    changes, contents, _ = proposal

    def write() -> Sighting:
        apply_changes(changes, contents, draft.moves)
        seen: dict[str, str] = {}
        for file in draft.files:
            if file.is_known and file.content is not None:
                with contextlib.suppress(OSError):  # Someone has removed it already.
                    seen |= sighting(file.path, os.lstat(file.path), file.content)
        return seen

    if changes:
        await call.host.record_changes(changes, contents)
    try:
        return await trio.to_thread.run_sync(write)
    except OSError as error:
        undone = [FileChange(change.path, change.after, change.before) for change in changes]
        await call.host.record_changes(undone, contents)
        name = short_name(call, str(error.filename))
        raise ToolError(f"Could not write {name}: {error.strerror}. Nothing was changed.") from None
