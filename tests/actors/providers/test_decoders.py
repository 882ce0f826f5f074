"""From bytes to stream events, for streams that are whole, odd, cut or garbage."""

import functools
import itertools
import json
from pathlib import Path
from random import Random

import pytest

from greenroom.actors.providers import decoder as decoding
from greenroom.actors.providers.decoder import Sent
from greenroom.actors.providers.presets import CHAT
from greenroom.protocol import codec
from greenroom.protocol import model as m
from greenroom.protocol.values import CacheTokens, Tokens
from support.fake_models import WIRES, each_protocol
from support.fake_provider import PROTOCOLS
from support.fake_rules import sse

RECORDED = Path(__file__).parent / "recorded"
USAGE = Tokens(11, 22, 33, CacheTokens(44, 55))
PARTS = {
    m.TextStart: (m.TextDelta, m.TextEnd),
    m.ReasoningStart: (m.ReasoningDelta, m.ReasoningEnd),
    m.ToolInputStart: (m.ToolInputDelta, m.ToolInputEnd),
}


def decode(protocol, *reads, **sent):
    """Every stream of every test is held to the promises that a session relies on."""
    decoder = WIRES[protocol].decoder(Sent(**sent))
    events = [event for read in reads for event in decoder.feed(read)] + decoder.close()
    assert events[0] == m.StepStart()
    assert [e for e in events if isinstance(e, m.StreamFinish | m.StreamError)] == events[-1:]
    kinds, texts, hosted = {}, {}, []
    for event, following in itertools.pairwise(events):
        codec.dumps(event)  # Raises for half a character.
        if type(event) in PARTS:
            assert event.id not in kinds
            kinds[event.id], texts[event.id] = PARTS[type(event)], ""
        elif isinstance(event, m.TextDelta | m.ReasoningDelta | m.ToolInputDelta):
            assert isinstance(event, kinds[event.id][0])
            texts[event.id] += event.text
        elif isinstance(event, m.TextEnd | m.ReasoningEnd | m.ToolInputEnd):
            assert isinstance(event, kinds[event.id][1])
            assert texts.pop(event.id) == event.text
        elif isinstance(event, m.ToolCall) and event.provider_executed:
            hosted.append(event.id)
        elif isinstance(event, m.ToolResult):
            assert event.id in hosted
            hosted.remove(event.id)
        if isinstance(event, m.ToolInputEnd):
            assert isinstance(following, m.ToolCall | m.ToolError)
    assert not texts or isinstance(events[-1], m.StreamError)
    return events


def gist(events):
    """What the reply came to, without its deltas and ids."""

    def outcome(event):
        match event:
            case m.TextEnd(text=text):
                return text
            case m.ReasoningEnd(text=text):
                return ("thought", text)
            case m.ToolCall(name=name, input=input):
                return (name, input)
            case m.ToolError():
                return "not run"
            case m.StepFinish(finish=finish):
                return finish
            case m.StreamError(error=error):
                return ("retry" if error.retryable else "fail", error.type)

    return [found for found in map(outcome, events) if found is not None]


def written(protocol, *steps, finish="stop"):
    writer = PROTOCOLS[protocol].Writer(
        {"model": "m", "stream_options": {"include_usage": 1}}, 1, 0
    )
    body = [getattr(writer, name)(*arguments) for name, *arguments in steps]
    return b"".join([writer.start(), *body, writer.finish(finish, USAGE)])


@functools.cache
def full_reply(protocol):
    steps = [("think", "Hm"), ("think", "m."), ("text", "𠮷\u2028"), ("text", "é")]
    return written(protocol, *steps, ("search", "s", '{"query":"q"}', "u"), CALL)


CALL = ("call", "c1", "read", '{"path": "a}"}')


def chat(*deltas, finish="stop"):
    choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": finish}]
    return b"".join(sse({"choices": [choice]}, named=False) for choice in choices)


def fragment(name=None, arguments=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


@each_protocol
def test_reasoning_text_calls_and_usage_come_through(protocol):
    events = decode(
        protocol, written(protocol, ("think", "Hm"), ("text", "a"), ("text", "b"), CALL)
    )
    assert gist(events) == [("thought", "Hm"), "ab", ("read", {"path": "a}"}), "tool-calls"]
    assert events[-2].tokens == USAGE


@each_protocol
def test_the_deltas_of_one_read_are_merged(protocol):
    events = decode(protocol, written(protocol, *[("text", "a")] * 100))
    assert [event.text for event in events if isinstance(event, m.TextDelta)] == ["a" * 100]


@each_protocol
@pytest.mark.parametrize("finish", ["length", "content-filter"])
def test_a_reply_that_was_stopped_says_so(protocol, finish):
    assert gist(decode(protocol, written(protocol, ("text", "a"), finish=finish))) == ["a", finish]


@each_protocol
@pytest.mark.parametrize(
    ("kind", "expected", "output"),
    [
        ("call", [("read", {"path": "hello.txt"}), "tool-calls"], 31),
        ("answer", ["The file says: Hello from greenroom!", "stop"], 10),
        ("cut", ["not run", "length"], 16),
    ],
)
def test_streams_recorded_from_llama_cpp(protocol, kind, expected, output):
    stream = (RECORDED / f"{protocol}-{kind}.sse").read_bytes()
    events = decode(protocol, stream, cap=16 if kind == "cut" else 256)
    assert gist(events) == expected
    tokens = events[-2].tokens
    assert tokens.output == output
    assert tokens.input + tokens.cache.read == (378 if kind == "answer" else 320)


@pytest.mark.parametrize(
    ("bound", "finish"),
    [({"cap": 10}, "length"), ({"window": 388}, "length"), ({"cap": 9, "window": 300}, "stop")],
    ids=["the cap", "the window", "bounds that the server ignored"],
)
def test_a_reply_that_fills_a_bound_is_cut_whatever_llama_cpp_calls_it(bound, finish):
    stream = (RECORDED / "responses-answer.sse").read_bytes()
    assert gist(decode("responses", stream, **bound))[-1] == finish


@each_protocol
def test_a_call_that_was_cut_before_its_first_argument_is_not_run(protocol):
    stream = written(protocol, ("call", "c", "f", ""), finish="length")
    assert gist(decode(protocol, stream)) == ["not run", "length"]


@each_protocol
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_line_endings_comments_a_mark_and_tiny_reads_change_nothing(protocol, ending):
    stream = full_reply(protocol).replace(rb"\u2028", "\u2028".encode())
    odd = b"\xef\xbb\xbf" + stream.replace(b"\n\n", b"\n\n: hello\n\n").replace(b"\n", ending)
    reads = [odd[index : index + 1] for index in range(len(odd))]
    assert gist(decode(protocol, *reads)) == gist(decode(protocol, stream))


@each_protocol
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        pytest.param(rb"\ud842", rb"\udfb7", "𠮷", id="surrogate halves"),
        pytest.param(b"\xf0\xa0", b"\xae\xb7", "𠮷", id="UTF-8 bytes"),
        pytest.param(rb"\ud842", b"x", "\ufffdx", id="no mate"),
        pytest.param(b"x", b"\xf0\xa0", "x\ufffd", id="unfinished at the end"),
    ],
)
def test_a_character_split_between_deltas_is_joined(protocol, first, second, expected):
    steps = [(kind, half) for kind in ("think", "text") for half in "@#"]
    stream = written(protocol, *steps, ("call", "c", "f", '{"a":"x@#y"}'))
    events = stream.replace(b"@", first).replace(b"#", second).split(b"\n\n")
    assert gist(decode(protocol, *(event + b"\n\n" for event in events))) == [
        ("thought", expected),
        expected,
        ("f", {"a": f"x{expected}y"}),
        "tool-calls",
    ]


@each_protocol
@pytest.mark.parametrize("id", ["fn_a", ""])
def test_calls_that_share_or_lack_an_id_all_run(protocol, id):
    stream = written(protocol, *(("call", id, "f", f'{{"n": {n}}}') for n in range(3)))
    assert gist(decode(protocol, stream))[:-1] == [("f", {"n": n}) for n in range(3)]


@each_protocol
@pytest.mark.parametrize(
    ("arguments", "finish", "reason"),
    [
        ('{"command": "rm a', "length", "cut off|not valid JSON"),
        ('{"command": "ls"', "stop", "not valid JSON"),
        ("[1]", "stop", "not a JSON object"),
        ('{"a":' * 200 + "1" + "}" * 200, "stop", "nested deeper"),
    ],
    ids=["cut", "no brace", "array", "deep"],
)
def test_bad_arguments_run_nothing_and_say_why(protocol, arguments, finish, reason):
    events = decode(protocol, written(protocol, ("call", "c", "bash", arguments), finish=finish))
    assert gist(events)[:-1] == ["not run"]
    (error,) = (event for event in events if isinstance(event, m.ToolError))
    assert any(words in error.message for words in reason.split("|"))


@each_protocol
def test_a_call_without_arguments_has_an_empty_object(protocol):
    assert gist(decode(protocol, written(protocol, ("call", "c", "f", ""))))[0] == ("f", {})


@each_protocol
def test_a_call_is_given_out_before_the_stream_ends(protocol):
    writer = PROTOCOLS[protocol].Writer({"model": "m"}, 1, False)
    events = WIRES[protocol].decoder(Sent()).feed(writer.start() + writer.call(*CALL[1:]))
    assert gist(events) == [("read", {"path": "a}"})]


A, B = '{"n": 1}', '{"n": 2}'


@pytest.mark.parametrize(
    "deltas",
    [
        pytest.param(
            [fragment("f", A[:2]), fragment(None, A[2:]), fragment("f", ""), fragment(None, B)],
            id="no index or id",
        ),
        pytest.param(
            [fragment("f", A, index=0, id="x"), fragment("f", B, index=0, id="y")],
            id="every index is 0",
        ),
        pytest.param([fragment("f", A, id="x"), fragment("f", B, id="x")], id="one id, no index"),
        pytest.param(
            [
                *(fragment("f", "{", index=index) for index in (0, 1)),
                fragment(None, A[1:], index=0),
                fragment(None, B[1:], index=1),
            ],
            id="interleaved",
        ),
        pytest.param(
            [fragment("f", p, index=n, id=f"c{n}") for n, t in enumerate((A, B)) for p in t],
            id="name and id in every fragment",
        ),
        pytest.param(
            [fragment(None, A, index=0), fragment("f", None, index=0), fragment("f", B, index=1)],
            id="the name comes late",
        ),
        pytest.param([fragment("f", {"n": 1}), fragment("f", {"n": 2})], id="objects, not text"),
    ],
)
def test_chat_calls_are_put_together_whatever_their_fragments_lack(deltas):
    assert gist(decode("chat", chat(*deltas))) == [("f", {"n": 1}), ("f", {"n": 2}), "tool-calls"]


def test_a_chat_call_after_a_finish_reason_is_not_lost():
    stream = chat(fragment("f", A, index=0)) + chat(fragment("f", B, index=1))
    assert gist(decode("chat", stream)) == [("f", {"n": 1}), ("f", {"n": 2}), "tool-calls"]


@pytest.mark.parametrize("reason", ["error", "insufficient_system_resource", "aborted"])
def test_a_chat_reply_that_ends_in_failure_is_retried(reason):
    assert gist(decode("chat", chat({"content": "a"}, finish=reason))) == [("retry", "unavailable")]


def test_a_providers_own_call_that_failed_gets_no_result_as_well():
    events = decode("messages", written("messages", ("search", "s", '{"query"', "u")))
    assert gist(events) == ["not run", "stop"]


def test_a_refusal_is_text_and_a_finish():
    assert gist(decode("chat", chat({"refusal": "No."}))) == ["No.", "content-filter"]


@each_protocol
def test_a_stream_cut_anywhere_is_never_taken_for_less_than_the_whole_reply(protocol):
    stream = full_reply(protocol)
    whole = gist(decode(protocol, stream))
    for size in range(0, len(stream), 23):
        *parts, ending = gist(decode(protocol, stream[:size]))
        assert parts == whole[: len(parts)]
        assert ending == ("retry", "unavailable") or [*parts, ending] == whole


@each_protocol
def test_unknown_events_are_passed_over(protocol):
    novelty = sse({"type": "novelty", "index": 0})
    stream = full_reply(protocol)
    assert gist(decode(protocol, stream.replace(b"\n\n", b"\n\n" + novelty))) == gist(
        decode(protocol, stream)
    )


def test_an_endless_event_is_refused(monkeypatch):
    monkeypatch.setattr(decoding, "EVENT_BYTES_MAX", 1000)
    decoder = CHAT.decoder(Sent())
    events = [event for _ in range(200) for event in decoder.feed(b"data: 12345\n")]
    assert "larger than 1000 bytes" in events[-1].error.message


@each_protocol
def test_where_reads_end_changes_nothing(protocol):
    stream = full_reply(protocol)
    whole = gist(decode(protocol, stream))
    for seed in range(80):
        cuts = sorted(Random(seed).choices(range(len(stream)), k=seed))
        reads = [stream[a:b] for a, b in itertools.pairwise([0, *cuts, None])]
        assert gist(decode(protocol, *reads)) == whole, seed


@each_protocol
def test_damaged_bytes_keep_the_promises(protocol):
    for random in map(Random, range(80)):
        stream = bytearray(full_reply(protocol))
        for start in random.choices(range(len(stream)), k=random.randint(1, 3)):
            stream[start : start + random.randint(0, 9)] = random.randbytes(random.randint(0, 4))
        assert gist(decode(protocol, bytes(stream)))


JUNK = [None, True, -1, 0, 1, 2**70, 1.5, float("nan"), "", "\ud800", "text", [], [[]], {}, [{}]]


def places(value):
    """Yield every container in a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mangled(protocol, random):
    lines = full_reply(protocol).splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]
    for _ in range(random.randint(0, 3)):
        events.insert(random.randrange(len(events)), json.loads(json.dumps(random.choice(events))))
    for _ in range(random.randint(0, 2)):
        del events[random.randrange(len(events))]
    for holder, key in random.sample(list(places(events)), random.randint(0, 3)):
        holder[key] = random.choice(JUNK)
    return [sse(event, named=False) for event in events]


@each_protocol
def test_events_of_the_wrong_shape_or_order_keep_the_promises(protocol):
    for seed in range(200):
        assert gist(decode(protocol, *mangled(protocol, Random(seed))))
