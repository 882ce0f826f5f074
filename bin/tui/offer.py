"""What a folder has to offer: its models, agents, commands and skills."""

import os

import attrs

from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.catalog import AgentInfo, CommandInfo, ModelInfo, SkillInfo, TrustInfo
from ...protocol.errors import SetupError
from ...protocol.values import LocationRef, ModelRef
from .link import Link


@attrs.frozen
class Offer:
    """`models` is None until they are known. `problem` is what the user has to put right."""

    models: tuple[ModelInfo, ...] | None = None
    agents: tuple[AgentInfo, ...] = ()
    commands: tuple[CommandInfo, ...] = ()
    skills: tuple[SkillInfo, ...] = ()
    trust: TrustInfo | None = None
    problem: str | None = None

    @property
    def needs_trust(self) -> bool:
        return bool(self.trust and self.trust.guarded and not self.trust.trusted)

    def agent(self, chosen: str | None) -> str | None:
        return chosen or next((agent.id for agent in self.agents), None)

    def model(self, chosen: ModelRef | None, agent: str | None) -> ModelRef | None:
        """Return the model that the next step will use."""
        agents_own = (info.model for info in self.agents if info.id == self.agent(agent))
        defaults = (
            ModelRef(info.id, info.provider_id) for info in self.models or () if info.default
        )
        return chosen or next(agents_own, None) or next(defaults, None)

    def window(self, model: ModelRef | None) -> int:
        """Return a model's context limit, or 0 if that is unknown."""
        for info in self.models or ():
            if model and (info.id, info.provider_id) == (model.id, model.provider_id):
                return info.limit.context
        return 0


async def load_offer(link: Link, location: LocationRef) -> Offer:
    here, offer = p.InLocation(location=location), Offer(models=())
    try:
        agents = (await link.call(ops.AGENTS, here)).data
        offer = attrs.evolve(
            offer,
            agents=tuple(
                agent for agent in agents if agent.mode != "subagent" and not agent.hidden
            ),
            commands=(await link.call(ops.COMMANDS, here)).data,
            skills=(await link.call(ops.SKILLS, here)).data,
            trust=(await link.call(ops.TRUST, p.Trust(location=location))).data,
        )
        models = await link.call(ops.MODELS, p.ListModels(dict(os.environ), location=location))
    except SetupError as error:
        return attrs.evolve(offer, problem=error.message)
    return attrs.evolve(offer, models=models.data)
