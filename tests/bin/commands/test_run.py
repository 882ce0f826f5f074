"""`greenroom run` with no terminal, against a real daemon."""

import json

import pytest
import trio

from greenroom import Stop, Use
from greenroom import events as e
from greenroom import operations as ops
from greenroom.bin.activity import RESTART_MARK
from greenroom.bin.commands import run
from greenroom.protocol.errors import SetupError
from greenroom.protocol.model import ProviderError

TOUCH = Use("bash", {"command": "touch made"})


@pytest.fixture
def cli(cli, daemon):
    return cli


def prompts(request):
    return [turn.parts[0].text for turn in request.messages[::2]]


async def test_the_answer_goes_to_stdout_and_activity_to_stderr(cli, model):
    model.script = [["Looking.", Use("read", {"path": "none.txt"})], ["It is ", 0.01, "missing."]]
    status, out, err = await cli("run", "read", "it")
    assert (status, out) == (0, "Looking.\nIt is missing.\n")
    assert err.startswith("→ read none.txt\n✗ read: ")
    assert prompts(model.requests[0]) == ["read it"]


async def test_quiet_leaves_the_final_answer_and_warnings(cli, model):
    model.script = [["Looking.", Use("glob", {"pattern": "*"})], ["Half", Stop("length")]]
    warning = "The answer was cut off at the model's output limit.\n"
    assert await cli("run", "-q", "go") == (0, "Half\n", warning)


async def test_json_is_one_event_a_line_from_admission_to_end(cli):
    types = [
        json.loads(line)["type"] for line in (await cli("run", "--json", "go")).out.splitlines()
    ]
    assert (types[0], types[-1]) == ("session.next.prompt.admitted", "session.next.run.ended")


@pytest.mark.parametrize(
    ("words", "stdin", "prompt"),
    [
        pytest.param([], b"\xef\xbb\xbfpiped", "piped", id="alone, with a byte-order mark"),
        pytest.param(["review", "-"], b"a \xff", "review\n\na \ufffd", id="added by a dash"),
        pytest.param(["typed"], b"a loop's next line", "typed", id="left unread"),
        pytest.param(["caf\udce9"], b"", "caf\ufffd", id="an argument that is not UTF-8"),
    ],
)
async def test_the_prompt_comes_from_arguments_and_stdin(cli, model, words, stdin, prompt):
    await cli("run", *words, stdin=stdin)
    assert prompts(model.requests[0]) == [prompt]


async def test_a_file_is_attached(cli, model, project):
    (project / "my #1 notes.txt").write_text("remember the milk")
    assert (await cli("run", "-f", "my #1 notes.txt", "go")).status == 0
    assert "remember the milk" in repr(model.requests[0].messages)


async def test_with_a_schema_stdout_holds_the_json_alone(cli, model, project):
    (project / "schema.json").write_text('\ufeff{"type": "object", "required": ["n"]}')
    model.script = [["Looking.", Use("glob", {"pattern": "*"})], "Three.", '{"n": 3}']
    assert (await cli("run", "--schema", "schema.json", "count")).json == {"n": 3}


async def test_with_no_terminal_the_model_is_told_no(cli, model, project):
    model.script = [TOUCH]
    status, _, err = await cli("run", "go")
    assert status == 0
    assert "(--yes allows it): bash touch made" in err
    assert not (project / "made").exists()


async def test_yes_holds_for_one_run_and_never_beats_a_deny(cli, model, home, project):
    rule = {"action": "bash", "resource": "rm *", "effect": "deny"}
    home.config_file.write_text(json.dumps({"permissions": [rule]}))
    model.script = [TOUCH, Use("bash", {"command": "rm made"}), "ok", TOUCH]
    assert "denies" in (await cli("run", "--yes", "go")).err
    assert (project / "made").exists()
    assert "Refused" in (await cli("run", "--continue", "again")).err


async def test_continue_and_session_pick_up_the_history(cli, model):
    first = (await cli("run", "--detach", "one")).out.strip()
    await cli("wait", first)
    await cli("run", "two")
    await cli("run", "--continue", "three")
    assert prompts(model.requests[-1]) == ["two", "three"]
    await cli("run", "--session", first[4:-8], "four")
    assert prompts(model.requests[-1]) == ["one", "four"]


async def test_behind_other_work_only_its_own_answer_is_printed(cli, session, model):
    go = trio.Event()
    model.script = [[go, "theirs"], "mine"]
    await session.send("first")
    await session.until(e.Prompted)

    async def release():
        await session.until(e.PromptAdmitted)
        go.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(release)
        assert (await cli("run", "-c", "second")).out == "mine\n"


@pytest.mark.parametrize("flags", [["-c"], ["-c", "-y"]], ids=" ".join)
async def test_a_request_of_earlier_work_is_left_open(cli, session, model, monkeypatch, flags):
    monkeypatch.setattr(run, "EARLIER_ASK_PATIENCE_S", 0)
    model.script = [TOUCH]
    await session.send("first")
    ask = await session.until(e.PermissionAsked)
    status, _, err = await cli("run", *flags, "second")
    assert status == 1
    assert "bash touch made" in err
    assert "your prompt was withdrawn" in err
    snapshot = await session.call(ops.SNAPSHOT)
    assert (snapshot.permissions, snapshot.inbox) == ((ask,), ())


async def test_the_prompt_runs_once_someone_has_answered_the_earlier_work(
    cli, session, model, project
):
    model.script = [TOUCH, "theirs", Use("bash", {"command": "touch mine"}), "mine"]
    await session.send("first")
    ask = await session.until(e.PermissionAsked)

    async def answer():
        await session.until(e.PromptAdmitted)
        await session.call(ops.PERMISSION_REPLY, ask.id, "reject", "no")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(answer)
        assert (await cli("run", "-c", "-y", "second")).out == "mine\n"
    assert [path.name for path in project.iterdir()] == ["mine"]


async def test_a_busy_session_keeps_its_agent(cli, session, model):
    model.script = [[trio.Event()]]
    await session.call(ops.SWITCH_AGENT, "plan")
    await session.send("first")
    await session.until(e.Prompted)
    assert "Nothing was sent" in (await cli("run", "-c", "-d", "-a", "build", "x")).err
    assert (await session.call(ops.GET)).agent == "plan"


async def test_what_yes_allows_a_subagent_is_told(cli, model):
    model.script = [Use("task", {"agent": "general", "description": "d", "prompt": "p"}), TOUCH]
    assert "subagent: bash touch made" in (await cli("run", "-y", "go")).err


async def test_a_retry_is_told_and_marked_where_it_drops_text(cli, model):
    cut = ProviderError("unavailable", "Cut", True, retry_after_s=0)
    model.script = [["half", cut], cut, "whole"]
    _, out, err = await cli("run", "go")
    assert out == f"half\n{RESTART_MARK}\nwhole\n"
    assert "Cut. What the model had written is dropped." in err


async def test_changes_that_undo_cannot_cover_are_told(cli, model, project):
    (project / ".gitignore").write_text("*.log\n")
    model.script = [Use("bash", {"command": "echo x > build.log"})]
    assert "Not covered by undo" in (await cli("run", "-q", "-y", "go")).err
    assert "build.log" in (await cli("undo", "--dry-run")).out


async def test_escape_sequences_are_shown_as_text(cli, model):
    model.script = [["\x1b[2J\x9b", Use("read", {"path": "\x1b]0;x\x07"})]]
    await cli("run", "\x1b[31m")
    model.script = [["\x1b[2J\x9b", Use("read", {"path": "\x1b]0;x\x07"})]]
    for command in (["run", "x"], ["sessions"], ["show", "--full"], ["show", "--json"]):
        _, out, err = await cli(*command)
        assert "x1b" in out or "u001b" in out
        assert not {"\x1b", "\x9b", "\x07"} & set(out + err)


async def test_a_failed_run_exits_with_1_and_one_line(cli, model):
    model.script = [ProviderError("auth", "The key\nis wrong.")]
    assert await cli("run", "go") == (1, "", "greenroom: The key is wrong.\n")


async def test_a_prompt_that_could_not_start_is_kept_and_can_be_dropped(
    cli, session, model, monkeypatch
):
    async def no_model(*_):
        raise SetupError("There is no model.")

    monkeypatch.setattr(model, "resolve", no_model)
    assert "There is no model. Your prompt is kept" in (await cli("run", "-c", "later")).err
    assert "Withdrawn: later" in (await cli("interrupt", "--drop")).out
    assert await session.call(ops.INBOX) == ()


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ([], 2, "The prompt is empty"),
        (["-m", "sonnet", "x"], 2, "provider/model"),
        (["-f", "none.txt", "x"], 2, "none.txt"),
        (["--schema", "{broken", "x"], 2, "not valid JSON"),
        (["--schema", '{"type": 7}', "x"], 1, "not a valid JSON Schema"),
        (["-f", "/dev/null", "x"], 1, "Cannot attach"),
        (["-c", "-s", "a", "x"], 2, "not both"),
        (["-d", "-y", "x"], 2, "--detach"),
        (["-s", "", "x"], 2, "id is empty"),
        (["-s", "zz", "x"], 1, "No session's id starts with zz"),
        (["-c", "x"], 1, "no session in this folder"),
        (["-a", "pan", "x"], 1, "There are: build, plan"),
    ],
    ids=str,
)
async def test_a_slip_gets_one_line_and_leaves_no_session(cli, arguments, status, complaint):
    ended = await cli("run", *arguments)
    assert (ended.status, ended.out, ended.err.count("\n")) == (status, "", 1)
    assert complaint in ended.err
    assert (await cli("sessions", "--json")).json == []


async def test_a_typed_command_is_expanded_but_no_path_or_piped_text(cli, model, home):
    home.config_file.write_text(json.dumps({"commands": {"say": {"template": "Say $1."}}}))
    await cli("run", "/say", "two words")
    await cli("run", "/etc is what?")
    await cli("run", stdin=b"/say this")
    said = [prompts(request)[0] for request in model.requests]
    assert said == ["Say two words.", "/etc is what?", "/say this"]
    assert "takes no --file" in (await cli("run", "-f", ".", "/say")).err
