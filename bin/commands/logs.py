"""`greenroom logs`: the daemon's log, read from its file so that no daemon is needed."""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from ...protocol import codec
from ...protocol.home import Home
from ..output import Colour, print_json, say

_POLL_S = 0.2
_COLOURS: dict[str, Colour] = {"WARNING": "yellow", "ERROR": "red", "CRITICAL": "red"}


@click.command()
@click.option("-n", "--lines", type=click.IntRange(0), default=50, show_default=True)
@click.option("-f", "--follow", is_flag=True, help="Go on printing records as they come.")
@click.option("--json", "as_json", is_flag=True, help="Print each record as JSON.")
def logs(lines: int, follow: bool, as_json: bool) -> None:
    """Print the last records of the daemon's log."""
    path = Home.find(os.environ).log_file
    if not path.exists():
        raise click.ClickException(f"There is no log yet. It will be {path}.")
    for line in _tail(path, lines, follow):
        try:
            record = codec.parse(codec.loads(line), codec.JsonObject)
        except codec.DecodeError:  # Cut off by a crash or a full disk.
            record = {"message": line.decode(errors="replace").rstrip()}
        print_json(record) if as_json else _print(record)


def _print(record: codec.JsonObject) -> None:
    fields = (str(record[key]) for key in ("time", "level", "logger", "message") if key in record)
    say("  ".join(fields), _COLOURS.get(str(record.get("level")).upper()))
    if "traceback" in record:
        say(str(record["traceback"]).rstrip())


def _tail(path: Path, count: int | None, follow: bool) -> Iterator[bytes]:
    while True:
        with path.open("rb") as file:
            yield from deque(file, count)
            if not follow:
                return
            rotated = False
            while not rotated:
                time.sleep(_POLL_S)
                with suppress(FileNotFoundError):  # In the middle of a rotation.
                    rotated = not os.path.samestat(path.stat(), os.fstat(file.fileno()))
                yield from file
        count = None
