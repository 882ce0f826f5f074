"""What the model is told of its surroundings: a frozen baseline, and then what changes."""

import pytest

from greenroom.actors.client.client import connect
from greenroom.actors.daemon import open_daemon
from greenroom.actors.providers.scripted import Use
from greenroom.protocol import events as e
from greenroom.protocol import operations as ops
from greenroom.protocol.values import LocationRef
from support.driver import Driver
from support.locations import rule, save, system_of, told, tools_of

HEADINGS = ("Objective", "Important Details", "Work State", "Next Move", "Relevant Files")
SUMMARY = "".join(f"## {heading}\nNothing.\n" for heading in HEADINGS)


def edits(project, files, reply):
    """A reply during which the user changes some files."""
    return lambda request: save(project, files) or reply


async def test_a_change_is_one_update_and_the_baseline_stays(session, model, project):
    save(project, {"AGENTS.md": "Use tabs.", ".agents/skills/a.md": "A."})
    await session.run("one")
    save(project, {"AGENTS.md": "Use spaces.", ".agents/skills/b.md": "---\ndescription: Bee\n---"})
    await session.run("two")
    await session.run("three")

    first, _, last = model.requests
    (update,) = await session.logged(e.ContextUpdated)
    assert "Use tabs." in system_of(first)
    assert last.system == first.system
    assert all(news in update.text for news in ("Use spaces.", "- b: Bee"))
    assert told(last) == [
        "one",
        f"<system-update>\n{update.text}\n</system-update>",
        "two",
        "three",
    ]
    assert len(await session.logged(e.EpochStarted)) == 1


async def test_a_change_during_a_run_reaches_the_next_step(session, model, project):
    model.script = [edits(project, {"AGENTS.md": "Use tabs."}, Use("glob", {"pattern": "*"}))]
    await session.run()
    assert "Use tabs." in told(model.requests[1])[-1]


@pytest.mark.parametrize("cause", ["compaction", "switch", "move"])
async def test_a_new_baseline_takes_the_place_of_the_updates(session, model, project, cause):
    save(project, {".git/HEAD": "", "AGENTS.md": "Use tabs.", "app/a.py": ""})
    await session.run("one")
    save(project, {"AGENTS.md": "Use spaces."})
    await session.run("two")
    if cause == "compaction":
        model.script = [SUMMARY]
        await session.call(ops.COMPACT)
        await session.wait()
    elif cause == "switch":
        await session.call(ops.SWITCH_AGENT, "plan")
    else:
        await session.call(ops.MOVE, LocationRef(str(project / "app")))
    await session.run("three")

    last = model.requests[-1]
    assert "Use spaces." in system_of(last)
    assert "Use tabs." not in system_of(last)
    assert not any("Use spaces." in text for text in told(last))
    assert (f"Working directory: {project}/app\n" in system_of(last)) == (cause == "move")
    assert len(await session.logged(e.EpochStarted)) == 2


@pytest.mark.parametrize(
    ("name", "broken", "cause"),
    [
        ("AGENTS.md", b"\0", "AGENTS.md cannot be read"),
        ("greenroom.json", '{\n"modle": 1}', "greenroom.json:2: modle: unknown key"),
    ],
)
async def test_a_blocked_run_leaves_its_prompt_pending(
    session, model, project, name, broken, cause
):
    save(project, {name: broken})
    outcome = await session.run("one")
    assert (outcome.reason, outcome.error.type, model.requests) == ("failed", "setup", [])
    assert cause in outcome.error.message
    assert [pending.prompt.text for pending in await session.call(ops.INBOX)] == ["one"]

    save(project, {name: None})
    await session.call(ops.RESUME)
    assert (await session.wait()).reason == "completed"
    assert await session.said() == ["one", "ok"]


async def test_a_source_that_becomes_unreadable_keeps_its_text(session, model, project):
    save(project, {"AGENTS.md": "Use tabs."})
    await session.run()
    save(project, {"AGENTS.md": b"\0"})
    await session.run()
    await session.call(ops.SWITCH_AGENT, "plan")
    assert (await session.run()).reason == "completed"
    assert "Use tabs." in system_of(model.requests[-1])
    assert await session.logged(e.ContextUpdated) == []


async def test_a_subfolders_instructions_come_once_and_outlast_a_restart(home, model, project):
    save(project, {"api/AGENTS.md": "No globals.", "api/v1/a.py": "", "web/AGENTS.md": "No CSS."})
    read = Use("read", {"path": "api/v1/a.py"})
    model.script = [read, read]
    async with open_daemon(home, port=0, models=model), connect(home, start=False) as client:
        session = await Driver.create(client, project)
        await session.run()
    assert "No globals." not in system_of(model.requests[0])
    assert "No globals." in told(model.requests[1])[-1]

    async with open_daemon(home, port=0, models=model), connect(home, start=False) as client:
        session = Driver(client, session.id)
        await session.run()
        (update,) = await session.logged(e.ContextUpdated)
        await session.call(ops.SWITCH_AGENT, "plan")
        await session.run()
    assert model.requests[-2].system == model.requests[0].system
    assert "No CSS." not in update.text
    assert "No globals." in system_of(model.requests[-1])


async def test_a_new_rule_holds_from_the_next_step(session, model, project):
    config = {"greenroom.json": {"permissions": [rule("edit", "*", "deny")]}}
    write = Use("write", {"path": "a.txt", "content": "a"})
    model.script = [edits(project, config, Use("glob", {"pattern": "*"})), write]
    await session.run()
    assert ["write" in tools_of(request) for request in model.requests] == [True, False, False]
    assert not (project / "a.txt").exists()


async def test_config_that_breaks_during_a_run_stops_it(session, model, project):
    model.script = [edits(project, {"greenroom.json": "{"}, Use("glob", {"pattern": "*"}))]
    assert "greenroom.json:1: not valid JSON" in (await session.run()).error.message
    assert len(model.requests) == 1
