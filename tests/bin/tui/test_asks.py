"""Requests for permission, and questions."""

import trio

from greenroom.actors.providers.scripted import Use
from greenroom.bin.tui.widgets import asks
from greenroom.protocol import operations as ops
from greenroom.protocol import params as p
from greenroom.protocol.values import LocationRef


def bash(command):
    return Use("bash", {"command": command})


async def test_each_answer_to_a_command(ui, model, project, client):
    model.script = [bash(c) for c in ("touch once", "touch always", "rm once", "rm always")]
    ui.send("go")
    await ui.sees("Run this command?", "touch once", "always in this project: touch *")
    assert ui.app.bells == 1
    ui.type("1")
    await ui.sees("Run this command?", "│  touch always")
    ui.type("2")
    await ui.sees("Run this command?", "│  rm once")
    ui.press("tab")
    ui.send("keep that one")
    await ui.sees("Run this command?", "│  rm always")
    ui.press("escape")
    await ui.sees("Declined.", without=["Run this command?"])

    assert {path.name for path in project.iterdir()} >= {"once", "always"}
    assert "keep that one" in str(model.requests[3].messages[-1])
    saved = await client.call(ops.SAVED, p.ListSaved(location=LocationRef(str(project))))
    assert [rule.resource for rule in saved.data] == ["touch *"]


async def test_one_key_allows_the_work_of_this_session(ui, model, project):
    model.script = [bash("touch one"), bash("mkdir two"), "Both made."]
    ui.send("go")
    await ui.sees("Run this command?")
    ui.type("3")
    await ui.sees("Both made.", "auto-allow")
    assert (project / "two").is_dir()
    ui.send("/allow")
    await ui.sees("ask again", without=["auto-allow"])


async def test_typing_never_answers(ui, model, project):
    typed = trio.Event()
    model.script = [[typed, bash("touch made")], "Made."]
    ui.send("go")
    ui.type("try ")
    await ui.sees("│ try")
    typed.set()
    await ui.sees("Run this command?", "shift+tab to answer")
    ui.send("1 or 2")
    await ui.sees("steer  try 1 or 2", "Run this command?")
    ui.type("yes, always 3")
    await ui.sees("│ yes, always 3", "Run this command?")
    assert not (project / "made").exists()

    ui.press("shift+tab")
    ui.type("1")
    await ui.sees("Made.", "│ yes, always 3")


async def test_a_key_that_was_already_on_its_way_does_not_answer(ui, model, client, monkeypatch):
    monkeypatch.setattr(asks, "ARMING_S", 60)
    model.script = [bash("touch made")]
    ui.send("go")
    await ui.sees("Run this command?")
    ui.press("enter")
    ui.send("3wait")
    await ui.sees("steer  wait", "at the next step")
    assert len((await client.call(ops.PERMISSIONS, p.InSession(ui.session_id))).data) == 1


async def test_a_command_cannot_disguise_itself(ui, model):
    padding = "\n" * 40
    model.script = [bash(f"echo '\x1b[2K\r[red]safe[/red]\u202e'{padding}touch hidden")]
    ui.send("go")
    await ui.sees(r"│  echo '\x1b[2K\r[red]safe[/red]\u202e'", "there is more", "No, and stop")
    ui.press(*["pagedown"] * 10)
    await ui.sees("│  touch hidden", "No, and stop", without=["there is more"])


async def test_a_change_that_needs_permission_shows_its_diff(ui, model, project):
    model.script = [Use("write", {"path": ".env", "content": "MODE=live\n"})]
    ui.send("go")
    await ui.sees("Make this change?", ".env", "1 + MODE=live")
    assert not (project / ".env").exists()


async def test_questions_are_a_form(ui, model):
    def question(header, *labels, **more):
        options = [{"label": label} for label in labels]
        return {"question": f"Which {header}?", "header": header, "options": options, **more}

    questions = [
        question("database", "SQLite", "[b]Postgres"),
        question("checks", "lint", "types", "tests", multiple=True),
        question("name", "app"),
    ]
    model.script = [Use("question", {"questions": questions}), "Noted."]
    ui.send("go")
    await ui.sees("database (1 of 3)", "2  [b]Postgres")
    ui.type("2")
    ui.press("left", "enter")
    ui.type("13")
    await ui.sees("[x] lint", "[ ] types", "[x] tests")
    ui.press("right")
    ui.send("wings")
    await ui.sees("Noted.", "Answer: lint, tests", "Answer: wings")
    assert "Answer: SQLite" in str(model.requests[1].messages[-1])


async def test_a_subagent_asks_on_its_parent_and_opens_in_place(ui, model):
    task = Use("task", {"agent": "general", "description": "Count", "prompt": "Count them"})
    model.script = [task, bash("echo $((6 * 7))"), "There are many.", "Counted."]
    ui.send("go")
    await ui.sees("Subagent: Run this command?")
    ui.type("1")
    await ui.sees("Counted.", without=["There are many.", "esc interrupts"])
    await ui.click("Subagent Count")
    await ui.sees("┊ ▌ Count them", "│ 42", "There are many.")
