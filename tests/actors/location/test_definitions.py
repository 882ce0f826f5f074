"""Agents, commands and skills."""

import pytest

from greenroom.actors.location.commands import expand
from greenroom.protocol.catalog import CommandInfo
from greenroom.protocol.errors import SetupError
from greenroom.protocol.values import ModelRef
from greenroom.tools.contract import ToolError
from support.calls import open_call, use
from support.locations import rule, save


@pytest.mark.parametrize(
    ("agent", "action", "effect"),
    [
        ("build", "edit", "allow"),
        ("plan", "edit", "deny"),
        ("general", "todowrite", "deny"),
        ("explore", "read", "allow"),
        ("explore", "bash", "deny"),
    ],
)
async def test_top_level_rules_do_not_lift_a_built_in_agents_limits(site, agent, action, effect):
    site.user(permissions=[rule("*", "*", "allow")])
    assert await site.judge(action, "a", agent) == effect


async def test_explore_still_asks_for_what_every_agent_asks_for(site):
    assert await site.judge("read", ".env", "explore") == "ask"
    assert await site.judge("webfetch", "http://a/", "explore") == "ask"


async def test_an_agent_is_made_of_its_config_and_its_markdown(site):
    request = {"headers": {"x-key": "hunter2"}, "body": {"apiKey": "hunter2", "top_p": 0.5}}
    site.user(agents={"team/rev": {"steps": 4, "request": request}, "general": {"disabled": True}})
    save(site.home.config, {"agents/team/rev.md": "---\nmodel: a/b\nvariant: high\n---\nReview."})
    setup = await site.setup()
    agent = setup.agent("team/rev")
    assert list(setup.agents) == ["build", "plan", "explore", "team/rev"]
    assert (agent.system, agent.steps, agent.mode) == ("Review.", 4, "all")
    assert agent.model == ModelRef("b", "a", "high")
    assert agent.info(setup.place).request.body == {"top_p": 0.5}
    assert "hunter2" not in repr(agent.info(setup.place))
    with pytest.raises(SetupError, match=r"no agent 'general'\. Choose one of build, plan"):
        setup.agent("general")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("---\n\nstep: 1\n---", ':3: agents.a.step: unknown key; did you mean "steps"?'),
        ("\n---\nsteps: 1\n", ":2: the front matter has no closing ---"),
        ("---\nsteps: 1\nsteps: 2\n---", ":3: steps: is given twice"),
        ("---\npermissions:\n- action: *\n---", ":3: not valid YAML"),
        ("---\nsystem: &a x\ncolor: *a\n---", ":3: YAML aliases are not supported"),
        ("---\njust words\n---", ":2: expected lines of `name: value`"),
    ],
)
async def test_a_broken_agent_stops_the_location_since_it_may_hold_rules(site, text, error):
    site.save({".greenroom/agents/a.md": text})
    assert (await site.error()).startswith(f".greenroom/agents/a.md{error}")


async def test_a_broken_command_or_skill_is_left_out_with_a_notice(site):
    site.save(
        {
            ".greenroom/commands/c.md": "---\nsubtask: perhaps\n---\nGo.",
            ".greenroom/skills/s/SKILL.md": "---\n\nname: [1]\n---",
        }
    )
    setup = await site.setup()
    assert (list(setup.commands), setup.skills) == (["init", "review"], {})
    places = [notice.partition(": ")[0] for notice in await site.notices()]
    assert places == [".greenroom/commands/c.md:2", ".greenroom/skills/s/SKILL.md:3"]


async def test_files_that_are_not_definitions_are_passed_over(site):
    names = ("._a.md", ".#a.md", "a.md~", "README.md", "node_modules/b.md")
    site.save({f".greenroom/agents/{name}": "---" for name in names})
    assert len((await site.setup()).agents) == 4


@pytest.mark.parametrize(
    ("template", "arguments", "text"),
    [
        ("Fix $ARGUMENTS.", ' the "big" bug ', 'Fix the "big" bug.'),
        ("$2 before $1", "a b c", "b c before a"),
        ("$1|$2", "'a b' \"c d\"", "a b|c d"),
        ("$1|$2", "it's Bob's", "it's|Bob's"),
        ("$1|$2|", "a", "a||"),
        ("$1 of $ARGUMENTS", "a b", "a of a b"),
        ("$1 $2", r"$2 \g<0>", r"$2 \g<0>"),
        ("It costs $100 or $0.", "why", "It costs $100 or $0.\n\nwhy"),
        ("$1", 'fix the  "big" bug\nin two lines', 'fix the  "big" bug\nin two lines'),
    ],
)
def test_a_template_gets_every_argument_as_plain_text(template, arguments, text):
    assert expand(CommandInfo("c", template), arguments) == text


async def test_skills_are_found_everywhere_and_the_nearest_wins(site):
    save(site.home.config, {"skills/a/SKILL.md": "user", "skills/b/SKILL.md": "user"})
    site.save(
        {
            ".agents/skills/group/b/SKILL.md": "project",
            ".agents/skills/group/b/notes/SKILL.md": "a part of b",
            ".greenroom/skills/c.md": "---\nname: named\n---\nsingle",
        }
    )
    skills = (await site.setup()).skills
    assert {n: s.content for n, s in skills.items()} == {
        "a": "user",
        "b": "project",
        "named": "single",
    }
    site.save({".agents/skills/group/new/SKILL.md": "new"})
    assert "new" in (await site.setup()).skills


async def test_a_skills_own_folder_can_be_read_but_not_edited_without_asking(site, tmp_path):
    save(tmp_path, {"shared/a/SKILL.md": "A."})
    site.user(skills=[str(tmp_path / "shared")])
    assert await site.judge("external_directory", tmp_path / "shared/a/*") == "allow"
    assert await site.judge("external_directory", tmp_path / "shared/*") == "ask"
    assert await site.judge("edit", tmp_path / "shared/a/run.sh") == "ask"


async def test_the_skill_tool_loads_what_the_rules_allow(site):
    assert (await site.setup()).tools == ()
    site.save({f".agents/skills/{n}": "Do it." for n in ("a/SKILL.md", "a/bin/x", "b/SKILL.md")})
    (skill,) = (await site.setup()).tools
    async with open_call(site.project, [("skill", "b", "deny")]) as call:
        assert site.short((await use(skill, call, name="a")).text) == (
            "Skill: a\n\nDo it.\n\nIts paths are relative to .agents/skills/a. Files there: bin/x"
        )
        with pytest.raises(ToolError, match="denies"):
            await use(skill, call, name="b")
        with pytest.raises(ToolError, match=r"The skills: a\.$"):
            await use(skill, call, name="c")
