"""What "always" saves for a command: a prefix where that is known to be narrow, else just it."""

import re
from collections.abc import Sequence

from ...permissions.wildcards import literal
from .programs import SHELLS, program_name
from .words import Word, spell

_ANY_ARGUMENTS = {
    *("[", "[[", "basename", "cat", "cd", "cmp", "cut", "df", "diff", "dirname", "du", "echo"),
    *("false", "file", "grep", "head", "jq", "ls", "mkdir", "nl", "printf", "ps", "pwd"),
    *("readlink", "realpath", "seq", "sleep", "stat", "tail", "test", "touch", "tr", "true"),
    *("uname", "wc", "which", "black", "eslint", "jest", "mypy", "prettier", "pyright", "pytest"),
    *("ruff", "tsc", "vitest"),
}
_WITH_SUBCOMMANDS = {
    *("bun", "bundle", "cargo", "composer", "deno", "docker", "dotnet", "git", "go", "gradle"),
    *("gradlew", "just", "kubectl", "make", "mix", "mvn", "npm", "pip", "pip3", "pnpm", "poetry"),
    *("rake", "swift", "terraform", "uv", "yarn"),
}
_SAFE_SUBCOMMANDS = {
    *("add", "bench", "blame", "build", "check", "clippy", "commit", "compile", "describe", "diff"),
    *("doc", "fmt", "format", "get", "images", "lint", "list", "log", "logs", "ls", "ls-files"),
    *("outdated", "plan", "ps", "rev-parse", "show", "status", "test", "tree", "typecheck"),
    *("validate", "version", "vet"),
}
_SCRIPT_RUNNERS = ("bun", "npm", "pnpm", "yarn")
_INTERPRETER = re.compile(r"(python|pypy|node|ruby|perl|php|lua|rscript|tsx|osascript)[0-9.]*")


def saved_pattern(words: Sequence[Word]) -> str | None:
    """Return None if the same text could do something quite different next time."""
    if length := _prefix_length(words):
        return f"{literal(spell(words[:length]))} *"
    if _interprets(words[0]) and all(word.may_be_option for word in words[1:]):
        return None  # Its program comes from its input.
    if any(not word.fixed and re.search(r"[$`]|[<>]\(|\{\}", word.shown) for word in words):
        return None
    return literal(spell(words))


def _interprets(program: Word) -> bool:
    name = program_name(program)
    return name in SHELLS or bool(_INTERPRETER.fullmatch(name))


def _prefix_length(words: Sequence[Word]) -> int:
    name = program_name(words[0])
    values: list[str] = [word.value or "" for word in words[1:3]]
    second, third, *_ = [*values, "", ""]
    if name in _ANY_ARGUMENTS:
        return 1
    if name in _SCRIPT_RUNNERS and second == "run" and re.fullmatch(r"\w[\w:.-]*", third):
        return 3
    if name in _WITH_SUBCOMMANDS and second in _SAFE_SUBCOMMANDS:
        return 2
    if (name in ("uv", "poetry") and second == "run") or (_interprets(words[0]) and second == "-m"):
        if third == "unittest":
            return 3
        inner = _prefix_length(words[2:]) if third else 0
        return 2 + inner if inner else 0
    if name == "npx" and second:
        inner = _prefix_length(words[1:])
        return 1 + inner if inner else 0
    return 2 if _interprets(words[0]) and re.fullmatch(r"[\w./][\w./-]*\.\w+", second) else 0
