"""The shape of `greenroom.json`."""

from typing import Literal

import attrs

from .catalog import Capabilities, Price, RequestOptions, Variant
from .codec import JsonObject, Section
from .mcp import McpServer, McpTimeouts
from .values import Rule

MIB = 1 << 20


@attrs.frozen
class ApiConfig(Section):
    type: Literal["aisdk", "native"] = "aisdk"
    package: str | None = None
    url: str | None = None
    id: str | None = None
    settings: JsonObject = attrs.Factory(JsonObject)


@attrs.frozen
class LimitConfig(Section):
    context: int | None = None
    input: int | None = None
    output: int | None = None


@attrs.frozen
class ModelRequestConfig(RequestOptions):
    variant: str | None = None


@attrs.frozen
class ModelConfig(Section):
    name: str | None = None
    family: str | None = None
    api: ApiConfig | None = None
    capabilities: Capabilities | None = None
    request: ModelRequestConfig = attrs.Factory(ModelRequestConfig)
    variants: tuple[Variant, ...] = ()
    cost: Price | tuple[Price, ...] | None = None
    limit: LimitConfig = LimitConfig()
    disabled: bool = False


@attrs.frozen
class ProviderConfig(Section):
    name: str | None = None
    env: tuple[str, ...] | None = None
    api: ApiConfig | None = None
    request: RequestOptions = attrs.Factory(RequestOptions)
    models: dict[str, ModelConfig] = attrs.Factory(dict[str, ModelConfig])
    idle_timeout_ms: int = 300_000


@attrs.frozen
class AgentConfig(Section):
    model: str | None = None
    variant: str | None = None
    request: RequestOptions | None = None
    system: str | None = None
    description: str | None = None
    mode: Literal["primary", "subagent", "all"] | None = None
    hidden: bool | None = None
    color: str | None = None
    steps: int | None = None
    disabled: bool | None = None
    permissions: tuple[Rule, ...] = ()


@attrs.frozen
class CommandConfig(Section):
    template: str
    description: str | None = None
    agent: str | None = None
    model: str | None = None
    variant: str | None = None
    subtask: bool | None = None


@attrs.frozen
class ReferenceConfig(Section):
    path: str | None = None
    repository: str | None = None
    branch: str | None = None
    description: str | None = None
    hidden: bool | None = None


@attrs.frozen
class KeepConfig(Section):
    tokens: int = 8_000


@attrs.frozen
class CompactionConfig(Section):
    auto: bool = True
    buffer: int = 20_000
    keep: KeepConfig = KeepConfig()


@attrs.frozen
class ToolOutputConfig(Section):
    max_lines: int = 2_000
    max_bytes: int = 51_200


@attrs.frozen
class ImageConfig(Section):
    auto_resize: bool = True
    max_width: int = 2_000
    max_height: int = 2_000
    max_base64_bytes: int = 5 * MIB


@attrs.frozen
class AttachmentsConfig(Section):
    image: ImageConfig = ImageConfig()


@attrs.frozen
class McpConfig(Section):
    timeout: McpTimeouts = McpTimeouts()
    servers: dict[str, McpServer] = attrs.Factory(dict[str, McpServer])


@attrs.frozen
class WebSearchConfig(Section):
    """`env` names the variable that holds the service's key."""

    provider: Literal["searxng", "exa"]
    url: str | None = None
    env: str | None = None

    @property
    def key_variable(self) -> str | None:
        return self.env or ("EXA_API_KEY" if self.provider == "exa" else None)


@attrs.frozen
class ServerConfig(Section):
    """Read from the user's file alone, when the daemon starts."""

    http_port: int | None = None
    origins: tuple[str, ...] = ()


@attrs.frozen
class Limits(Section):
    """Read from the user's file alone, when the daemon starts."""

    frame_bytes: int = 48 * MIB
    prompt_bytes: int = 4 * MIB
    attachment_bytes: int = 20 * MIB
    json_depth: int = 100
    pending_inputs: int = 10_000
    backlog_bytes: int = 64 * MIB
    running_tools: int = 16
    running_subagents: int = 6
    subagent_depth: int = 2


@attrs.frozen
class Config(Section):
    model: str | None = None
    default_agent: str | None = None
    providers: dict[str, ProviderConfig] = attrs.Factory(dict[str, ProviderConfig])
    permissions: tuple[Rule, ...] = ()
    agents: dict[str, AgentConfig] = attrs.Factory(dict[str, AgentConfig])
    commands: dict[str, CommandConfig] = attrs.Factory(dict[str, CommandConfig])
    references: dict[str, str | ReferenceConfig] = attrs.Factory(dict[str, str | ReferenceConfig])
    skills: tuple[str, ...] = ()
    instructions: tuple[str, ...] = ()
    compaction: CompactionConfig = CompactionConfig()
    tool_output: ToolOutputConfig = ToolOutputConfig()
    attachments: AttachmentsConfig = AttachmentsConfig()
    snapshots: bool = True
    shell: str | None = None
    pass_env: tuple[str, ...] = ()
    """Provider keys that commands may see."""
    mcp: McpConfig = attrs.Factory(McpConfig)
    websearch: WebSearchConfig | None = None
    daemon: ServerConfig = ServerConfig()
    limits: Limits = Limits()
