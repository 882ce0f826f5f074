"""How the layers of rules combine."""

import itertools
from pathlib import Path

import pytest

from greenroom.protocol.home import Home
from greenroom.protocol.values import Rule
from greenroom.tools.permissions.policy import Access, AgentRules, Policy
from greenroom.tools.permissions.wildcards import literal, matches
from greenroom.tools.place import Place

PLACE = Place(Path("/app"), Path("/app"), False, Home.at(Path("/greenroom")))
FETCH = Access("webfetch", ("page",))


def layer(*effects):
    return tuple(Rule("webfetch", "*", effect) for effect in effects if effect)


def policy(user=None, project=None, limits=None, lifts=None, trusted=False, parent=None):
    rules = AgentRules(layer(user), layer(limits), layer(project), trusted)
    return Policy(PLACE, rules, layer(lifts), parent)


@pytest.mark.parametrize("effects", [*itertools.permutations(("allow", "ask", "deny"), 2)])
def test_the_last_configured_match_wins(effects):
    assert Policy(PLACE, AgentRules(layer(*effects))).judge(FETCH) == effects[-1]


@pytest.mark.parametrize(
    ("layers", "effect"),
    [
        ({}, "ask"),
        ({"lifts": "allow"}, "allow"),
        ({"user": "allow", "lifts": "ask"}, "ask"),
        ({"project": "allow"}, "ask"),
        ({"project": "allow", "trusted": True}, "allow"),
        ({"user": "allow", "project": "ask"}, "ask"),
        ({"limits": "allow"}, "ask"),
        ({"user": "allow", "limits": "ask"}, "ask"),
        ({"user": "allow", "parent": policy()}, "ask"),
        ({"parent": policy(user="allow")}, "ask"),
    ],
)
def test_which_layers_may_loosen(layers, effect):
    assert policy(**layers).judge(FETCH) == effect


def test_a_deny_in_any_layer_beats_all_the_others_and_hides_the_tool():
    for effects in itertools.product((None, "allow", "ask", "deny"), repeat=5):
        *own, inherited = effects
        child = policy(*own, trusted=True, parent=policy(user=inherited))
        assert (child.judge(FETCH) == "deny") == ("deny" in effects), effects
        assert child.offers("webfetch") == ("deny" not in effects), effects


@pytest.mark.parametrize("saved", [("webfetch", "pa*"), ("webfetch", "other"), ("bash", "*")])
def test_a_saved_rule_counts_as_an_allow_that_comes_before_the_sessions_own(saved):
    for user, limits, own in itertools.product((None, "allow", "ask", "deny"), repeat=3):
        rules = AgentRules(layer(user), layer(limits))
        spelled_out = Policy(PLACE, rules, (Rule(*saved, "allow"), *layer(own)))
        with_saved = Policy(PLACE, rules, layer(own), saved=[saved])
        assert with_saved.judge(FETCH) == spelled_out.judge(FETCH)


def test_a_tool_with_an_exception_to_its_deny_is_offered():
    rules = Policy(PLACE, AgentRules((Rule("*", "*", "deny"), Rule("web*", "page", "allow"))))
    assert (rules.offers("webfetch"), rules.offers("bash")) == (True, False)
    assert rules.judge(FETCH) == "allow"
    assert rules.judge(Access("webfetch", ("page", "other"))) == "deny"


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("git *", "git log -5", True),
        ("git *", "git", True),
        ("git *", "gitk", False),
        ("a?c", "abc", True),
        ("a*c", "a/\n/c", True),
        ("a*c", "abc\n", False),
        ("a.c", "abc", False),
        ("[ab]", "a", False),
        (literal("a*?\\"), "a*?\\", True),
        (literal("a*"), "ab", False),
        pytest.param("*a" * 30 + "*b", "a" * 5000, False, id="many stars"),
    ],
)
def test_wildcards(pattern, text, expected):
    assert matches(pattern, text) is expected
