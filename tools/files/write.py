"""The `write` tool."""

import attrs

from ...protocol.text import well_formed
from ..contract import Call, Result, ToolError, tool
from .draft import Draft
from .editing import change_files
from .encoding import is_binary
from .targets import Target, short_name


@attrs.frozen
class WriteInput:
    path: str
    content: str


@tool(WriteInput, action="edit", authorises_itself=True)
async def write(input: WriteInput, call: Call) -> Result:
    """Create a file and its folders, or replace a whole file. To change part of one, use edit."""
    if input.path.endswith("/"):
        raise ToolError(f"{input.path} names a folder. Give the path of a file.")
    target = Target.of(call, "edit", input.path)

    def plan(draft: Draft) -> bool:
        old, text = draft.content(target), input.content
        is_new = old is None or is_binary(old)
        draft.overwrite(target, text.encode() if is_new else draft.document(target).rewrite(text))
        return old is not None

    existed, report = await change_files(call, [target], plan)
    name = short_name(call, target.path)
    return Result(
        f"{'Wrote' if existed else 'Created'} {name}.",
        {
            "operation": "write",
            "target": well_formed(target.path),
            "resource": name,
            "existed": existed,
            **report,
        },
    )
