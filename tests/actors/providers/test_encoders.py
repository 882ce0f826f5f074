"""Whatever a history holds, its request is one that the provider accepts."""

import itertools
import json
from random import Random

import attrs
import pytest

from greenroom.actors.providers import encoder as encoding
from greenroom.actors.providers.decoder import Sent
from greenroom.actors.providers.encoder import Target
from greenroom.actors.providers.presets import CHAT, MESSAGES
from greenroom.protocol import model as m
from greenroom.protocol.values import Tokens
from support.fake_models import (
    READ,
    WIRES,
    assistant,
    each_protocol,
    extends,
    replayed,
    request,
    used,
    user,
)
from support.fake_provider import PROTOCOLS
from support.fake_rules import Refused

CAP_KEYS = {"messages": "max_tokens", "responses": "max_output_tokens", "chat": "max_tokens"}
TARGET = Target("model", 8_000)
PNG = m.Image("image/png", b"\x89PNG")
SCHEMA = {
    "type": "object",
    "properties": {"answer": {"type": "string"}},
    "required": ["answer"],
    "additionalProperties": False,
}


def check(protocol, body):
    PROTOCOLS[protocol].check(body, {"anthropic-version": "1"})


def encode(protocol, asked, **target):
    """Return a request's bytes, which the strict fake has accepted."""
    raw = WIRES[protocol].encoder.catch_up(attrs.evolve(TARGET, **target), asked).body(asked)
    check(protocol, json.loads(raw.decode()))
    return raw


def body(protocol, asked, **target):
    return json.loads(encode(protocol, asked, **target))


def reply(protocol, asked, *steps):
    """Return the turn that a session would keep of the fake's reply."""
    writer = PROTOCOLS[protocol].Writer(body(protocol, asked), len(asked.messages), True)
    written = [getattr(writer, name)(*arguments) for name, *arguments in steps]
    stream = b"".join([writer.start(), *written, writer.finish("stop", Tokens())])
    return replayed(WIRES[protocol].decoder(Sent()).feed(stream))


TEXTS = [*map(m.Text, ["", "\n\n", "Hi", "𠮷\u2028", "\ud800", "}]}"])]
CONTENTS = [*TEXTS, *[PNG, m.Image("image/tiff", b"II"), m.Image("image/png", b"")] * 2]
NAMES = ["", "read", "a", "a.b:c/d", "a_b_c_d", "call_1", "é" * 90]
INPUTS = [{}, {"n": 2**70}, {"text": "\udc80"}]
SCHEMAS = [{}, READ.schema, {"anyOf": [READ.schema]}, {"type": "string"}]


def some(random, choices, most):
    return tuple(random.choices(choices, k=random.randint(0, most)))


def any_turn(random):
    if random.random() < 0.5:
        return m.UserTurn(some(random, CONTENTS, 3))
    uses = [
        m.ToolUse(id, random.choice(NAMES), random.choice(INPUTS), some(random, CONTENTS, 3), error)
        for id, error in zip(NAMES, itertools.cycle([False, True]))
    ]
    return m.AssistantTurn(some(random, [*TEXTS, *uses, *[m.Reasoning("Unsigned")] * 4], 4))


@each_protocol
def test_any_history_is_accepted_and_each_request_extends_the_last(protocol):
    for random in map(Random, range(60)):
        history = [any_turn(random) for _ in range(random.randint(0, 6))]
        tools = some(random, [m.ToolSpec(n, "A tool.", s) for n in NAMES for s in SCHEMAS], 3)
        system, memo, last = random.choice([(), ("", " "), ("a", "b")]), {}, None
        for size in range(len(history) + 1):
            choice = "none" if size == len(history) else "auto"
            asked = m.Request(system, history[:size], tools, choice, cache_key="s", memo=memo)
            raw = encode(protocol, asked)
            assert last is None or extends(raw, last)
            last = raw


STEPS = [
    ("think", "Hm"),
    ("think", ""),
    ("text", "Hi"),
    ("text", "\n"),
    ("call", "fn_a", "read", "{}"),
    ("call", "fn_a", "read", '{"cut'),
    ("search", "srvtoolu_1", '{"query": "q"}', "https://example.com/"),
]


@each_protocol
def test_any_reply_can_be_sent_back_to_its_own_model_and_to_others(protocol):
    for random in map(Random, range(80)):
        history = [user("Hi")]
        for _ in range(random.randint(1, 3)):
            history += [reply(protocol, request(*history), *some(random, STEPS, 5)), user("More")]
        assert all(b"More" in encode(other, request(*history)) for other in WIRES)


@pytest.mark.parametrize(
    ("protocol", "marks"),
    [
        ("messages", [b'"signature"', b'"server_tool_use"', b'"web_search_tool_result"']),
        ("responses", [b'"encrypted_content"', b'"web_search_call"', b'"phase"', b'"id":"fc_']),
        ("chat", [b'"reasoning_content":"Hm"']),
    ],
)
def test_reasoning_and_the_providers_own_calls_go_back_only_over_their_protocol(protocol, marks):
    turn = reply(protocol, request(), STEPS[0], STEPS[6], STEPS[2], STEPS[4])
    for other in WIRES:
        raw = encode(other, request(user("Hi"), turn))
        assert [mark in raw for mark in marks] == [other == protocol] * len(marks)


def test_empty_and_redacted_thinking_go_back_unchanged():
    thoughts = [
        m.Reasoning("", {"anthropic": {"signature": "s"}}),
        m.Reasoning("", {"anthropic": {"redactedData": "d"}}),
    ]
    asked = request(user("Hi"), assistant(*thoughts, "Yes"), user("More"))
    sent = json.loads(MESSAGES.encoder.catch_up(TARGET, asked).body(asked))
    assert sent["messages"][1]["content"][:2] == [
        {"type": "thinking", "thinking": "", "signature": "s"},
        {"type": "redacted_thinking", "data": "d"},
    ]


def chat_turn(*deltas):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"finish_reason": "stop"}]})
    decoder = CHAT.decoder(Sent())
    stream = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    return replayed(decoder.feed(stream.encode()) + decoder.close())


def test_openrouters_reasoning_details_are_joined_and_echoed():
    pieces = [{"text": "H"}, {"text": "m"}, {"signature": "s"}]
    head = {"type": "reasoning.text", "index": 0}
    deltas = [{"reasoning": p.get("text"), "reasoning_details": [head | p]} for p in pieces]
    sent = body("chat", request(user("Hi"), chat_turn(*deltas, {"content": "Yes"})))["messages"][2]
    assert sent["reasoning"] == "Hm"
    assert sent["reasoning_details"] == [head | {"text": "Hm", "signature": "s"}]


def test_gemini_gets_its_signature_back_and_a_stand_in_for_other_models_calls():
    signed = {"google": {"thought_signature": "s"}}
    call = {"function": {"name": "read", "arguments": "{}"}, "extra_content": signed}
    asked = request(user("Hi"), chat_turn({"tool_calls": [call]}), assistant(used("b", "x")))
    messages = body("chat", asked, traits={"thought_signatures"})["messages"]
    assert [messages[n]["tool_calls"][0]["extra_content"] for n in (2, 4)] == [
        signed,
        {"google": {"thought_signature": "skip_thought_signature_validator"}},
    ]


def test_deepseek_gets_a_reasoning_field_on_calls_and_on_the_answer_after_them():
    asked = request(user("Hi"), assistant(used("a", "x")), assistant("Done"))
    messages = body("chat", asked, traits={"echo_reasoning"})["messages"]
    assert [messages[n]["reasoning_content"] for n in (2, 4)] == ["", ""]


def test_results_stay_with_their_calls_when_ids_repeat():
    history = [user("Hi"), assistant(used("a", "1"), used("a", "2")), assistant(used("a", ""))]
    messages = body("chat", request(*history))["messages"]
    ids = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    results = [(x["tool_call_id"], x["content"]) for x in messages if x["role"] == "tool"]
    assert results == list(zip(ids, ["1", "2", "(no output)"], strict=True))


@each_protocol
def test_a_turn_is_encoded_once(protocol, monkeypatch):
    history, memo = [user(f"Turn {number}") for number in range(50)], {}
    encode(protocol, request(*history, memo=memo))
    encoded, to_json = [], encoding.to_json
    monkeypatch.setattr(encoding, "to_json", lambda value: encoded.append(value) or to_json(value))
    assert b"Turn 49" in encode(protocol, request(*history, user("New"), memo=memo))
    assert "New" in repr(encoded)
    assert "Turn" not in repr(encoded)


@each_protocol
def test_a_memo_of_another_history_is_not_trusted(protocol):
    memo = {}
    encode(protocol, request(user("Old"), memo=memo))
    assert b"Old" not in encode(protocol, request(user("New"), memo=memo))


def test_cache_markers_sit_on_the_system_prompt_and_the_last_block():
    history = [user("Hi"), assistant(used("a", "x"), used("b", PNG))]
    raw = encode("messages", request(*history, cache_key="s"))
    sent = json.loads(raw)
    assert "cache_control" in sent["system"][-1]
    assert "cache_control" in sent["messages"][-1]["content"][-1]
    assert raw.count(b"cache_control") == 2
    assert b"cache_control" not in encode("messages", request(*history))


@pytest.mark.parametrize(
    ("protocol", "trait", "field"),
    [("responses", "cache_key", "prompt_cache_key"), ("chat", "claude_cache", "cache_control")],
)
def test_cache_fields_are_kept_from_imitations(protocol, trait, field):
    asked = request(cache_key="s" * 99)
    assert field in body(protocol, asked, traits={trait})
    assert field not in body(protocol, asked)


@each_protocol
def test_images_reach_a_model_that_sees_and_are_a_note_for_others(protocol):
    asked = request(user(PNG, "Look"), assistant(used("a", PNG)))
    assert encode(protocol, asked).count(b"iVBORw==") == 2
    assert encode(protocol, asked, sees_images=False).count(b"cannot see images") == 2


@each_protocol
def test_too_many_images_ask_for_a_new_epoch_unless_one_turn_holds_them_all(protocol):
    assert encode(protocol, request(user(*[PNG] * 101))).count(b"too many") == 1
    with pytest.raises(m.ProviderError) as caught:
        encode(protocol, request(user(*[PNG] * 100), user(PNG)))
    assert caught.value.refused == "image"


@each_protocol
def test_a_schema_is_a_constraint_only_where_it_is_sure_to_be_taken(protocol):
    def constrains(schema, traits):
        asked = request(tools=(), response_format=schema)
        return b"json_schema" in encode(protocol, asked, traits=traits)

    assert constrains(SCHEMA, {"json_schema"})
    assert not constrains(SCHEMA, set())
    assert not constrains(SCHEMA | {"required": []}, {"json_schema"})


@pytest.mark.parametrize("protocol", ["responses", "chat"])
@pytest.mark.parametrize(
    ("known", "wanted", "sent"),
    [
        (8_000, None, 8_000),
        (8_000, 100, 100),
        (8_000, 32_000, 8_000),
        (None, 100, 100),
        pytest.param(None, 32_000, None, id="a guess might pass the model's own cap"),
    ],
)
def test_the_output_cap(protocol, known, wanted, sent):
    fields = body(protocol, request(max_output_tokens=wanted), max_output_tokens=known)
    assert fields.get(CAP_KEYS[protocol]) == sent


def test_chat_sends_only_the_name_for_the_cap_that_config_uses():
    sent = body("chat", request(), body={"max_completion_tokens": 500})
    assert (sent["max_completion_tokens"], "max_tokens" in sent) == (500, False)


@pytest.mark.parametrize(("cap", "budget"), [(8_000, 4_000), (1_000, None)])
def test_a_thinking_budget_stays_under_the_cap(cap, budget):
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 24_000}}
    sent = body("messages", request(max_output_tokens=cap), body=thinking)
    assert sent.get("thinking", {}).get("budget_tokens") == budget


@each_protocol
def test_sampling_options_are_kept_from_providers_that_refuse_them(protocol):
    sent = body(protocol, request(), body={"temperature": 0.1}, traits={"no_sampling"})
    assert "temperature" not in sent


def test_a_providers_own_tools_join_ours():
    sent = body("responses", request(), body={"tools": [{"type": "web_search"}]})
    assert [tool["type"] for tool in sent["tools"]] == ["function", "web_search"]


CANNOT_DISABLE = '"model":"claude-opus-5-6","thinking":{"type":"disabled"}'


@pytest.mark.parametrize(
    ("protocol", "old", "new", "complaint"),
    [
        ("messages", "Be brief.", "Be long.", "bound to a different conversation"),
        ("messages", '"Hm"', '"Ha"', "Invalid `signature`"),
        ("messages", '"tool_use_id":"fn_a"', '"tool_use_id":"b"', "needs one result"),
        ("messages", '"Result"', '" "', "non-whitespace"),
        ("messages", "fn_a", "fn.a", "should match"),
        ("messages", '"stream"', '"top_p":1,"stream"', "Extra inputs"),
        ("messages", '"model":"model"', CANNOT_DISABLE, "does not support"),
        ("responses", '"strict":false', '"strict":true', "must be required"),
        ("responses", '"model":"model"', '"model":"other"', "invalid_encrypted_content"),
        ("responses", '"id":"fc_1_1_after_rs_1_0"', '"status":"completed"', "following item"),
        ("responses", '"fn_a","output"', '"b","output"', "No tool call found"),
        ("chat", '"tool_call_id":"fn_a"', '"tool_call_id":"b"', "must answer a call"),
        ("chat", '"arguments":"{}"', '"arguments":"[]"', "JSON object"),
        ("chat", '"role":"user"', '"role":"system"', "at the beginning"),
    ],
)
def test_the_fakes_do_refuse(protocol, old, new, complaint):
    turn = reply(protocol, request(), STEPS[0], STEPS[4])
    sent = encode(protocol, request(user("Hi"), turn)).decode()
    with pytest.raises(Refused, match=complaint):
        check(protocol, json.loads(sent.replace(old, new)))
