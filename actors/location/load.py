"""Reads a location's files into a `Setup`. All of this blocks."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ...protocol.catalog import ReferenceInfo, SkillInfo, TrustInfo
from ...protocol.home import Home
from ...tools.permissions.paths import folder_accesses
from ...tools.permissions.policy import AgentRules, Policy
from ...tools.permissions.wildcards import literal
from ...tools.place import Place
from ...tools.skill import skill_tool
from .agents import build_agents
from .commands import build_commands
from .disk import Disk
from .instructions import NestedInstructions, find_instructions
from .layers import Layer, Shelf, config_layers, markdown_layers, merge, project_shelves, user_shelf
from .references import Checkout, find_references
from .setup import Setup
from .skills import SKILL_FILE, find_skills
from .survey import Survey
from .trust import admitted, trust_in


class Loaded(NamedTuple):
    """`withheld` names the MCP servers that wait for trust."""

    setup: Setup
    checkouts: frozenset[Checkout]
    withheld: tuple[str, ...]


def find_place(directory: str, home: Home, disk: Disk) -> Place:
    """Find the place, and watch what could change it: a removal, a new link, a `git init`."""
    if real := "\0" not in directory and disk.real_path(Path(directory)):
        for folder in (Path(real), *Path(real).parents):
            if disk.real_path(folder / ".git"):
                break
    return Place.find(directory, home)


def load(place: Place, disk: Disk, trust: TrustInfo | None = None) -> Loaded:
    """Load what needs no trust or, given the `trust` that such a load reported, everything.

    Both loads must share a `disk`, so that what takes effect is what the digest was made from.
    """
    survey = Survey(place, disk, trusted=trust is not None)
    own = user_shelf(place.home, disk)
    layers = _layers_on([own], survey)
    documents = [layer.document.data for layer in layers]
    user = config = merge(documents)
    survey.policy = Policy(place, AgentRules(user=user.permissions))

    shelves = project_shelves(survey)
    if project := _layers_on(shelves, survey):
        config = merge([*documents, *(admitted(layer, user, survey) for layer in project)])
        layers += project
    skills = find_skills([own, *shelves], layers, survey)
    instructions = find_instructions(layers, survey)
    references, checkouts = find_references(config, layers, survey)

    opened = _closed_folders(skills.values(), references, survey)
    agents = build_agents(config, layers, opened, survey.trusted)

    trust = trust or trust_in(survey.guarded)
    if not trust.trusted:
        survey.notice(
            f"Parts of this project's config are off until you run `greenroom trust` in "
            f"{place.directory}: {'; '.join(trust.guarded)}."
        )
    setup = Setup(
        place=place,
        config=config,
        agents=agents,
        skills=skills,
        commands=build_commands(config),
        references=references,
        instructions=instructions,
        nested_instructions=NestedInstructions(survey.policy),
        trust=trust,
        notices=tuple(dict.fromkeys(survey.notices)),
        tools=(skill_tool(skills),) if skills else (),
    )
    named = dict.fromkeys(name for layer in project for name in layer.config.mcp.servers)
    return Loaded(setup, checkouts, tuple(n for n in named if n not in config.mcp.servers))


def _layers_on(shelves: Sequence[Shelf], survey: Survey) -> list[Layer]:
    layers: list[Layer] = []
    for shelf in shelves:
        layers += config_layers(shelf, survey.disk, survey.notices)
        layers += markdown_layers(shelf, survey)
    return layers


def _closed_folders(
    skills: Iterable[SkillInfo], references: Iterable[ReferenceInfo], survey: Survey
) -> list[str]:
    """Return patterns for the skills' and references' folders that agents would have to ask for."""
    # A skill that is a single file has no folder of its own.
    files = (Path(skill.location) for skill in skills)
    folders = [file.parent for file in files if file.name.lower() == SKILL_FILE.lower()]
    return [
        f"{literal(str(real))}/*"
        for folder in (*folders, *(reference.path for reference in references))
        for real, accesses in [folder_accesses(survey.place, str(folder))]
        if any(survey.policy.judge(access) == "ask" for access in accesses)
    ]
