"""The `grep` tool.

It counts the matches in every file first, and then fetches lines from the first few files alone.
So ripgrep can search in parallel, and the answer is still bounded and always in the same order.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from ..contract import Call, Result, ToolError, described, tool
from ..files.encoding import legible
from ..files.pages import fill_page
from ..files.targets import Target, left_out, one_line, short_name
from .patterns import Glob
from .survey import RESULTS_DEFAULT, Found, Survey, search

_PATTERN_CHARS_MAX = 20_000
_LINE_BYTES_MAX = 500
_FILES_PER_COMMAND = 200  # Their paths must fit on a command line.
_COUNTING = ("--count", "--include-zero", "--with-filename", "--null")
_FETCHING = (
    *("--line-number", "--with-filename", "--null", "--text", "--threads=1"),
    *(f"--max-columns={_LINE_BYTES_MAX}", "--max-columns-preview"),
)


@attrs.frozen
class GrepInput:
    pattern: str = described("Regex; (?i) ignores case")
    path: str = "."
    include: str = described("Glob, such as *.py", "")
    limit: int = RESULTS_DEFAULT


class _Match(NamedTuple):
    name: str
    line: int
    text: str


@tool(GrepInput, authorises_itself=True)
async def grep(input: GrepInput, call: Call) -> Result:
    """Search file contents, line by line. Skips git-ignored files."""
    if not 0 < len(input.pattern) <= _PATTERN_CHARS_MAX or "\0" in input.pattern:
        raise ToolError(f"The pattern must have 1 to {_PATTERN_CHARS_MAX} characters, and no NUL.")
    if "\n" in input.pattern:
        raise ToolError("The pattern must be one line, since each line is matched alone.")
    root = Target.of(call, "read", input.path or ".")
    survey = Survey(call, root, Glob(input.include) if input.include else None, input.limit)
    metadata = {"path": short_name(call, root.path), "include": input.include}
    await survey.authorise("grep", input.pattern, metadata)
    matching = ("--crlf", f"--regexp={input.pattern}")
    await survey.run([*matching, *_COUNTING], _Counts(), b"\n")
    matches = await _fetch(call, matching, survey.first, survey.limit)
    page, _ = fill_page(_listing(matches), call.output, 2 * survey.limit)
    shown = matches[: sum(line.startswith(" ") for line in page)]
    return Result(
        "\n".join([_heading(survey, len(shown)), *page, *left_out(survey.protected)]),
        {
            "value": [
                {
                    "entry": {"path": match.name, "type": "file"},
                    "line": match.line,
                    "text": match.text,
                }
                for match in shown
            ],
            "count": survey.results,
            "truncated": survey.results > len(shown),
        },
    )


class _Counts:
    """Reads `path NUL count LF`. A path may hold LF itself, and so be split between batches."""

    def __init__(self) -> None:
        self._rest = ""

    def __call__(self, output: str) -> Iterator[Found]:
        *fields, self._rest = re.split(r"\0(\d+)\r?\n", self._rest + output)
        yield from zip(fields[::2], map(int, fields[1::2]), strict=True)


async def _fetch(
    call: Call, matching: Sequence[str], files: Sequence[Found], limit: int
) -> list[_Match]:
    batches: list[str] = []

    async def take(batch: str) -> None:
        batches.append(batch)

    totals = itertools.accumulate((count for _, count in files), initial=0)
    paths = [path for (path, _), earlier in zip(files, totals, strict=False) if earlier < limit]
    for start in range(0, len(paths), _FILES_PER_COMMAND):
        options = [*matching, *_FETCHING, f"--max-count={limit}"]
        await search(options, paths[start : start + _FILES_PER_COMMAND], take, b"\n")
    found = re.finditer(r"([^\0]+)\0(\d+):(.*?)\r?\n", "".join(batches))
    return [
        _Match(short_name(call, match[1]), int(match[2]), legible(match[3]))
        for match in itertools.islice(found, limit)
    ]


def _listing(matches: Sequence[_Match]) -> Iterator[str]:
    for name, group in itertools.groupby(matches, key=lambda match: match.name):
        yield f"{'./' * name.startswith(' ')}{one_line(name)}"
        yield from (f" {match.line}\t{match.text}" for match in group)


def _heading(survey: Survey, shown: int) -> str:
    if not survey.results:
        return "No matches."
    matches = f"{survey.results} match{'es' * (survey.results != 1)}"
    heading = f"{matches} in {survey.files} file{'s' * (survey.files != 1)}"
    if shown < survey.results:
        return f"{heading}. The first {shown} follow; narrow the search or raise limit."
    return f"{heading}:"
