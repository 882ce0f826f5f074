"""The built-in agents, and how config changes them and adds to them."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

import attrs

from ...protocol.config import AgentConfig, Config
from ...protocol.values import ModelRef, Rule
from ...tools.permissions.policy import AgentRules
from . import prompts
from .layers import Layer
from .setup import Agent

_EXPLORE_MAY = ("read", "grep", "glob", "external_directory", "webfetch", "websearch")

# Their `permissions` are limits: an allow there only makes an exception to a deny above it.
BUILT_IN: Mapping[str, AgentConfig] = MappingProxyType(
    {
        "build": AgentConfig(
            mode="primary", description="Reads, edits and runs code.", system=prompts.ENGINEER
        ),
        "plan": AgentConfig(
            mode="primary",
            description="Investigates and proposes a plan, without editing.",
            system=prompts.PLAN,
            permissions=(Rule("edit", "*", "deny"),),
        ),
        "general": AgentConfig(
            mode="subagent",
            description="Carries out a self-contained task of several steps.",
            system=prompts.GENERAL,
            permissions=(Rule("todowrite", "*", "deny"),),
        ),
        "explore": AgentConfig(
            mode="subagent",
            description="Searches and reads to answer a question. Changes nothing.",
            system=prompts.EXPLORE,
            permissions=(
                Rule("*", "*", "deny"),
                *(Rule(action, "*", "allow") for action in _EXPLORE_MAY),
            ),
        ),
    }
)


def build_agents(
    config: Config, layers: Sequence[Layer], opened: Sequence[str], trusted: bool
) -> dict[str, Agent]:
    """Return the agents, default first. They may read the `opened` paths outside the project."""
    may_enter = tuple(Rule("external_directory", pattern, "allow") for pattern in opened)
    only_read = tuple(Rule("edit", pattern, "ask") for pattern in opened)
    user = [layer.config for layer in layers if not layer.by_project]
    project = [layer.config for layer in layers if layer.by_project]
    agents: dict[str, Agent] = {}
    for name in dict.fromkeys((*BUILT_IN, *config.agents)):
        built_in, given = BUILT_IN.get(name, AgentConfig()), config.agents.get(name, AgentConfig())
        if given.disabled:
            continue
        own, projects = _own_rules(user, name), _own_rules(project, name)
        exceptions = tuple(rule for rule in projects if trusted and rule.effect == "allow")
        rules = AgentRules(
            user=may_enter + _shared_rules(user) + own,
            limits=only_read + built_in.permissions + exceptions + own,
            project=_shared_rules(project) + projects,
            trusted=trusted,
        )
        agents[name] = Agent(
            id=name,
            mode=given.mode or built_in.mode or "all",
            system=given.system or built_in.system or prompts.ENGINEER,
            rules=rules,
            hidden=bool(given.hidden),
            description=given.description or built_in.description,
            color=given.color,
            steps=given.steps,
            model=model_of(given.model or (given.variant and config.model), given.variant),
            request=given.request,
        )
    default = _default(config, agents, layers)
    return {default: agents[default]} | agents


def model_of(name: str | None, variant: str | None) -> ModelRef | None:
    if not name:
        return None
    model = ModelRef.parse(name)
    return attrs.evolve(model, variant=variant) if variant else model


def _shared_rules(configs: Sequence[Config]) -> tuple[Rule, ...]:
    return tuple(rule for config in configs for rule in config.permissions)


def _own_rules(configs: Sequence[Config], name: str) -> tuple[Rule, ...]:
    return tuple(r for c in configs if name in c.agents for r in c.agents[name].permissions)


def _default(config: Config, agents: Mapping[str, Agent], layers: Sequence[Layer]) -> str:
    eligible = [a.id for a in agents.values() if a.mode != "subagent" and not a.hidden]
    if not eligible:
        last = next(layer for layer in reversed(layers) if layer.config.agents)
        raise last.document.error("no primary agent is left to run a session", ("agents",))
    wanted = config.default_agent
    if wanted is None or wanted in eligible:
        return wanted or eligible[0]
    # Falling back would let a slip in the name of a strict agent select a looser one.
    last = next(layer for layer in reversed(layers) if layer.config.default_agent == wanted)
    raise last.document.error(f"expected one of {', '.join(eligible)}", ("default_agent",))
