"""Real adapters pointed at a fake provider, and short ways to write their requests."""

import contextlib
import json

import attrs
import pytest

from greenroom.actors.providers.catalogue import open_catalogue
from greenroom.actors.providers.presets import CHAT, MESSAGES, RESPONSES
from greenroom.protocol import model as m
from greenroom.protocol.codec import parse
from greenroom.protocol.config import Config
from greenroom.protocol.model import AssistantTurn, Request, Text, ToolSpec, ToolUse, UserTurn
from greenroom.protocol.values import ModelRef

from .fake_provider import open_fake_provider

WIRES = {"messages": MESSAGES, "responses": RESPONSES, "chat": CHAT}
each_protocol = pytest.mark.parametrize("protocol", WIRES)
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


def replayed(events):
    """Return the turn that a stream's events become, with a result made up for each call."""
    parts = {}
    for event in events:
        match event:
            case m.TextEnd(id, text, metadata):
                parts[id] = Text(text, metadata)
            case m.ReasoningEnd(id, text, metadata):
                parts[id] = m.Reasoning(text, metadata)
            case m.ToolInputStart(id, name):
                parts[id] = ToolUse(id, name, {}, (Text("Result"),))
            case m.ToolCall(id, _, input, _, metadata):
                parts[id] = attrs.evolve(parts[id], input=input, metadata=metadata)
            case m.ToolResult(id, _, result):
                parts[id] = attrs.evolve(parts[id], provider_result=result)
    return AssistantTurn(tuple(parts.values()))


def extends(later, earlier):
    """Say whether one body repeats another's prompt byte for byte, apart from cache markers."""

    def prompt(raw):
        raw = raw.replace(b',"cache_control":{"type":"ephemeral"}', b"")
        fields = json.loads(raw)
        start = [fields.get(key) for key in ("model", "system", "instructions", "tools")]
        history = raw.partition(b',"input":[' if "input" in fields else b',"messages":[')[2]
        return json.dumps(start).encode() + history.removesuffix(b"]}")

    return prompt(later).startswith(prompt(earlier))


@contextlib.asynccontextmanager
async def open_model(protocol, *replies, provider=None, **options):
    """Yield the adapter for a protocol and the fake behind it. `provider` adds to its config."""
    async with open_fake_provider(*replies, **options) as fake, open_catalogue() as catalogue:
        providers = {protocol: fake.providers()[protocol] | (provider or {})}
        config = parse({"providers": providers}, Config)
        yield await catalogue.resolve(config, ModelRef("model", protocol), {}), fake


def _parts(parts):
    return tuple(Text(part) if isinstance(part, str) else part for part in parts)
