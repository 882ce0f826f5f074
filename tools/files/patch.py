"""The `apply_patch` tool."""

import os
from typing import NamedTuple, assert_never

import attrs
import trio

from ...protocol.text import well_formed
from ..contract import Call, Result, ToolError, tool
from ..permissions.paths import resolve
from .chunks import ChunkNotFoundError, place_chunks
from .draft import Draft
from .editing import change_files
from .patch_syntax import Add, Delete, Operation, Update, parse_patch
from .targets import Target, short_name

_PARSED_IN_PLACE_CHARS_MAX = 4_000
"""A shorter patch takes less time to parse and resolve than a hop to a thread is worth."""
_TYPES = {Add: "add", Delete: "delete", Update: "update"}
_LETTERS = {Add: "A", Delete: "D", Update: "M"}


@attrs.frozen
class PatchInput:
    patch_text: str


class _Step(NamedTuple):
    """`result` is where the file ends up. It differs from `target` for a move."""

    operation: Operation
    target: Target
    result: Target


@tool(PatchInput, action="edit", authorises_itself=True)
async def apply_patch(input: PatchInput, call: Call) -> Result:
    """Change several files, all or nothing:
    *** Begin Patch
    *** Add File: a
    +line
    *** Delete File: b
    *** Update File: c
    *** Move to: d (optional)
    @@ an earlier line (optional)
     context
    -old
    +new
    *** End Patch
    """

    def prepare() -> list[_Step]:
        return [_step(call, operation) for operation in parse_patch(input.patch_text)]

    def plan(draft: Draft) -> None:
        for step in steps:
            _draft(draft, step)

    is_short = len(input.patch_text) <= _PARSED_IN_PLACE_CHARS_MAX
    steps = prepare() if is_short else await trio.to_thread.run_sync(prepare)
    targets = [target for step in steps for target in (step.target, step.result)]
    _, report = await change_files(call, targets, plan)
    applied = [
        {
            "type": _TYPES[type(step.operation)],
            "resource": short_name(call, step.result.path),
            "target": well_formed(step.result.path),
        }
        for step in steps
    ]
    summary = "\n".join(_summary(call, step) for step in steps)
    return Result(summary, {"applied": applied, **report})


def _step(call: Call, operation: Operation) -> _Step:
    target = result = Target.of(call, "edit", operation.path)
    if isinstance(operation, Delete):
        target = result = _unfollowed(call, target)
    elif isinstance(operation, Update) and operation.move_to:
        result = Target.of(call, "edit", operation.move_to)
        if not target.may_show(call):  # Under its new name, it could be read with no ask.
            reading = Target.of(call, "read", operation.path).accesses
            target = target._replace(accesses=target.accesses + reading)
    return _Step(operation, target, result)


def _unfollowed(call: Call, target: Target) -> Target:
    """Like `rm`, a deletion takes a link away and leaves what it leads to."""
    folder, name = os.path.split(target.given)
    link = str(resolve(call.place, folder or ".") / name)
    if not os.path.islink(link):
        return target
    own = Target.of(call, "edit", link)  # Its real folder may have stricter rules.
    return target._replace(path=link, accesses=target.accesses + own.accesses)


def _draft(draft: Draft, step: _Step) -> None:
    operation, target, result = step
    match operation:
        case Add(_, text):
            if draft.content(target) is not None:
                raise ToolError(f"{target.given} already exists. Update it, or delete it first.")
            draft.overwrite(target, text.encode())
        case Delete():
            draft.delete(target)
        case Update(_, _, chunks):
            document = draft.document(target)
            try:
                replacements = place_chunks(document, chunks)
            except ChunkNotFoundError as error:
                problem = f"Nothing was changed. {error.problem}"
                raise draft.mismatch(target, problem, error.wanted) from None
            if replacements:
                draft.update(target, document.replace_lines(replacements))
            if result.path != target.path:
                if os.path.islink(target.spelt):
                    raise ToolError(f"{target.given} is a link. Move it with bash.")
                draft.move(target, result)
        case _:
            assert_never(operation)


def _summary(call: Call, step: _Step) -> str:
    name, new_name = short_name(call, step.target.path), short_name(call, step.result.path)
    line = f"{_LETTERS[type(step.operation)]} {new_name}"
    return line if name == new_name else f"{line} (moved from {name})"
