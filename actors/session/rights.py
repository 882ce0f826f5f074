"""Gathers what a session may do: its agent's rules, the saved ones, its own and its parent's."""

import functools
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
    saved = store.peek(lambda db: settings.saved_rules(db, state.info.project_id))
    lifts = tuple(Rule(rule.action, rule.resource, "allow") for rule in saved)
    parent = None
    if state.info.parent_id:
        above = store.peek(functools.partial(queries.state, session_id=state.info.parent_id))
        parent = policy_of(store, setup, setup.agent(above.info.agent), above)
        lifts = parent.lifts  # What the user has allowed a session covers its subagents.
    if wary:
        parent = Policy(setup.place, ASK_BEFORE_COMMANDS, (), parent)
    return Policy(setup.place, agent.rules, lifts + state.rules, parent)
