"""The system context: keyed sources that an epoch freezes, and the updates that follow.

A snapshot maps each source's key to the text that the model was last given for it.
"""

import logging
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from ...protocol.errors import SetupError
from ...protocol.text import well_formed
from ...tools.permissions.policy import Access, Policy
from ...tools.permissions.wildcards import matches
from .instructions import quoted
from .setup import Agent, Setup

log = logging.getLogger(__name__)

_NESTED = "core/instructions:"  # Followed by the folder.


@attrs.frozen
class Scope:
    """`visited` holds the real folders that the session has worked in."""

    setup: Setup
    agent: Agent
    policy: Policy
    visited: frozenset[Path]
    now_ms: int


@attrs.frozen
class ContextSource:
    """`read` runs before every step, so it must be quick.

    It returns None when it has nothing to say, and raises when it cannot tell.
    """

    key: str
    read: Callable[[Scope], str | None]


class Unavailable(NamedTuple):
    """A source that could not be read. Unless it is `optional`, no session starts without it."""

    reason: str
    optional: bool = False


class Rendered(NamedTuple):
    text: str
    snapshot: dict[str, str]


Readings = Mapping[str, str | Unavailable]


def read_context(scope: Scope, extra: Sequence[ContextSource] = ()) -> Readings:
    readings: dict[str, str | Unavailable] = {}
    for source in (*_CORE, *extra):
        try:
            if text := source.read(scope):
                # The instructions can be long, and were made well formed when they were loaded.
                readings[source.key] = text if source.read is _instructions else well_formed(text)
        except SetupError as error:
            readings[source.key] = Unavailable(error.message)
        except Exception as error:  # An application's source must not take the session down.
            log.warning("The context source %s failed", source.key, exc_info=True)
            reason = f"The context source {source.key} raised {type(error).__name__}; see the log."
            readings[source.key] = Unavailable(reason)
    for file in scope.setup.nested_instructions.read(scope.visited):
        key = well_formed(f"{_NESTED}{file.path.parent}")
        if file.problem:
            readings[key] = Unavailable(file.complaint, optional=True)
        elif text := quoted(file, ", for work in that folder"):
            readings[key] = text
    return readings


def baseline(readings: Readings, previous: Mapping[str, str]) -> Rendered:
    """Render a new epoch's context. Raises SetupError if a source has never been readable."""
    for key, reading in readings.items():
        if isinstance(reading, Unavailable) and not reading.optional and key not in previous:
            raise SetupError(reading.reason, source=key)
    snapshot = _resolved(readings, previous)
    return Rendered("\n\n".join(snapshot.values()), snapshot)


def update(readings: Readings, snapshot: Mapping[str, str]) -> Rendered | None:
    """Return a note of what has changed since `snapshot`, or None if nothing has."""
    current = _resolved(readings, snapshot)
    if current == snapshot:
        return None
    notes = [
        f"This replaces the earlier {_title(key)}:\n{text}" if key in snapshot else text
        for key, text in current.items()
        if text != snapshot.get(key)
    ]
    notes += (f"Disregard the earlier {_title(key)}." for key in snapshot if key not in current)
    return Rendered("\n\n".join(notes), current)


def visited_in(snapshot: Mapping[str, str]) -> frozenset[Path]:
    """Return the folders whose instructions the model has, so that a restart keeps them."""
    return frozenset(Path(key.removeprefix(_NESTED)) for key in snapshot if key.startswith(_NESTED))


def _resolved(readings: Readings, known: Mapping[str, str]) -> dict[str, str]:
    """A source that cannot be read keeps its last text. With none, the model is told why."""
    return {
        key: reading if isinstance(reading, str) else known.get(key, reading.reason)
        for key, reading in readings.items()
    }


def _title(key: str) -> str:
    if key.startswith(_NESTED):
        return f"instructions for {key.removeprefix(_NESTED)}"
    return key.removeprefix("core/").replace("-", " ")


def _environment(scope: Scope) -> str:
    place = scope.setup.place
    kind = "a git repository" if place.is_git else "not a git repository"
    return (
        f"Working directory: {place.directory}\n"
        f"Project root: {place.project} ({kind})\n"
        f"Platform: {sys.platform}"
    )


def _date(scope: Scope) -> str:
    return time.strftime("Today's date: %Y-%m-%d", time.localtime(scope.now_ms // 1000))


def _instructions(scope: Scope) -> str:
    text, complaint = scope.setup.instructions
    if complaint:
        raise SetupError(complaint)
    return text


def _skill_guidance(scope: Scope) -> str | None:
    skills, policy = scope.setup.skills.values(), scope.policy
    if skills and _denies_some_skill(policy):  # Judging dozens at every step would be felt.
        skills = (s for s in skills if policy.judge(Access("skill", (s.name,))) != "deny")
    lines = [f"\n- {skill.name}: {skill.description}" for skill in skills if skill.description]
    lead = "When a task fits one of these skills, first load it with the skill tool:"
    return lead + "".join(lines) if lines else None


def _denies_some_skill(policy: Policy) -> bool:
    here = any(rule.effect == "deny" and matches(rule.action, "skill") for rule in policy.rules)
    return here or (policy.parent is not None and _denies_some_skill(policy.parent))


def _reference_guidance(scope: Scope) -> str | None:
    lines = [
        f"\n- {reference.name} ({reference.path}): {reference.description}"
        for reference in scope.setup.references
        if reference.description
    ]
    return "Reference folders that you may read and search:" + "".join(lines) if lines else None


_CORE = (
    ContextSource("core/environment", _environment),
    ContextSource("core/date", _date),
    ContextSource("core/instructions", _instructions),
    ContextSource("core/skill-guidance", _skill_guidance),
    ContextSource("core/reference-guidance", _reference_guidance),
)
