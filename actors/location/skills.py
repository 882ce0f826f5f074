"""Finds skills: instructions that the model loads when a task calls for them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ...protocol.catalog import SkillInfo
from ...protocol.errors import SetupError
from ...protocol.text import well_formed
from .disk import File
from .documents import read_markdown
from .layers import Layer, Shelf
from .survey import Survey, anchored, is_definition

SKILL_FILE = "SKILL.md"
_FIELDS = (("name", str, "text"), ("description", str, "text"), ("slash", bool, "true or false"))


def find_skills(
    shelves: Sequence[Shelf], layers: Sequence[Layer], survey: Survey
) -> dict[str, SkillInfo]:
    """Of two skills with one name, the later wins. A broken one is left out, with a notice."""
    roots = {root: s.by_project for s in shelves for root in s.folders("skill", "skills")}
    roots.update(_configured_roots(layers, survey))
    skills: dict[str, SkillInfo] = {}
    for root, by_project in roots.items():
        for default_name, path in _skill_files(root, by_project, survey):
            if file := survey.file(path, path if by_project else None):
                try:
                    skill = _read_skill(file, default_name)
                    skills[skill.name] = skill
                except SetupError as error:
                    survey.notice(f"{error} (This skill is left out.)")
    return dict(sorted(skills.items()))


def _configured_roots(layers: Sequence[Layer], survey: Survey) -> Iterator[tuple[Path, bool]]:
    for layer in layers:
        for index, given in enumerate(layer.config.skills):
            roots = {
                root: by_project
                for base, by_project in layer.bases(given, survey.place)
                if survey.disk.real_path(root := anchored(given, base))
            }
            if not roots:
                why = "URLs are not supported" if "://" in given else "there is no such folder"
                survey.notice(layer.document.error(why, ("skills", index)).message)
            yield from roots.items()


def _skill_files(root: Path, by_project: bool, survey: Survey) -> Iterator[tuple[str, Path]]:
    for folder, listing in survey.walk(root, by_project, leaf=SKILL_FILE):
        for name in listing.files:
            if name.lower() == SKILL_FILE.lower():
                yield folder.name, folder / name
            elif folder == root and is_definition(name):
                yield name[: -len(".md")], folder / name


def _read_skill(file: File, default_name: str) -> SkillInfo:
    # Skills are shared between agent programs, each with fields of its own, so others are let be.
    document, body = read_markdown(file)
    fields = document.data
    for key, kind, expected in _FIELDS:
        if not isinstance(fields.get(key), kind | None):
            raise document.error(f"expected {expected}", (key,))
    return SkillInfo(
        name=(fields.get("name") or well_formed(default_name)).strip(),
        location=well_formed(str(file.path)),
        content=body,
        description=" ".join((fields.get("description") or "").split()) or None,
        slash=fields.get("slash"),
    )
