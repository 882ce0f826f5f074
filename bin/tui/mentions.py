"""`@path` in a prompt, which attaches that file or folder."""

import os
import re
from pathlib import Path

from ...protocol.values import Attachment, Prompt

_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]+)"|(\S+))')
_UNFINISHED = re.compile(r"(?<![^\s(])@\S*$")


def mention(path: str) -> str:
    return f'@"{path}"' if " " in path else f"@{path}"


def unfinished_mention(before_cursor: str) -> str | None:
    found = _UNFINISHED.search(before_cursor)
    return found and found[0]


def prompt_from(text: str, directory: Path) -> Prompt:
    """A mention of something that does not exist, such as `@property`, is only text."""
    files: dict[str, Attachment] = {}
    for quoted, bare in _MENTION.findall(text):
        for name in (quoted,) if quoted else (bare, bare.rstrip(".,;:!?)")):
            path = os.path.join(directory, os.path.expanduser(name))
            if name and os.path.exists(path):
                files[name] = Attachment(Path(path).as_uri(), name)
                break
    return Prompt(text, tuple(files.values()) or None)
