"""Programs whose arguments are themselves a command, or files to print."""

import os
import re
from collections.abc import Iterator, Sequence

import attrs

from .builtins import builtin_steps
from .steps import Assign, ChangeFolder, Group, Run, Script, Show, Step, Unknown
from .words import Word

SHELLS = ("sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "fish", "csh", "tcsh", "rbash")
GUESSES_MAX = 8


@attrs.frozen
class _Wrapper:
    """Patterns for the options that we know: `flags` stand alone, and `valued` take a value."""

    flags: str = ""
    valued: str = ""
    operands: int = 0
    assigns: bool = False


_WRAPPERS = {
    "builtin": _Wrapper(),
    "busybox": _Wrapper(),
    "caffeinate": _Wrapper("-[dimsu]+", "-[tw]"),
    "command": _Wrapper("-p"),
    "doas": _Wrapper("-n", "-u"),
    "env": _Wrapper("-[i0]?|--ignore-environment", "-u|--unset", assigns=True),
    "exec": _Wrapper(),
    "ionice": _Wrapper("-t", "-[cn]"),
    "nice": _Wrapper("-[0-9]+", "-n|--adjustment"),
    "nohup": _Wrapper(),
    "setsid": _Wrapper("-[fw]+|--fork|--wait"),
    "stdbuf": _Wrapper("", "-[ioe]|--input|--output|--error"),
    "sudo": _Wrapper("-[EHn]+", "-[ug]|--user|--group", assigns=True),
    "time": _Wrapper("-[plv]", "-f", assigns=True),
    "timeout": _Wrapper("-v|--foreground|--preserve-status", "-[ks]|--kill-after|--signal", 1),
    "xargs": _Wrapper("-[0rtx]+|--null|--no-run-if-empty", "-[dInLPs]|--max-args|--max-procs"),
}
_IN_THIS_SHELL = ("builtin", "command", "time")
_OPAQUE_WRAPPERS = (
    *("chroot", "chrt", "coproc", "fakeroot", "flock", "ltrace", "nsenter", "parallel", "pkexec"),
    *("prlimit", "runuser", "script", "setarch", "setpriv", "sg", "strace", "su", "systemd-run"),
    *("taskset", "unbuffer", "unshare", "watch"),
    *("noglob", "nocorrect", "repeat", "and", "or", "not"),  # In zsh and fish.
)
_PRINTERS = (
    *("awk", "base64", "cat", "cmp", "cut", "diff", "grep", "head", "jq", "less", "more", "nl"),
    *("od", "rg", "sed", "sort", "strings", "tac", "tail", "uniq", "xxd"),
)
_GIT = _Wrapper("-[pP]|--no-pager|--paginate|--no-optional-locks", "-[Cc]|--git-dir|--work-tree")
_SHELL_OPTIONS = re.compile(r"-[celnuvx]+o?|-o|pipefail|--login|--noprofile|--norc")
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_SUPPLIED = Word("{}", "", splits=True)


def program_name(word: Word) -> str:
    return os.path.basename(word.start).lower()


def further_steps(words: Sequence[Word]) -> Iterator[Step]:
    """Yield what a command does besides being itself."""
    program, *arguments = words
    name = program_name(program)
    if not program.fixed or re.search(r"\s|=", name) or name.startswith(("-", "%")):
        yield Unknown()
    elif name == "command" and arguments and arguments[0].value in ("-v", "-V"):
        return
    elif name in _WRAPPERS:
        kind = "sequence" if program.value in _IN_THIS_SHELL else "apart"
        yield Group(kind, tuple(_unwrapped(name, arguments)))
    elif name in _OPAQUE_WRAPPERS:
        yield from _guesses(arguments)
    elif name in SHELLS:
        yield from _shell(name, arguments)
    elif name == "find":
        yield from _find(arguments)
    elif name in _PRINTERS:
        yield from (Show(word.start) for word in arguments if word.fixed)
    elif name == "git":
        # So that `git -C sub push` meets the rules for `git push`.
        _, rest = _options(_GIT, arguments)
        if 0 < len(rest) < len(arguments):
            yield Run((program, *rest))
    else:
        yield from builtin_steps(program.start, arguments)


def _options(wrapper: _Wrapper, words: Sequence[Word]) -> tuple[dict[str, str], Sequence[Word]]:
    """Return the values of the known options at the front, and the words after them."""
    values: dict[str, str] = {}
    at = 0
    while at < len(words) and (option := words[at].value or "").startswith("-"):
        name, _, attached = (
            option.partition("=") if option[1:2] == "-" else (option[:2], "", option[2:])
        )
        following = words[at + 1].value if at + 1 < len(words) else None
        if re.fullmatch(wrapper.flags, option):
            at += 1
        elif re.fullmatch(wrapper.valued, name) and (value := attached or following):
            values[name] = value
            at += 1 if attached else 2
        else:
            break
    return values, words[at:]


def _unwrapped(name: str, arguments: Sequence[Word]) -> Iterator[Step]:
    wrapper = _WRAPPERS[name]
    values, rest = _options(wrapper, arguments)
    if rest and rest[0].value == "--":
        rest = rest[1:]
    operands, rest = rest[: wrapper.operands], rest[wrapper.operands :]
    if any(not word.fixed or word.may_be_option for word in operands):
        yield from _guesses(arguments)
        return
    while wrapper.assigns and rest and "=" in rest[0].start and not rest[0].may_be_option:
        yield Assign(rest[0].start.partition("=")[0])
        rest = rest[1:]
    if name == "xargs":
        rest = rest or [Word.of("echo")]
        rest = _filled_in(rest, values["-I"]) if "-I" in values else [*rest, _SUPPLIED]
    if rest and rest[0].may_be_option:
        yield from _guesses(rest)
    elif rest:
        yield Run(tuple(rest))


def _filled_in(words: Sequence[Word], placeholder: str) -> list[Word]:
    return [
        Word(word.start if word.start == placeholder else word.shown, start, splits=word.splits)
        if (start := word.start.partition(placeholder)[0]) != word.start
        else word
        for word in words
    ]


def _guesses(arguments: Sequence[Word]) -> Iterator[Step]:
    """Give up on a wrapper, but offer the places where its command may begin, for denying."""
    yield Unknown()
    starts = [at for at, word in enumerate(arguments) if word.fixed and not word.may_be_option]
    for at in starts[:GUESSES_MAX]:
        rest = " ".join(word.shown for word in arguments[at + 1 :])
        yield Script(f"{arguments[at].start} {rest}", "bash")


def _shell(name: str, arguments: Sequence[Word]) -> Iterator[Step]:
    at = 0
    while at < len(arguments) and _SHELL_OPTIONS.fullmatch(arguments[at].value or ""):
        at += 1
    options, rest = [word.start for word in arguments[:at]], arguments[at:]
    named = sum(option.endswith("o") for option in options) == options.count("pipefail")
    if not rest or rest[0].may_be_option or rest[0].start.startswith("+") or not named:
        yield from _guesses(rest)  # Its commands come from its input, or we cannot tell.
    elif any(re.fullmatch(r"-\w*c\w*", option) for option in options):
        yield from [] if rest[0].fixed else [Unknown()]
        yield Script(rest[0].start, name)
    elif not rest[0].fixed or re.search(r"(^|/)(dev|proc|fd)/|stdin$", rest[0].start):
        yield Unknown()
    else:
        yield Group("apart", (Run(tuple(rest)),))  # `sh deploy.sh` meets the rules for the script.


def _find(arguments: Sequence[Word]) -> Iterator[Step]:
    if any(not word.fixed and word.may_be_option for word in arguments):
        yield Unknown()
    for at, action in enumerate(arguments):
        if action.value not in _FIND_ACTIONS:
            continue
        command: list[Word] = []
        for word in arguments[at + 1 :]:
            if word.value == ";" or (word.value == "+" and command[-1:] == [Word.of("{}")]):
                break
            command.append(word)
        moves = [ChangeFolder()] if action.start.endswith("dir") else []
        if command:
            yield Group("apart", (Group("and", (*moves, Run(tuple(_filled_in(command, "{}"))))),))
