"""Help, the demo, and the commands that look after the daemon."""

import contextlib
import json
import sqlite3

import pytest

import greenroom
from greenroom.bin import main


async def test_every_command_has_help_that_fits_80_columns(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for name in main.greenroom.list_commands(None):
        status, out, _ = await cli(name, "--help")
        assert status == 0
        assert max(map(len, out.splitlines())) <= 80


async def test_a_mistyped_command_gets_the_nearest(cli):
    status, _, err = await cli("sesions")
    assert status == 2
    assert "'sessions'" in err


async def test_a_bug_is_one_line_unless_its_traceback_is_wanted(cli, monkeypatch):
    monkeypatch.setattr(greenroom.Home, "find", None)
    status, _, err = await cli("status")
    assert (status, err.count("\n")) == (1, 1)
    monkeypatch.setenv("GREENROOM_DEBUG", "1")
    with pytest.raises(TypeError):
        await cli("status")


async def test_the_demo_fixes_its_program_and_says_that_it_is_scripted(cli, home):
    status, out, err = await cli("demo")
    assert status == 0
    assert "scripted" in out.splitlines()[0]
    order = [err.index(text) for text in ("FAILED", "» steer", "All checks pass", "» queue")]
    assert order == sorted(order)
    assert not home.database.exists()


async def test_status_and_stop_start_no_daemon(cli, home):
    assert await cli("status", "--json") == (1, '{"running":false}\n', "")
    assert await cli("stop") == (0, "The daemon is not running.\n", "")
    assert not home.database.exists()


async def test_a_home_that_cannot_be_made_is_named(cli, project, monkeypatch):
    (project / "file").touch()
    monkeypatch.setenv("GREENROOM_HOME", "file")
    assert f"Cannot make the folder {project / 'file'}" in (await cli("sessions")).err


async def test_the_tree_shows_a_session_and_no_token(cli, daemon, session):
    await session.run()
    tree = (await cli("status", "--tree")).out
    assert all(f"─ {name}" in tree for name in (f"session {session.id}", "reader", "listener"))
    assert "─ trio" not in tree
    assert daemon.info.token not in (await cli("status", "--tree", "--json")).out


async def test_logs_prints_the_last_records_even_if_one_is_cut_off(cli, home):
    home.logs.mkdir()
    records = [json.dumps({"level": "INFO", "message": text}) for text in ("old", "new")]
    home.log_file.write_text("\n".join([*records, '{"level": "ERR']))
    assert (await cli("logs", "-n", "2")).out == 'INFO  new\n{"level": "ERR\n'


async def test_doctor_names_broken_config(cli, daemon, project):
    assert (await cli("doctor")).status == 0
    assert "greenroom stop" in (await cli("doctor", "--rebuild")).err
    (project / "greenroom.json").write_text('{"modle": "a/b"}')
    status, out, _ = await cli("doctor")
    assert status == 1
    assert "modle" in out


async def test_doctor_finds_a_table_that_differs_from_the_log_and_rebuilds_it(
    cli, home, project, model
):
    async with greenroom.embed(home, model=model) as client:
        session = await client.create(project)
        await session.ask("remember")
    with contextlib.closing(sqlite3.connect(home.database)) as db, db:
        db.execute("DELETE FROM session_input")
    status, out, _ = await cli("doctor")
    assert status == 1
    assert f"session_input differs from the log of {session.id}" in out
    assert await cli("doctor", "--rebuild") == (
        0,
        "Rebuilt. The database agrees with its log.\n",
        "",
    )
