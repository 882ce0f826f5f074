"""A client's environment is used for its work, never stored, and never silently replaced."""

import json
import os

import pytest

from greenroom.actors.providers.scripted import Use
from greenroom.actors.session import actor
from greenroom.protocol import events as e
from greenroom.protocol import operations as ops
from greenroom.protocol.values import Rule

ENV = {"PATH": os.environ["PATH"], "TARGET": "staging-s3cret"}
SHOW = Use("bash", {"command": "echo length ${#TARGET}"})
TASK = Use("task", {"agent": "general", "description": "errand", "prompt": "do it"})


@pytest.fixture
def home(home):
    allow = {"action": "*", "resource": "*", "effect": "allow"}
    home.config_file.write_text(json.dumps({"permissions": [allow]}))
    return home


@pytest.fixture
def lose_env(session, daemon, monkeypatch):
    """Admit a prompt with an environment, and let the session's actor retire."""

    async def lose():
        with monkeypatch.context() as patch:
            patch.setattr(actor, "IDLE_S", 0.01)
            await session.send("deploy", env=ENV, resume=False)
            for child in list(daemon.kernel.sessions):
                await child.gone.wait()

    return lose


async def shown(session):
    return (await session.until(e.ToolSuccess)).content[0].text.split()[1]


async def test_it_serves_its_work_and_steers_to_it_but_not_later_work(session, model, home):
    model.script = [SHOW, "done", SHOW]
    await session.send("first", env=ENV, resume=False)
    await session.run("a steer with no env")
    await session.run("new work")
    assert [await shown(session), await shown(session)] == ["14", "0"]
    assert not any(b"s3cret" in file.read_bytes() for file in home.data.glob("greenroom.db*"))


@pytest.mark.parametrize("script", [[SHOW], [TASK, SHOW]], ids=["itself", "a subagent"])
async def test_once_it_is_lost_commands_ask(session, client, model, lose_env, script):
    await lose_env()
    model.script = list(script)
    await session.call(ops.RESUME)
    async with client.follow(session.id, live=True) as events:
        async for event in events:
            assert not isinstance(event.body, e.RunEnded)
            if isinstance(event.body, e.PermissionAsked):
                break


async def test_a_deny_still_holds_while_it_is_lost(session, model, lose_env):
    await session.call(ops.PERMISSION_SET, (Rule("bash", "echo *", "deny"),))
    await lose_env()
    model.script = [SHOW]
    await session.call(ops.RESUME)
    assert (await session.until(e.ToolFailed)).error.type == "denied"


async def test_sending_it_again_ends_the_asking(session, model, lose_env):
    await lose_env()
    model.script = [SHOW]
    await session.call(ops.RESUME, env=ENV)
    assert await shown(session) == "14"
