"""The shell's own commands that run text, set variables or change folder."""

import re
from collections.abc import Iterator, Sequence

from .steps import Assign, ChangeFolder, Script, Step, Unknown
from .words import Word

_DECLARE = ("export", "declare", "typeset", "local", "readonly", "unset")
_OPAQUE = (
    *("alias", "bind", "compgen", "complete", "enable", "fc", "getopts", "hash", "history", "let"),
    *("mapfile", "readarray", "shopt"),
    # The parser takes a keyword for a command's name only where it has lost its way.
    *("if", "then", "elif", "else", "fi", "for", "select", "while", "until", "do", "done"),
    *("case", "esac", "function", "{", "}", "!", "]]"),
)
_HARMLESS_SETTINGS = re.compile(r"[-+][efuvxCo]+|pipefail|errexit|nounset|xtrace|noglob")


def builtin_steps(name: str, arguments: Sequence[Word]) -> Iterator[Step]:
    values = [word.value for word in arguments]
    match name:
        case "cd":
            plain = len(arguments) == 1 and not arguments[0].may_be_option
            yield ChangeFolder(values[0] if plain else None)
        case "pushd" | "popd":
            yield ChangeFolder()
        case "eval":
            yield from _unknown_if(None in values or any(w.may_be_option for w in arguments[:1]))
            yield Script(" ".join(word.start for word in arguments))
        case "trap":
            yield Unknown()  # It runs later, in who knows what folder.
            yield from (Script(w.start) for w in arguments[:-1] if not w.may_be_option)
        case "source" | ".":
            # A sourced file can redefine any command. A virtual environment's does so by design.
            yield from _unknown_if(len(values) != 1 or not (values[0] or "").endswith("/activate"))
        case "set":
            yield from _unknown_if(not all(_HARMLESS_SETTINGS.fullmatch(v or "") for v in values))
        case "read":
            yield Assign("REPLY")
            yield from (Assign(value or "") for value in values if value not in ("-r", "-s"))
        case "printf" | "jobs":
            # `printf -v` assigns, as does `%n`, and `jobs -x` runs a command.
            first = arguments[0] if arguments else Word.of("")
            assigns = not first.fixed or re.search(r"%[^a-zA-Z%]*[hjlLtz]*n", first.start)
            yield from _unknown_if(first.start.startswith(("-v", "-x", "--")) or bool(assigns))
        case "wait":
            yield from _unknown_if(any(w.may_be_option and w.shown != "$!" for w in arguments))
        case "test" | "[" | "[[":
            yield from _unknown_if("-v" in values or (name != "[[" and _may_test_name(arguments)))
        case _ if name in _DECLARE:
            yield from _declarations(name, arguments)
        case _:
            yield from _unknown_if(name in _OPAQUE)


def _unknown_if(condition: bool) -> list[Step]:
    return [Unknown()] if condition else []


def _may_test_name(arguments: Sequence[Word]) -> bool:
    """Return whether this could become `test -v 'a[$(cmd)]'`, which runs `cmd`."""
    for word, following in zip(arguments, (*arguments[1:], Word.of("")), strict=False):
        if word.fixed or word.shown in ("$?", "$#"):
            continue
        if not word.shown.startswith('"') or word.splits:
            return True
        if not following.fixed or "[" in following.start:
            return True
    return False


def _declarations(builtin: str, arguments: Sequence[Word]) -> Iterator[Step]:
    for word in arguments:
        name, equals, value = word.start.partition("=")
        # Options make references and integers, and `declare` reads a quoted `(…)` as an array.
        reparsed = equals and builtin != "export" and (not word.fixed or "(" in value)
        if word.splits or reparsed or not (word.fixed or equals):
            yield Unknown()
        yield Assign(name)
