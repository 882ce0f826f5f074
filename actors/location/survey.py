"""One pass over a location's files: what it may read, and what it has to tell the user."""

import os
from collections.abc import Iterator
from pathlib import Path

from ...protocol.errors import SetupError
from ...protocol.text import well_formed
from ...tools.permissions.paths import path_accesses, readable
from ...tools.permissions.policy import AgentRules, Policy
from ...tools.place import Place
from .disk import Disk, File, Folder

FOLDERS_MAX = 2_000  # Each one costs a `stat` at every step.


class Survey:
    """`guarded` maps each thing that needs trust, in plain words, to the data behind it."""

    def __init__(self, place: Place, disk: Disk, trusted: bool) -> None:
        self.place, self.disk, self.trusted = place, disk, trusted
        self.policy = Policy(place, AgentRules())
        """The user's top-level rules, once they have been read."""
        self.notices: list[str] = []
        self.guarded: list[tuple[str, object]] = []

    @property
    def chain(self) -> list[Path]:
        """The folders from the project's root down to the location."""
        upward = [self.place.directory, *self.place.directory.parents]
        return upward[: upward.index(self.place.project) + 1][::-1]

    def notice(self, text: str) -> None:
        self.notices.append(well_formed(text))

    def admits(self, source: Path, what: str, data: object = None) -> bool:
        """Note something that a project's file does only with trust, and say whether it may."""
        name = os.path.relpath(source, self.place.project)
        self.guarded.append((well_formed(f"{name} {what}"), data))
        return self.trusted

    def file(self, path: Path, source: Path | None) -> File | None:
        """Read a file for the prompt. `source` is the project's file that asks for it, if any."""
        file = self.disk.file(path)
        if file is None or source is None:
            return file
        if source == path == file.real:  # An ordinary file of the project, in its usual place.
            return file
        _, accesses = path_accesses(self.place, "read", str(file.real))
        if any(self.policy.judge(access) == "deny" for access in accesses):
            self.notice(f"{path} is left out, because your rules deny reading {file.real}.")
            return None
        is_open = file.real.is_relative_to(self.place.project) and readable(self.policy, file.real)
        return file if is_open or self.admits(source, f"reads {file.real} into prompts") else None

    def folder(self, path: Path, source: Path | None) -> Folder | None:
        folder = self.disk.folder(path)
        if folder is None:
            return None
        is_foreign = source is not None and not folder.real.is_relative_to(self.place.project)
        if source and is_foreign and not self.admits(source, f"reads files in {folder.real}"):
            return None
        if folder.problem:
            raise SetupError(well_formed(f"{path} cannot be read: {folder.problem}."))
        return folder

    def walk(self, root: Path, by_project: bool, leaf: str = "") -> Iterator[tuple[Path, Folder]]:
        """Yield a tree's folders, without hidden ones, and without going below a file `leaf`."""
        pending, seen = [root], set[Path]()
        while pending:
            path = pending.pop()
            # A leaf needs no listing, which saves watching its folder.
            if leaf and path != root and (file := self.disk.file(path / leaf)):
                yield path, Folder(file.real.parent, (leaf,))
                continue
            folder = self.folder(path, path if by_project else None)
            if folder is None or folder.real in seen:
                continue
            seen.add(folder.real)
            if len(seen) > FOLDERS_MAX:
                raise SetupError(
                    well_formed(f"{root} holds over {FOLDERS_MAX} folders. Name a smaller one.")
                )
            yield path, folder
            inner = (name for name in folder.folders if name[0] != "." and name != "node_modules")
            pending += reversed([path / name for name in inner])


def is_definition(name: str) -> bool:
    """Editors and macOS leave hidden companions, such as `.#a.md` and `._a.md`."""
    return name.lower().endswith(".md") and not name.startswith(".") and name.lower() != "readme.md"


def anchored(given: str, base: Path) -> Path:
    """Make a path from config absolute, leaving its links as they are."""
    return Path(os.path.normpath(base / os.path.expanduser(given)))
