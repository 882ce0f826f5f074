"""Config comes in layers, is read again when it changes, and is refused whole when it is wrong."""

import codecs
import os

import pytest

from greenroom.actors.location.setup import user_config
from support.locations import rule, save

DENY_RM = rule("bash", "rm *", "deny")


async def test_the_nearest_layer_wins_field_by_field(site):
    site.user(agents={"a": {"color": "user", "description": "user"}}, compaction={"buffer": 1})
    site.save(
        {
            "greenroom.json": {"agents": {"a": {"color": "root"}}, "compaction": {"auto": False}},
            "app/greenroom.json": {"tool_output": {"max_lines": 1, "max_bytes": 1}},
            "app/greenroom.jsonc": {"tool_output": {"max_lines": 2, "max_bytes": 2}},
            ".greenroom/greenroom.json": {"tool_output": {"max_lines": 3}},
        }
    )
    config = (await site.setup("app")).config
    assert (config.agents["a"].color, config.agents["a"].description) == ("root", "user")
    assert (config.compaction.buffer, config.compaction.auto) == (1, False)
    assert (config.tool_output.max_lines, config.tool_output.max_bytes) == (3, 2)


async def test_rules_from_every_layer_hold(site):
    site.user(permissions=[DENY_RM])
    site.config(permissions=[rule("edit", "ci/*", "deny")])
    assert await site.judge("bash", "rm x") == await site.judge("edit", "ci/job.yml") == "deny"


async def test_nothing_above_the_project_is_read(site):
    save(site.project.parent, {"greenroom.json": "broken", "AGENTS.md": "Outside."})
    assert "Outside" not in (await site.baseline()).text


async def test_only_the_user_sets_the_daemons_limits(site):
    site.user(limits={"running_tools": 2})
    site.config(limits={"running_tools": 99})
    assert (await site.setup()).config.limits.running_tools == 2
    assert user_config(site.home).limits.running_tools == 2
    assert "only the user's own config sets this" in (await site.notices())[0]


async def test_an_unchanged_location_is_not_loaded_again(site):
    site.config(compaction={"buffer": 1})
    first = await site.setup()
    site.save({"unrelated.py": ""})
    site.config(compaction={"buffer": 1})
    assert await site.setup() is first


async def test_every_edit_is_seen_however_quick_and_of_whatever_size(site):
    for buffer in range(10):
        site.config(compaction={"buffer": buffer})
        os.utime(site.project / "greenroom.json", (0, 0))
        assert (await site.setup()).config.compaction.buffer == buffer
    site.save({"greenroom.json": None})
    assert (await site.setup()).config.compaction.buffer == 20_000


async def test_a_broken_edit_stops_everything_until_it_is_mended(site):
    site.config(permissions=[DENY_RM])
    await site.setup()
    site.save({"greenroom.json": "{"})
    assert await site.error() == await site.error()
    site.config(permissions=[DENY_RM])
    assert await site.judge("bash", "rm x") == "deny"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('{\n"modle": "a/b"}', ':2: modle: unknown key; did you mean "model"?'),
        ('{"Permissions": []}', ':1: Permissions: unknown key; did you mean "permissions"?'),
        ('{"agents": {"a": {\n\n"step": 1}}}', ':3: agents.a.step: unknown key; did you mean "st'),
        ('{"compaction": {"zzz": 1}}', ":1: compaction.zzz: unknown key; the keys here are auto,"),
        ('{"snapshots": "no"}', ":1: snapshots: expected true or false, got a string"),
        ('{"agents": {"a": {"steps": 0}}}', ":1: agents.a.steps: must be at least 1"),
        ('{"model": "sonnet"}', ":1: model: write it as provider/model"),
        ('{"default_agent": "plann"}', ":1: default_agent: expected one of build, plan"),
        ('{"permissions": [\n{"action": "a", "effect": "deny"}]}', ":2: permissions[0].resource:"),
        (
            '{"permissions": [{"action": "a", "resource": "b",\n"effect": "Deny"}]}',
            ":2: permissions[0].effect: expected one of allow,",
        ),
        ('{"permissions": [],\n"permissions": []}', ":2: permissions: is given twice"),
        ('{"mcp": {"servers": {"s": {"url": "x"}}}}', ":1: mcp.servers.s.type: expected one of lo"),
        (
            '{"mcp": {"servers": {"s": {"type": "remote", "url": "x"}}}}',
            ":1: mcp.servers.s.url: must start with http",
        ),
        (
            '{"mcp": {"servers": {"s": {"type": "local", "command": []}}}}',
            ":1: mcp.servers.s.command: needs at least the program",
        ),
        ('{"websearch": {"provider": "searxng"}}', ":1: websearch.url: is required for searxng"),
        ('// note\n{"a": 1\n"b": 2}', ":3: not valid JSON: Expecting ',' delimiter at column 1"),
        ("{}\n/* unfinished", ":2: this /* has no closing */"),
        ("[]", ":1: expected an object"),
        ('{"compaction": {"buffer": NaN}}', ":1: holds a number"),
        pytest.param("[" * 5000, ":1: holds a number or a depth", id="deep"),
        pytest.param(" " * (2 << 20), " cannot be read: it is larger than", id="huge"),
        (b'{\n"shell": "caf\xe9"}', ":2: not UTF-8 text"),
        ("{}".encode("utf-16"), " cannot be read: it is not UTF-8 text"),
    ],
)
async def test_an_error_names_the_file_the_line_and_the_cause(site, text, error):
    site.save({"greenroom.json": text})
    assert (await site.error()).startswith(f"greenroom.json{error}")


@pytest.mark.parametrize(
    ("action", "meant"),
    [("Bash", "bash"), (" read", "read"), ("write", "edit"), ("edits", "edit"), ("shell", "bash")],
)
async def test_a_deny_that_would_match_nothing_is_refused(site, action, meant):
    site.config(permissions=[rule(action, "*", "deny")])
    assert (await site.error()).endswith(f'would match nothing; did you mean "{meant}"?')


async def test_a_rule_may_name_any_other_action(site):
    site.config(permissions=[rule(name, "*", "deny") for name in ("web_search", "db_*", "lsp")])
    assert await site.judge("web_search", "*") == "deny"


async def test_an_error_never_quotes_a_value(site):
    site.config(providers={"p": {"request": {"headers": {"x-key": "hunter2\n"}}}})
    assert "hunter2" not in await site.error()


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: path.symlink_to("gone")])
async def test_config_that_is_not_a_readable_file_is_an_error(site, make):
    make(site.project / "greenroom.json")
    assert (await site.error()).startswith("greenroom.json cannot be read")


FILES = {
    "greenroom.json": (
        '{\n  // A "comment", with a comma,\n  "permissions": [\n'
        '    {"action": "read", "resource": "café//*,]", "effect": "deny"}, /* too */\n  ],\n}\n'
    ),
    "AGENTS.md": "Écris en français.\nToujours.\n",
    ".greenroom/agents/rev.md": "---\ndescription: Use when: asked\nsteps: 3\n---\nOne.\nTwo.\n",
    ".greenroom/commands/go.md": "---\ndescription: Go\n---\nRun $1\nnow\n",
    ".greenroom/skills/pdf/SKILL.md": "---\ndescription: >\n  Reads\n  PDFs\n---\nStep é\nEnd\n",
}


def _in_other_case(name):
    folder, _, file = name.rpartition("/")
    file = file.replace(".md", ".MD") if file.islower() and folder else file.capitalize()
    return os.path.join(folder, file)


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(lambda n, t: (n, t), id="clean"),
        pytest.param(lambda n, t: (n, t.replace("\n", "\r\n")), id="CRLF"),
        pytest.param(lambda n, t: (n, t.replace("\n", "\r")), id="CR"),
        pytest.param(lambda n, t: (n, codecs.BOM_UTF8 + t.encode()), id="BOM"),
        pytest.param(lambda n, t: (n, f"\n \n{t}\n\n"), id="blank lines"),
        pytest.param(lambda n, t: (n, t.rstrip()), id="no final newline"),
        pytest.param(lambda n, t: (n, t.replace("---\n", "---  \n")), id="trailing spaces"),
        pytest.param(lambda n, t: (_in_other_case(n), t), id="other case"),
    ],
)
async def test_files_work_as_people_save_them(site, saved):
    site.save(dict(saved(name, text) for name, text in FILES.items()))
    setup = await site.setup()
    agent, skill = setup.agent("rev"), setup.skills["pdf"]
    assert [r.resource for r in setup.config.permissions] == ["café//*,]"]
    assert setup.instructions.text.endswith(":\nÉcris en français.\nToujours.")
    assert (agent.description, agent.steps, agent.system) == ("Use when: asked", 3, "One.\nTwo.")
    assert setup.commands["go"].template == "Run $1\nnow"
    assert (skill.description, skill.content) == ("Reads PDFs", "Step é\nEnd")
    assert setup.notices == ()


@pytest.mark.parametrize("text", ["", "\n", "// nothing yet\n", '{"model": null}'])
async def test_an_empty_file_sets_nothing(site, text):
    site.save({"greenroom.json": text})
    assert (await site.setup()).config.model is None
