"""The `glob` tool."""

import os
from collections.abc import Iterator

import attrs

from ..contract import Call, Result, ToolError, described, tool
from ..files.pages import fill_page
from ..files.targets import Target, left_out, one_line, short_name
from .patterns import Glob, split_folder
from .survey import RESULTS_DEFAULT, Found, Survey


@attrs.frozen
class GlobInput:
    pattern: str = described("Such as src/**/*.{ts,js}")
    path: str = "."
    limit: int = RESULTS_DEFAULT


@tool(GlobInput, authorises_itself=True)
async def glob(input: GlobInput, call: Call) -> Result:
    """Find files by name. Skips git-ignored files."""
    if not input.pattern:
        raise ToolError("The pattern is empty. To list every file, use *.")
    folder, pattern = split_folder(input.pattern)
    root = Target.of(call, "read", os.path.join(input.path, folder) or ".")
    survey = Survey(call, root, Glob(pattern), input.limit)
    await survey.authorise("glob", input.pattern, {"path": short_name(call, root.path)})
    await survey.run(["--files", "--null"], _paths, b"\0")
    names = [short_name(call, path) for path, _ in survey.first]
    page, _ = fill_page(map(one_line, names), call.output, survey.limit)
    lines = page or ["No files match."]
    if survey.files > len(page):
        lines = [*page, f"[{len(page)} of {survey.files} files. Narrow the search or raise limit.]"]
    return Result(
        "\n".join([*lines, *left_out(survey.protected)]),
        {
            "value": [{"path": name, "type": "file"} for name in names[: len(page)]],
            "count": survey.files,
            "truncated": survey.files > len(page),
        },
    )


def _paths(output: str) -> Iterator[Found]:
    for path in output.split("\0")[:-1]:
        yield path, 1
