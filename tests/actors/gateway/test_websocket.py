"""The handshake, and frames of every shape."""

import json
from urllib.parse import urlsplit

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from trio_websocket import ConnectionClosed, ConnectionRejected, open_websocket_url

from greenroom.actors.gateway.handlers import daemon as daemon_handlers
from greenroom.protocol import operations as ops
from greenroom.protocol import rpc
from support.wire import open_wire


@pytest.fixture
def home(home):
    config = {"daemon": {"origins": ["http://my.page"]}, "limits": {"frame_bytes": 100_000}}
    home.config_file.write_text(json.dumps(config))
    return home


@pytest.fixture
async def wire(daemon):
    async with open_wire(daemon.info) as wire:
        yield wire


async def handshake(daemon, subprotocols=None, **headers):
    sent = [(k.encode(), v.format(daemon.info.token).encode()) for k, v in headers.items()]
    try:
        async with open_websocket_url(
            daemon.info.url, extra_headers=sent, subprotocols=subprotocols
        ):
            return 101
    except ConnectionRejected as rejection:
        return rejection.status_code


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": "Bearer {}"}, 101),
        ({"Authorization": "bearer {}", "Origin": "http://my.page"}, 101),
        ({}, 401),
        ({"Authorization": "Bearer"}, 401),
        ({"Authorization": "Bearer {}x"}, 401),
        ({"Authorization": "Bearer é"}, 401),
        ({"Authorization": "Bearer {}", "Origin": "http://other.page"}, 403),
        ({"Authorization": "Bearer {}", "Origin": "null"}, 403),
    ],
)
async def test_a_connection_needs_the_token_and_no_foreign_origin(daemon, headers, status):
    assert await handshake(daemon, **headers) == status


async def test_a_browser_sends_the_token_as_a_subprotocol(daemon):
    assert await handshake(daemon, [daemon.info.token], Origin="http://my.page") == 101
    assert await handshake(daemon, ["guess"], Origin="http://my.page") == 401


@pytest.mark.parametrize("junk", [b"\0\xff junk\r\n\r\n", b"GET / HTTP/1.1\r\nHost: \xff\r\n\r\n"])
async def test_a_junk_handshake_costs_only_its_connection(daemon, wire, junk):
    async with await trio.open_tcp_stream("127.0.0.1", urlsplit(daemon.info.url).port) as stream:
        await stream.send_all(junk)
        await stream.receive_some()
    assert (await wire.call("health.get"))["result"]["healthy"]


def request(method, params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


@pytest.mark.parametrize(
    ("frame", "code", "hint"),
    [
        ("{", -32700, "not valid JSON"),
        (b"\xff", -32700, "not valid JSON"),
        ("[" * 200 + "]" * 200, -32700, "limit of 100"),
        ("[]", -32600, "one JSON object"),
        ('{"id": 1, "method": "health.get"}', -32600, "jsonrpc"),
        ('{"jsonrpc": "2.0", "id": [], "method": "health.get"}', -32600, "`id`"),
        (request("nonesuch", {}), -32601, "rpc.discover"),
        (request("session.get", []), -32602, "expected an object"),
        (request("session.get", {}), -32602, "sessionID: is required"),
        (
            request("session.prompt", {"sessionID": "s", "prompt": {"text": 1}}),
            -32602,
            "prompt.text",
        ),
        (request("session.list", {"limit": 0}), -32602, "limit: must be from 1"),
        (request("session.create", {"id": "ses/../x"}), -32602, "letters, digits"),
    ],
)
async def test_a_bad_frame_is_told_its_fault_and_the_connection_goes_on(wire, frame, code, hint):
    await wire.socket.send_message(frame)
    error = (await wire.receive())["error"]
    assert error["code"] == code
    assert hint in error["message"]
    assert "result" in await wire.call("health.get")


async def test_a_frame_past_the_limit_closes_its_connection_with_the_cause(wire):
    await wire.socket.send_message("x" * 100_001)
    with pytest.raises(ConnectionClosed) as closed:
        await wire.receive()
    assert closed.value.reason.code == 1009


async def test_half_a_surrogate_pair_is_mended_and_the_prompt_kept(wire, session):
    reply = await wire.call("session.prompt", sessionID=session.id, prompt={"text": "a\ud83d\0b"})
    assert reply["result"]["data"]["prompt"]["text"] == "a\ufffd\0b"


async def test_requests_to_one_session_take_effect_in_the_order_sent(wire, project, client):
    (project / "slow.txt").write_text("An attachment takes a trip through a thread.")
    await wire.send(-1, "session.create", id="ses_1", location={"directory": str(project)})
    for number in range(50):
        prompt = {"text": str(number), "files": [{"uri": "slow.txt"}] * (number % 7 == 0)}
        await wire.send(number, "session.prompt", sessionID="ses_1", prompt=prompt, resume=False)
    replies = [await wire.receive() for _ in range(51)]
    assert [reply["result"]["data"]["admittedSeq"] for reply in replies[1:]] == list(range(1, 51))


async def test_a_wait_does_not_hold_up_the_interrupt_behind_it(wire, session, model):
    model.script = [trio.Event()]
    await session.send("go")
    await wire.send("wait", "session.wait", sessionID=session.id)
    await wire.send("stop", "session.interrupt", sessionID=session.id)
    results = {reply["id"]: reply["result"] for reply in [await wire.receive() for _ in range(2)]}
    assert results == {"wait": {"data": {"reason": "interrupted"}}, "stop": None}


async def test_a_bug_in_a_handler_costs_only_its_request(wire, monkeypatch, caplog):
    monkeypatch.setattr(daemon_handlers, "_children", lambda *_: 1 / 0)
    assert (await wire.call("daemon.inspect"))["error"]["data"]["_tag"] == "UnknownError"
    assert "ZeroDivisionError" in caplog.text
    assert "result" in await wire.call("health.get")


KEYS = st.sampled_from(["sessionID", "prompt", "text", "limit", "location", "id", "env", "files"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(JSON, st.sampled_from(sorted(ops.OPERATIONS)) | JSON, JSON)
def test_any_frame_becomes_a_typed_call_or_a_refusal_that_can_be_sent(id, method, params):
    frame = json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
    match rpc.read_frame(frame, 100):
        case rpc.Call() as call:
            assert isinstance(call.params, call.operation.params)
        case refusal:
            assert json.loads(rpc.error_frame(refusal.id, refusal.error))["error"]["message"]
