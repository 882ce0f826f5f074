"""Commands that choose how the session works."""

from ....protocol import operations as ops
from ....protocol import params as p
from ....protocol.errors import InvalidRequestError, SetupError
from ....protocol.values import ModelRef
from ..desk import Desk
from ..drawing.blocks import Block, marked, plain
from ..drawing.figures import count
from ..widgets.dialogs import Choice, Pager, Picker, among

_CURRENT = ("current", "$success")


async def model(desk: Desk, name: str) -> None:
    try:
        chosen = ModelRef.parse(name) if name else await _pick_model(desk)
    except ValueError as error:
        raise InvalidRequestError(str(error)) from None
    if chosen:
        await desk.conversation.switch_model(chosen)


async def _pick_model(desk: Desk) -> ModelRef | None:
    await desk.reload_offer()
    if not desk.offer.models:
        raise SetupError(desk.offer.problem or "No model is known. Name one: /model PROVIDER/NAME")
    current = desk.offer.model(desk.conversation.model, desk.conversation.agent)
    choices: list[Choice[ModelRef]] = []
    for info in desk.offer.models:
        facts = [f"{count(info.limit.context)} context"] if info.limit.context else []
        facts += [f"${price.input:g} in, ${price.output:g} out" for price in info.cost[:1]]
        for variant in ("default", *(variant.id for variant in info.variants)):
            ref = ModelRef(info.id, info.provider_id, variant)
            badge = _CURRENT if ref == current else ("", "")
            choices.append(Choice(ref, str(ref), " · ".join(facts), badge))
    choices.sort(key=lambda choice: choice.value != current)
    return await desk.show(Picker("Model", among(choices)))


async def agent(desk: Desk, name: str) -> None:
    await desk.reload_offer()
    current, agents = desk.offer.agent(desk.conversation.agent), desk.offer.agents
    if name and name not in (known := [info.id for info in agents]):
        raise InvalidRequestError(f"There is no agent {name!r}. Choose from: {', '.join(known)}.")
    choices = [
        Choice(
            info.id, info.id, info.description or "", _CURRENT if info.id == current else ("", "")
        )
        for info in agents
    ]
    if chosen := name or await desk.show(Picker("Agent", among(choices))):
        await desk.conversation.switch_agent(chosen)


async def next_agent(desk: Desk) -> None:
    names = [info.id for info in desk.offer.agents]
    current = desk.offer.agent(desk.conversation.agent)
    if len(names) > 1:
        after = names.index(current) + 1 if current in names else 0
        await desk.conversation.switch_agent(names[after % len(names)])


async def skills(desk: Desk, name: str) -> None:
    await desk.reload_offer()
    choices = [Choice(info.name, info.name, info.description or "") for info in desk.offer.skills]
    if not choices:
        raise InvalidRequestError("There are no skills. Add one as .greenroom/skills/NAME/SKILL.md")
    if chosen := name or await desk.show(Picker("Skills", among(choices), verb="load")):
        view = await desk.conversation.session()
        await desk.link.call(ops.SKILL, p.LoadSkill(view.info.id, chosen))


async def allow(desk: Desk, _: str) -> None:
    allowed = not desk.conversation.allows_work
    await desk.conversation.allow_work(allowed)
    desk.tell(f"Edits and commands {'are allowed in this session' if allowed else 'ask again'}.")


async def trust(desk: Desk, _: str) -> None:
    location = desk.conversation.location
    info = (await desk.link.call(ops.TRUST, p.Trust(location=location))).data
    if not info.guarded:
        desk.tell("Nothing in this project's config needs trust.")
        return
    lead = (
        f"This project's config is {'trusted' if info.trusted else 'asking'} to do the following."
    )
    blocks = [
        Block("lead", plain, (lead,)),
        *(Block(f"item{at}", marked, ("• ", item), not at) for at, item in enumerate(info.guarded)),
    ]
    if await desk.show(Pager("Trust", blocks, verb="stop trusting" if info.trusted else "trust")):
        # The digest makes sure that what is trusted is what was shown.
        await desk.link.call(ops.TRUST, p.Trust(not info.trusted, info.digest, location=location))
        await desk.reload_offer()


async def theme(desk: Desk, _: str) -> None:
    desk.memory.choose_shade("light" if desk.memory.shade == "dark" else "dark")
    desk.app.theme = desk.memory.shade


async def details(desk: Desk, _: str) -> None:
    desk.layout.folds = desk.layout.folds.flip_all()
    desk.changed()
