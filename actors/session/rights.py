"""Gathers what a session may do: its agent's rules, the saved ones, its own and its parent's."""

from typing import TYPE_CHECKING

from ...protocol.state import SessionState
from ...protocol.values import Rule
from ...store import queries, settings
from ...tools.permissions.policy import AgentRules, Policy
from ..location.setup import Agent, Setup

if TYPE_CHECKING:
    from ..store import Store

ASK_BEFORE_COMMANDS = AgentRules(user=(Rule("*", "*", "allow"), Rule("bash", "*", "ask")))


def policy_of(
    store: "Store", setup: Setup, agent: Agent, state: SessionState, wary: bool = False
) -> Policy:
    """Return the policy as it stands now. A `wary` one asks before every command."""
    saved = store.peek(lambda db: settings.saved_patterns(db, state.info.project_id))
    lifts = tuple[Rule, ...]()
    above = Policy(setup.place, ASK_BEFORE_COMMANDS) if wary else None
    # Each ancestor is a limit on the next. What the user has allowed one covers its subagents.
    for ancestor in store.peek(lambda db: queries.lineage(db, state)):
        lifts += ancestor.rules
        above = Policy(setup.place, setup.agent(ancestor.info.agent).rules, lifts, above, saved)
    return Policy(setup.place, agent.rules, lifts + state.rules, above, saved)
