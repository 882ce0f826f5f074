import pytest
import trio

from greenroom.actors.providers.scripted import Stop, Use
from greenroom.protocol import events as e
from greenroom.protocol import operations as ops
from greenroom.protocol import params as p
from greenroom.protocol.errors import ConflictError, SessionNotFoundError
from greenroom.protocol.model import ProviderError
from greenroom.protocol.values import LocationRef, Tokens
from support.driver import Driver


def task(prompt, **more):
    return Use("task", {"agent": "general", "description": "an errand", "prompt": prompt, **more})


def by_prompt(**scripts):
    """Give each session the script that its first prompt names."""

    def reply(request):
        script = scripts[request.messages[0].parts[0].text]
        return script.pop(0) if script else "finished"

    return reply


async def child_of(session):
    return Driver(session.client, (await session.until(e.SubagentStarted)).child_id)


async def test_a_subagent_reports_back_and_its_cost_counts_in_its_parent(session, model):
    report = ["the report", Stop("stop", Tokens(100, 5))]
    model.fallback = by_prompt(root=[task("child")], child=[report])
    await session.run("root")
    assert model.requests[-1].messages[-1].parts[0].result[0].text.startswith("the report")
    assert (await session.call(ops.GET)).tokens == Tokens(100, 5)
    assert (await (await child_of(session)).call(ops.GET)).parent_id == session.id


async def test_subagents_run_side_by_side(session, model):
    second_began = trio.Event()

    def second(request):
        second_began.set()
        return "second"

    model.fallback = by_prompt(root=[[task("a"), task("b")]], a=[[second_began, "a"]], b=[second])
    assert (await session.run("root")).reason == "completed"
    assert len(await session.logged(e.ToolSuccess)) == 2


async def test_an_earlier_task_can_be_continued(session, model):
    scripts = {"root": [task("child")], "child": []}
    model.fallback = by_prompt(**scripts)
    await session.run("root")
    child = await child_of(session)
    scripts["root"].append(task("more", taskID=child.id))
    await session.run()
    assert await child.said() == ["child", "finished", "more", "finished"]


async def test_a_failed_subagent_is_a_failed_call(session, model):
    model.fallback = by_prompt(root=[task("child")], child=[ProviderError("auth", "bad key")])
    assert (await session.run("root")).reason == "completed"
    assert "bad key" in (await session.until(e.ToolFailed)).error.message


async def test_delegation_stops_at_the_depth_limit(session, client, model):
    model.fallback = lambda request: task("again") if len(request.messages) == 1 else "finished"
    await session.run()
    assert len((await client.call(ops.LIST, p.ListSessions())).data) == 3


async def test_an_interrupt_stops_the_whole_tree_before_it_answers(session, client, model):
    model.fallback = by_prompt(root=[task("a")], a=[task("b")], b=[["thinking", trio.Event()]])
    await session.send("root")
    await (await child_of(await child_of(session))).until(e.TextStarted)
    await session.call(ops.INTERRUPT)
    assert (await client.call(ops.ACTIVE, p.Nothing())).data == {}


async def test_an_ask_two_levels_down_reaches_a_client_that_attaches_later(session, client, model):
    model.fallback = by_prompt(root=[task("a")], a=[task("b")], b=[Use("bash", {"command": "pwd"})])
    await session.send("root")
    grandchild = await child_of(await child_of(session))
    asked = await grandchild.until(e.PermissionAsked)

    assert (await session.call(ops.SNAPSHOT)).permissions == (asked,)
    assert (await client.call(ops.ACTIVE, p.Nothing())).data[session.id].waiting
    async with client.follow(session.id, live=True) as events:
        async for event in events:
            if event.body == asked:
                break
    await session.call(ops.PERMISSION_REPLY, asked.id, "once")
    assert (await session.wait()).reason == "completed"
    assert len(await grandchild.logged(e.ToolSuccess)) == 1


async def test_declining_a_subagents_ask_ends_the_parents_run_too(session, model):
    model.fallback = by_prompt(root=[task("child")], child=[Use("bash", {"command": "pwd"})])
    await session.send("root")
    asked = await (await child_of(session)).until(e.PermissionAsked)
    await session.call(ops.PERMISSION_REPLY, asked.id, "reject")
    assert (await session.wait()).reason == "declined"


async def test_deleting_a_running_session_erases_its_subagents(session, client, model):
    model.fallback = by_prompt(root=[task("child")], child=[["thinking", trio.Event()]])
    await session.send("root")
    child = await child_of(session)
    await child.until(e.TextStarted)
    await session.call(ops.DELETE)
    assert (await client.call(ops.LIST, p.ListSessions())).data == ()
    with pytest.raises(SessionNotFoundError):
        await child.wait()


async def test_a_subagent_is_forked_moved_and_deleted_only_with_its_parent(session, model, project):
    model.fallback = by_prompt(root=[task("child")], child=[])
    await session.run("root")
    child = await child_of(session)
    for operation, *arguments in [
        (ops.FORK,),
        (ops.DELETE,),
        (ops.MOVE, LocationRef(str(project))),
    ]:
        with pytest.raises(ConflictError, match=session.id):
            await child.call(operation, *arguments)


async def test_a_subagents_background_jobs_end_with_its_errand(session, model):
    await session.allow_all()
    job = Use("bash", {"command": "sleep 600", "background": True})
    model.fallback = by_prompt(root=[task("child")], child=[job])
    await session.run("root")
    child = await child_of(session)
    while (jobs := await child.call(ops.JOBS))[0].status == "running":
        pass
    assert [job.status for job in jobs] == ["stopped"]


async def test_two_calls_cannot_continue_one_task_at_once(session, model):
    scripts = {"root": [task("child")], "child": ["", ["more", Stop("stop", Tokens(100))]]}
    model.fallback = by_prompt(**scripts)
    await session.run("root")
    child = await child_of(session)
    scripts["root"].append([task("more", taskID=child.id)] * 2)
    await session.run()
    assert "already continuing" in (await session.until(e.ToolFailed)).error.message
    assert (await session.call(ops.GET)).tokens == Tokens(100)
