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
    """It may turn out to be something denied. This asks, and only a lift of `*` spares the ask."""
    deny = 3


class Policy:
    """One session's rules. `lifts` are its saved rules, then its own: their allows lift asks only.

    A policy remembers where the links in its patterns lead, so build a new one for each step.
    """

    def __init__(
        self,
        place: Place,
        agent: AgentRules,
        lifts: tuple[Rule, ...] = (),
        parent: "Policy | None" = None,
    ) -> None:
        self.place, self.agent, self.lifts, self.parent = place, agent, lifts, parent
        self._layers = (default_rules(place) + agent.user, agent.project, agent.limits, lifts)
        self._by_action: dict[str, list[list[_Matcher]]] = {}

    def judge(self, access: Access) -> Effect:
        """Return the strictest effect on any of the resources, here or in a parent session."""
        verdicts = (self._verdict(access, resource) for resource in access.resources)
        worst = max(verdicts, default=_Verdict.allow)
        return "allow" if worst is _Verdict.allow else "deny" if worst is _Verdict.deny else "ask"

    def offers(self, action: str) -> bool:
        """Return False if the action is denied whatever its resource."""
        if any(_denies_all(layer, action) for layer in self._layers):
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
        if rule is not None and ruling is _Verdict.allow:
            liftable = _Verdict.suspect if rule.resource == "*" else _Verdict.ask
            verdict = verdict if verdict > liftable else _Verdict.allow
        inherited = self.parent._verdict(access, resource) if self.parent else _Verdict.allow
        return max(verdict, ruling, inherited)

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
    """A rule that asks or denies is read widely, and one that allows is read narrowly."""

    def __init__(self, place: Place, rule: Rule) -> None:
        self.place, self.rule, self.cautious = place, rule, rule.effect != "allow"
        self._path_pattern: PathPattern | None = None

    def matches(self, subject: _Subject) -> bool:
        pattern = self.rule.resource
        if pattern == "*":
            return True
        if subject.known == "" and not self.cautious:
            return False
        if subject.path is not None:
            if self._path_pattern is None:
                self._path_pattern = PathPattern(self.place, pattern, cautious=self.cautious)
            return self._path_pattern.matches(subject.path)
        if matches(pattern, subject.text):
            return True
        if subject.line is None or not self.cautious:
            return False
        spans_commands = _SHELL_OPERATOR.search(pattern) and matches(pattern, subject.line)
        return bool(spans_commands) or matches(pattern, _by_program_name(subject.text))

    def might_match(self, subject: _Subject) -> bool:
        if subject.known is None or not self.cautious:
            return False
        start = fixed_start(self.rule.resource)
        spellings = (subject.known, _by_program_name(subject.known))
        return any(start.startswith(known) or known.startswith(start) for known in spellings)


def _last_match(
    newest_first: Sequence[_Matcher], subject: _Subject
) -> tuple[_Verdict, Rule | None]:
    """Return one layer's verdict and the rule that gave it. With none, it has no objection."""
    doubt = _Verdict.allow
    for matcher in newest_first:
        if matcher.matches(subject):
            return max(doubt, _Verdict[matcher.rule.effect]), matcher.rule
        if matcher.might_match(subject):
            doubt = max(doubt, min(_Verdict[matcher.rule.effect], _Verdict.suspect))
    return doubt, None


def _denies_all(rules: Sequence[Rule], action: str) -> bool:
    for rule in reversed(rules):
        if matches(rule.action, action) and (rule.effect != "deny" or rule.resource == "*"):
            return rule.effect == "deny"
    return False


def _by_program_name(command: str) -> str:
    """Spell `/bin/RM x` as `rm x`."""
    program, space, arguments = command.partition(" ")
    return os.path.basename(program).lower() + space + arguments
