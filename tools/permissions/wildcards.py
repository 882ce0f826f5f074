"""The patterns in rules: `*` is any run of characters, `?` is any one, `[*]` is a star itself."""

import functools
import re

_TOKEN = re.compile(r"\[[*?\\]\]|.", re.DOTALL)
_ESCAPED = re.compile(r"\[([*?\\])\]")
_SPECIAL = re.compile(r"[*?\\]")
_WILDCARD = re.compile(r"(?<!\[)[*?]|[*?](?!\])")


def literal(text: str) -> str:
    """Return the pattern that matches this text and no other."""
    return _SPECIAL.sub(r"[\g<0>]", text)


def fixed_start(pattern: str) -> str:
    """Return the text that comes before a pattern's first wildcard."""
    return _ESCAPED.sub(r"\1", split_at_wildcard(pattern)[0])


def split_at_wildcard(pattern: str) -> tuple[str, str]:
    found = _WILDCARD.search(pattern)
    return (pattern[: found.start()], pattern[found.start() :]) if found else (pattern, "")


def matches(pattern: str, text: str) -> bool:
    """Match the whole text. A last ` *` is optional, so that `rm *` covers a bare `rm`."""
    if pattern == "*":
        return True
    if not _SPECIAL.search(pattern):
        return pattern == text
    if pattern.endswith(" *") and matches(pattern[:-2], text):
        return True
    return any_of((pattern,)).match(text) is not None


@functools.lru_cache(maxsize=4096)
def any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """Compile one expression that matches a whole text if any of the patterns does."""
    return re.compile("|".join(map(_expression, patterns)) or "(?!)", re.DOTALL)


def _expression(pattern: str) -> str:
    runs = [""]
    for token in _TOKEN.findall(pattern):
        if token == "*":
            runs.append("")
        else:
            runs[-1] += "." if token == "?" else re.escape(_ESCAPED.sub(r"\1", token))
    if len(runs) == 1:
        return rf"{runs[0]}\Z"
    # Each inner run takes its earliest place and keeps it, so many stars cost no more than one.
    inner = "".join(f"(?>.*?{run})" for run in runs[1:-1])
    return rf"{runs[0]}{inner}.*{runs[-1]}\Z"
