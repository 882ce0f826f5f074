"""What a location offers, as a client of the daemon sees it."""

import base64
import sys
from pathlib import Path

import attrs
import psutil
import pytest
import trio

import support
from greenroom.actors.client.client import connect
from greenroom.actors.daemon import open_daemon
from greenroom.actors.providers.scripted import Use
from greenroom.protocol import events as e
from greenroom.protocol import operations as ops
from greenroom.protocol.errors import (
    ConflictError,
    ForbiddenError,
    InvalidRequestError,
    NotFoundError,
    SetupError,
)
from greenroom.protocol.model import Image
from greenroom.protocol.values import AgentMention, Attachment, LocationRef, Prompt
from greenroom.store.settings import process_groups
from greenroom.tools.shell.groups import STARTED_VARIABLE
from support.driver import Driver
from support.fake_provider import open_fake_provider
from support.locations import local_server, results_of, rule, save, system_of, told, tools_of
from support.pictures import plain_image

SERVER = local_server(sys.executable, "-S", f"{Path(support.__file__).parent}/old_mcp_server.py")


@pytest.fixture
def ask(client, project):
    """Perform an operation on the project, or on a folder in it."""

    async def ask(operation, *arguments, folder=""):
        params = operation.params(*arguments, location=LocationRef(str(project / folder)))
        result = await client.call(operation, params)
        return getattr(result, "data", result)

    return ask


async def connected(ask):
    while (servers := await ask(ops.MCP))[0].status == "connecting":  # noqa: ASYNC110
        await trio.sleep(0.01)
    return servers[0]


async def test_the_lists(ask, project):
    save(project, {".greenroom/agents/rev.md": "R.", ".greenroom/commands/go.md": "Go."})
    save(project, {".agents/skills/a.md": "A.", "greenroom.json": {"references": {"r": "."}}})
    agents = [agent.id for agent in await ask(ops.AGENTS)]
    assert agents == ["build", "plan", "general", "explore", "rev"]
    assert [command.name for command in await ask(ops.COMMANDS)] == ["init", "review", "go"]
    assert [(skill.name, skill.content) for skill in await ask(ops.SKILLS)] == [("a", "A.")]
    assert [reference.path for reference in await ask(ops.REFERENCES)] == [str(project)]
    assert await ask(ops.MCP) == ()
    with pytest.raises(SetupError, match="gone does not exist"):
        await ask(ops.AGENTS, folder="gone")


async def test_files_are_browsed_whatever_state_the_config_is_in(ask, project):
    save(project, {"greenroom.json": "{", "src/main.py": "é", "../outside": ""})
    assert [entry.path for entry in await ask(ops.FS_LIST)] == ["src/", "greenroom.json"]
    assert [entry.path for entry in await ask(ops.FS_FIND, "smn")] == ["src/main.py"]
    assert base64.b64decode((await ask(ops.FS_READ, "src/main.py")).base64) == "é".encode()
    with pytest.raises(ForbiddenError):
        await ask(ops.FS_READ, "../outside")


async def test_trust_is_granted_for_what_was_shown_and_lapses(ask, session, model, project):
    save(project, {"greenroom.json": {"permissions": [rule("bash", "echo *", "allow")]}})
    shown = await ask(ops.TRUST)
    assert not shown.trusted
    assert (await ask(ops.TRUST, True, shown.digest)).trusted
    model.script = [Use("bash", {"command": "echo hi"}), "Done."] * 2
    assert (await session.run()).reason == "completed"

    save(project, {"greenroom.json": {"permissions": [rule("bash", "*", "allow")]}})
    with pytest.raises(ConflictError):
        await ask(ops.TRUST, True, shown.digest)
    await session.send("again")
    assert (await session.until(e.PermissionAsked)).resources == ("echo hi",)


async def test_each_folder_of_a_project_keeps_its_trust_until_all_is_withdrawn(ask, project):
    save(project, {".git/HEAD": "", "greenroom.json": {"shell": "sh"}})
    save(project, {"app/greenroom.json": {"snapshots": False}})
    await ask(ops.TRUST, True)
    assert not (await ask(ops.TRUST, folder="app")).trusted
    await ask(ops.TRUST, True, folder="app")
    assert (await ask(ops.TRUST)).trusted
    await ask(ops.TRUST, False)
    assert not (await ask(ops.TRUST, folder="app")).trusted


async def test_a_session_is_told_once_of_config_that_waits_for_trust(client, session, project):
    save(project, {"greenroom.json": {"shell": "sh"}})
    notices, runs = [], 0
    async with client.follow(session.id, 0, True) as events:
        await anext(aiter(events))
        await session.run()
        await session.run()
        async for event in events:
            notices += [event.body.message] if isinstance(event.body, e.Notice) else []
            if (runs := runs + isinstance(event.body, e.RunEnded)) == 2:
                break
    assert ["greenroom trust" in notice for notice in notices] == [True]


async def test_an_agent_has_its_own_model_request_prompt_and_steps(home, project):
    request = {"headers": {"x-team": "qa"}, "body": {"top_p": 0.5}}
    agent = {"model": "chat/model", "request": request, "system": "Review.", "steps": 2}
    async with open_fake_provider(Use("glob", {"pattern": "*"}), "Summed up.") as fake:
        config = {"model": "messages/model", "providers": fake.providers(), "agents": {"r": agent}}
        save(home.config, {"greenroom.json": config})
        async with open_daemon(home, port=0), connect(home, start=False) as client:
            session = await Driver.create(client, project, agent="r")
            assert (await session.run()).error is None
    first, last = fake.requests
    assert (first.protocol, first.headers["x-team"], first.body["top_p"]) == ("chat", "qa", 0.5)
    assert first.history[0]["content"].startswith("Review.")
    assert last.body["tool_choice"] == "none"


async def test_a_skill_is_loaded_by_the_model_or_by_the_user(session, model, project):
    save(project, {".agents/skills/pdf/SKILL.md": "---\ndescription: PDFs\n---\nUse qpdf."})
    model.script = [Use("skill", {"name": "pdf"})]
    await session.run()
    assert "- pdf: PDFs" in system_of(model.requests[0])
    assert "Use qpdf." in results_of(model.requests[1])[0]

    await session.call(ops.SKILL, "pdf")
    await session.run()
    assert "Use qpdf." in told(model.requests[-1])[-2]
    with pytest.raises(NotFoundError):
        await session.call(ops.SKILL, "doc")


async def test_a_command_is_a_prompt_for_its_agent(session, model, project):
    save(project, {".greenroom/commands/why.md": "---\nagent: plan\n---\nExplain $1 to $2"})
    await session.call(ops.COMMAND, "why", "'the cache' a child")
    await session.wait()
    assert told(model.requests[0]) == ["Explain the cache to a child"]
    assert "write" not in tools_of(model.requests[0])
    with pytest.raises(NotFoundError, match="init, review, why"):
        await session.call(ops.COMMAND, "how")


async def test_a_queued_command_does_not_change_the_agent_of_the_work_before_it(
    session, model, home
):
    save(home.config, {"commands/do.md": "---\nagent: build\n---\nDo it."})
    go_on = trio.Event()
    model.script = [[Use("glob", {"pattern": "*"}), go_on], "Planned.", "Done."]
    await session.call(ops.SWITCH_AGENT, "plan")
    await session.send("Plan it.")
    await session.until(e.StepStarted)
    with pytest.raises(ConflictError, match="cannot be queued"):
        await session.call(ops.COMMAND, "do", delivery="queue")
    go_on.set()
    await session.wait()
    await session.call(ops.COMMAND, "do", delivery="queue")
    await session.wait()
    assert ["write" in tools_of(request) for request in model.requests] == [False, False, True]


async def test_a_subtasks_model_is_for_that_subagent_alone(session, client, model, home):
    save(home.config, {"commands/do.md": "---\nsubtask: true\nmodel: own/small\n---\nDo it."})
    task = Use("task", {"agent": "general", "description": "It", "prompt": "Do it."})
    model.script = [task, "Did it.", "Done."] * 2
    await session.allow_all()
    await session.call(ops.COMMAND, "do")
    await session.wait()
    await session.run("Again")
    children = [Driver(client, one.child_id) for one in await session.logged(e.SubagentStarted)]
    models = [(await each.call(ops.GET)).model for each in (*children, session)]
    assert [ref and ref.id for ref in models] == ["small", "model", None]


async def test_a_mention_points_the_model_at_a_subagent(session, model):
    await session.call(ops.PROMPT, Prompt("Find it", agents=(AgentMention("explore"),)))
    await session.wait()
    assert "'explore'" in told(model.requests[0])[-1]


async def test_a_mention_of_an_unknown_agent_is_refused_with_the_choices(session):
    with pytest.raises(InvalidRequestError, match=r"no agent 'explor'.*explore"):
        await session.call(ops.PROMPT, Prompt("Find it", agents=(AgentMention("explor"),)))
    assert await session.logged(e.PromptAdmitted) == []


async def test_attachments_reach_the_model_as_they_were_when_sent(session, model, project):
    save(project, {"a.txt": "then", "src/b.py": "", "c.png": plain_image()})
    files = tuple(map(Attachment, ("a.txt", "src", "c.png")))
    await session.call(ops.PROMPT, Prompt("Look", files), resume=False)
    save(project, {"a.txt": "now", "c.png": None})
    await session.call(ops.RESUME)
    await session.wait()
    text, folder, image, _ = model.requests[0].messages[0].parts
    assert text.text == '<attachment name="a.txt">\nthen\n</attachment>'
    assert folder.text == '<attachment name="src/">\nb.py\n</attachment>'
    assert image == Image("image/png", plain_image())


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone", "does not exist"), ("fake.png", "not the image/png"), ("long", "cannot fit")],
)
async def test_a_bad_attachment_is_refused_at_admission(session, model, project, name, cause):
    model.limit = attrs.evolve(model.limit, context=20_000)
    save(project, {"fake.png": "text", "long": "word " * 100_000})
    with pytest.raises(InvalidRequestError, match=cause):
        await session.call(ops.PROMPT, Prompt("Look", (Attachment(name),)))
    assert await session.logged(e.PromptAdmitted) == []


async def test_an_mcp_tool_asks_and_then_runs(ask, session, model, home):
    save(home.config, {"greenroom.json": SERVER | {"permissions": [rule("s_d*", "*", "deny")]}})
    assert "s_die" in (await connected(ask)).tools
    model.script = [Use("s_env")]
    await session.send("go")
    asked = await session.until(e.PermissionAsked)
    await session.call(ops.PERMISSION_REPLY, asked.id, "once")
    await session.wait()
    assert asked.action == "s_env"
    assert '"PATH"' in results_of(model.requests[1])[0]
    assert "s_die" not in tools_of(model.requests[0])


async def test_sessions_share_a_server_that_runs_only_while_it_is_trusted(
    ask, client, model, project
):
    save(project, {"greenroom.json": SERVER | {"permissions": [rule("s_*", "*", "allow")]}})
    assert (await connected(ask)).status == "untrusted"
    await ask(ops.TRUST, True)
    await connected(ask)
    model.script = [Use("s_pid"), "Done."] * 2
    for _ in range(2):
        await (await Driver.create(client, project)).run()
    (pid,) = {int(results_of(request)[0].split()[0]) for request in model.requests[1::2]}
    await ask(ops.TRUST, False)
    while psutil.pid_exists(pid):  # noqa: ASYNC110
        await trio.sleep(0.01)


async def test_a_server_is_on_record_for_the_next_daemon_to_end(ask, daemon, home):
    save(home.config, {"greenroom.json": SERVER})
    await connected(ask)
    ((pgid, started),) = daemon.kernel.store.peek(process_groups)
    assert psutil.Process(pgid).environ()[STARTED_VARIABLE] == repr(started)


async def test_a_server_that_dies_fails_one_call_and_keeps_the_epoch(ask, session, model, home):
    save(home.config, {"greenroom.json": SERVER})
    await connected(ask)
    await session.allow_all()
    model.script = [Use("s_die"), Use("s_env")]
    assert (await session.run()).reason == "completed"
    lost, answer = results_of(model.requests[-1])
    assert "was not repeated" in lost
    assert '"PATH"' in answer
    assert len(await session.logged(e.EpochStarted)) == 1
