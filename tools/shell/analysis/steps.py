"""The few things that a command line can do, as far as rules care."""

from typing import Literal

import attrs

from .words import Word


@attrs.frozen
class Run:
    words: tuple[Word, ...]


@attrs.frozen
class Script:
    """Text that a shell will parse. With no `shell`, that is the one which is already running."""

    text: str
    shell: str | None = None


@attrs.frozen
class Open:
    """A redirection to or from a file."""

    action: Literal["read", "edit"]
    target: Word


@attrs.frozen
class Show:
    """An argument that is printed if it names a file."""

    name: str


@attrs.frozen
class Assign:
    name: str
    is_number: bool = False


@attrs.frozen
class Calculate:
    """Arithmetic on a variable. If that holds `a[$(cmd)]` instead of a number, bash runs `cmd`."""

    name: str


@attrs.frozen
class ChangeFolder:
    """With no `target`, nobody knows where to."""

    target: str | None = None


@attrs.frozen
class Unknown:
    """Anything could happen here."""


@attrs.frozen
class Group:
    """In an `and`, each step needs the last to succeed. An `apart` is another process."""

    kind: Literal["sequence", "and", "apart", "loop"]
    steps: "tuple[Step, ...]"


Step = Run | Script | Open | Show | Assign | Calculate | ChangeFolder | Unknown | Group
