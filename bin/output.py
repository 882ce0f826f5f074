"""Printing for the command line: lines, tables, diffs and JSON that are safe on a terminal."""

import os
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Literal

import click

from ..protocol import codec
from ..protocol.values import FileDiff
from .terminal import printable, printable_json

Colour = Literal["red", "green", "yellow", "cyan", "bright_black"]
DIM: Colour = "bright_black"

_MADE_ID_LENGTH = 30
_SHORT_ID_LENGTH = 18  # The prefix, the whole of the time, and two random characters.
_DIFF_COLOURS: dict[str, Colour] = {"+": "green", "-": "red", "@": "cyan"}
_UNITS = ((86_400, "d"), (3_600, "h"), (60, "min"), (1, "s"))


def say(
    text: str = "", colour: Colour | None = None, *, err: bool = False, end: str = "\n"
) -> None:
    """Print text of any origin. Nothing in it can act on the terminal."""
    stream = sys.stderr if err else sys.stdout
    text = printable(text)
    wanted = colour and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    stream.write((click.style(text, fg=colour) if wanted and stream.isatty() else text) + end)
    stream.flush()


def print_json(value: object) -> None:
    sys.stdout.write(printable_json(codec.dumps(value).decode()) + "\n")
    sys.stdout.flush()


def print_document(text: str) -> None:
    """Print text that must reach a file or another program unchanged."""
    sys.stdout.write(printable(text) if sys.stdout.isatty() else text)


def print_patch(patch: str, *, err: bool = False, margin: str = "") -> None:
    for line in patch.removesuffix("\n").split("\n"):
        say(margin + line.removesuffix("\r"), _DIFF_COLOURS.get(line[:1]), err=err)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    cells = [headings, *([printable(" ".join(cell.split())) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        say(line.rstrip(), DIM if row is headings else None)


def file_line(diff: FileDiff) -> str:
    return f"{diff.status:<8}  {diff.path}  +{diff.additions} -{diff.deletions}"


def short_id(session_id: str) -> str:
    return session_id[:_SHORT_ID_LENGTH] if len(session_id) == _MADE_ID_LENGTH else session_id


def since(time_ms: int) -> str:
    elapsed_s = time.time() - time_ms / 1000
    size_s, unit = next((pair for pair in _UNITS if elapsed_s >= pair[0]), _UNITS[-1])
    return f"{max(int(elapsed_s / size_s), 0)} {unit}"


def dollars(cost: float) -> str:
    return f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:.2f}"
