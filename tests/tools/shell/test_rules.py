"""What the rules make of a whole command line."""

import json
import re
from pathlib import Path

import attrs
import pytest

from greenroom.protocol.home import Home
from greenroom.protocol.values import Rule
from greenroom.tools.permissions.policy import AgentRules, Policy
from greenroom.tools.place import Place
from greenroom.tools.shell.accesses import accesses_of
from greenroom.tools.shell.process import Launch

ALL = ("*", "*", "allow")
NO_RM = ("bash", "rm *", "deny")


@attrs.frozen
class Project:
    place: Place

    def policy(self, rules, lifts):
        user, lifts = (tuple(Rule(*rule) for rule in group) for group in (rules, lifts))
        return Policy(self.place, AgentRules(user), lifts)

    def accesses(self, line, *rules):
        return accesses_of(Launch(line, "bash", self.place.directory, {}), self.policy(rules, ()))

    def judge(self, line, *rules, lifts=()):
        effects = map(self.policy(rules, lifts).judge, self.accesses(line, *rules))
        return max(effects, key=("allow", "ask", "deny").index)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "app").mkdir()
    for name in ("app/.env", "app/README", "outside"):
        (tmp_path / name).touch()
    return Project(Place.find(tmp_path / "app", Home.at(tmp_path / "home")))


@pytest.mark.parametrize("line", ["ls", "v=1", "# nothing", "> out"])
def test_every_line_asks_by_default(project, line):
    assert project.judge(line) == "ask"


@pytest.mark.parametrize(
    ("line", "effect"),
    [
        ("ls", "allow"),
        ("ls -l | ls $folder", "allow"),
        ("ls && touch notes", "ask"),
        ("lsof", "ask"),
        ("./ls", "ask"),
        ("PATH=. ls", "ask"),
        ("ls `ls`", "ask"),
        ("ls && rm notes", "deny"),
        ("ls `rm notes`", "deny"),
    ],
)
def test_the_strictest_command_decides(project, line, effect):
    assert project.judge(line, ("bash", "ls *", "allow"), NO_RM) == effect


@pytest.mark.parametrize(
    ("pattern", "line"),
    [
        ("rm *", "TZ=UTC nice rm notes"),
        ("rm *", "/bin/RM notes"),
        ("rm *", "ls | xargs -0 rm"),
        ("git push *", "git -C sub -c a=b push"),
        ("./deploy.sh *", "sub/../deploy.sh now"),
        ("./deploy.sh *", "sh -e deploy.sh"),
        ("/bin/rm *", "rm notes"),
        ('psql -c "DROP *', "psql -c 'DROP TABLE t'"),
        ("curl * | sh", "curl x | sh"),
    ],
)
def test_a_deny_holds_in_any_spelling_and_against_any_lift(project, pattern, line):
    assert project.judge(line, ALL, ("bash", pattern, "deny"), lifts=[ALL]) == "deny"


@pytest.mark.parametrize("line", ["$(echo rm) notes", "echo rm notes | sh", "git $verb"])
def test_what_may_be_denied_asks_unless_all_is_allowed(project, line):
    denies = NO_RM, ("bash", "git push *", "deny")
    assert project.judge(line, ALL) == "allow"
    assert project.judge(line, lifts=[ALL]) == "allow"
    assert project.judge(line, ALL, *denies) == "ask"
    assert project.judge(line, *denies, lifts=[ALL]) == "ask"


def test_an_unsettled_argument_of_another_program_raises_no_doubt(project):
    assert project.judge('ls "$folder"', ALL, NO_RM) == "allow"


def test_a_loose_match_of_an_ask_does_not_hide_a_deny(project):
    rules = ("bash", "*", "deny"), ("bash", "ls *", "ask")
    assert project.judge("ls", *rules) == "ask"
    assert project.judge("./ls", *rules, lifts=[ALL]) == "deny"


@pytest.mark.parametrize(
    ("line", "effect"),
    [
        ("ls > notes 2>&1 < README", "allow"),
        ("ls > /dev/null", "allow"),
        ("ls 2> LICENSE", "deny"),
        ("cd sub && ls >> ../license", "deny"),
        ("ls > ../outside", "ask"),
        ("ls > .git/config", "ask"),
        ("ls < .env", "ask"),
        ("ls > $name", "ask"),
    ],
)
def test_redirects_meet_the_file_rules(project, line, effect):
    assert project.judge(line, ("bash", "*", "allow"), ("edit", "LICENSE", "deny")) == effect


def test_a_file_that_is_named_for_printing_meets_the_read_rules(project):
    saved = [("bash", "*", "allow")]
    assert project.judge("cat README ../outside; ls .env; grep .pem README", lifts=saved) == "allow"
    assert project.judge("cat .env", lifts=saved) == "ask"
    assert project.judge("grep KEY ./.env", ALL, ("read", ".env", "deny")) == "deny"
    assert project.judge("cat ../outside", ALL, ("external_directory", "*", "deny")) == "deny"


def test_always_covers_the_same_line_and_no_more_than_its_prefixes(project):
    line = "git log -5 | sort -u && rm *.o"
    (access,) = project.accesses(line)
    saved = [("bash", pattern, "allow") for pattern in access.save]
    assert project.judge(line, lifts=saved) == "allow"
    assert project.judge("git log --stat", lifts=saved) == "allow"
    for other in ("git push", "rm notes.o", "git log; touch x", "git log $(touch x)"):
        assert project.judge(other, lifts=saved) == "ask"


def test_always_saves_nothing_for_a_line_that_is_not_understood(project):
    assert project.accesses("LD_PRELOAD=a.so ls")[0].save == ()


def test_the_manuals_examples_get_the_results_that_it_gives(project):
    page = (Path(__file__).parents[3] / "docs" / "permissions.md").read_text()
    config = json.loads(re.search(r"```json(.*?)```", page, re.DOTALL)[1])
    rules = [tuple(rule.values()) for rule in config["permissions"]]
    examples = dict(re.findall(r"^\| `(.*?)` \| (allow|ask|deny) \|", page, re.MULTILINE))
    assert examples
    assert {line: project.judge(line, *rules) for line in examples} == examples
