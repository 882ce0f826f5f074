"""Commands that look at or set up the project and the session."""

from greenroom.actors.providers.scripted import Use


async def close(ui):
    ui.press("escape")
    await ui.sees(without=["esc close"])


async def test_trust_shows_what_it_grants(ui, project):
    rule = '{"action": "bash", "resource": "make *", "effect": "allow"}'
    (project / "greenroom.json").write_text(f'{{"permissions": [{rule}]}}')
    ui.press("ctrl+n")
    await ui.sees("off until you trust it")
    ui.send("/trust")
    await ui.sees("make *", "enter trust")
    ui.press("enter")
    await ui.sees("What shall we work on?", without=["until you trust it", "enter trust"])


async def test_a_skill_is_loaded_and_a_session_renamed(ui, project, model):
    (project / ".greenroom/skills/tidy").mkdir(parents=True)
    skill = "---\nname: tidy\ndescription: Keeps order\n---\nSort the imports."
    (project / ".greenroom/skills/tidy/SKILL.md").write_text(skill)
    ui.send("/skills")
    await ui.sees("tidy  Keeps order")
    ui.press("enter")
    await ui.sees("Note to the model")
    ui.send("/rename Spring clean")
    ui.send("go")
    await ui.sees("greenroom  Spring clean", "  ok")
    assert "Sort the imports." in str(model.requests[0].messages)


async def test_jobs_are_stopped_and_subagents_visited(ui, model):
    task = Use("task", {"agent": "explore", "description": "Look", "prompt": "Look around"})
    model.script = [
        Use("bash", {"command": "sleep 100", "background": True}),
        task,
        "Seen.",
        "End.",
    ]
    ui.send("go")
    await ui.sees("Run this command?")
    ui.type("1")
    await ui.sees("End.", without=["interrupts"])
    ui.send("/copy")
    await ui.sees("Copied")
    assert ui.app.clipboard == "End."

    ui.send("/jobs")
    await ui.sees("sleep 100  running")
    ui.press("ctrl+x")
    await ui.sees("sleep 100  stopped")
    await close(ui)

    ui.send("/subagents")
    await ui.sees("enter open")
    ui.press("enter")
    await ui.sees("subagent  Look", "▌ Look around", "Seen.")
    ui.press("ctrl+r")
    await ui.sees("Earlier prompts")
    ui.send("job")
    await ui.sees("│ /jobs", without=["Earlier prompts"])
