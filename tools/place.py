"""Where a session works."""

import os
from pathlib import Path

import attrs

from ..protocol.catalog import LocationInfo, ProjectInfo
from ..protocol.errors import SetupError
from ..protocol.home import Home
from ..protocol.ids import content_hash


@attrs.frozen(cache_hash=True)
class Place:
    """`project` is the git worktree that holds `directory`, or else that directory itself.

    Both are real paths.
    """

    directory: Path
    project: Path
    is_git: bool
    home: Home

    @classmethod
    def find(cls, directory: str | Path, home: Home) -> "Place":
        if not os.path.isabs(directory):
            raise SetupError(f"The directory {str(directory)!r} must be an absolute path.")
        if not os.path.isdir(directory):
            raise SetupError(
                f"The folder {directory} does not exist. Create it, or work in another one."
            )
        real = Path(directory).resolve()
        worktree = next((f for f in (real, *real.parents) if os.path.exists(f / ".git")), None)
        return cls(real, worktree or real, worktree is not None, home)

    @property
    def project_id(self) -> str:
        return content_hash(os.fsencode(self.project))[:40]

    @property
    def subpath(self) -> str | None:
        if self.directory == self.project:
            return None
        return str(self.directory.relative_to(self.project))

    @property
    def info(self) -> LocationInfo:
        return LocationInfo(str(self.directory), ProjectInfo(self.project_id, str(self.project)))
