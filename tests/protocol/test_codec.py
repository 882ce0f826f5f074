import tracemalloc

import pytest

from greenroom.protocol import codec, events, params
from greenroom.protocol.config import Config
from greenroom.protocol.mcp import LocalMcpServer
from greenroom.protocol.messages import Message, Time, UserMessage
from greenroom.protocol.results import Cursor, Page
from greenroom.protocol.values import Prompt, Tokens

PROMPT = {"sessionID": "ses_1", "prompt": {"text": "hi"}}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"sessionID": None}, "sessionID: expected a string, got null"),
        ({"resume": "false"}, "resume: expected true or false, got a string"),
        ({"prompt": "hi"}, "prompt: expected an object, got a string"),
        ({"prompt": {}}, "prompt.text: is required"),
        ({"prompt": {"text": "", "files": "abc"}}, "prompt.files: expected an array or null"),
        ({"prompt": {"text": "", "files": [{"uri": 1}]}}, "prompt.files[0].uri: expected a string"),
        ({"delivery": "now"}, 'delivery: expected one of "steer", "queue"'),
        ({"env": {"A": 1}}, "env.A: expected a string"),
        ({"id": "../x"}, "id: must start with 'msg_'"),
    ],
)
def test_nothing_is_coerced_and_the_field_is_named(change, complaint):
    with pytest.raises(codec.DecodeError) as caught:
        codec.parse(PROMPT | change, params.SendPrompt)
    assert str(caught.value).startswith(complaint)


@pytest.mark.parametrize("after", [True, 1.5, "7", 1 << 63])
def test_a_whole_number_is_only_that(after):
    with pytest.raises(codec.DecodeError, match="after"):
        codec.parse({"sessionID": "s", "after": after}, params.History)


def test_unknown_keys_are_ignored():
    parsed = codec.parse(PROMPT | {"workspace": 1}, params.SendPrompt)
    assert parsed == params.SendPrompt("ses_1", Prompt("hi"))


def test_config_keeps_snake_case_and_picks_union_members_by_tag():
    servers = {"a": {"type": "local", "command": ["x"]}}
    config = codec.parse({"default_agent": "plan", "mcp": {"servers": servers}}, Config)
    assert (config.default_agent, config.mcp.servers) == ("plan", {"a": LocalMcpServer(("x",))})


def test_an_event_survives_the_wire():
    event = events.Event("evt_1", "ses_1", 5, events.StepEnded("msg_1", "stop", 0, Tokens(3)), 7)
    wire = codec.loads(codec.dumps(event))
    assert wire["durable"] == {"aggregateID": "ses_1", "seq": 7, "version": 2}
    assert wire["data"]["assistantMessageID"] == "msg_1"
    assert "files" not in wire["data"]
    assert codec.restore(wire, events.Event) == event


def test_a_generic_result_survives_the_wire():
    page = Page((UserMessage("msg_1", Time(1), "hi"),), Cursor(next="c"))
    assert codec.restore(codec.loads(codec.dumps(page)), Page[Message]) == page


def test_half_a_surrogate_pair_is_replaced_and_a_whole_one_is_kept():
    assert codec.loads(r'["a\ud842", "\ud842\udfb7"]') == ["a\ufffd", "\U00020bb7"]


@pytest.mark.parametrize("depth", [101, 100_000])
def test_deep_json_is_refused(depth):
    assert codec.loads("[" * 100 + "]" * 100)
    with pytest.raises(codec.DecodeError):
        codec.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize("length", [100, 10_000])
def test_an_encoding_takes_the_memory_that_backlog_limits_count(length):
    tracemalloc.start()
    try:
        held = [codec.dumps({"text": "x" * length}) for _ in range(100)]
        assert tracemalloc.get_traced_memory()[0] < 2 * sum(map(len, held))
    finally:
        tracemalloc.stop()
