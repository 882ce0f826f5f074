"""Undo, forks, several sessions, several UIs, and a daemon that goes away."""

import json

import trio

from greenroom.actors.client.client import connect
from greenroom.actors.daemon import open_daemon
from greenroom.actors.providers.scripted import Use
from greenroom.protocol import operations as ops
from greenroom.protocol import params as p
from support.fake_provider import open_fake_provider
from support.tui import open_ui


def write(path, content):
    return Use("write", {"path": path, "content": content})


async def test_undo_and_redo_show_files_and_conflicts_first(ui, model, project):
    model.script = [[write("kept.txt", "agent\n"), write("new.txt", "fresh\n")], "Written."]
    ui.send("write them")
    await ui.sees("Written.", without=["interrupts"])
    ui.send("/diff")
    await ui.sees("What this session changed", "added    kept.txt", "1 + fresh")
    ui.press("escape")
    await ui.sees(without=["What this session changed"])
    (project / "kept.txt").write_text("by hand\n")

    ui.send("/undo")
    await ui.sees("left as they are", "kept.txt", "deleted  new.txt", "1 - fresh", "enter undo")
    assert (project / "new.txt").exists()
    ui.press("enter")
    await ui.sees("/redo brings them back", without=["Written.", "enter undo"])

    ui.send("/redo")
    await ui.sees("added    new.txt +1 -0", "1 + fresh", "enter redo")
    assert not (project / "new.txt").exists()
    ui.press("enter")
    await ui.sees("Written.", without=["/redo brings", "enter redo"])
    assert (project / "new.txt").read_text() == "fresh\n"
    assert (project / "kept.txt").read_text() == "by hand\n"


async def test_what_undo_cannot_cover_is_told_at_once_and_again_before_it(ui, model, project):
    (project / ".gitignore").write_text("*.db\n")
    (project / "data.db").write_text("precious")
    model.script = [Use("bash", {"command": "rm data.db"}), "Removed."]
    ui.send("go")
    await ui.sees("Run this command?")
    ui.type("1")
    await ui.sees("Removed.", "cannot undo changes to data.db", without=["interrupts"])
    ui.send("/undo")
    await ui.sees("│ ! Revert cannot undo changes to data.db", "enter undo")


async def test_a_fork_goes_on_from_before_a_prompt(ui, model, prompts):
    model.script = ["First answer.", "Second answer."]
    ui.send("one")
    ui.send("two", "tab")
    await ui.sees("Second answer.", without=["interrupts"])
    original = ui.session_id
    ui.send("/fork")
    await ui.sees("Before: two")
    ui.press("down", "enter")
    await ui.sees("This is the fork", "│ two", without=["Second answer."])
    assert ui.session_id != original
    assert await prompts(ui) == ["one"]


async def test_the_list_rings_for_a_session_that_waits_and_searches_messages(
    ui, model, client, project
):
    model.script = ["A rare zebra.", Use("bash", {"command": "true"})]
    done = await client.create(project, title="Finished")
    await done.steer("go")
    await done.wait()
    await (await client.create(project, title="Stuck")).steer("go")
    await ui.sees("1 waiting (ctrl+s)")
    assert ui.app.bells == 1

    ui.press("ctrl+s")
    await ui.sees("Stuck     waiting", "Finished")
    ui.send("zebra")
    await ui.sees("greenroom  Finished", "A rare zebra.", without=["enter open"])
    assert ui.session_id == done.id


async def test_the_palette_reaches_models_agents_and_reports(ui):
    ui.press("shift+tab")
    await ui.sees("plan · scripted/model")
    ui.send("/model other/big")
    await ui.sees("plan · other/big")
    for words, shown in [
        ("actors", "gateway"),
        ("mcp", "No MCP servers"),
        ("status", "other/big"),
        ("help", "Queue for when"),
    ]:
        ui.press("ctrl+p")
        await ui.sees("enter run")
        ui.send(words)
        await ui.sees(shown, "esc close", without=["enter run"])
        ui.press("escape")
        await ui.sees(without=["esc close"])


async def test_two_uis_share_a_session_that_outlives_them(ui, model, home, project, client):
    finish = trio.Event()
    model.script = [Use("bash", {"command": "true"}), ["Halfway", finish, " there."]]
    ui.send("go")
    await ui.sees("Run this command?")
    async with open_ui(home, project, ui.session_id) as other:
        await other.sees("Run this command?")
        other.type("1")
        await ui.sees("Halfway", without=["Run this command?"])
        other.send("from the other", "tab")
        await ui.sees("queue  from the other")
    assert "still working" in other.app.farewell()
    async with open_ui(home, project, ui.session_id) as late:
        await late.sees("Halfway", "queue  from the other")
        finish.set()
        await late.sees("Halfway there.", "  ok")


async def test_a_prompt_typed_while_the_daemon_is_away_is_sent_once(home, project, model):
    model.script = ["Before.", "After."]

    async def serve(task_status):
        async with open_daemon(home, port=0, models=model):
            stop = trio.Event()
            task_status.started(stop)
            await stop.wait()
        stopped.set()

    stopped = trio.Event()
    async with trio.open_nursery() as nursery:
        stop = await nursery.start(serve)
        async with open_ui(home, project) as ui:
            ui.send("one")
            await ui.sees("Before.", without=["interrupts"])
            stop.set()
            await stopped.wait()
            ui.send("two")
            await ui.sees("Reconnecting", "steer  two", "sending…")

            stop = await nursery.start(serve)
            screen = await ui.sees("After.", without=["Reconnecting", "sending", "interrupts"])
            assert [screen.count(text) for text in ("▌ one", "Before.", "▌ two")] == [1, 1, 1]
        async with connect(home, start=False) as client:
            messages = (await client.call(ops.CONTEXT, p.InSession(ui.session_id))).data
        assert [message.text for message in messages] == ["one", "Before.", "two", "After."]
        stop.set()


async def test_a_prompt_after_a_delete_starts_another_session(ui, client, prompts):
    ui.send("one")
    await ui.sees("  ok", without=["interrupts"])
    await client.call(ops.DELETE, p.InSession(ui.session_id))
    await ui.sees("This session was deleted.")
    ui.send("two")
    await ui.sees("▌ two", "  ok", without=["deleted"])
    assert await prompts(ui) == ["two"]


async def test_with_no_model_the_first_screen_says_what_to_do_and_notices_it_done(home, project):
    async with (
        open_fake_provider() as fake,
        open_daemon(home, port=0),
        open_ui(home, project) as ui,
    ):
        await ui.sees("export ANTHROPIC_API_KEY=", "/model ollama/NAME", "no model")
        own = fake.providers()["chat"]
        home.config_file.write_text(json.dumps({"model": "own/model", "providers": {"own": own}}))
        await ui.sees("What shall we work on?", "build · own/model")
