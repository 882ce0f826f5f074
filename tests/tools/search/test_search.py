"""`grep` and `glob`, on the real ripgrep."""

import os

import pytest

from greenroom.tools.contract import ToolError
from greenroom.tools.search import survey
from greenroom.tools.search.glob import glob
from greenroom.tools.search.grep import grep
from support.calls import open_call, use
from support.files import SAVED_AS, lay


async def run(tool, project, rules=(), **arguments):
    async with open_call(project, rules) as call:
        result = await use(tool, call, **arguments)
    assert call.output.admit(result.text.encode())
    assert not call.host.asks
    return result.text


async def test_matches_come_by_file_in_the_order_of_the_paths(project):
    lay(project, {"b": "x\n", "a/c": "-\nx1\nx2", ".hidden": "x", "none": "-", "binary": b"\0x"})
    text = await run(grep, project, pattern="x")
    assert text == "4 matches in 3 files:\n.hidden\n 1\tx\na/c\n 2\tx1\n 3\tx2\nb\n 1\tx"


@pytest.mark.parametrize("manner", [name for name in SAVED_AS if name not in ("CR", "UTF-32")])
async def test_a_file_is_searched_the_same_however_it_was_saved(project, manner):
    lay(project, {"a": SAVED_AS[manner]("é\n-\né\n")})
    assert await run(grep, project, pattern="^é$") == "2 matches in 1 file:\na\n 1\té\n 3\té"


async def test_odd_names_bytes_and_patterns_stay_text(project):
    lay(project, {"-a\n1:b": b"--help \xfc\n", " c": "--help" + "x" * 9_000})
    lines = (await run(grep, project, pattern="--help")).split("\n")
    assert [lines[1], *lines[3:]] == ["./ c", "-a\\n1:b", " 1\t--help \ufffd"]
    assert len(lines[2]) < 600


async def test_past_the_limit_the_first_are_shown_and_all_are_counted(project):
    lay(project, {f"{n:04}{'-' * 100}": "x\nx\n" for n in range(700)})
    text = await run(grep, project, pattern="x", limit=3)
    assert text.startswith("1400 matches in 700 files. The first 3 follow")
    assert [line[:4] for line in text.split("\n")[1:]] == [
        "0000",
        " 1\tx",
        " 2\tx",
        "0001",
        " 1\tx",
    ]
    assert "1400 matches in 700 files. The first" in await run(
        grep, project, pattern="x", limit=9_999
    )
    assert "of 700 files. Narrow" in await run(glob, project, pattern="*", limit=9_999)


async def test_a_file_with_more_matches_than_the_limit_is_not_counted_to_its_end(project):
    lay(project, {"a": "x\n" * 9})
    assert (await run(grep, project, pattern="x", limit=2)).startswith(
        "At least 3 matches in 1 file."
    )


async def test_a_file_that_turns_out_to_be_binary_does_not_disturb_the_others(project):
    lay(project, {f"{n}\n\n": b"x\n" + b"-\n" * 100_000 + b"\0" for n in range(3)})
    lines = (await run(grep, project, pattern="x")).split("\n")
    assert lines[1::2] == [f"{n}\\n\\n" for n in range(3)]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"pattern": "*.py"}, "a.py src/b.py src/deep/c.py"),
        ({"pattern": "src/*.py"}, "src/b.py"),
        ({"pattern": "./*.py"}, "a.py"),
        ({"pattern": "src/**/*.{py,ts}"}, "src/b.py src/d.ts src/deep/c.py"),
        ({"pattern": "**/deep/**"}, "src/deep/c.py"),
        ({"pattern": "src/deep/"}, "src/deep/c.py"),
        ({"pattern": "src/d.ts"}, "src/d.ts"),
        ({"pattern": "[bd].*", "path": "src"}, "src/b.py src/d.ts"),
        ({"pattern": "!*.py", "path": "src"}, "src/[id].js src/d.ts"),
        ({"pattern": r"\[id\].js"}, "src/[id].js"),
        ({"pattern": "src/[id].js"}, "src/[id].js"),
        ({"pattern": "*.rs"}, "No files match."),
    ],
)
async def test_what_a_glob_matches(project, arguments, expected):
    lay(
        project, dict.fromkeys(["a.py", "src/b.py", "src/deep/c.py", "src/d.ts", "src/[id].js"], "")
    )
    assert (await run(glob, project, **arguments)).replace("\n", " ") == expected


@pytest.mark.parametrize("git", [{}, {".git/x.js": "x"}], ids=["plain folder", "repository"])
async def test_ignored_files_are_skipped_unless_the_search_starts_among_them(project, git):
    lay(project, {".gitignore": "out/\r\n", "out/a.js": "x", "b.js": "x", "c.py": "x", **git})
    assert await run(glob, project, pattern="**/*.js") == "b.js"
    assert (
        await run(grep, project, pattern="x", include="*.js") == "1 match in 1 file:\nb.js\n 1\tx"
    )
    assert await run(glob, project, pattern="out/*.js") == "out/a.js"


@pytest.mark.parametrize(
    ("effect", "rule", "secret", "path"),
    [
        ("deny", "*.nothing", ".env", "."),
        ("deny", "*.nothing", "deep/Server.PEM", "."),
        ("deny", "vault/*", "vault/a", "."),
        ("ask", "a/vault/*", "a/vault/b/c", "a"),
        ("deny", "a/??/*", "a/bc/d", "a"),
        ("ask", "link/*", "real/a", "."),
        ("deny", "cafe\u0301/*", "café/a", "."),
    ],
)
async def test_a_protected_file_is_counted_and_gives_nothing_away(
    project, rule, secret, path, effect
):
    lay(project, {secret: "key=teal", f"{path}/plain": "key=none"})
    (project / "link").symlink_to("real")
    rules, told = [("read", rule, effect)], "\n[1 file that you may not read was left out.]"
    plain = f"{path}/plain".removeprefix("./")
    found = await run(grep, project, rules, pattern="key", path=path)
    assert found == f"1 match in 1 file:\n{plain}\n 1\tkey=none{told}"
    for guess in ("teal", "pink"):
        assert await run(grep, project, rules, pattern=guess, path=path) == f"No matches.{told}"
        assert await run(grep, project, rules, pattern=guess, path=secret) == f"No matches.{told}"
    assert await run(glob, project, rules, pattern="*", path=path) == f"{plain}{told}"


async def test_rules_that_allow_only_some_files_hide_the_rest(project):
    lay(project, {"x": "key", "b": "key", "c": "-"})
    text = await run(grep, project, [("read", "*", "deny"), ("read", "x", "allow")], pattern="key")
    assert text == "1 match in 1 file:\nx\n 1\tkey\n[2 files that you may not read were left out.]"


async def test_a_search_leaves_the_project_only_when_allowed(project):
    lay(project.parent, {"outside/a": "x"})
    (project / "link").symlink_to("../outside")
    assert await run(grep, project, pattern="x") == "No matches."
    async with open_call(project) as call:
        assert (
            f"{project.parent}/outside/a" in (await use(grep, call, pattern="x", path="link")).text
        )
    assert [ask.action for ask in call.host.asks] == ["external_directory"]


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        (grep, {"pattern": "("}, "unclosed group"),
        (grep, {"pattern": "a\nb"}, "one line"),
        (grep, {"pattern": ""}, "1 to 20000"),
        (grep, {"pattern": "x", "path": "sorce"}, "Did you mean source"),
        (grep, {"pattern": "x", "path": "pipe"}, "neither a folder nor a regular file"),
        (grep, {"pattern": "x", "limit": 0}, "1 or more"),
        (glob, {"pattern": ""}, "empty"),
        (glob, {"pattern": "{a,b}" * 20}, "alternatives"),
    ],
)
async def test_a_failure_names_its_cause(project, tool, arguments, cause):
    lay(project, {"source/a": "x"})
    os.mkfifo(project / "pipe")
    with pytest.raises(ToolError, match=cause):
        await run(tool, project, **arguments)


async def test_a_search_has_a_time_limit(project, monkeypatch):
    monkeypatch.setattr(survey, "SEARCH_TIMEOUT_S", 0)
    with pytest.raises(ToolError, match="smaller folder"):
        await run(grep, project, pattern="x")
