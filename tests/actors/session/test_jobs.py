"""Commands in a session: their environment, their end, background jobs and the user's own."""

import json
import os

import pytest

from greenroom.actors.client.client import connect
from greenroom.actors.daemon import open_daemon
from greenroom.actors.providers.scripted import Use
from greenroom.protocol import events as e
from greenroom.protocol import operations as ops
from greenroom.protocol.errors import GreenroomError, NotFoundError
from support.driver import Driver
from support.processes import eventually, is_alive, written_pid

SLEEPER = "sleep 100 & echo $! > pid; wait"


def bash(command, **options):
    return Use("bash", {"command": command, **options})


async def start(session, model, call):
    await session.allow_all()
    model.script.append(call)
    await session.send("go")


async def test_commands_get_the_clients_environment_without_keys(session, model, home):
    search = {"provider": "exa", "env": "SEARCH_KEY"}
    home.config_file.write_text(json.dumps({"pass_env": ["OPENAI_API_KEY"], "websearch": search}))
    names = "MINE", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "SEARCH_KEY"
    await session.allow_all()
    model.script.append(bash("env"))
    await session.run(env={"PATH": os.environ["PATH"]} | dict.fromkeys(names, "set"))
    lines = (await session.until(e.ToolSuccess)).content[0].text.splitlines()
    assert [name for name in names if f"{name}=set" in lines] == ["MINE", "OPENAI_API_KEY"]


async def test_the_model_can_read_its_saved_output_unasked(session, model):
    model.script.append(bash("seq 5000"))
    await session.send("go")
    await session.call(ops.PERMISSION_REPLY, (await session.until(e.PermissionAsked)).id, "once")
    (path,) = (await session.until(e.ToolSuccess)).output_paths
    await session.wait()
    model.script.append(Use("read", {"path": path, "offset": 2500, "limit": 1}))
    await session.run()
    assert "2500" in (await session.until(e.ToolSuccess)).content[0].text


async def test_when_interrupt_returns_no_process_is_left(session, model, project):
    await start(session, model, bash(f"trap '' TERM; {SLEEPER}"))
    pid = await written_pid(project / "pid")
    await session.call(ops.INTERRUPT)
    assert not is_alive(pid)
    assert (await session.wait()).reason == "interrupted"


async def test_an_interrupted_commands_output_reaches_the_model(session, model, project):
    await start(session, model, bash(f"echo got $((6 * 7)) done; {SLEEPER}"))
    await written_pid(project / "pid")
    await session.call(ops.INTERRUPT)
    await session.run()
    assert "got 42 done" in str(model.requests[-1].messages)


async def test_a_job_outlives_its_run_and_the_model_is_told_of_its_end(session, model, project):
    command = "until [ -e go ]; do sleep 0.01; done; exit 3"
    await start(session, model, bash(command, background=True))
    await session.wait()
    await session.call(ops.INTERRUPT)
    (job,) = await session.call(ops.JOBS)
    assert (job.command, job.status) == (command, "running")

    (project / "go").touch()
    note = (await session.until(e.Synthetic)).text
    assert job.id in note
    assert len(model.requests) == 2, "the note starts no run"
    await session.run()
    assert "exited with code 3" in str(model.requests[-1].messages)


async def test_the_user_can_stop_a_job(session, model, project):
    await start(session, model, bash(SLEEPER, background=True))
    await session.wait()
    pid = await written_pid(project / "pid")
    (job,) = await session.call(ops.JOBS)
    await session.call(ops.JOB_STOP, job.id)
    assert not is_alive(pid)
    assert "was stopped" in (await session.until(e.Synthetic)).text
    with pytest.raises(NotFoundError):
        await session.call(ops.JOB_STOP, "job_unknown")


async def test_deleting_a_session_ends_its_jobs_and_erases_their_output(
    session, model, home, project
):
    await start(session, model, bash(SLEEPER, background=True))
    await session.wait()
    pid = await written_pid(project / "pid")
    await session.call(ops.DELETE)
    assert not is_alive(pid)
    await eventually(lambda: not (home.tool_output / session.id).exists())


async def test_stopping_the_daemon_ends_jobs(model, home, project):
    async with open_daemon(home, port=0, models=model), connect(home, start=False) as client:
        session = await Driver.create(client, project)
        await start(session, model, bash(SLEEPER, background=True))
        await session.wait()
        pid = await written_pid(project / "pid")
    assert not is_alive(pid)


async def test_the_users_command_needs_no_permission_and_enters_the_history(session, model):
    await session.call(ops.SHELL, "echo $((6 * 7))")
    await session.wait()
    assert (await session.until(e.ShellEnded)).output == "42\n[exit code 0]"
    assert model.requests == []
    await session.run()
    assert "42" in str(model.requests[0].messages)


async def test_the_users_command_holds_the_session_until_it_is_interrupted(session, project):
    await session.call(ops.SHELL, f"echo so far; {SLEEPER}")
    pid = await written_pid(project / "pid")
    with pytest.raises(GreenroomError, match="run the command"):
        await session.call(ops.SHELL, "true")
    await session.call(ops.INTERRUPT)
    assert not is_alive(pid)
    assert (await session.until(e.ShellEnded)).output.startswith("so far\n")


async def test_a_command_of_the_users_that_cannot_start_says_why(session):
    await session.call(ops.SHELL, "echo \0")
    assert "NUL" in (await session.until(e.ShellEnded)).output
