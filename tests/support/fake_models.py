"""Real adapters pointed at a fake provider, and short ways to write their requests."""

import contextlib

from greenroom.actors.providers.catalogue import open_catalogue
from greenroom.protocol.codec import parse
from greenroom.protocol.config import Config
from greenroom.protocol.model import AssistantTurn, Request, Text, ToolSpec, ToolUse, UserTurn
from greenroom.protocol.values import ModelRef

from .fake_provider import open_fake_provider

READ = ToolSpec(
    "read",
    "Read a file.",
    {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)


def user(*parts):
    return UserTurn(_parts(parts))


def assistant(*parts):
    return AssistantTurn(_parts(parts))


def used(id, *result, name="read", **fields):
    return ToolUse(id, name, {"path": "a.txt"}, _parts(result), **fields)


def request(*turns, **fields):
    return Request(("Be brief.",), turns or (user("Hi"),), **{"tools": (READ,), **fields})


@contextlib.asynccontextmanager
async def open_model(protocol, *replies, provider=None, **options):
    """Yield the adapter for a protocol and the fake behind it. `provider` adds to its config."""
    async with open_fake_provider(*replies, **options) as fake, open_catalogue() as catalogue:
        providers = {protocol: fake.providers()[protocol] | (provider or {})}
        config = parse({"providers": providers}, Config)
        yield await catalogue.resolve(config, ModelRef("model", protocol), {}), fake


def _parts(parts):
    return tuple(Text(part) if isinstance(part, str) else part for part in parts)
