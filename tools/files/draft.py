"""The files that an editing call touches, as it would leave them. Nothing here writes."""

import os
import stat
from typing import NamedTuple

import attrs

from ...protocol.ids import content_hash
from ...protocol.values import FileChange, FileDiff, FileVersion
from ..contract import Call, ToolError
from .diffs import file_diff
from .document import Document
from .nearest import nearest_text
from .targets import Target, explained, not_found, short_name
from .tracker import identity, sighting
from .writing import NEW_FILE_MODE, version_of

EDITED_BYTES_MAX = 32 << 20


@attrs.define
class DraftFile:
    """`is_known` says that the model has seen or written all of `content`.

    `identity` is the same for all the names of a file.
    """

    path: str
    before: FileVersion | None = None
    original: bytes | None = None
    content: bytes | None = None
    mode: int = NEW_FILE_MODE
    is_known: bool = False
    is_stale: bool = False
    identity: str | None = None


class Proposal(NamedTuple):
    """How a draft differs from the disk. `contents` has the bytes of each version, by hash."""

    changes: list[FileChange]
    contents: dict[str, bytes]
    diffs: list[FileDiff]


class Draft:
    """Each file is read once, and later steps see what earlier ones did. Most methods block."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._files: dict[str, DraftFile] = {}
        self.moves: dict[str, str] = {}

    @property
    def files(self) -> list[DraftFile]:
        return list(self._files.values())

    def content(self, target: Target) -> bytes | None:
        return self._file(target).content

    def document(self, target: Target) -> Document:
        return Document(self._existing(target))

    def update(self, target: Target, content: bytes) -> None:
        """Change part of a file, which spares whatever others did to the rest of it."""
        file = self._file(target)
        if len(content) > EDITED_BYTES_MAX:
            raise too_large(target)
        if stat.S_ISLNK(file.mode):
            raise ToolError(f"{target.given} is a link that leads nowhere.")
        # Writing goes by renaming, which a file's own mode would not stop.
        if file.before and not os.access(file.path, os.W_OK):
            raise ToolError(f"{target.given} is read-only.")
        file.content = content

    def overwrite(self, target: Target, content: bytes) -> None:
        self._fresh(target).is_known = True
        self.update(target, content)

    def delete(self, target: Target) -> None:
        self._existing(target)
        file = self._fresh(target)
        file.content, file.mode = None, NEW_FILE_MODE

    def move(self, source: Target, target: Target) -> None:
        content, old, new = self._existing(source), self._file(source), self._file(target)
        if new.content is not None:
            raise ToolError(f"{target.given} already exists. To replace it, delete it first.")
        new.content, new.mode, new.is_known = content, old.mode, old.is_known
        old.content, old.mode = None, NEW_FILE_MODE
        self.moves[new.path] = self.moves.pop(old.path, old.path)

    def mismatch(self, target: Target, problem: str, wanted: str) -> ToolError:
        """Explain text that is not in a file, quoting the file only if the model may read it."""
        if not target.may_show(self._call):
            return ToolError(f"{problem} in {target.given}. Read the file first.")
        return ToolError(
            f"{problem} in {target.given}. {nearest_text(self.document(target), wanted)}"
        )

    def proposal(self) -> Proposal:
        changes: list[FileChange] = []
        contents: dict[str, bytes] = {}
        diffs: list[FileDiff] = []
        written: dict[str, str] = {}
        for file in self.files:
            after = (
                None if file.content is None else FileVersion(content_hash(file.content), file.mode)
            )
            if after == file.before:
                continue
            name = short_name(self._call, file.path)
            if (
                after
                and file.identity
                and (first := written.setdefault(file.identity, name)) != name
            ):
                raise ToolError(f"{first} and {name} are one file. Change it under one name.")
            changes.append(FileChange(file.path, file.before, after))
            diffs.append(file_diff(name, file.original, file.content))
            for version, content in ((file.before, file.original), (after, file.content)):
                if version and content is not None:
                    contents[version.blob] = content
        return Proposal(changes, contents, diffs)

    def _existing(self, target: Target) -> bytes:
        if (content := self.content(target)) is None:
            raise not_found(self._call, target)
        return content

    def _fresh(self, target: Target) -> DraftFile:
        if (file := self._file(target)).is_stale:
            raise ToolError(
                f"{target.given} has changed since you last read it. Read it again first, "
                "so that those changes are not lost."
            )
        return file

    def _file(self, target: Target) -> DraftFile:
        if target.path not in self._files:
            with explained(self._call, target):
                self._files[target.path] = self._load(target)
        return self._files[target.path]

    def _load(self, target: Target) -> DraftFile:
        target.check_unmoved()
        path, seen = target.path, self._call.files
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return DraftFile(path)
        if status.st_size > EDITED_BYTES_MAX:
            raise too_large(target)
        if (found := version_of(path)) is None:
            return DraftFile(path)
        version, content = found
        now = sighting(path, status, content)
        standing = seen.knows(now), seen.is_stale(now), identity(path, status)
        return DraftFile(path, version, content, content, version.mode, *standing)


def too_large(target: Target) -> ToolError:
    limit = f"{EDITED_BYTES_MAX >> 20} MiB"
    return ToolError(f"{target.given} is, or would be, over the limit of {limit}. Use bash for it.")
