"""Where greenroom keeps its files."""

from collections.abc import Mapping
from pathlib import Path

import attrs


@attrs.frozen
class Home:
    config: Path
    data: Path
    logs: Path

    @classmethod
    def at(cls, folder: Path) -> "Home":
        return cls(folder, folder, folder / "logs")

    @classmethod
    def find(cls, env: Mapping[str, str]) -> "Home":
        """Use `GREENROOM_HOME` for everything if it is set, and else the platform's folders."""
        if folder := env.get("GREENROOM_HOME"):
            return cls.at(Path(folder).expanduser().resolve())
        from platformdirs import PlatformDirs

        folders = PlatformDirs("greenroom")
        paths = folders.user_config_path, folders.user_data_path, folders.user_log_path
        return cls(*(path.resolve() for path in paths))

    @property
    def config_file(self) -> Path:
        return self.config / "greenroom.json"

    @property
    def database(self) -> Path:
        return self.data / "greenroom.db"

    @property
    def server_file(self) -> Path:
        return self.data / "server.json"

    @property
    def lock_file(self) -> Path:
        return self.data / "daemon.lock"

    @property
    def log_file(self) -> Path:
        return self.logs / "daemon.log"

    @property
    def tool_output(self) -> Path:
        """Holds a folder for each session."""
        return self.data / "tool-output"

    @property
    def snapshots(self) -> Path:
        return self.data / "snapshots"

    @property
    def references(self) -> Path:
        return self.data / "references"


@attrs.frozen
class ServerInfo:
    """The contents of `server.json`."""

    url: str
    token: str = attrs.field(repr=False)
    pid: int
    version: str
    http_url: str | None = None
