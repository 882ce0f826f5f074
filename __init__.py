"""A local daemon that runs coding-agent sessions and never loses a prompt.

The public API is below. Each name is imported on first use, since every command and the daemon
itself import this package as they start.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .actors.client.asks import Refusal
    from .actors.client.client import Client, connect
    from .actors.client.embedded import embed
    from .actors.client.errors import (
        AnswerLostError,
        DaemonUnreachableError,
        RunError,
        VersionWarning,
    )
    from .actors.client.session import Session
    from .actors.location.context import ContextSource
    from .actors.providers.scripted import ScriptedModel, Stop, Think, Use
    from .protocol import errors, events, operations, params
    from .protocol.errors import GreenroomError
    from .protocol.home import Home
    from .tools.function import tool

__all__ = [
    "AnswerLostError",
    "Client",
    "ContextSource",
    "DaemonUnreachableError",
    "GreenroomError",
    "Home",
    "Refusal",
    "RunError",
    "ScriptedModel",
    "Session",
    "Stop",
    "Think",
    "Use",
    "VersionWarning",
    "connect",
    "embed",
    "errors",
    "events",
    "operations",
    "params",
    "tool",
]

_PROTOCOL_MODULES = ("errors", "events", "operations", "params")
_EXPORTS = {
    ".actors.client.asks": ("Refusal",),
    ".actors.client.client": ("Client", "connect"),
    ".actors.client.embedded": ("embed",),
    ".actors.client.errors": (
        "AnswerLostError",
        "DaemonUnreachableError",
        "RunError",
        "VersionWarning",
    ),
    ".actors.client.session": ("Session",),
    ".actors.location.context": ("ContextSource",),
    ".actors.providers.scripted": ("ScriptedModel", "Stop", "Think", "Use"),
    ".protocol.errors": ("GreenroomError",),
    ".protocol.home": ("Home",),
    ".tools.function": ("tool",),
}


def __getattr__(name: str) -> object:
    if name in _PROTOCOL_MODULES:
        return importlib.import_module(f".protocol.{name}", __name__)
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
