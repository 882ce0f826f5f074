"""All that a location offers its sessions, at one moment."""

from collections.abc import Mapping
from typing import Literal

import attrs

from ...protocol.catalog import (
    AgentInfo,
    CommandInfo,
    ReferenceInfo,
    RequestOptions,
    SkillInfo,
    TrustInfo,
)
from ...protocol.config import Config
from ...protocol.errors import SetupError
from ...protocol.home import Home
from ...protocol.values import ModelRef
from ...tools.contract import Tool
from ...tools.permissions.policy import AgentRules, Policy
from ...tools.place import Place
from .disk import Disk
from .instructions import Instructions, NestedInstructions
from .layers import config_layers, merge, user_shelf


@attrs.frozen
class Agent:
    """`system` is the whole of its prompt."""

    id: str
    mode: Literal["primary", "subagent", "all"]
    system: str
    rules: AgentRules
    hidden: bool = False
    description: str | None = None
    color: str | None = None
    steps: int | None = None
    model: ModelRef | None = None
    request: RequestOptions | None = attrs.field(default=None, repr=False)

    def info(self, place: Place) -> AgentInfo:
        """Describe the agent to clients, without what could be a key."""
        request = self.request or RequestOptions()
        body = {name: value for name, value in request.body.items() if name != "apiKey"}
        return AgentInfo(
            id=self.id,
            mode=self.mode,
            hidden=self.hidden,
            permissions=Policy(place, self.rules).rules,
            request=RequestOptions(dict.fromkeys(request.headers, "…"), body),
            model=self.model,
            system=self.system,
            description=self.description,
            color=self.color,
            steps=self.steps,
        )


@attrs.frozen(eq=False)
class Setup:
    """The default agent comes first. `tools` are those beyond the built-in ones."""

    place: Place
    config: Config = attrs.field(repr=False)
    agents: Mapping[str, Agent]
    skills: Mapping[str, SkillInfo]
    commands: Mapping[str, CommandInfo]
    references: tuple[ReferenceInfo, ...]
    instructions: Instructions
    nested_instructions: NestedInstructions
    trust: TrustInfo
    notices: tuple[str, ...]
    tools: tuple[Tool, ...]

    def agent(self, name: str | None) -> Agent:
        if name is None:
            return next(iter(self.agents.values()))
        if name not in self.agents:
            known = ", ".join(agent.id for agent in self.agents.values() if not agent.hidden)
            raise SetupError(f"There is no agent {name!r}. Choose one of {known}.")
        return self.agents[name]


def user_config(home: Home) -> Config:
    """Read the user's own config, without any project's. Blocks."""
    disk = Disk()
    layers = config_layers(user_shelf(home, disk), disk, notices=[])
    return merge(layer.document.data for layer in layers)
