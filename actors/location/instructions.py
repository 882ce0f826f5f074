"""Finds the instruction files that go into the system prompt."""

import fnmatch
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...protocol.text import well_formed
from ...tools.permissions.paths import readable
from ...tools.permissions.policy import Access, Policy
from .disk import Disk, File
from .layers import Layer
from .survey import Survey, anchored

NAMES = ("AGENTS.md", "CLAUDE.md")
TEXT_MAX = 200_000  # In characters: about a quarter of a large model's window.


class Instructions(NamedTuple):
    """With a `complaint`, some file is missing from the text."""

    text: str
    complaint: str | None


def find_instructions(layers: Sequence[Layer], survey: Survey) -> Instructions:
    """Return the user's file, the project's from its root down, then those that config names."""
    found: list[File | None] = []
    own = survey.place.home.config
    for folder in dict.fromkeys((own, *survey.chain)):
        if path := _instruction_file(folder, survey.disk):
            found.append(survey.file(path, None if folder == own else path))
    for layer in layers:
        found += _configured(layer, survey)
    files: dict[Path, File] = {}
    room = TEXT_MAX
    for file in found:
        if file and file.real not in files:
            files[file.real] = file = _within(file, room)
            room -= len(file.text)
            if file.problem:
                survey.notice(file.complaint)
            elif "\ufffd" in file.text:
                survey.notice(f"{file.path} has letters that were lost. Save it as UTF-8.")
    text = "\n\n".join(filter(None, map(quoted, files.values())))
    return Instructions(text, next((f.complaint for f in files.values() if f.problem), None))


def quoted(file: File, reach: str = "") -> str:
    text = file.text.strip()
    return text and well_formed(f"Instructions from {file.path}{reach}:\n") + text


class NestedInstructions:
    """Instruction files in a project's other folders. They count once a session works there."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._disk = policy, Disk(live=True)
        # Each step asks the same again, and only the files themselves can have changed.
        self._folders = functools.lru_cache(64)(self._folders_above)
        self._may_read = functools.lru_cache(1024)(self._judge)

    def read(self, visited: frozenset[Path]) -> Iterator[File]:
        for folder in self._folders(visited):
            path = _instruction_file(folder, self._disk)
            if path and (file := self._disk.file(path)) and self._may_read(path, file.real):
                yield _within(file, TEXT_MAX)

    def _judge(self, path: Path, real: Path) -> bool:
        if real == path:
            return self._policy.judge(Access("read", (str(path),))) != "deny"
        # A link here is found too late to be among the things that the user trusts.
        return real.is_relative_to(self._policy.place.project) and readable(self._policy, real)

    def _folders_above(self, visited: frozenset[Path]) -> list[Path]:
        place = self._policy.place
        folders = {place.directory, *place.directory.parents}
        found: list[Path] = []
        for folder in visited:
            while folder not in folders and folder.is_relative_to(place.project):
                folders.add(folder)
                found.append(folder)
                folder = folder.parent
        return sorted(found)


def _instruction_file(folder: Path, disk: Disk) -> Path | None:
    return next(iter(disk.find(folder, NAMES).values()), None)


def _within(file: File, room: int) -> File:
    if len(file.text) <= room:
        return file
    problem = f"it takes the instructions past their limit of {TEXT_MAX:,} characters; shorten it"
    return file._replace(text="", problem=problem)


def _configured(layer: Layer, survey: Survey) -> Iterator[File | None]:
    for index, given in enumerate(layer.config.instructions):
        sources = {
            path: (layer.document.path if layer.by_project else path) if by_project else None
            for base, by_project in layer.bases(given, survey.place)
            for path in _matches(given, base, by_project, survey)
            if survey.disk.file(path)
        }
        # The user's own list serves every project, so a miss there is nothing unusual.
        if "://" in given or (layer.by_project and not sources):
            why = "URLs are not supported" if "://" in given else "no file matches"
            survey.notice(layer.document.error(why, ("instructions", index)).message)
        yield from (survey.file(path, source) for path, source in sources.items())


def _matches(pattern: str, base: Path, by_project: bool, survey: Survey) -> list[Path]:
    """Expand a glob through the survey, so that a new match is noticed like any other change."""
    paths = [base]
    parts = Path(pattern).parts
    for index, part in enumerate(parts):
        if part == "**":
            paths = [folder for path in paths for folder, _ in survey.walk(path, by_project)]
        elif "*" in part or "?" in part:
            paths = [
                path / name
                for path in paths
                if (folder := survey.folder(path, path if by_project else None))
                for name in (folder.files if index == len(parts) - 1 else folder.folders)
                if fnmatch.fnmatch(name, part) and (name[0] != "." or part[0] == ".")
            ]
        else:
            paths = [path / part if index else anchored(part, path) for path in paths]
    return [anchored(str(path), base) for path in paths]
