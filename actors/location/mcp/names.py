"""What the model, and the rules, call a server's tool."""

import re
from collections.abc import Iterable

from ....protocol.ids import content_hash

_VALID = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")  # What every provider accepts.
_INVALID_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")
# The built-in tools and actions that `server_tool` could spell.
_RESERVED = frozenset({"apply_patch", "external_directory"})


def tool_name(server: str, tool: str, servers: Iterable[str]) -> str:
    """Return `server_tool`, or a likeness with a hash if that is invalid or could be another's.

    It depends on which `servers` are configured, never on which are up or on what they offer.
    """
    name = f"{server}_{tool}"
    is_contested = any(len(s) > len(server) and name.startswith(f"{s}_") for s in servers)
    if _VALID.fullmatch(name) and name not in _RESERVED and not is_contested:
        return name
    return likeness(f"{server[:32]}_{tool}", identity=(server, tool))


def likeness(text: str, identity: tuple[str, ...]) -> str:
    """Make a valid name, for a tool or a file, that looks like `text` and is `identity`'s alone."""
    name = _INVALID_CHARACTER.sub("_", text)
    name = name if _VALID.match(name) else f"_{name}"
    return f"{name[:55]}_{content_hash(ascii(identity).encode())[:8]}"
