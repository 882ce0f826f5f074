"""Plans a revert against the disk, and carries it out. All of this blocks."""

import contextlib
import os
import stat
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ...protocol.values import FileChange, RevertConflict
from ..files.writing import NEW_FILE_MODE, apply_changes, version_of
from .ignoring import is_version_control
from .plan import Conflict, Contents, Version, undo

FILE_BYTES_MAX = 256 << 20


class Rehearsal:
    """The disk as it would be after some undoing. Nothing is written."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self._planned: dict[str, Version] = {}

    def undo(
        self, histories: Mapping[str, Sequence[FileChange]], *, refill: bool = False
    ) -> tuple[list[FileChange], list[RevertConflict]]:
        """Return the writes that take changes back, and the paths that must be left alone.

        With `refill`, a file that someone has deleted is put back, since that overwrites nothing.
        """
        writes: list[FileChange] = []
        reasons: dict[str, str] = {}
        spellings = Counter(path.casefold() for path in histories)
        for path, history in sorted(histories.items()):
            try:
                current = self._current(path, exact_case=spellings[path.casefold()] > 1)
                start = history[-1].after if refill and current is None else current
                if (target := undo(history, start, self.contents)) != current:
                    self._check_writable(path, target)
                    writes.append(FileChange(path, current, target))
            except (Conflict, OSError) as error:
                reasons[path] = _reason(error)
        planned = self._planned | {write.path: write.after for write in writes}
        for write in writes:
            if write.after and (obstacle := _obstacle(write.path, planned)):
                reasons[write.path] = obstacle
        writes = [write for write in writes if write.path not in reasons]
        self._planned |= {write.path: write.after for write in writes}
        return writes, [RevertConflict(*item) for item in sorted(reasons.items())]

    def _current(self, path: str, *, exact_case: bool) -> Version:
        if path in self._planned:
            return self._planned[path]
        folder, name = os.path.split(path)
        if not os.path.lexists(path) or _is_folder(path) or os.path.realpath(folder) != folder:
            return None
        if exact_case and name not in os.listdir(folder):
            return None  # Renamed in case alone, on a disk where both spellings open it.
        if os.lstat(path).st_size > FILE_BYTES_MAX:
            raise Conflict(f"it is now over {FILE_BYTES_MAX >> 20} MiB, too large to save first")
        if found := version_of(path):
            self.contents.add(found[1])
        return found and found[0]

    def _check_writable(self, path: str, target: Version) -> None:
        if any(map(is_version_control, path.split(os.sep))):
            raise Conflict("it is version control data, which revert never writes")
        if target:
            self.contents.of(target)  # It raises if the version is gone.


def carry_out(
    writes: Sequence[FileChange], contents: Mapping[str, bytes], project: Path, directory: Path
) -> list[RevertConflict]:
    """Make each write whole or not at all, and return those that failed.

    Folders of the project that this empties are removed, short of the session's own directory.
    """
    failures: list[RevertConflict] = []
    # Deletions go first, since a file may take a folder's name or the other way round.
    for write in sorted(writes, key=lambda write: write.after is not None):
        try:
            _write(write, contents)
        except (Conflict, OSError) as error:
            failures.append(RevertConflict(write.path, _reason(error)))
    for folder in {Path(write.path).parent for write in writes if write.after is None}:
        with contextlib.suppress(OSError):  # It holds something else.
            while _is_disposable(folder, project, directory):
                folder.rmdir()
                folder = folder.parent
    return failures


def _write(write: FileChange, contents: Mapping[str, bytes]) -> None:
    if obstacle := _obstacle(write.path, {}):
        raise Conflict(obstacle)
    if _is_folder(write.path):
        for folder, _, _ in os.walk(write.path, topdown=False):
            os.rmdir(folder)
    current = version_of(write.path)
    if (current and current[0]) != write.after:  # A write to another hard link may have done it.
        apply_changes([write], contents)


def _obstacle(path: str, planned: Mapping[str, Version]) -> str | None:
    """Say what would keep a file from being written at this very path, once `planned` is done."""
    for parent in map(str, reversed(Path(path).parents)):
        is_file = not _is_folder(parent) and os.path.lexists(parent)
        if planned.get(parent, is_file):
            return f"{parent} is no longer a folder"
        if is_file:
            return None  # It is to be deleted, so what a link leads to does not matter.
    if _is_folder(path) and any(planned.get(inner, True) for inner in _files_under(path)):
        return "a folder with other files has taken its place"
    return None


def _files_under(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        paths = [os.path.join(parent, name) for name in (*folders, *files)]
        yield from (path for path in paths if not _is_folder(path))


def _is_folder(path: str) -> bool:
    try:
        return stat.S_ISDIR(os.lstat(path).st_mode)
    except OSError:
        return False


def _is_disposable(folder: Path, project: Path, directory: Path) -> bool:
    """A folder with a mode of its own stays, since making it again would not bring that back."""
    return (
        folder.is_relative_to(project)
        and not directory.is_relative_to(folder)
        and folder.lstat().st_mode & 0o666 == stat.S_IMODE(NEW_FILE_MODE)
    )


def _reason(error: Conflict | OSError) -> str:
    cause = error.strerror if isinstance(error, OSError) else None
    return f"it could not be read or written: {cause}" if cause else str(error)
