"""Asks, answers and rules, as a client and the model see them."""

import json

import pytest

from greenroom.actors.providers.scripted import Use
from greenroom.protocol import events as e
from greenroom.protocol import operations as ops
from greenroom.protocol import params as p
from greenroom.protocol.errors import PermissionNotFoundError
from greenroom.protocol.values import LocationRef, Rule
from support.driver import Driver

WRITE = Use("write", {"path": "notes", "content": "new"})


def bash(command):
    return Use("bash", {"command": command})


def task(agent):
    return Use("task", {"agent": agent, "description": "errand", "prompt": "do it"})


def configure(file, *rules):
    rules = [dict(zip(("action", "resource", "effect"), rule, strict=True)) for rule in rules]
    file.write_text(json.dumps({"permissions": rules}))


async def answer(session, reply, message=None):
    ask = await session.until(e.PermissionAsked)
    await session.call(ops.PERMISSION_REPLY, ask.id, reply, message)
    return ask


async def errors(session):
    return [failure.error.message for failure in await session.logged(e.ToolFailed)]


async def saved(client, project):
    return (await client.call(ops.SAVED, p.ListSaved(location=LocationRef(str(project))))).data


async def test_once_runs_the_command_and_asks_again_next_time(session, model, project):
    model.script += [bash("touch a"), bash("touch a")]
    await session.send("go")
    first = await session.until(e.PermissionAsked)
    assert (first.action, first.resources, first.save) == ("bash", ("touch a",), ("touch *",))
    assert await session.call(ops.PERMISSIONS) == (first,)
    assert not (project / "a").exists()

    await session.call(ops.PERMISSION_REPLY, first.id, "once")
    await answer(session, "once")
    assert (await session.wait()).reason == "completed"
    assert (project / "a").exists()
    with pytest.raises(PermissionNotFoundError):
        await session.call(ops.PERMISSION_REPLY, first.id, "once")


async def test_always_holds_for_the_project_until_it_is_removed(
    client, session, model, project, tmp_path_factory
):
    async def effect_in(folder):
        other = await Driver.create(client, folder)
        return (await other.call(ops.PERMISSION_CREATE, "bash", ("touch c",))).effect

    model.script += [bash("touch a"), bash("touch b")]
    await session.send("go")
    await answer(session, "always")
    await session.wait()
    assert (project / "b").exists()
    (rule,) = await saved(client, project)
    assert (rule.action, rule.resource) == ("bash", "touch *")
    assert await effect_in(project) == "allow"
    assert await effect_in(tmp_path_factory.mktemp("another")) == "ask"

    await client.call(ops.SAVED_REMOVE, p.RemoveSaved(rule.id))
    assert await saved(client, project) == ()
    assert await effect_in(project) == "ask"


async def test_always_lets_through_only_the_waiting_calls_that_it_covers(session, model):
    model.script.append([bash("touch a"), bash("touch b"), bash("mkdir c")])
    await session.send("go")
    asks = {
        ask.resources[0]: ask for ask in [await session.until(e.PermissionAsked) for _ in "abc"]
    }
    await session.call(ops.PERMISSION_REPLY, asks["touch a"].id, "always")
    await session.until(e.ToolSuccess)
    await session.until(e.ToolSuccess)
    assert await session.call(ops.PERMISSIONS) == (asks["mkdir c"],)


async def test_a_bare_rejection_ends_the_run_and_withdraws_other_asks(session, model, project):
    model.script.append([bash("touch a"), bash("touch b")])
    await session.send("go")
    await session.until(e.PermissionAsked)
    await answer(session, "reject")
    assert (await session.wait()).reason == "declined"
    assert await session.call(ops.PERMISSIONS) == ()
    assert (len(model.requests), list(project.iterdir())) == (1, [])


async def test_a_rejection_with_a_message_goes_to_the_model(session, model, project):
    model.script.append(bash("touch a"))
    await session.send("go")
    await answer(session, "reject", "use the write tool")
    assert (await session.wait()).reason == "completed"
    assert "use the write tool" in str(model.requests[-1].messages[-1])
    assert not (project / "a").exists()


async def test_an_interrupt_withdraws_the_ask(session, model):
    model.script.append(bash("touch a"))
    await session.send("go")
    ask = await session.until(e.PermissionAsked)
    await session.call(ops.INTERRUPT)
    with pytest.raises(PermissionNotFoundError):
        await session.call(ops.PERMISSION_REPLY, ask.id, "once")


async def test_session_rules_lift_an_open_ask_but_never_a_deny(session, model, home, project):
    configure(home.config_file, ("bash", "mkdir *", "deny"))
    model.script += [bash("touch a"), bash("touch b && nice mkdir c")]
    await session.send("go")
    await session.until(e.PermissionAsked)
    await session.allow_all()
    assert (await session.wait()).reason == "completed"
    assert [path.name for path in project.iterdir()] == ["a"]
    assert "A permission rule denies bash" in str(model.requests[-1].messages[-1])


async def test_a_deny_that_arrives_during_an_ask_beats_the_answer(session, model, project):
    model.script.append(bash("touch a"))
    await session.send("go")
    ask = await session.until(e.PermissionAsked)
    await session.call(ops.PERMISSION_SET, (Rule("bash", "*", "deny"),))
    if await session.call(ops.PERMISSIONS):
        await session.call(ops.PERMISSION_REPLY, ask.id, "once")
    await session.wait()
    assert not (project / "a").exists()


async def test_a_projects_allow_needs_trust_and_never_beats_a_deny(client, session, home, project):
    async def effects():
        commands = ("ls", "rm a")
        return [(await session.call(ops.PERMISSION_CREATE, "bash", (c,))).effect for c in commands]

    configure(home.config_file, ("bash", "rm *", "deny"))
    configure(project / "greenroom.json", ("*", "*", "allow"))
    assert await effects() == ["ask", "deny"]
    await client.call(ops.TRUST, p.Trust(location=LocationRef(str(project)), trusted=True))
    assert await effects() == ["allow", "deny"]


async def test_plan_cannot_edit_by_tool_or_redirect(client, model, home, project):
    configure(home.config_file, ("*", "*", "allow"))
    session = await Driver.create(client, project, agent="plan")
    await session.allow_all()
    model.script += [WRITE, bash("echo new > notes")]
    await session.run()
    assert {"write", "edit", "apply_patch"}.isdisjoint(t.name for t in model.requests[0].tools)
    assert len(await errors(session)) == 2
    assert not (project / "notes").exists()


async def test_explore_only_looks(session, model):
    await session.allow_all()
    model.script.append(task("explore"))
    await session.run()
    assert {tool.name for tool in model.requests[1].tools} == {"read", "grep", "glob", "webfetch"}


async def test_a_subagent_is_bound_by_its_parents_denies(client, model, project):
    session = await Driver.create(client, project, agent="plan")
    await session.allow_all()
    model.script += [task("general"), WRITE, bash("echo new > notes")]
    await session.run()
    child = Driver(client, (await session.until(e.SubagentStarted)).child_id)
    assert len(await errors(child)) == 2
    assert not (project / "notes").exists()


@pytest.mark.parametrize(("reply", "reason"), [("once", "completed"), ("reject", "declined")])
async def test_a_subagents_ask_is_answered_on_its_parent(
    client, session, model, project, reply, reason
):
    model.script += [task("general"), bash("touch a")]
    await session.send("go")
    child = Driver(client, (await session.until(e.SubagentStarted)).child_id)
    ask = await child.until(e.PermissionAsked)
    assert await session.call(ops.PERMISSIONS) == (ask,)
    await session.call(ops.PERMISSION_REPLY, ask.id, reply)
    assert (await session.wait()).reason == reason
    assert (project / "a").exists() == (reply == "once")
