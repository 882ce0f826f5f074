"""The `write` tool."""

import attrs

from ...protocol.text import well_formed
from ..contract import Call, Result, ToolError, tool
from .document import Document, with_lf
from .draft import Draft
from .editing import change_files
from .encoding import UNKNOWN, is_binary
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
        old = draft.content(target)
        draft.overwrite(target, _in_the_manner_of(old, input.content))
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


def _in_the_manner_of(old: bytes | None, text: str) -> bytes:
    """Keep the old file's encoding, and its line endings unless the text spells out its own."""
    if old is None or is_binary(old):
        return text.encode()
    document = Document(old)
    if document.encoding.mark:
        text = text.removeprefix("\ufeff")
    if "\r" in text and UNKNOWN not in text:
        return document.encoding.encode(text)
    return document.rewrite(with_lf(text))
