"""The `glob` tool."""

import heapq
import os

import attrs

from ..contract import Call, Result, ToolError, described, tool
from ..files.pages import fill_page, left_out, one_line
from ..files.targets import Target, short_name
from .patterns import Glob, split_folder
from .ripgrep import LISTING
from .survey import RESULTS_DEFAULT, Survey, search_failed


@attrs.frozen
class GlobInput:
    pattern: str = described("Such as src/**/*.{ts,js}")
    path: str = "."
    limit: int = RESULTS_DEFAULT


@attrs.define
class _Found:
    """`first` is in the order of the paths, so the same files always give the same answer."""

    survey: Survey
    first: list[str] = attrs.Factory(list[str])
    files: int = 0
    protected: int = 0

    def add(self, paths: list[str]) -> None:
        shown, protected = self.survey.shown(paths)
        self.first = heapq.nsmallest(self.survey.limit, self.first + shown)
        self.files += len(shown)
        self.protected += protected


@tool(GlobInput, authorises_itself=True)
async def glob(input: GlobInput, call: Call) -> Result:
    """Find files by name. Skips git-ignored files."""
    if not input.pattern:
        raise ToolError("The pattern is empty. To list every file, use *.")
    folder, pattern = split_folder(input.pattern)
    root = Target.of(call, "read", os.path.join(input.path, folder) or ".")
    found = _Found(survey := Survey(call, root, Glob(pattern), input.limit))
    await survey.begin("glob", input.pattern, {"path": short_name(call, root.path)})
    if cause := await survey.run(LISTING, found.add):
        raise search_failed(cause)
    names = [short_name(call, path) for path in found.first]
    page, _ = fill_page(map(one_line, names), call.output, survey.limit)
    lines = page or ["No files match."]
    if found.files > len(page):
        lines = [*page, f"[{len(page)} of {found.files} files. Narrow the search or raise limit.]"]
    return Result(
        "\n".join([*lines, *left_out(found.protected)]),
        {
            "value": [{"path": name, "type": "file"} for name in names[: len(page)]],
            "count": found.files,
            "truncated": found.files > len(page),
        },
    )
