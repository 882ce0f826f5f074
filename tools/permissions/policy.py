"""Whether an agent may do something: the layers of rules, and how they combine."""

import enum
import os
import re
from collections.abc import Mapping, Sequence

import attrs

from ...protocol.codec import JsonObject
from ...protocol.values import Effect, Rule
from ..place import Place
from .defaults import default_rules
from .locations import PathPattern, Spellings
from .wildcards import fixed_start, matches

PATH_ACTIONS = frozenset({"read", "edit", "external_directory"})
_SHELL_OPERATOR = re.compile(r"[|;&<>]")
_QUOTES = re.compile("['\"]")


@attrs.frozen
class Access:
    """Something that a call is about to do. `save` holds the patterns that "always" stores.

    `uncertain` maps each resource that is settled only when it runs, such as `git $verb`, to the
    start of it that is known. That is empty if nothing is.
    """

    action: str
    resources: tuple[str, ...]
    save: tuple[str, ...] = ()
    metadata: JsonObject | None = None
    uncertain: Mapping[str, str] = attrs.Factory(dict[str, str])


@attrs.frozen
class AgentRules:
    """An agent's configured rules. Within each group the last match wins.

    `user` follows the defaults. `limits` only tighten. `project` never beats a deny, and only
    tightens unless it is `trusted`.
    """

    user: tuple[Rule, ...] = ()
    limits: tuple[Rule, ...] = ()
    project: tuple[Rule, ...] = ()
    trusted: bool = False


class _Verdict(enum.IntEnum):
    allow = 0
    ask = 1
    suspect = 2
    """It may turn out to be something denied. This asks, and nothing lifts the ask."""
    deny = 3


class Policy:
    """One session's rules. `lifts` are its own: their allows lift asks only.

    `saved` holds the action and pattern of each "always". They rank below `lifts`, and as there can
    be hundreds, they are looked at only when there is an ask to lift.
    A policy remembers where the links in its patterns lead, so build a new one for each step.
    """

    def __init__(
        self,
        place: Place,
        agent: AgentRules,
        lifts: tuple[Rule, ...] = (),
        parent: "Policy | None" = None,
        saved: Sequence[tuple[str, str]] = (),
    ) -> None:
        self.place, self.agent, self.lifts, self.parent = place, agent, lifts, parent
        self._layers = (default_rules(place) + agent.user, agent.project, agent.limits, lifts)
        self._by_action: dict[str, list[list[_Matcher]]] = {}
        self._saved, self._saved_by_action = saved, dict[str, list[_Matcher]]()

    def judge(self, access: Access) -> Effect:
        """Return the strictest effect on any of the resources, here or in a parent session."""
        verdicts = (self._verdict(access, resource) for resource in access.resources)
        worst = max(verdicts, default=_Verdict.allow)
        return "allow" if worst is _Verdict.allow else "deny" if worst is _Verdict.deny else "ask"

    def offers(self, action: str) -> bool:
        """Return False if the action is denied whatever its resource."""
        agent = self.agent  # The defaults deny nothing, and this runs for each tool on each step.
        for layer in (agent.user, agent.project, agent.limits, self.lifts):
            if _denies_all(layer, action):
                return False
        return self.parent is None or self.parent.offers(action)

    @property
    def rules(self) -> tuple[Rule, ...]:
        """List the rules in force, for display. One flat list cannot show all of their ranks."""
        base, project, limits, lifts = self._layers
        project = [rule for rule in project if self.agent.trusted or rule.effect != "allow"]
        return (*base, *project, *limits, *lifts)

    def _verdict(self, access: Access, resource: str) -> _Verdict:
        subject = _Subject(self.place, access, resource)
        base, project, limits, lifts = self._matchers(access.action)
        verdict = _last_match(base, subject)[0]
        ruling, rule = _last_match(project, subject)
        loosens = rule is not None and self.agent.trusted and verdict <= _Verdict.ask
        verdict = ruling if loosens else max(verdict, ruling)
        verdict = max(verdict, _last_match(limits, subject)[0])
        ruling, rule = _last_match(lifts, subject)
        if verdict is _Verdict.ask and (rule is not None or self._is_saved(access.action, subject)):
            verdict = ruling
        inherited = self.parent._verdict(access, resource) if self.parent else _Verdict.allow
        return max(verdict, ruling, inherited)

    def _is_saved(self, action: str, subject: "_Subject") -> bool:
        if action not in self._saved_by_action:
            rules = (Rule(*pair, "allow") for pair in self._saved if matches(pair[0], action))
            self._saved_by_action[action] = [_Matcher(self.place, rule) for rule in rules]
        return any(saved.matches(subject, widely=False) for saved in self._saved_by_action[action])

    def _matchers(self, action: str) -> "list[list[_Matcher]]":
        if action not in self._by_action:
            self._by_action[action] = [
                [_Matcher(self.place, r) for r in reversed(layer) if matches(r.action, action)]
                for layer in self._layers
            ]
        return self._by_action[action]


class _Subject:
    """One resource, in the forms that rules are matched against."""

    def __init__(self, place: Place, access: Access, resource: str) -> None:
        self.text = resource
        self.known = access.uncertain.get(resource)
        self.path: Spellings | None = None
        self.line: str | None = None
        if access.action in PATH_ACTIONS:
            absolute = os.path.normpath(os.path.join(place.directory, resource))
            self.path = Spellings(place, absolute)
        elif access.action == "bash":
            self.line = str((access.metadata or {}).get("command", resource))


class _Matcher:
    """One rule, read as it is written or `widely`: in every spelling that could mean the same."""

    def __init__(self, place: Place, rule: Rule) -> None:
        self.place, self.rule = place, rule
        self._path_patterns: dict[bool, PathPattern] = {}

    def matches(self, subject: _Subject, *, widely: bool) -> bool:
        pattern = self.rule.resource
        if pattern == "*":
            return True
        if subject.known == "" and not widely:
            return False
        if subject.path is not None:
            if widely not in self._path_patterns:
                self._path_patterns[widely] = PathPattern(self.place, pattern, cautious=widely)
            return self._path_patterns[widely].matches(subject.path)
        if matches(pattern, subject.text):
            return True
        if subject.line is None or not widely:
            return False
        spans_commands = _SHELL_OPERATOR.search(pattern) and matches(pattern, subject.line)
        return bool(spans_commands) or matches(_plain(pattern), _plain(subject.text))

    def might_match(self, subject: _Subject) -> bool:
        if subject.known is None:
            return False
        start, known = fixed_start(self.rule.resource), subject.known
        pairs = (start, known), (fixed_start(_plain(self.rule.resource)), _plain(known))
        return any(one.startswith(other) or other.startswith(one) for one, other in pairs)


def _last_match(
    newest_first: Sequence[_Matcher], subject: _Subject
) -> tuple[_Verdict, Rule | None]:
    """Return one layer's verdict and the rule that gave it. With none, it has no objection.

    A doubtful match can only tighten: it never hides an earlier, stricter rule.
    """
    doubt = _Verdict.allow
    for matcher in newest_first:
        verdict = _Verdict[matcher.rule.effect]
        cautious = verdict is not _Verdict.allow
        if matcher.matches(subject, widely=cautious):
            doubt = max(doubt, verdict)
            if verdict is not _Verdict.ask or matcher.matches(subject, widely=False):
                return doubt, matcher.rule
        elif cautious and matcher.might_match(subject):
            doubt = max(doubt, min(verdict, _Verdict.suspect))
    return doubt, None


def _denies_all(rules: Sequence[Rule], action: str) -> bool:
    for rule in reversed(rules):
        if matches(rule.action, action) and (rule.effect != "deny" or rule.resource == "*"):
            return rule.effect == "deny"
    return False


def _plain(command: str) -> str:
    """Spell `/bin/RM 'a b'` as `rm a b`, in a command or a pattern."""
    program, space, arguments = _QUOTES.sub("", command).partition(" ")
    name = program if "*" in program else os.path.basename(program)
    return name.lower() + space + arguments
