"""Config files and Markdown definitions as data that remembers which line each part came from.

No error made here quotes a value, since any value could be a key.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ...protocol import codec
from ...protocol.codec import DecodeError, JsonObject
from ...protocol.errors import SetupError
from ...protocol.text import well_formed
from .disk import File

KeyPath = tuple[str | int, ...]

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = rf"({_STRING})|//[^\n]*|/\*[\s\S]*?(\*/|\Z)"
_TRAILING_COMMA = rf"({_STRING})|,(?=\s*+[\]}}])"
_TOKEN = rf'{_STRING}|[\[\]{{}},:]|[^\s"\[\]{{}},:]+'
_FENCE = r"(?m)^---[^\S\n]*$"


class Document(NamedTuple):
    """`lines` is only called to report a fault, so a sound file does not pay for it."""

    path: Path
    data: JsonObject
    lines: Callable[[], dict[KeyPath, int]]

    def describe(self, fault: DecodeError) -> str:
        lines, at = self.lines(), fault.path
        while at and at not in lines:
            at = at[:-1]
        return well_formed(f"{self.path}:{lines.get(at, 1)}: {fault}")

    def error(self, problem: str, at: KeyPath) -> SetupError:
        return SetupError(self.describe(DecodeError(problem, at)))

    def under(self, *keys: str) -> "Document":
        """Return the same data as a part of a larger document."""
        data = self.data
        for key in reversed(keys):
            data = {key: data}
        return Document(self.path, data, lambda: {keys + at: n for at, n in self.lines().items()})


def read_json(file: File) -> Document:
    """Read an object, in JSON with comments and trailing commas."""
    text = _sound_text(file)
    try:
        json.loads(text)  # Plain JSON is spared the patterns, which take a while to compile.
    except (ValueError, RecursionError):
        text = _without_extras(file.path, text)
    repeats: list[bool] = []

    def as_object(pairs: list[tuple[str, Any]]) -> JsonObject:
        members = dict(pairs)
        repeats.append(len(members) < len(pairs))
        return members

    try:
        data = _as_json(json.loads(text if text.strip() else "{}", object_pairs_hook=as_object))
    except json.JSONDecodeError as error:
        problem = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        raise _error(file.path, error.lineno, problem) from None
    except (ValueError, RecursionError):
        raise _error(file.path, 1, "holds a number or a depth of nesting out of range") from None
    if any(repeats):
        _json_lines(file.path, text)
    if data.__class__ is not dict:
        raise _error(file.path, 1, "expected an object, in braces")
    return Document(file.path, data, lambda: _json_lines(file.path, text))


def read_markdown(file: File) -> tuple[Document, str]:
    """Return a file's YAML front matter, and its body."""
    text = _sound_text(file)
    before, *fenced = re.split(_FENCE, text, maxsplit=2)
    if before.strip() or not fenced:
        return Document(file.path, {}, dict), text.strip()
    if len(fenced) < 2:
        raise _error(file.path, before.count("\n") + 1, "the front matter has no closing ---")
    from .front_matter import FrontMatterError, read_front_matter  # Imports yaml, which is slow.

    try:
        data, lines = read_front_matter("\n" * before.count("\n") + fenced[0])
        return Document(file.path, _as_json(data), lambda: lines), fenced[1].strip()
    except FrontMatterError as error:
        raise _error(file.path, error.line, str(error)) from None
    except (ValueError, RecursionError):
        raise _error(file.path, 1, "the front matter holds a value out of range") from None


def _error(path: Path, line: int, problem: str) -> SetupError:
    return SetupError(well_formed(f"{path}:{line}: {problem}"))


def _sound_text(file: File) -> str:
    if file.problem:
        raise SetupError(file.complaint)
    # A rule with a mangled letter in it would silently match nothing.
    before, mangled, _ = file.text.partition("\ufffd")
    if mangled:
        raise _error(file.path, before.count("\n") + 1, "not UTF-8 text; save the file as UTF-8")
    return file.text


def _as_json(data: object) -> Any:
    """Hold data to what can be stored and sent: finite, shallow and well formed."""
    return codec.loads(json.dumps(data, default=str, allow_nan=False))


def _without_extras(path: Path, text: str) -> str:
    """Blank out comments and trailing commas, so that all else keeps its line and column."""

    def blank(found: re.Match[str]) -> str:
        if found.lastindex == 2 and not found[2]:
            raise _error(path, text.count("\n", 0, found.start()) + 1, "this /* has no closing */")
        return found[1] or "\n".join(" " * len(line) for line in found[0].split("\n"))

    return re.sub(_TRAILING_COMMA, blank, re.sub(_COMMENT, blank, text))


def _json_lines(path: Path, text: str) -> dict[KeyPath, int]:
    """Find the line of each key and item in valid JSON. A key that is given twice is an error."""
    lines: dict[KeyPath, int] = {}
    at: list[str | int] = []
    previous = ""
    for number, line in enumerate(text.split("\n"), 1):
        for token in re.findall(_TOKEN, line):
            if token in ("]", "}"):
                at.pop()
            elif at and previous in ("[", "{", ","):
                at[-1] = at[-1] + 1 if isinstance(at[-1], int) else json.loads(token)
                if tuple(at) in lines:
                    raise _error(path, number, str(DecodeError("is given twice", tuple(at))))
                lines[tuple(at)] = number
            if token in ("[", "{"):
                at.append(-1 if token == "[" else "")
            previous = token
    return lines
