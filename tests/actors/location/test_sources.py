"""Each context source is unchanged, updated, unavailable or blocked."""

import pytest

from greenroom.actors.location.context import ContextSource, baseline, update, visited_in
from greenroom.actors.location.instructions import TEXT_MAX
from greenroom.protocol.errors import SetupError
from support.locations import rule, save

DAY_MS = 86_400_000
NOT_TEXT = b"\0"


async def test_the_baseline_has_five_sources_in_order(site):
    save(site.home.config, {"AGENTS.md": "Mine."})
    site.config(references={"api": {"path": "app", "description": "The API"}, "quiet": "./app"})
    site.save({"AGENTS.md": "Root.", "app/AGENTS.md": "App.", "other/AGENTS.md": "Other."})
    site.save({".agents/skills/a.md": "---\ndescription: Does A\n---", ".agents/skills/b.md": "B"})
    text, snapshot = await site.baseline("app")
    environment, date, instructions, skills, references = map(site.short, snapshot.values())
    assert text == "\n\n".join(snapshot.values())
    assert environment.startswith("Working directory: app\nProject root: ")
    assert date.startswith("Today's date: 19")
    assert instructions.splitlines()[1::3] == ["Mine.", "Root.", "App."]
    assert skills.splitlines()[1:] == ["- a: Does A"]
    assert references.splitlines()[1:] == ["- api (app): The API"]


async def test_a_denied_skill_is_not_mentioned(site):
    site.save({f".agents/skills/{name}.md": "---\ndescription: D\n---" for name in "ab"})
    site.user(permissions=[rule("skill", "a", "deny")])
    assert (await site.readings())["core/skill-guidance"].splitlines()[1:] == ["- b: D"]


async def test_an_update_holds_all_that_changed_and_nothing_else(site):
    site.save({"AGENTS.md": "Old."})
    _, snapshot = await site.baseline()
    assert update(await site.readings(), snapshot) is None

    site.save({"AGENTS.md": "New."})
    text, snapshot = update(await site.readings(now_ms=400 * DAY_MS), snapshot)
    date, instructions = site.short(text).split("\n\n")
    assert date.startswith("This replaces the earlier date:\nToday's date: 1971")
    assert instructions.endswith("earlier instructions:\nInstructions from AGENTS.md:\nNew.")

    site.save({"AGENTS.md": None})
    text, _ = update(await site.readings(now_ms=400 * DAY_MS), snapshot)
    assert text == "Disregard the earlier instructions."


async def test_an_unreadable_source_keeps_its_text_in_this_epoch_and_the_next(site):
    site.save({"AGENTS.md": "Old."})
    first = await site.baseline()
    site.save({"AGENTS.md": NOT_TEXT})
    assert update(await site.readings(), first.snapshot) is None
    assert baseline(await site.readings(), first.snapshot) == first
    assert (await site.notices())[0].startswith("AGENTS.md cannot be read")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(NOT_TEXT, "not UTF-8"), pytest.param("x" * (TEXT_MAX + 1), "200,000", id="huge")],
)
async def test_a_source_that_was_never_readable_blocks(site, content, cause):
    site.save({"AGENTS.md": content})
    with pytest.raises(SetupError, match=f"AGENTS.md cannot be read: .*{cause}"):
        await site.baseline()


async def test_an_applications_source_follows_the_same_rules(site):
    state = {"branch": "main \ud83d"}
    extra = [ContextSource("app/branch", lambda scope: state["branch"])]
    text, snapshot = await site.baseline(extra=extra)
    assert text.endswith("\n\nmain \ufffd")
    state.clear()
    assert update(await site.readings(extra=extra), snapshot) is None
    with pytest.raises(SetupError, match="app/branch raised KeyError"):
        await site.baseline(extra=extra)


async def test_a_subfolders_instructions_count_once_the_session_works_below_it(site):
    site.save({"a/AGENTS.md": "In a.", "a/b/c/x.py": "", "d/AGENTS.md": "In d."})
    _, snapshot = await site.baseline()
    text, snapshot = update(await site.readings(visited=["a/b/c"]), snapshot)
    assert site.short(text) == "Instructions from a/AGENTS.md, for work in that folder:\nIn a."
    assert visited_in(snapshot) == {site.project / "a"}
    site.save({"a/AGENTS.md": "Changed."})
    assert update(await site.readings(visited=["a"]), snapshot).text.endswith("\nChanged.")


async def test_a_subfolders_unreadable_instructions_block_nothing(site):
    site.save({"a/AGENTS.md": NOT_TEXT})
    assert "a/AGENTS.md cannot be read" in (await site.baseline(visited=["a"])).text


async def test_a_glob_of_instructions_notices_a_new_match_and_gives_each_file_once(site):
    site.config(instructions=["rules/**/*.md", "AGENTS.md"])
    site.save({"AGENTS.md": "Root.", "rules/a.md": "A."})
    await site.setup()
    site.save({"rules/deep/b.md": "B."})
    assert (await site.setup()).instructions.text.splitlines()[1::3] == ["Root.", "A.", "B."]


async def test_what_config_names_and_is_not_there_gets_a_notice(site):
    site.config(instructions=["gone.md"], skills=["https://a/b"], references={"r": "./gone"})
    assert await site.notices() == [
        "greenroom.json:6: skills[0]: URLs are not supported",
        "greenroom.json:3: instructions[0]: no file matches",
        "greenroom.json:9: references.r: there is no such folder",
    ]
