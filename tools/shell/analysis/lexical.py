"""A second opinion on the parser's leaves, which sometimes hold more than it has noticed."""

import re
from collections.abc import Iterator

from .steps import Calculate, Script, Step, Unknown

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_INERT = r"[^$`\\'\"(){}<>;&|\n]"
_PARAMETER = (
    rf"\$(?:{_NAME}|[0-9@*#?$!-])"
    rf"|\$\{{#?(?:{_NAME}(?:\[(?:[@*]|[0-9]+)\])?|[0-9]+|[@*#?])"
    rf"(?:(?::?[-+?]|[#%/^,])(?:{_INERT}|\${_NAME})*+|(?::[0-9]+){{1,2}})?\}}"
)
_LONE_DOLLAR = r"\$(?![{(\[\\])"
_WORD = r"(?:\\[^\n]|[^ \t\n\\$`'\";&|<>()])++"

LEAVES = {
    kind: re.compile(pattern, re.DOTALL)
    for kind, pattern in {
        "word": _WORD,
        "extglob_pattern": _WORD,
        "regex": rf"(?:\\[^\n]|{_LONE_DOLLAR}|[^ \t\n\\$`'\";&|<>()])++",
        "number": r"-?\w+(?:#\w+)?",
        "test_operator": r"-[a-zA-Z]+",
        "variable_name": _NAME,
        "brace_expression": r"\{[0-9]+\.\.[0-9]+\}",
        "raw_string": r"'[^']*'",
        "ansi_c_string": r"\$'(?:\\.|[^\\'])*+'",
        "simple_expansion": _PARAMETER,
        "expansion": _PARAMETER,
        "comment": r"#[^\n]*",
    }.items()
}
"""What each kind of node looks like when it runs nothing."""

QUOTED_TEXT = re.compile(rf'(?:\\.|{_PARAMETER}|{_LONE_DOLLAR}|[^\\$`"])*+', re.DOTALL)
DOCUMENT_TEXT = re.compile(rf"(?:\\[^\n]|{_PARAMETER}|{_LONE_DOLLAR}|[^\\$`])*+")
BETWEEN_WORDS = re.compile(r"(?:\\\n)*+[ \t](?:[ \t]|\\\n)*+")
BETWEEN_STATEMENTS = re.compile(r"(?:(?:\\\n)*+[ \t\n](?:[ \t\n]|\\\n)*+)?")

_ARITHMETIC = re.compile(rf"(?:[\w \t+*/%<>=!&|^~?:(),;-]|\${_NAME}|\$\{{#?{_NAME}\}})*+", re.ASCII)


def arithmetic(expression: str) -> list[Step] | None:
    """Return the steps of arithmetic on plain numbers and names, or None for anything else."""
    depth = 0
    for bracket in re.findall(r"[()]", expression):
        depth += 1 if bracket == "(" else -1
        if depth < 0:  # To bash, `((a) && (b))` is two subshells.
            return None
    if depth or not _ARITHMETIC.fullmatch(expression) or re.search(r"[\w}]\$|\}\w", expression):
        return None
    return [Calculate(name) for name in re.findall(rf"(?<![\w#]){_NAME}", expression)]


def backticks(text: str) -> Iterator[Step]:
    """Give up on some text, but still look for commands to deny between its backticks."""
    yield Unknown()
    for inner in re.findall(r"(?<!\\)`((?:\\.|[^\\`])*+)`", text, re.DOTALL):
        yield Script(re.sub(r"\\([`\\$])", r"\1", inner))


def expansions(text: str) -> Iterator[Step]:
    """Like `backticks`, for text in which the parser may also have missed a `$(…)`."""
    yield from backticks(text)
    for inner in re.findall(r"(?<!\\)[$<>]\((?!\()((?:[^()]|\([^()]*+\))*+)\)", text):
        yield Script(inner)
