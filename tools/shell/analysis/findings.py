"""Following a line's steps, to list its commands and the files that it redirects."""

import os
import re
from typing import Literal, assert_never

import attrs

from ...contract import ToolError
from .budget import Budget
from .prefixes import saved_pattern
from .programs import further_steps
from .steps import Assign, Calculate, ChangeFolder, Group, Open, Run, Script, Show, Step, Unknown
from .syntax import parse
from .variables import is_dangerous
from .words import Word, spell

COMMANDS_MAX = 1_000
FOLDERS_MAX = 16

_STREAMS = re.compile(r"/dev/(null|zero|u?random|stdout|stderr|tty|fd/[12])")
_DEPENDS_ON_PROCESS = re.compile(r"/+(dev/+(fd|std)|proc/)")
_SAME_IN_ANY_SHELL = re.compile(r"(?:[\w ./:@,+|;-]|&&|(?<=\w)=|'[^'\\]*'|\"[^\"\\$`!]*\")*+")

Folders = frozenset[str | None]
"""Where the shell may be. None stands for anywhere."""


@attrs.frozen
class Command:
    """`known` is set if some words are settled only when it runs, and is the text before them."""

    text: str
    known: str | None
    save: str | None


@attrs.frozen
class Redirect:
    """`path` is absolute if it is `certain`, and otherwise the word as it was written."""

    action: Literal["read", "edit"]
    path: str
    certain: bool = True


@attrs.frozen
class Findings:
    """Unless `complete`, the line may do anything else as well.

    `shown` holds the arguments of programs such as `cat`, as absolute paths. Not all are files.
    """

    commands: tuple[Command, ...]
    redirects: tuple[Redirect, ...]
    shown: tuple[str, ...]
    complete: bool


def analyse(line: str, *, shell: str, folder: str, home: str) -> Findings:
    """Work out what `shell -c line` would do in a folder. Blocks."""
    follower = _Follower(folder, home)
    try:
        follower.follow(Script(line, os.path.basename(shell)))
    except (RecursionError, OverflowError):
        # Asking instead would let a denied command hide in the part that was never looked at.
        raise ToolError(
            "The command is too long or too deeply nested to check against the permission rules. "
            "Split it up, or write it to a script file."
        ) from None
    complete = not follower.unknown and not (follower.calculates and follower.stores_text)
    return Findings(
        tuple(follower.commands), tuple(follower.redirects), tuple(follower.shown), complete
    )


class _Follower:
    def __init__(self, folder: str, home: str) -> None:
        self.commands: dict[Command, None] = {}
        self.redirects: dict[Redirect, None] = {}
        self.shown: dict[str, None] = {}
        self.unknown = self.calculates = self.stores_text = False
        self._folders: Folders = frozenset({folder})
        self._home, self._shell, self._budget = home, "bash", Budget()

    def follow(self, step: Step) -> Folders:
        """Return where the shell may be if the step succeeds."""
        match step:
            case Group():
                return self._group(step)
            case Run(words):
                return self._run(words)
            case ChangeFolder(target):
                return self._change_folder(target)
            case Script():
                self._script(step)
            case Open(action, target):
                self._open(action, target)
            case Show(name):
                self.shown |= dict.fromkeys(sorted(filter(None, self._paths(name))))
            case Assign(name, is_number):
                self.unknown |= is_dangerous(name)
                self.stores_text |= not is_number
            case Calculate(name):
                self.unknown |= is_dangerous(name) and name not in ("RANDOM", "SECONDS")
                self.calculates = True
            case Unknown():
                self.unknown = True
            case _:
                assert_never(step)
        return self._folders

    def _group(self, group: Group) -> Folders:
        before = anywhere = self._folders
        for step in group.steps:
            on_success = self.follow(step)
            anywhere |= self._folders
            self._folders = on_success if group.kind == "and" else anywhere
        on_success = self._folders
        self._folders = before if group.kind == "apart" else anywhere
        if group.kind == "loop" and anywhere != before and None not in before:
            self._folders |= {None}  # Each turn may start from where the last one got to.
            self._group(group)
        return on_success if group.kind == "and" else self._folders

    def _run(self, words: tuple[Word, ...]) -> Folders:
        text = spell(words)
        self._spend(len(text))
        known = None
        if (at := next((at for at, w in enumerate(words) if not w.fixed), None)) is not None:
            plain = re.split(r"[^\w./=:-]", words[at].start)[0]
            known = f"{spell(words[:at])} {plain}" if at else ""
        self.commands[Command(text, known, saved_pattern(words))] = None
        on_success = self._folders
        for step in further_steps(words):
            on_success = self.follow(step)
        return on_success

    def _script(self, script: Script) -> None:
        outer, folders = self._shell, self._folders
        self._shell = script.shell or outer
        if self._shell not in ("bash", "sh", "dash"):
            self.unknown |= not _SAME_IN_ANY_SHELL.fullmatch(script.text)
        was_unknown = self.unknown
        self.follow(parse(script.text, self._home, self._budget, is_bash=self._shell == "bash"))
        plainer = script.text.replace("\\\n", "").replace("\n\\", "\n").replace('$"', '"')
        if self.unknown and not was_unknown and plainer != script.text:
            # These spellings mislead the parser. Without them it may find something to deny.
            self.follow(Script(plainer))
        self._shell = outer
        if script.shell:
            self._folders = folders

    def _change_folder(self, target: str | None) -> Folders:
        reached: set[str | None] = set()
        for path in self._paths(target):
            # `cd` takes `..` by the text if it can, and through links if not.
            reached |= {path, path and os.path.normpath(path)}
        if len(reached | self._folders) > FOLDERS_MAX:
            reached = {None}
        self._folders |= reached
        return frozenset(reached)

    def _open(self, action: Literal["read", "edit"], target: Word) -> None:
        if _STREAMS.fullmatch(target.value or "") or target.shown.startswith(("<(", ">(")):
            return
        for path in sorted(self._paths(target.value), key=str):
            if path is None or _DEPENDS_ON_PROCESS.match(os.path.normpath(path)):
                self.redirects[Redirect(action, target.shown, certain=False)] = None
            else:
                self.redirects[Redirect(action, path)] = None
        self._spend(len(target.shown))

    def _paths(self, given: str | None) -> set[str | None]:
        if given is None or os.path.isabs(given):
            return {given}
        return {folder and os.path.join(folder, given) for folder in self._folders}

    def _spend(self, characters: int) -> None:
        self._budget.spend(characters)
        if len(self.commands) + len(self.redirects) > COMMANDS_MAX:
            raise OverflowError
