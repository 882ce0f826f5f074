"""The `edit` tool."""

import itertools

import attrs

from ..contract import Call, Result, ToolError, tool
from .document import with_lf
from .draft import EDITED_BYTES_MAX, Draft, too_large
from .editing import change_files
from .nearest import occurrences
from .targets import Target, short_name

_LISTED_MATCHES_MAX = 10


@attrs.frozen
class EditInput:
    path: str
    old_string: str
    new_string: str
    replace_all: bool = False


@tool(EditInput, action="edit", authorises_itself=True)
async def edit(input: EditInput, call: Call) -> Result:
    """Replace exact text, without read's line numbers. It must occur once, unless replaceAll."""
    old, new = with_lf(input.old_string), with_lf(input.new_string)
    if old.startswith("\ufeff") and len(old) > 1:  # Copied from a view that shows the file's mark.
        old, new = old[1:], new.removeprefix("\ufeff")
    if not old:
        raise ToolError(
            "oldString is empty. Give the text to replace, or create a file with write."
        )
    if old == new:
        raise ToolError("oldString and newString are the same, line endings aside.")
    target = Target.of(call, "edit", input.path)

    def plan(draft: Draft) -> int:
        document = draft.document(target)
        text = document.text
        if not (count := text.count(old)):
            raise draft.mismatch(target, "oldString was not found", old)
        if not input.replace_all and text.find(old, text.find(old) + 1) >= 0:
            raise _ambiguous(target, text, old)
        if len(text) + count * (len(new) - len(old)) > EDITED_BYTES_MAX:
            raise too_large(target)
        matches = ((at, at + len(old), new) for at in occurrences(text, old))
        draft.update(target, document.replace(matches))
        return count

    count, report = await change_files(call, [target], plan)
    return Result(
        f"Edited {short_name(call, target.path)}: {count} replacement{'s' * (count != 1)}.",
        {**report, "replacements": count},
    )


def _ambiguous(target: Target, text: str, old: str) -> ToolError:
    count = text.count(old)
    starts = itertools.islice(occurrences(text, old), _LISTED_MATCHES_MAX)
    lines = ", ".join(dict.fromkeys(str(text.count("\n", 0, at) + 1) for at in starts))
    times = f"{count} times" if count > 1 else "more than once, overlapping itself,"
    more = ", …" if count > _LISTED_MATCHES_MAX else ""
    return ToolError(
        f"oldString occurs {times} in {target.given} (line {lines}{more}). "
        "Add the text around the one you mean, or set replaceAll."
    )
