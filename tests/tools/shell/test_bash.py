"""The bash and job tools, on real shells."""

import os
import shutil
import tracemalloc

import psutil
import pytest
import trio

from greenroom.protocol.config import Config, ToolOutputConfig
from greenroom.tools import output
from greenroom.tools.contract import ToolError
from greenroom.tools.shell import jobs
from greenroom.tools.shell.bash import bash, job
from support.calls import open_call, use
from support.processes import eventually, is_alive, written_pid

UNTIL_GO = "until [ -e go ]; do sleep 0.01; done"


@pytest.fixture
async def call(tmp_path):
    async with open_call(tmp_path) as call:
        yield call


@pytest.mark.parametrize(
    ("command", "text", "exit"),
    [
        ("echo out; echo err >&2; echo out", "out\nerr\nout", 0),
        ("exit 3", "(no output)", 3),
        ("kill -9 $$", "(no output)", 137),
        ("printf 'caf\\303\\251 \\377'", "café \ufffd", 0),
        ("yes | head -1", "y", 0),
        ("echo late > >(cat)", "late", 0),
    ],
)
async def test_the_result_has_both_streams_and_the_exit_code(call, command, text, exit):
    result = await use(bash, call, command=command)
    assert result.structured["exit"] == exit
    if "job" not in result.structured:  # On a busy machine, `cat` can be late enough to be one.
        assert result.text == f"{text}\n[exit code {exit}]"
        assert (result.output_path, call.host.groups) == (None, {})


async def test_a_command_runs_in_its_workdir_and_asks_to_leave_the_project(call, tmp_path):
    (tmp_path / "sub").mkdir()
    assert (await use(bash, call, command="pwd", workdir="sub")).text.startswith(
        f"{tmp_path}/sub\n"
    )
    await use(bash, call, command="pwd", workdir="..")
    assert [ask.action for ask in call.host.asks] == ["bash", "external_directory", "bash"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"command": " "}, "empty"),
        ({"command": "echo \0"}, "NUL"),
        ({"command": "é" * 70_000}, "at most 128,000 bytes"),
        ({"command": "ls", "workdir": "missing"}, "no folder"),
        ({"command": "ls", "timeout": 0}, "milliseconds"),
    ],
)
async def test_bad_input_is_refused_before_anyone_is_asked(call, arguments, cause):
    with pytest.raises(ToolError, match=cause):
        await use(bash, call, **arguments)
    assert call.host.asks == []


async def test_the_configured_shell_is_used_or_missed(tmp_path):
    async with open_call(tmp_path, config=Config(shell="/bin/sh")) as call:
        assert (await use(bash, call, command="echo $0")).text.startswith("/bin/sh\n")
    async with open_call(tmp_path, config=Config(shell="no-such-shell")) as call:
        with pytest.raises(ToolError, match="Correct `shell`"):
            await use(bash, call, command="ls")


async def test_none_of_a_line_runs_if_part_is_denied(tmp_path):
    async with open_call(tmp_path, [("bash", "rm *", "deny")]) as call:
        with pytest.raises(ToolError, match="denies"):
            await use(bash, call, command="touch made && rm notes")
    assert not (tmp_path / "made").exists()


async def test_nothing_runs_unless_its_group_is_on_record(call, tmp_path, monkeypatch):
    pids = []

    async def fail(self, pgid, started):
        pids.append(pgid)
        raise OSError("disk full")

    monkeypatch.setattr(type(call.host), "remember", fail)
    with pytest.raises(OSError, match="disk full"):
        await use(bash, call, command="touch made")
    assert not is_alive(pids[0])
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("command", ["read answer", "cat < /dev/tty", "$EDITOR notes"])
async def test_a_command_that_wants_a_person_fails_at_once(call, command):
    assert (await use(bash, call, command=command)).structured["exit"] == 1


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
async def test_git_opens_no_editor(call):
    git = "git -c user.name=a -c user.email=a@example.com -c core.editor=vi"
    result = await use(bash, call, command=f"git init -q && LC_ALL=C {git} commit --allow-empty")
    assert "empty commit message" in result.text


async def test_output_is_reported_while_the_command_runs(call, tmp_path):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: use(bash, call, command=f"echo early; {UNTIL_GO}"))
        assert await eventually(lambda: call.host.progress) == ["early\n"]
        (tmp_path / "go").touch()


async def test_a_timeout_keeps_the_output(call):
    result = await use(bash, call, command="echo so far; sleep 100", timeout=700)
    assert result.text.startswith("so far\n[stopped at its timeout of 700 ms")
    assert result.structured == {"timeout": True, "truncated": False}
    assert call.host.groups == {}


@pytest.mark.parametrize(
    "child",
    [
        pytest.param("sleep 100 &", id="plain"),
        pytest.param("trap '' TERM; sleep 100 &", id="ignores SIGTERM"),
        pytest.param("set -m; sleep 100 &", id="in a group of its own"),
        pytest.param("sleep 100 & kill -STOP $!;", id="stopped"),
    ],
)
async def test_cancelling_leaves_no_process(call, tmp_path, child):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: use(bash, call, command=f"{child} echo $! > pid; sleep 100"))
        pid = await written_pid(tmp_path / "pid")
        (shell,) = call.host.groups
        nursery.cancel_scope.cancel()
    assert not is_alive(pid)
    assert not psutil.pid_exists(shell)
    assert call.host.groups == {}


async def test_cancelling_at_any_moment_leaks_nothing(call):
    await use(bash, call, command="true")
    me = psutil.Process()
    before = me.num_fds(), me.children()
    for step in range(25):
        with trio.move_on_after(step * 0.0004):
            await use(bash, call, command="seq 50000; sleep 100")
    assert me.num_fds() <= before[0]
    assert set(me.children()) <= set(before[1])
    assert call.host.groups == {}


@pytest.mark.parametrize("count", [3_000, 300_000], ids=["many lines", "many bytes"])
async def test_long_output_keeps_its_true_ends_and_is_saved_whole(call, count):
    result = await use(bash, call, command=f"seq {count}")
    assert result.text.startswith("1\n2\n")
    assert result.text.endswith(f"\n{count}\n[exit code 0]")
    assert call.output.admit(result.text.encode())
    assert str(result.output_path) in result.text
    assert result.output_path.read_text().split() == [str(n + 1) for n in range(count)]


async def test_a_flood_runs_to_its_end_in_flat_memory_and_a_capped_file(call, monkeypatch):
    monkeypatch.setattr(output, "FILE_BYTES_MAX", 1_000_000)
    await use(bash, call, command="true")
    tracemalloc.start()
    try:
        result = await use(bash, call, command="head -c 50000000 /dev/zero; echo the end")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 5_000_000
    assert result.text.endswith("the end\n[exit code 0]")
    assert "50,000,008 bytes cut here; the first 1,000,000" in result.text
    assert result.output_path.stat().st_size == 1_000_000


async def test_output_that_cannot_be_saved_is_still_shown(tmp_path):
    config = Config(tool_output=ToolOutputConfig(max_lines=20))
    async with open_call(tmp_path, config=config) as call:
        call.place.home.tool_output.write_text("in the way")
        result = await use(bash, call, command="seq 100")
    assert "could not be saved" in result.text
    assert result.text.endswith("100\n[exit code 0]")
    assert result.output_path is None


async def test_a_child_that_outlives_its_shell_becomes_a_job(call, tmp_path):
    result = await use(bash, call, command=f"({UNTIL_GO}; echo later) & echo now")
    id = result.structured["job"]
    assert result.text == f"now\n[exit code 0; what it left running is now job {id}]"
    (tmp_path / "go").touch()
    (note,) = await eventually(lambda: call.host.notes)
    assert id in note
    assert (await use(job, call, action="read", id=id)).text.startswith("later\n[job")
    assert call.host.groups == {}


async def test_a_job_is_read_in_parts_that_split_no_character(call, tmp_path):
    command = f"printf 'caf\\303'; {UNTIL_GO}; printf '\\251'; exit 4"
    id = (await use(bash, call, command=command, background=True)).structured["job"]
    saved = call.jobs.list()[0].output_path
    await eventually(lambda: os.path.exists(saved) and os.path.getsize(saved))
    first = await use(job, call, action="read", id=id)
    assert (first.text.split("\n")[0], first.structured["status"]) == ("caf", "running")
    (tmp_path / "go").touch()
    second = await use(job, call, action="read", id=id, wait=60_000)
    assert (second.text.split("\n")[0], second.structured["exit"]) == ("é", 4)
    assert call.host.notes == [], "the model has just seen it end"


async def test_stopping_a_job_ends_its_processes(call, tmp_path):
    started = await use(bash, call, command="sleep 100 & echo $! > pid; wait", background=True)
    pid = await written_pid(tmp_path / "pid")
    await use(job, call, action="stop", id=started.structured["job"])
    assert not is_alive(pid)
    assert (await use(job, call, action="list")).text.endswith("was stopped")
    assert (call.host.notes, call.jobs.busy) == ([], False)


async def test_jobs_end_with_their_session(tmp_path):
    async with open_call(tmp_path) as call:
        await use(bash, call, command="nohup sleep 100 > /dev/null 2>&1 & echo $! > pid")
        pid = await written_pid(tmp_path / "pid")
        assert is_alive(pid)
    assert not is_alive(pid)


async def test_past_the_limit_no_job_starts_and_nothing_lingers(call, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "RUNNING_MAX", 0)
    with pytest.raises(ToolError, match="Stop one first"):
        await use(bash, call, command="sleep 100", background=True)
    assert "was ended" in (await use(bash, call, command="sleep 100 & echo $! > pid")).text
    assert not is_alive(await written_pid(tmp_path / "pid"))


@pytest.mark.parametrize(("id", "cause"), [(None, "needs the job's id"), ("job_x", "no job")])
async def test_a_wrong_job_id_is_explained(call, id, cause):
    with pytest.raises(ToolError, match=cause):
        await use(job, call, action="read", id=id)
