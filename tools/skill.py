"""The `skill` tool, which loads a skill's instructions into the conversation."""

import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs
import trio

from ..protocol.catalog import SkillInfo
from ..protocol.text import well_formed
from .contract import Call, Result, Tool, ToolError, tool
from .permissions.policy import Access

FILES_LISTED_MAX = 10


@attrs.frozen
class SkillInput:
    name: str


def skill_tool(skills: Mapping[str, SkillInfo]) -> Tool:
    """The names are in the system context, so a new skill does not change the tool's spec."""

    @tool(SkillInput, authorises_itself=True)
    async def skill(wanted: SkillInput, call: Call) -> Result:
        """Load a listed skill's instructions."""
        found = skills.get(wanted.name)
        if found is None:
            usable = (n for n in skills if call.policy.judge(Access("skill", (n,))) != "deny")
            raise ToolError(f"There is no skill {wanted.name!r}. The skills: {', '.join(usable)}.")
        await call.host.authorise(Access("skill", (found.name,), save=(found.name,)))
        text = await trio.to_thread.run_sync(skill_text, found)
        return Result(text, {"name": found.name, "directory": os.path.dirname(found.location)})

    return skill


def skill_text(skill: SkillInfo) -> str:
    """Return a skill's instructions, its folder and some of the files in it. Blocks."""
    file = Path(skill.location)
    text = f"Skill: {skill.name}\n\n{skill.content}\n\nIts paths are relative to {file.parent}."
    # What lies beside a skill that is a single file is other skills.
    beside = _files_beside(file) if file.name.lower() == "skill.md" else ()
    if names := list(itertools.islice(beside, FILES_LISTED_MAX + 1)):
        more = ", and more" if len(names) > FILES_LISTED_MAX else ""
        text += f" Files there: {', '.join(names[:FILES_LISTED_MAX])}{more}"
    return well_formed(text)


def _files_beside(file: Path) -> Iterator[str]:
    for folder, inner, names in os.walk(file.parent):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        for path in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            if path != file:
                yield str(path.relative_to(file.parent))
