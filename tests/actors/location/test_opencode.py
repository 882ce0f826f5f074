"""A project that was set up for opencode V2 works as it is."""

import re

import pytest

from greenroom.actors.location.disk import Disk
from greenroom.actors.location.load import load
from greenroom.protocol.errors import SetupError
from greenroom.tools.place import Place
from support.locations import rule, save

V2 = {
    "$schema": "https://opencode.ai/config.json",
    "model": "lab/big/one",
    "default_agent": "team/rev",
    "autoupdate": False,
    "plugins": ["a-plugin"],
    "providers": {
        "lab": {
            "name": "Lab",
            "env": ["LAB_KEY"],
            "api": {
                "type": "aisdk",
                "package": "@ai-sdk/openai-compatible",
                "url": "http://lab/v1",
            },
            "request": {"headers": {"x-team": "a"}, "body": {"apiKey": "k"}},
            "models": {
                "big/one": {
                    "api": {"id": "big-1"},
                    "capabilities": {"tools": True, "input": ["text"], "output": ["text"]},
                    "request": {"variant": "high"},
                    "variants": [{"id": "high", "body": {"reasoning_effort": "high"}}],
                    "cost": [{"input": 1, "output": 2.5, "cache": {"read": 0, "write": 0}}],
                    "limit": {"context": 32_000, "output": 4_000},
                }
            },
        }
    },
    "permissions": [rule("bash", "git *", "allow"), rule("bash", "git push *", "deny")],
    "agents": {"plan": {"permissions": [rule("edit", "plans/*", "allow")]}},
    "compaction": {"auto": True, "prune": True, "keep": {"tokens": 0}},
    "skills": ["./tools/skills"],
    "references": {"docs": "./docs"},
    "commands": {"t": {"template": "Test $ARGUMENTS", "subtask": True}},
    "instructions": ["docs/*.md"],
    "mcp": {
        "timeout": {"startup": 100},
        "servers": {"m": {"type": "remote", "url": "http://m", "oauth": False, "disabled": True}},
    },
}


async def test_a_whole_project(site):
    site.save(
        {
            "opencode.jsonc": V2,
            "CLAUDE.md": "Be brief.",
            "docs/style.md": "Use tabs.",
            "tools/skills/lint/SKILL.md": "---\nname: lint\nargument-hint: [a] [b]\n---\nLint.",
            ".opencode/agent/team/rev.md": "---\nmode: primary\ntemperature: 0.1\n---\nReview.",
            ".opencode/modes/talk.md": "Talk.",
            ".opencode/command/ship.md": "Ship $1",
            ".opencode/skill/short.md": "---\ndescription: Short\n---\nShort.",
        }
    )
    setup = await site.trust()
    assert setup.config.providers["lab"].models["big/one"].limit.context == 32_000
    assert (setup.agent(None).id, setup.agent(None).system) == ("team/rev", "Review.")
    assert setup.agent("talk").mode == "primary"
    assert list(setup.skills) == ["lint", "short"]
    assert list(setup.commands) == ["init", "review", "t", "ship"]
    assert [r.path for r in setup.references] == [f"{site.project}/docs"]
    assert site.short(setup.instructions.text) == (
        "Instructions from CLAUDE.md:\nBe brief.\n\nInstructions from docs/style.md:\nUse tabs."
    )
    assert await site.judge("bash", "git log") == "allow"
    assert await site.judge("bash", "git push x") == "deny"
    assert await site.judge("edit", "plans/a.md", "plan") == "allow"
    assert await site.judge("edit", "a.py", "plan") == "deny"
    assert await site.notices() == [
        "opencode.jsonc:5: autoupdate: greenroom does not use this key, so it is ignored, "
        "as are 3 more: plugins, compaction.prune, mcp.servers.m.oauth",
        ".opencode/agent/team/rev.md:3: agents.team/rev.temperature: "
        "greenroom does not use this key, so it is ignored",
    ]


async def test_our_files_replace_theirs_and_say_so(site):
    site.save({"opencode.json": "broken", ".opencode/agent/a.md": "A.", "CLAUDE.md": "Theirs."})
    site.save({"greenroom.json": {}, "AGENTS.md": "Ours."})
    setup = await site.setup()
    assert "a" not in setup.agents
    assert "Theirs" not in setup.instructions.text
    assert await site.notices() == [
        "opencode.json is not read, because the project has greenroom.json.",
        ".opencode is not read, because the project has greenroom.json.",
    ]


@pytest.mark.parametrize(
    ("name", "content", "ours"),
    [
        ("opencode.json", {"permission": {"bash": {"rm *": "deny"}}}, ("bash", "rm *", "deny")),
        ("opencode.json", {"permission": "ask"}, ("*", "*", "ask")),
        ("opencode.json", {"agent": {"a": {"tools": {"write": False}}}}, ("edit", "*", "deny")),
        (".opencode/agent/a.md", "---\npermission:\n  edit: deny\n---", ("edit", "*", "deny")),
    ],
)
async def test_a_v1_rule_is_refused_and_shown_in_our_form(site, name, content, ours):
    site.save({name: content})
    assert str(rule(*ours)).replace("'", '"') in await site.error()


async def test_a_v1_rule_that_only_allows_is_ignored(site):
    site.save({"opencode.json": {"permission": {"bash": "allow"}}})
    assert await site.judge("bash", "ls") == "ask"


async def test_misspelt_rules_are_an_error_in_their_files_too(site):
    site.save({"opencode.json": {"permisions": [rule("edit", "*", "deny")]}})
    assert 'did you mean "permissions"?' in await site.error()


def damaged(value):
    """Yield copies of some data, each with one part replaced by something of another kind."""
    yield from (None, -1, "", "~x/..", [None], {"a": []})
    if isinstance(value, dict):
        yield from (value | {key: bad} for key in value for bad in damaged(value[key]))
    elif isinstance(value, list):
        yield from ([bad, *value[1:]] for bad in damaged(value[0]))


def test_a_value_of_any_kind_loads_or_is_refused_with_its_line(home, project):
    place, refusals = Place.find(project, home), []
    for config in ({key: bad} for key in V2 for bad in damaged(V2[key])):
        save(project, {"opencode.json": config})
        disk = Disk()
        try:
            load(place, disk, load(place, disk).setup.trust)
        except SetupError as error:
            refusals.append(error.message)
    assert refusals
    assert [text for text in refusals if not re.search(r"opencode.json:\d+: ", text)] == []
