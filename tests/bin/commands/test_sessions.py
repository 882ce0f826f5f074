"""The commands that read and change sessions and a project's settings."""

import json

import pytest
import trio

from greenroom import Stop, Think, Use
from greenroom import events as e
from greenroom import operations as ops
from greenroom.protocol.values import Tokens
from support.driver import Driver


@pytest.fixture
def cli(cli, daemon):
    return cli


def write(content):
    return [Use("write", {"path": "a.txt", "content": content}), "Written."]


async def test_sessions_lists_this_folder_with_each_ones_state(cli, session, model, tmp_path):
    await (await Driver.create(session.client, tmp_path)).run("elsewhere")
    model.script = [Use("bash", {"command": "true"})]
    await session.send("here")
    await session.until(e.PermissionAsked)
    _, row = (await cli("sessions")).out.splitlines()
    assert (row.split()[1], row.split()[-1]) == ("asking", "here")
    assert "elsewhere" in (await cli("sessions", "--all")).out
    assert "asking" in (await cli("status")).out
    status, _, err = await cli("wait", "--timeout", "0")
    assert status == 1
    assert "still running after 0 s" in err


async def test_wait_points_out_an_ask(cli, session, model, monkeypatch):
    model.script = [Use("bash", {"command": "true"})]
    await session.send("go")
    ask = await session.until(e.PermissionAsked)
    hints, told = [], trio.Event()
    token = trio.lowlevel.current_trio_token()

    def say(text, *_, **__):
        hints.append(text)
        token.run_sync_soon(told.set)

    monkeypatch.setattr("greenroom.bin.commands.steering.say", say)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(cli, "wait")
        await told.wait()
        await session.call(ops.PERMISSION_REPLY, ask.id, "once")
    assert hints == [f"The session needs an answer: greenroom attach {session.id[:18]}"]


async def test_the_start_of_an_id_must_name_one_session(cli, client, project):
    for id in ("ses_ab", "ses_abc1", "ses_abc2"):
        await Driver.create(client, project, id=id)
    assert (await cli("show", "--json", "abc2")).json["info"]["id"] == "ses_abc2"
    assert (await cli("show", "--json", "ses_ab")).json["info"]["id"] == "ses_ab"
    assert "matches several" in (await cli("delete", "-y", "abc")).err
    assert "No session's id" in (await cli("show", "a%")).err


async def test_tab_completes_commands_and_session_ids(cli, session, monkeypatch, capsys):
    async def complete(line):
        monkeypatch.setenv("_GREENROOM_COMPLETE", "bash_complete")
        monkeypatch.setenv("COMP_WORDS", line)
        monkeypatch.setenv("COMP_CWORD", str(line.count(" ")))
        with pytest.raises(SystemExit):
            await cli()
        return capsys.readouterr().out.split()

    assert "_GREENROOM_COMPLETE" in (await cli("completion", "zsh")).out
    assert await complete("greenroom inter") == ["plain,interrupt"]
    assert await complete("greenroom show ses_") == [f"plain,{session.id}"]
    assert await complete("greenroom run -a p") == ["plain,plan"]
    model = (await session.client.call(ops.MODELS, ops.MODELS.params())).data[0]
    assert f"plain,{model.provider_id}/{model.id}" in await complete("greenroom run -m ")


async def test_send_steers_or_queues_and_interrupt_keeps_the_inbox(cli, session, model):
    model.script = [trio.Event()]
    await session.send("first")
    await session.until(e.Prompted)
    await cli("send", session.id, "--queue", "later")
    await cli("send", session.id, stdin=b"sooner")
    assert "inbox holds 2" in (await cli("interrupt")).out
    assert (await cli("wait")).status == 1
    assert "Waiting (queue): later" in (await cli("show")).out
    await cli("send", session.id, "go on")
    assert (await cli("wait", "--json")).json == {"reason": "completed"}
    assert (await cli("wait", "--timeout", "0")).status == 0
    assert await session.said() == ["first", "sooner", "go on", "ok", "later", "ok"]


async def test_show_search_and_export(cli, session, model):
    model.script = [[Think("Pondering."), write("```\n")[0]], "Zebras done."]
    await session.run("Write it")
    shown, exported = (await cli("show")).out, (await cli("export")).out
    assert "→ write a.txt" in shown
    assert "Pondering" not in shown
    assert "> Pondering." in exported
    assert "````json" in exported
    assert len((await cli("export", "--format", "json")).json["messages"]) == 3
    assert (await cli("search", "--json", "zebras")).json[0]["session"]["id"] == session.id
    assert (await cli("search", '"AND (', "*")).status == 0


async def test_undo_goes_back_a_prompt_at_a_time_and_redo_returns(cli, session, model, project):
    file = project / "a.txt"
    model.script = [*write("one\n"), *write("two\n")]
    await session.run("first")
    await session.run("second")
    assert (await cli("diff")).out == "--- /dev/null\n+++ b/a.txt\n@@ -0,0 +1,1 @@\n+two\n"
    assert "Add --yes" in (await cli("undo")).err
    assert "a.txt" in (await cli("undo", "--dry-run")).out
    assert file.read_text() == "two\n"
    await cli("undo", "-y")
    assert file.read_text() == "one\n"
    await cli("undo", "-y")
    assert not file.exists()
    assert "nothing left" in (await cli("undo", "-y")).err
    await cli("redo")
    assert file.read_text() == "two\n"
    assert "nothing to redo" in (await cli("redo")).err


async def test_undo_shows_a_conflict_and_spares_the_file(cli, session, model, project):
    model.script = write("theirs\n")
    await session.run()
    (project / "a.txt").write_text("mine\n")
    assert "conflict" in (await cli("undo", "-y")).out
    assert (project / "a.txt").read_text() == "mine\n"


async def test_what_a_final_undo_overwrote_can_be_recovered(cli, session, model, project):
    model.script = write("precious\r\n")
    await session.run()
    await cli("undo", "-y")
    await session.run("something else")
    assert (await cli("recover")).out == f"{project / 'a.txt'}\n"
    assert (await cli("recover", "a.txt")).out == "precious\r\n"
    assert (await cli("recover", "b.txt")).status == 1


async def test_a_fork_outlives_its_source(cli, session):
    await session.run("remember")
    fork = (await cli("fork")).out.strip()
    assert (await cli("delete", session.id)).status == 1
    assert (await cli("delete", "--yes", session.id)).status == 0
    assert [info["id"] for info in (await cli("sessions", "--json")).json] == [fork]
    assert "remember" in (await cli("show", fork)).out


async def test_usage_counts_a_subagent_once(cli, session, model):
    task = Use("task", {"agent": "general", "description": "d", "prompt": "p"})
    model.script = [[part, Stop(tokens=Tokens(1000, 1))] for part in (task, "child", "parent")]
    await session.run()
    assert (await cli("usage")).out.splitlines()[-1].split()[:4] == ["1", "3,000", "0", "3"]


async def test_models_can_be_filtered(cli):
    assert "scripted/model" in (await cli("models", "SCRIPT")).out
    assert (await cli("models", "--json", "other")).json == []


async def test_a_saved_rule_is_listed_and_removed(cli, session, model):
    model.script = [Use("bash", {"command": "ls"})]
    await session.send("go")
    await session.call(ops.PERMISSION_REPLY, (await session.until(e.PermissionAsked)).id, "always")
    await session.wait()
    [rule] = (await cli("permissions", "--json")).json
    assert (await cli("permissions", "remove", "")).status == 1
    assert (await cli("permissions", "remove", rule["resource"])).status == 0
    assert (await cli("permissions", "list", "--json")).json == []


async def test_trust_shows_what_it_grants_and_needs_a_yes(cli, project):
    rule = {"action": "bash", "resource": "make *", "effect": "allow"}
    (project / "greenroom.json").write_text(json.dumps({"permissions": [rule]}))
    assert "greenroom trust" in (await cli("run", "go")).err
    status, out, _ = await cli("trust")
    assert status == 1
    assert "make *" in out
    assert not (await cli("trust", "--json")).json["trusted"]
    assert (await cli("trust", "--json", "--yes")).json["trusted"]
    assert not (await cli("trust", "--json", "--revoke")).json["trusted"]


async def test_what_is_undone_is_not_shown_exported_or_forked(cli, session):
    await session.run("kept")
    await session.run("regretted")
    await cli("undo", "--yes")
    for command in ("show", "export"):
        out = (await cli(command)).out
        assert "regretted" not in out
        assert "Undone messages: 2" in out
    fork = Driver(session.client, (await cli("fork")).out.strip())
    assert await fork.said() == ["kept", "ok"]


async def test_show_names_an_open_request(cli, session, model):
    model.script = [Use("bash", {"command": "touch made"})]
    await session.send("go")
    await session.until(e.PermissionAsked)
    assert (await cli("show")).out.endswith(f"attach {session.id[:18]}`: bash touch made\n")


async def test_a_subfolder_goes_by_the_sessions_above_it_in_the_project(
    cli, session, project, monkeypatch
):
    for folder in (".git", "src/deep", "vendored/.git"):
        (project / folder).mkdir(parents=True)
    monkeypatch.chdir(project / "src/deep")
    shown = await cli("show", "--json")
    assert shown.json["info"]["id"] == session.id
    assert f"goes by {project}." in shown.err
    assert len((await cli("sessions", "--json")).json) == 1
    monkeypatch.chdir(project / "vendored")
    assert "no session in this folder" in (await cli("show")).err


async def test_compact_waits_for_the_summary(cli, session, model):
    assert "nothing to summarise" in (await cli("compact")).out
    await session.run("one")
    await session.run("two")
    assert "Summarised" in (await cli("compact")).out
    assert len(await session.logged(e.CompactionEnded)) == 1


async def test_help_is_a_command_too_and_a_forgotten_id_is_pointed_out(cli):
    assert await cli("help", "run") == await cli("run", "--help")
    assert await cli("help") == await cli("--help")
    assert "The id comes first" in (await cli("send", "keep it short")).err
