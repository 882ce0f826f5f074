"""The editor and the inbox."""

import trio
from textual import events

from greenroom.actors.providers.scripted import Use
from greenroom.protocol import operations as ops
from greenroom.protocol import params as p


async def test_enter_steers_and_tab_queues(ui, model, prompts):
    go_on = trio.Event()
    model.script = [["Looking. ", go_on, Use("glob", {"pattern": "*"})], "Steered.", "Queued."]
    ui.send("first")
    await ui.sees("Looking.", "esc interrupts")
    ui.send("afterwards", "tab")
    ui.send("right now")
    screen = await ui.sees("at the next step", "when the run is done")
    assert screen.index("steer  right now") < screen.index("queue  afterwards")

    go_on.set()
    await ui.sees("Queued.", without=["esc interrupts", "↑ edit"])
    assert await prompts(ui) == ["first", "right now", "afterwards"]


async def test_pending_prompts_are_withdrawn_or_edited_and_outlast_an_interrupt(ui, model, prompts):
    model.script = [["Looking.", trio.Event()], "Done."]
    ui.send("first")
    await ui.sees("Looking.")
    ui.send("unwanted", "tab")
    ui.send("wanted", "tab")
    await ui.sees("queue  unwanted", "queue  wanted", without=["sending"])

    ui.press("ctrl+q")
    await ui.sees("ctrl+x withdraw")
    ui.press("ctrl+x")
    await ui.sees("wanted", without=["unwanted"])
    ui.press("escape")
    await ui.sees("queue  wanted", without=["ctrl+x", "unwanted"])
    ui.press("up")
    await ui.sees("│ wanted", without=["queue  "])
    ui.send(" badly", "tab")
    await ui.sees("queue  wanted badly", without=["sending"])

    ui.press("escape")
    await ui.sees("Interrupted.", "queue  wanted badly", "enter sends")
    ui.press("enter")
    await ui.sees("Done.", without=["queue  ", "esc interrupts"])
    assert await prompts(ui) == ["first", "wanted badly"]


async def test_a_burst_of_keys_keeps_its_order_and_history_recalls_it(ui, prompts):
    ui.type("gone")
    ui.press("ctrl+c")
    ui.type("ac")
    ui.press("left")
    ui.type("b")
    ui.press("end", "ctrl+j")
    ui.send("two\\")
    ui.send("three")
    await ui.sees("  ok")
    assert await prompts(ui) == ["abc\ntwo\nthree"]
    ui.press("up", "up")
    await ui.sees("│ gone")


async def test_a_paste_is_not_sent_by_its_own_line_ends(ui, prompts):
    ui.app.post_message(events.Paste("one\r\ntwo\r\x1b[2J"))
    await ui.sees("│ one", "│ two", r"│ \x1b[2J")
    ui.press("enter")
    await ui.sees("  ok")
    assert await prompts(ui) == ["one\ntwo\n\\x1b[2J"]


async def test_a_mention_is_completed_and_attached(ui, project, client):
    (project / "release notes.md").write_text("Ship it.\n")
    ui.type("see @relno")
    await ui.sees("release notes.md")
    ui.press("tab", "enter")
    await ui.sees('see @"release notes.md"', "  ok")
    (prompt, _) = (await client.call(ops.CONTEXT, p.InSession(ui.session_id))).data
    assert [file.name for file in prompt.files] == ["release notes.md"]


async def test_a_shell_command_runs_without_the_model(ui, model):
    ui.send("!echo $((6 * 7))")
    await ui.sees("│ 42")
    assert model.requests == []


async def test_a_mistyped_command_is_one_line_and_comes_back(ui):
    ui.send("/sesions")
    await ui.sees("There is no command /sesions. Did you mean /sessions?", "│ /sesions")


async def test_a_command_of_the_user_is_suggested_and_expanded(ui, project, prompts):
    (project / ".greenroom/commands").mkdir(parents=True)
    (project / ".greenroom/commands/greet.md").write_text("Say hello to $ARGUMENTS")
    ui.send("/greet the world")
    await ui.sees("  ok")
    assert await prompts(ui) == ["Say hello to the world"]
    ui.type("/gr")
    await ui.sees("/greet  Say hello to")
