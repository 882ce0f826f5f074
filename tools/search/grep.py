"""The `grep` tool."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs
import trio

from ..contract import Call, Result, ToolError, described, tool
from ..files.encoding import legible
from ..files.pages import fill_page, left_out, one_line
from ..files.targets import Target, short_name
from .patterns import Glob
from .ripgrep import LISTING
from .survey import RESULTS_DEFAULT, Survey, search_failed

_PATTERN_CHARS_MAX = 20_000
_LINE_BYTES_MAX = 500
_SEARCHING = (
    *("--crlf", "--heading", "--with-filename", "--null", "--line-number"),
    *(f"--max-columns={_LINE_BYTES_MAX}", "--max-columns-preview"),
)
_END_OF_LINES = re.compile(r"\n(?!\d)")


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


class _Found:
    """Keeps the lines of the first files by path, so the same files always give the same answer."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._path: str | None = None
        self.first: list[tuple[str, str]] = []
        self.files = self.matches = self.protected = 0
        self.is_exact = True

    def count_protected(self, paths: list[str]) -> None:
        """A count of only those that match would give their content away, a guess at a time."""
        self.protected += len(self._survey.protected(paths))

    def add(self, pieces: list[str]) -> None:
        lines = dict(self._files_in(pieces))
        shown, _ = self._survey.shown(list(lines))
        counts = [lines[path].count("\n") for path in shown]
        self.files += len(shown)
        self.matches += sum(counts)
        self.is_exact &= max(counts, default=0) <= self._survey.limit
        candidates = sorted([*self.first, *((path, lines[path]) for path in shown)])
        self.first, room = [], self._survey.limit
        for path, text in candidates:
            self.first.append((path, text))
            if (room := room - text.count("\n")) <= 0:
                break

    def _files_in(self, pieces: list[str]) -> Iterator[tuple[str, str]]:
        """A piece has a file's numbered lines, maybe a remark on it, and the next file's path."""
        for piece in pieces:
            if self._path and (end := _END_OF_LINES.search(piece)):
                yield self._path, piece[: end.end()]
                piece = piece[end.end() :]
                if piece.startswith(self._path):
                    piece = piece.removeprefix(self._path).partition("\n")[2]
            self._path = piece.lstrip("\r\n")


@tool(GrepInput, authorises_itself=True)
async def grep(input: GrepInput, call: Call) -> Result:
    """Search file contents, line by line. Skips git-ignored and binary files."""
    if not 0 < len(input.pattern) <= _PATTERN_CHARS_MAX or "\0" in input.pattern:
        raise ToolError(f"The pattern must have 1 to {_PATTERN_CHARS_MAX} characters, and no NUL.")
    if "\n" in input.pattern:
        raise ToolError("The pattern must be one line, since each line is matched alone.")
    root = Target.of(call, "read", input.path or ".")
    survey = Survey(call, root, Glob(input.include) if input.include else None, input.limit)
    metadata = {"path": short_name(call, root.path), "include": input.include}
    await survey.begin("grep", input.pattern, metadata)
    found = _Found(survey)
    options = [*_SEARCHING, f"--max-count={survey.limit + 1}", f"--regexp={input.pattern}"]
    async with trio.open_nursery() as nursery:
        nursery.start_soon(survey.run, [*LISTING, "--threads=1"], found.count_protected)
        cause = await survey.run(options, found.add)
    if cause:
        raise search_failed(cause)
    matches = list(itertools.islice(_matches(call, found), survey.limit))
    page, _ = fill_page(_listing(matches), call.output, 2 * survey.limit)
    shown = matches[: sum(line.startswith(" ") for line in page)]
    return Result(
        "\n".join([_heading(found, len(shown)), *page, *left_out(found.protected)]),
        {
            "value": [
                {"entry": {"path": name, "type": "file"}, "line": line, "text": text}
                for name, line, text in shown
            ],
            "count": found.matches,
            "truncated": found.matches > len(shown),
        },
    )


def _matches(call: Call, found: _Found) -> Iterator[_Match]:
    for path, lines in found.first:
        for number, text in re.findall(r"(\d+):(.*?)\r?\n", lines):
            yield _Match(short_name(call, path), int(number), legible(text))


def _listing(matches: Sequence[_Match]) -> Iterator[str]:
    for name, group in itertools.groupby(matches, key=lambda match: match.name):
        yield f"{'./' * name.startswith(' ')}{one_line(name)}"
        yield from (f" {match.line}\t{match.text}" for match in group)


def _heading(found: _Found, shown: int) -> str:
    if not found.matches:
        return "No matches."
    matches = (
        f"{'At least ' * (not found.is_exact)}{found.matches} match{'es' * (found.matches != 1)}"
    )
    heading = f"{matches} in {found.files} file{'s' * (found.files != 1)}"
    if shown < found.matches:
        return f"{heading}. The first {shown} follow; narrow the search or raise limit."
    return f"{heading}:"
