"""What a client does when its connection is cut, or its daemon goes away."""

import math
from functools import partial

import attrs
import pytest
import trio

import greenroom
from greenroom import ScriptedModel, Use
from greenroom import events as e
from greenroom import operations as ops
from greenroom import params as p
from greenroom.actors.client import dialer, exchange
from greenroom.actors.daemon import open_daemon
from greenroom.protocol import codec
from support.relay import open_relay


@pytest.fixture
async def relay(home, daemon, client):
    """`client` has connected by now, and so stays on a direct line."""
    async with open_relay(home, daemon.info) as relay:
        yield relay


@pytest.fixture
async def remote(home, relay, session):
    """A handle on `session` by way of the relay."""
    async with greenroom.connect(home, start=False) as client:
        yield client.session(session.id)


async def read_until(events, kind):
    seen = [await anext(events)]
    while not isinstance(seen[-1].body, kind):
        seen.append(await anext(events))
    return seen


async def test_a_prompt_whose_receipt_was_lost_becomes_one_message(relay, remote, session):
    async def lose_the_receipt():
        await session.until(e.RunEnded)
        relay.cut()
        relay.mend()

    relay.muted = True
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lose_the_receipt)
        receipt = await remote.steer("once")
    assert await session.said() == ["once", "ok"]
    assert (await session.messages())[0].id == receipt.id


async def test_a_request_that_is_unsafe_to_repeat_is_not_sent_again(relay, remote, session):
    async def lose_the_answer():
        await session.until(e.RunEnded)
        relay.cut()
        relay.mend()

    relay.muted = True
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lose_the_answer)
        with pytest.raises(greenroom.AnswerLostError, match=r"session\.shell"):
            await remote.client.call(ops.SHELL, p.RunShell(session.id, "true"))
    await remote.wait()
    assert len(await session.logged(e.ShellStarted)) == 1


async def test_a_stream_catches_up_with_no_gap_or_repeat(relay, remote, session, model):
    model.script = ["one", [Use("todowrite", {"todos": []})] * 40]
    async with remote.events() as events:
        await session.run()
        seen = await read_until(events, e.RunEnded)
        relay.cut()
        await session.run()
        relay.mend()
        seen += await read_until(events, e.RunEnded)
    assert len(seen) > 200
    assert seen == await session.events()


async def test_streaming_text_goes_on_from_its_last_character(relay, remote, session, model):
    cut, back = trio.Event(), trio.Event()
    model.script = [["before ", cut, "during ", back, "after"]]
    async with remote.events(live=True) as events:
        await session.send("go")
        seen = await read_until(events, e.TextDelta)
        relay.cut()
        cut.set()
        relay.mend()
        seen += await read_until(events, e.TextDelta)
        back.set()
        seen += await read_until(events, e.RunEnded)
    deltas = [event.body.delta for event in seen if isinstance(event.body, e.TextDelta)]
    assert deltas == ["before ", "during ", "after"]


async def test_a_subagents_ask_that_was_answered_meanwhile_is_closed(relay, remote, session, model):
    task = Use("task", {"agent": "general", "description": "d", "prompt": "p"})
    model.script = [task, Use("bash", {"command": "true"})]
    async with remote.events(live=True) as events:
        await session.send("go")
        ask = (await read_until(events, e.PermissionAsked))[-1].body
        relay.cut()
        reply = p.ReplyPermission(ask.session_id, ask.id, "once")
        await session.client.call(ops.PERMISSION_REPLY, reply)
        await session.wait()
        relay.mend()
        bodies = [event.body for event in await read_until(events, e.Synced)]
    assert [body.request_id for body in bodies if isinstance(body, e.Answer)] == [ask.id]


async def test_a_reader_that_falls_behind_misses_nothing(client, session, model, monkeypatch):
    monkeypatch.setattr(exchange, "BACKLOG_MAX_CHARACTERS", 500)
    model.script = [[Use("todowrite", {"todos": []})] * 10]
    async with client.follow(session.id) as events:
        await session.run()
        assert await read_until(events, e.RunEnded) == await session.events()


async def test_a_stream_of_all_sessions_marks_its_gap(relay, remote, session):
    async with remote.client.subscribe() as events:
        assert (await anext(events)).body == e.Connected()
        relay.cut()
        await session.call(ops.RENAME, "missed")
        relay.mend()
        assert (await anext(events)).body == e.Connected()
        await session.call(ops.RENAME, "heard")
        assert (await anext(events)).body == e.Renamed("heard")


async def test_a_lent_tool_is_lent_again(relay, remote, model):
    @greenroom.tool
    async def ping() -> str:
        """Answer."""
        return "pong"

    await remote.lend(ping)
    relay.cut()
    await remote.client.connection_changed()
    relay.mend()
    model.script = [Use("ping")]
    await remote.ask("go")
    assert (await remote.messages())[1].calls[0].state.content[0].text == "pong"


async def test_a_client_outlives_its_daemon(home, project):
    async def daemon_until(stop, answer, task_status):
        async with open_daemon(home, port=0, models=ScriptedModel(answer)):
            task_status.started()
            await stop.wait()

    first, second = trio.Event(), trio.Event()
    async with trio.open_nursery() as nursery:
        await nursery.start(daemon_until, first, "first")
        async with greenroom.connect(home, patience_s=0.2) as client:
            session = await client.create(project)
            assert await session.ask("one") == "first"
            first.set()
            await client.connection_changed()
            with pytest.raises(greenroom.DaemonUnreachableError, match="has stopped"):
                await session.steer("never sent")
            await nursery.start(daemon_until, second, "second")
            assert await session.ask("two") == "second"
            assert [m.text for m in await session.messages()] == ["one", "first", "two", "second"]
        second.set()


async def test_a_daemon_of_another_version_is_pointed_out(home, daemon):
    home.server_file.write_bytes(codec.dumps(attrs.evolve(daemon.info, version="0.0.1")))
    with pytest.warns(greenroom.VersionWarning, match="greenroom stop"):
        async with greenroom.connect(home) as client:
            assert client.connected


async def test_with_no_daemon_and_no_start_the_error_says_what_to_do(home):
    with pytest.raises(greenroom.DaemonUnreachableError, match="greenroom serve"):
        async with greenroom.connect(home, start=False):
            pass


async def test_a_daemon_that_dies_in_mid_handshake_is_not_waited_for(home, daemon, monkeypatch):
    monkeypatch.setattr(dialer, "HANDSHAKE_TIMEOUT_S", math.inf)

    async def hang_up(stream):
        await stream.receive_some()
        home.server_file.write_bytes(codec.dumps(daemon.info))

    async with trio.open_nursery() as nursery:
        (listener,) = await nursery.start(partial(trio.serve_tcp, hang_up, 0, host="127.0.0.1"))
        url = f"ws://127.0.0.1:{listener.socket.getsockname()[1]}"
        home.server_file.write_bytes(codec.dumps(attrs.evolve(daemon.info, url=url)))
        async with greenroom.connect(home, start=False) as client:
            assert client.connected
        nursery.cancel_scope.cancel()
