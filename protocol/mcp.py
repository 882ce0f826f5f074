"""How an MCP server is described, in config and by a client that lends one."""

from typing import Literal

import attrs

from .codec import Section


@attrs.frozen
class McpTimeouts(Section):
    """In milliseconds."""

    startup: int | None = None
    request: int | None = None


@attrs.frozen
class LocalMcpServer(Section):
    command: tuple[str, ...]
    cwd: str | None = None
    environment: dict[str, str] = attrs.Factory(dict[str, str])
    disabled: bool = False
    timeout: McpTimeouts = McpTimeouts()
    type: Literal["local"] = "local"


@attrs.frozen
class RemoteMcpServer(Section):
    url: str
    headers: dict[str, str] = attrs.Factory(dict[str, str])
    disabled: bool = False
    timeout: McpTimeouts = McpTimeouts()
    type: Literal["remote"] = "remote"


McpServer = LocalMcpServer | RemoteMcpServer
