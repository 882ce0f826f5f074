"""The defaults for files, and rules that hold however a path is spelt."""

import pytest

from greenroom.protocol.home import Home
from greenroom.protocol.values import Rule
from greenroom.tools.contract import ToolError
from greenroom.tools.permissions.paths import path_accesses, readable
from greenroom.tools.permissions.policy import AgentRules, Policy
from greenroom.tools.place import Place

ALL = ("*", "*", "allow")


@pytest.fixture
def place(tmp_path, monkeypatch):
    """A git project `~/app`, with greenroom's own files in `~/own`."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in ("app/.git", "app/ci", "app/lib", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
    return Place.find(tmp_path / "app", Home.at(tmp_path / "own"))


def judge(place, action, path, *rules):
    policy = Policy(place, AgentRules(tuple(Rule(*rule) for rule in rules)))
    effects = map(policy.judge, path_accesses(place, action, str(path))[1])
    return max(effects, key=("allow", "ask", "deny").index)


@pytest.mark.parametrize(
    ("path", "read", "edit"),
    [
        *((name, "allow", "allow") for name in ("lib/new.py", ".env.example", ".gitignore")),
        *((name, "ask", "ask") for name in (".env", "lib/.env.local", ".ENV", "a.pem", "id_rsa")),
        *((name, "allow", "ask") for name in (".git", ".git/hooks/a", "lib/.GIT/config")),
        *((name, "allow", "ask") for name in ("greenroom.jsonc", ".opencode/agents/a.md")),
        *((name, "ask", "ask") for name in ("../app2/a", "~/notes", "/etc/hosts")),
        ("~/own/tool-output/ses_1/tool_1", "allow", "ask"),
        ("~/own/tool-output/ses_1", "ask", "ask"),
    ],
)
def test_defaults(place, path, read, edit):
    assert (judge(place, "read", path), judge(place, "edit", path)) == (read, edit)


def test_greenrooms_own_files_ask_even_when_leaving_the_project_does_not(place):
    for file in (place.home.server_file, place.home.config_file, place.home.database):
        assert judge(place, "read", file, ("external_directory", "*", "allow")) == "ask"


@pytest.mark.parametrize("folder", ["~", "/"])
def test_in_the_home_folder_or_the_root_every_edit_asks(place, folder):
    directory = place.project.parent if folder == "~" else place.project.parents[-1]
    wide = Place(directory, directory, False, place.home)
    assert (judge(wide, "read", "notes"), judge(wide, "edit", "notes")) == ("allow", "ask")


@pytest.mark.parametrize("pattern", ["ci/*", "./ci/", "lib/../ci/**", "~/app/ci/*", "$HOME/*/ci/*"])
def test_a_deny_holds_for_any_spelling_of_pattern_and_path(place, pattern):
    rules = ALL, ("edit", pattern, "deny")
    absolute = f"{place.project}/ci/job.yml"
    for path in ("ci/job.yml", "./lib/../ci//job.yml", "~/app/ci/new/a", absolute, f"/{absolute}"):
        assert judge(place, "edit", path, *rules) == "deny", path
    assert judge(place, "edit", "cities/a", *rules) == "allow"


@pytest.mark.parametrize(
    "path", ["CAFÉ/a", "cafe\u0301/a", "../APP/café/a", "/System/Volumes/Data{project}/café/a"]
)
def test_a_deny_holds_for_what_macos_takes_as_the_same_file(place, path):
    path = path.format(project=place.project)
    assert judge(place, "edit", path, ALL, ("edit", "café/*", "deny")) == "deny"


def test_an_allow_covers_only_its_own_spelling(place):
    rules = ("edit", "*", "deny"), ("edit", "lib/*", "allow")
    assert judge(place, "edit", "lib/a", *rules) == "allow"
    assert judge(place, "edit", "LIB/a", *rules) == "deny"


def test_rules_for_the_project_hold_in_its_subfolders(place):
    below = Place.find(place.project / "lib", place.home)
    assert judge(below, "edit", "../README") == "allow"
    assert judge(below, "edit", "../ci/job.yml", ("edit", "ci/*", "deny")) == "deny"


@pytest.mark.parametrize("denied", ["ci/*", "docs/*"])
@pytest.mark.parametrize("path", ["ci/new.yml", "docs/new.yml"])
def test_both_ends_of_a_link_are_judged(place, denied, path):
    (place.project / "docs").symlink_to("ci")
    assert judge(place, "edit", path, ("edit", denied, "deny")) == "deny"


def test_a_link_out_of_the_project_asks_and_shows_where_it_leads(place):
    target = place.project.parent / "elsewhere" / "not-yet"
    (place.project / "notes").symlink_to(target)
    real, (outside, edit) = path_accesses(place, "edit", "notes")
    assert real == target
    assert outside.resources == (f"{target.parent}/*",)
    assert edit.resources == (str(target), "notes")
    assert judge(place, "edit", "notes") == "ask"


def test_a_link_in_the_project_does_not_widen_an_allow(place):
    (place.project / "docs").symlink_to("ci")
    assert (
        judge(place, "edit", "docs/a", ("edit", "*", "deny"), ("edit", "docs/*", "allow")) == "deny"
    )


def test_a_loop_of_links_does_not_hide_the_link_after_it(place):
    (place.project / "loop").symlink_to("loop")
    (place.project / "out").symlink_to("../elsewhere")
    assert not readable(Policy(place, AgentRules()), "loop/../out/a")


def test_a_link_into_the_project_is_inside_it(place):
    (place.project.parent / "shortcut").symlink_to("app")
    assert judge(place, "edit", "~/shortcut/lib/a") == "allow"


def test_always_for_a_file_in_the_home_folder_opens_nothing_else(place):
    outside, _ = path_accesses(place, "read", "~/.bashrc")[1]
    assert outside.save == (str(place.project.parent / ".bashrc"),)


def test_a_search_shows_only_what_needs_no_ask(place):
    policy, elsewhere = Policy(place, AgentRules()), place.project.parent / "elsewhere"
    (place.project / "innocent").symlink_to(".env")
    assert readable(policy, "lib/a.py")
    assert not readable(policy, "innocent")
    assert not readable(policy, elsewhere / "a")
    assert readable(policy, elsewhere / "a", within=elsewhere)
    assert not readable(policy, elsewhere / ".env", within=elsewhere)


@pytest.mark.parametrize(("path", "cause"), [("a\0b", "NUL"), ("a/" * 3000, "at most")], ids=[0, 1])
def test_an_impossible_path_is_refused(place, path, cause):
    with pytest.raises(ToolError, match=cause):
        path_accesses(place, "read", path)
