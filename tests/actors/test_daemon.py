"""Starting, stopping, and containing crashes."""

import json
from urllib.parse import urlsplit

import pytest
import trio

from greenroom.actors.client.client import connect
from greenroom.actors.daemon import open_daemon
from greenroom.actors.providers.scripted import Use
from greenroom.actors.session import actor
from greenroom.protocol import events as e
from greenroom.protocol import operations as ops
from greenroom.protocol import params as p
from greenroom.protocol.errors import ConflictError, SetupError
from greenroom.protocol.home import Home
from support.driver import Driver


def names(node):
    return [node.name, *(name for child in node.children for name in names(child))]


async def test_the_server_file_is_private_and_lasts_as_long_as_the_daemon(home):
    async with open_daemon(home, port=0) as daemon:
        assert json.loads(home.server_file.read_text())["url"] == daemon.info.url
        assert home.server_file.stat().st_mode & 0o777 == 0o600
    assert not home.server_file.exists()


async def test_a_second_daemon_is_refused_and_leaves_the_first_alone(home, daemon):
    with pytest.raises(ConflictError, match="already runs"):
        async with open_daemon(home, port=0):
            pass
    assert home.server_file.exists()


async def test_a_port_that_is_taken_is_named(daemon, tmp_path):
    port = urlsplit(daemon.info.url).port
    with pytest.raises(ExceptionGroup) as caught:
        async with open_daemon(Home.at(tmp_path / "other"), port=port):
            pass
    assert caught.group_contains(SetupError, match=f":{port}")


async def test_broken_config_fails_runs_but_not_the_daemon(home, project, model):
    home.config_file.write_text('{"permisions": []}')
    async with open_daemon(home, port=0, models=model), connect(home, start=False) as client:
        session = await Driver.create(client, project)
        assert "permissions" in (await session.run("kept")).error.message
        home.config_file.write_text("{}")
        await session.run("again")
        assert await session.said() == ["kept", "again", "ok"]


async def test_a_clean_stop_interrupts_runs_and_the_next_daemon_resumes_none(home, project, model):
    model.script = [Use("bash", {"command": "true"})]
    async with open_daemon(home, port=0, models=model), connect(home, start=False) as client:
        session = await Driver.create(client, project)
        await session.send("go")
        await session.send("queued", delivery="queue")
        await session.until(e.PermissionAsked)
    async with open_daemon(home, port=0, models=model), connect(home, start=False) as client:
        session.client = client
        assert (await session.wait()).reason == "interrupted"
        snapshot = await session.call(ops.SNAPSHOT)
        assert (snapshot.permissions, len(snapshot.inbox), len(model.requests)) == ((), 1, 1)


async def test_a_bug_in_one_session_is_logged_shown_and_recovered_from(
    session, client, project, model, caplog
):
    gate, sibling = trio.Event(), await Driver.create(client, project)
    model.script = [["undisturbed", gate], lambda request: 1 / 0, "recovered"]
    await sibling.send("go")
    await sibling.until(e.TextStarted)
    async with client.subscribe() as events:
        await session.send("go")
        async for event in events:
            if isinstance(event.body, e.ActorCrashed):
                break
    gate.set()
    assert (event.session_id, event.body.parked) == (session.id, False)
    assert "ZeroDivisionError" in caplog.text
    assert [(await each.wait()).reason for each in (session, sibling)] == ["completed"] * 2
    assert [end.reason for end in await session.logged(e.RunEnded)] == ["crashed", "completed"]
    assert await session.said() == ["go", "recovered"]


async def test_a_run_that_always_crashes_is_given_up(session, model):
    model.fallback = lambda request: 1 / 0
    await session.send("go")
    for _ in range(4):
        await session.until(e.RunEnded)
    assert (await session.wait()).reason == "crashed"
    assert len(model.requests) == 4


async def test_an_idle_session_retires_and_comes_back_unnoticed(
    session, daemon, model, monkeypatch
):
    monkeypatch.setattr(actor, "IDLE_S", 0.01)
    await session.run("one")
    for child in list(daemon.kernel.sessions):
        await child.gone.wait()
    await session.run("two")
    first, second = model.requests
    assert (second.system, second.messages[0].parts) == (first.system, first.messages[0].parts)
    assert len(await session.logged(e.EpochStarted)) == 1


async def test_inspect_shows_the_live_tree_down_to_a_tool_call(session, client, model):
    model.script = [Use("bash", {"command": "true"}, id="call_1")]
    await session.send("go")
    await session.until(e.PermissionAsked)
    tree = names((await client.call(ops.INSPECT, p.Nothing())).data.tree)
    path = ["daemon", "sessions", f"session {session.id}", "run", "tool bash call_1"]
    assert [name for name in tree if name in path] == path
