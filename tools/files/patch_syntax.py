"""Parses the patch format of `apply_patch`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..contract import ToolError
from .document import with_lf

_BEGIN, _END = "*** Begin Patch", "*** End Patch"
_MOVE, _END_OF_FILE = "*** Move to:", "*** End of File"
_HEADER = re.compile(r"\*\*\* (Add|Delete|Update) File:(.*)")
_LINE_RANGES = re.compile(r"-\d+(,\d+)? \+\d+(,\d+)? @@")

_Line = tuple[int, str]


class Chunk(NamedTuple):
    """Each of `lines` starts with a space, `-` or `+`. The anchors come before them in the file."""

    anchors: tuple[str, ...]
    lines: tuple[str, ...]
    at_end: bool = False


class Add(NamedTuple):
    path: str
    text: str


class Delete(NamedTuple):
    path: str


class Update(NamedTuple):
    path: str
    move_to: str | None
    chunks: tuple[Chunk, ...]


Operation = Add | Delete | Update


def parse_patch(text: str) -> list[Operation]:
    """Ignore any text around the patch. Raise ToolError, naming the line, for a fault inside it."""
    sections: list[list[_Line]] = []
    for number, line in _body(text):
        if _HEADER.match(line):
            sections.append([])
        if sections:
            sections[-1].append((number, line))
        elif line.strip():
            raise _fault((number, line), "*** Add File:, *** Update File: or *** Delete File:")
    if not sections:
        raise ToolError("The patch is empty. Name at least one file in it.")
    return [_operation(header, lines) for header, *lines in sections]


def _body(text: str) -> list[_Line]:
    lines = with_lf(text).split("\n")
    begin = next((n for n, line in enumerate(lines) if line.strip("\ufeff \t") == _BEGIN), None)
    if begin is None:
        raise ToolError(f"A patch must start with the line {_BEGIN}.")
    # With a space before it, the mark is a line of context, unless nothing else ends the patch.
    after = range(begin + 1, len(lines))
    ends = [n for n in after if lines[n].rstrip() == _END]
    if not ends and not (ends := [n for n in after if lines[n].strip() == _END][-1:]):
        raise ToolError(f"The patch has no {_END} line, so it may be cut short. Send all of it.")
    if len(ends) > 1:
        raise ToolError(f"There is more than one {_END} line. Put all the files in one patch.")
    return [(n + 1, lines[n]) for n in range(begin + 1, ends[0])]


def _operation(header: _Line, lines: list[_Line]) -> Operation:
    kind, _, path = header[1].removeprefix("*** ").partition(" File:")
    if not (path := path.strip()):
        raise _fault(header, "a path")
    while lines and not lines[-1][1]:
        lines.pop()
    if kind == "Delete":
        if lines:
            raise _fault(lines[0], "the next file, as a deletion takes no lines")
        return Delete(path)
    if kind == "Add":
        if stray := next((line for line in lines if line[1][:1] not in ("+", "")), None):
            raise _fault(stray, "a line that starts with +")
        return Add(path, "".join(f"{text[1:]}\n" for _, text in lines))
    move_to = None
    if lines and lines[0][1].startswith(_MOVE):
        move = lines.pop(0)
        if not (move_to := move[1].removeprefix(_MOVE).strip()):
            raise _fault(move, "a path")
    if not lines and not move_to:
        raise _fault(header, "changes after this line")
    return Update(path, move_to, tuple(_chunks(lines)))


def _chunks(lines: list[_Line]) -> Iterator[Chunk]:
    anchors: list[str] = []
    body: list[str] = []
    for number, line in lines:
        at_end = line.rstrip() == _END_OF_FILE
        if at_end or line.startswith("@@"):
            while body and not body[-1]:
                body.pop()  # Empty lines that only set chunks apart.
            if body:
                yield _chunk(anchors, body, at_end)
                anchors, body = [], []
            anchor = "" if at_end else line[2:].removeprefix(" ")
            # The header of a unified diff says nothing that can be relied on.
            if anchor.strip(" @") and not _LINE_RANGES.match(anchor):
                anchors.append(anchor)
        elif line[:1] in (" ", "-", "+") or (body and not line):
            body.append(line)
        elif line and line != "\\ No newline at end of file":
            raise _fault((number, line), "@@, or a line that starts with a space, - or +")
    if body:
        yield _chunk(anchors, body, at_end=False)
    elif anchors or (lines and not any(text[:1] in (" ", "-", "+") for _, text in lines)):
        raise _fault(lines[-1], "lines to change after this one")


def _chunk(anchors: list[str], body: list[str], at_end: bool) -> Chunk:
    # Models and editors often strip the one space from an empty line of context.
    return Chunk(tuple(anchors), tuple(line or " " for line in body), at_end)


def _fault(line: _Line, expected: str) -> ToolError:
    return ToolError(f"Line {line[0]} of the patch ({line[1][:80]!r}): expected {expected}.")
