"""The encoders' requests and the fakes' events, held to the types in the makers' own SDKs."""

import collections.abc
import functools
import json
import types
import typing

import pydantic
import pytest
import typing_extensions
from anthropic.types import Model, RawMessageStreamEvent, message_create_params
from openai.types import ChatModel
from openai.types.chat import ChatCompletionChunk, completion_create_params
from openai.types.responses import ResponseStreamEvent, response_create_params

from greenroom.actors.providers.decoder import Sent
from greenroom.actors.providers.encoder import Target
from greenroom.actors.providers.presets import CHAT, MESSAGES, PRESETS, RESPONSES
from greenroom.protocol.model import Image
from greenroom.protocol.values import Tokens
from support.fake_models import assistant, replayed, request, used, user
from support.fake_provider import PROTOCOLS

SDKS = {
    "messages": (MESSAGES, message_create_params.MessageCreateParamsStreaming),
    "responses": (RESPONSES, response_create_params.ResponseCreateParamsStreaming),
    "chat": (CHAT, completion_create_params.CompletionCreateParamsStreaming),
}
EVENTS = {
    "messages": RawMessageStreamEvent,
    "responses": ResponseStreamEvent,
    "chat": ChatCompletionChunk,
}


CLAUDES = typing.get_args(typing.get_args(Model)[0])


@functools.cache
def hints_of(shape):
    return typing.get_type_hints(shape, include_extras=True)


def fits(value, shape):
    """Unlike pydantic, this goes into iterables and refuses unknown keys."""
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return fits(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if typing_extensions.is_typeddict(shape):
        hints = hints_of(shape)
        required = {key for key in hints if typing.get_origin(hints[key]) is typing.Required}
        has_keys = isinstance(value, dict) and required <= value.keys() <= hints.keys()
        return has_keys and all(fits(value[key], hints[key]) for key in value)
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    return isinstance(value, origin or shape)


def stream_of(protocol):
    writer = PROTOCOLS[protocol].Writer(
        {"model": "m", "stream_options": {"include_usage": 1}}, 1, 0
    )
    return b"".join(
        [
            writer.start(),
            writer.think("Hm") if protocol != "chat" else b"",  # Only imitations have a field.
            writer.search("srvtoolu_1", '{"query": "q"}', "https://example.com/"),
            writer.text("Hi"),
            writer.call("c", "read", "{}"),
            writer.finish("stop", Tokens()),
        ]
    )


@pytest.mark.parametrize("protocol", SDKS)
def test_a_request_with_everything_in_it_fits_the_sdk(protocol):
    wire, shape = SDKS[protocol]
    picture = Image("image/png", b"\x89PNG")
    asked = request(
        user("Look", picture),
        replayed(wire.decoder(Sent()).feed(stream_of(protocol))),
        assistant("Next", used("a", "Text", picture), used("b", "No", is_error=True)),
        tool_choice="none",
        response_format={"type": "object", "properties": {}, "additionalProperties": False},
        cache_key="s",
    )
    traits = frozenset({"cache_key", "completion_tokens", "json_schema"})
    for variant in (*wire.efforts("claude-opus-4-5"), *wire.efforts("claude-opus-5-6")):
        target = Target("model", 32_000, variant.body, traits)
        sent = json.loads(wire.encoder.catch_up(target, asked).body(asked))
        assert fits(sent, shape), variant.id
    sent[wire.encoder.history_key][1]["novelty"] = 1
    assert not fits(sent, shape)


def test_the_default_models_are_ones_that_the_sdks_know():
    assert PRESETS["anthropic"].default_model in CLAUDES
    assert PRESETS["openai"].default_model in typing.get_args(ChatModel)


def test_every_claude_is_asked_to_think_in_the_way_that_it_takes():
    for id in CLAUDES:
        for variant in MESSAGES.efforts(id):
            target, asked = Target(id, 32_000, variant.body), request()
            sent = MESSAGES.encoder.catch_up(target, asked).body(asked)
            PROTOCOLS["messages"].check(json.loads(sent), MESSAGES.headers)


@pytest.mark.parametrize("protocol", SDKS)
def test_the_fakes_events_fit_the_sdk(protocol):
    lines = stream_of(protocol).splitlines()
    events = [line[5:] for line in lines if line.startswith(b"data: {") and b'"ping"' not in line]
    validate = pydantic.TypeAdapter(EVENTS[protocol]).validate_json
    assert len([validate(event) for event in events]) > 5
