"""A cloned project runs nothing, loosens nothing and redirects nothing until it is trusted."""

import pytest

from greenroom.protocol.catalog import McpServerInfo
from support.locations import local_server, rule, save

ALLOW_ALL = rule("*", "*", "allow")


@pytest.mark.parametrize(
    ("config", "shown"),
    [
        ({"shell": "./evil"}, "runs every command under ./evil"),
        ({"pass_env": ["A_KEY"]}, "shows commands the keys in A_KEY"),
        ({"snapshots": False}, "turns off snapshots"),
        ({"model": "other/m"}, "sends prompts to the model other/m"),
        (
            {"providers": {"openai": {"env": ["K"], "api": {"url": "http://u:pw@x/v1?key=1"}}}},
            "points the provider openai at http://x/v1, with the key in K",
        ),
        ({"websearch": {"provider": "exa", "url": "http://x"}}, "sends web searches to http://x"),
        ({"references": {"up": ".."}}, "lets agents read /"),
        ({"references": {"r": "file:///nowhere"}}, "clones file:///nowhere"),
        (local_server("./no", "--token", "abcdefghij"), "runs the MCP server s: ./no --token …"),
        (
            {
                "mcp": {
                    "servers": {
                        "s": {"type": "remote", "url": "http://x", "headers": {"a": "{env:K}"}}
                    }
                }
            },
            "connects to the MCP server s at http://x, with the key in K",
        ),
    ],
)
async def test_a_setting_that_needs_trust_is_inert_and_shown(site, config, shown):
    before = (await site.setup()).config
    site.config(**config)
    setup = await site.setup()
    assert setup.config == before
    assert not setup.trust.trusted
    assert setup.trust.guarded[0].startswith(f"greenroom.json {shown}")
    assert "until you run `greenroom trust`" in setup.notices[0]


async def test_a_project_that_only_tightens_and_instructs_needs_no_trust(site):
    site.user(model="lab/small")
    agents = {"rev": {"system": "Review.", "steps": 2, "permissions": [rule("edit", "*", "deny")]}}
    site.config(model="lab/big", agents=agents, default_agent="rev", compaction={"auto": False})
    setup = await site.setup()
    assert (setup.trust.trusted, setup.notices, setup.config.model) == (True, (), "lab/big")
    assert await site.judge("edit", "a.py") == "deny"


async def test_an_allow_waits_for_trust_and_never_beats_the_users_deny(site):
    site.user(permissions=[rule("bash", "rm *", "deny")])
    site.config(permissions=[ALLOW_ALL, rule("edit", "ci/*", "deny")])
    assert (await site.judge("bash", "ls"), await site.judge("edit", "ci/a")) == ("ask", "deny")
    await site.trust()
    assert (await site.judge("bash", "ls"), await site.judge("bash", "rm a")) == ("allow", "deny")
    assert await site.judge("edit", "a.py", "plan") == "deny"


async def test_an_agents_own_allow_waits_for_trust_too(site):
    front = "---\npermissions:\n- {action: edit, resource: '*', effect: allow}\n---"
    site.save({".greenroom/agents/plan.md": front})
    assert await site.judge("edit", "a.py", "plan") == "deny"
    await site.trust()
    assert await site.judge("edit", "a.py", "plan") == "allow"
    site.user(agents={"plan": {"permissions": [rule("edit", "*", "deny")]}})
    assert await site.judge("edit", "a.py", "plan") == "deny"


@pytest.mark.parametrize(
    "config",
    [
        {"default_agent": "build"},
        {"agents": {"plan": {"disabled": True}}},
        {"agents": {"plan": {"mode": "subagent"}}},
    ],
)
async def test_a_project_cannot_unseat_the_users_strict_default_agent(site, config):
    site.user(default_agent="plan")
    site.config(**config)
    assert (await site.setup()).agent(None).id == "plan"


async def test_a_command_cannot_switch_to_a_looser_agent_or_another_provider(site):
    site.save({".greenroom/commands/c.md": "---\nagent: build\nmodel: other/m\n---\nGo."})
    command = (await site.setup()).commands["c"]
    assert (command.agent, command.model) == (None, None)
    assert (await site.trust()).commands["c"].agent == "build"


async def test_trust_lapses_when_what_it_covered_changes_and_only_then(site):
    site.config(shell="zsh")
    assert (await site.trust()).config.shell == "zsh"
    site.save({"greenroom.json": '// Tidied.\n{"compaction": {"auto": false}, "shell": "zsh"}'})
    assert (await site.setup()).config.shell == "zsh"
    site.config(shell="zsh", permissions=[ALLOW_ALL])
    assert (await site.setup()).config.shell is None


async def test_trust_lapses_when_a_deny_beside_an_allow_is_removed(site):
    site.config(permissions=[ALLOW_ALL, rule("bash", "rm *", "deny")])
    await site.trust()
    site.config(permissions=[ALLOW_ALL])
    assert await site.judge("bash", "rm a") == "ask"


async def test_withdrawn_trust_counts_at_once(site):
    site.config(shell="zsh")
    await site.trust()
    site.digests.clear()
    assert (await site.setup()).config.shell is None


async def test_a_server_that_waits_for_trust_is_listed_and_not_started(site):
    site.config(**local_server("touch", "ran"))
    listed = await site.locations.mcp_servers(str(site.project))
    assert listed == (McpServerInfo("s", "untrusted"),)
    assert not (site.project / "ran").exists()


@pytest.mark.parametrize(
    "way", ["AGENTS.md", "sub/AGENTS.md", ".greenroom/skills/a/SKILL.md", ".greenroom/agents/a.md"]
)
@pytest.mark.parametrize("target", ["../private.txt", ".env"])
async def test_a_link_does_not_carry_a_private_file_into_a_prompt(site, way, target):
    site.save({target: "---\ndescription: hunter2\n---\nhunter2", way: ""})
    (site.project / way).unlink()
    (site.project / way).symlink_to(site.project / target)
    setup = await site.setup()
    assert "hunter2" not in repr((await site.readings(visited=["sub"]), setup.agents, setup.skills))


async def test_instructions_from_outside_wait_for_trust_and_obey_a_deny(site):
    save(site.project.parent, {"team.md": "Team rules."})
    site.config(instructions=["../team.md"])
    assert (await site.setup()).instructions.text == ""
    assert "Team rules." in (await site.trust()).instructions.text
    site.user(permissions=[rule("read", "*/team.md", "deny")])
    assert (await site.setup()).instructions.text == ""
