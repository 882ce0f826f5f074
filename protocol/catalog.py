"""What a location offers: its agents, models, skills, commands, references and files."""

from typing import Literal

import attrs

from .codec import JsonObject
from .values import Limit, ModelRef, Rule


@attrs.frozen
class ProjectInfo:
    id: str
    directory: str


@attrs.frozen
class LocationInfo:
    directory: str
    project: ProjectInfo


@attrs.frozen
class RequestOptions:
    """Extra headers and body fields for each request to a model."""

    headers: dict[str, str] = attrs.Factory(dict[str, str])
    body: JsonObject = attrs.Factory(JsonObject)


@attrs.frozen
class AgentInfo:
    id: str
    mode: Literal["primary", "subagent", "all"]
    hidden: bool
    permissions: tuple[Rule, ...]
    request: RequestOptions
    model: ModelRef | None = None
    system: str | None = None
    description: str | None = None
    color: str | None = None
    steps: int | None = None


@attrs.frozen
class ApiInfo:
    package: str
    url: str | None = None
    id: str | None = None
    type: Literal["aisdk"] = "aisdk"


@attrs.frozen
class ProviderInfo:
    id: str
    name: str
    api: ApiInfo
    request: RequestOptions


@attrs.frozen
class Capabilities:
    tools: bool = True
    input: tuple[str, ...] = ("text", "image")
    output: tuple[str, ...] = ("text",)


@attrs.frozen
class Variant:
    id: str
    headers: dict[str, str] = attrs.Factory(dict[str, str])
    body: JsonObject = attrs.Factory(JsonObject)


@attrs.frozen
class CachePrice:
    read: float = 0
    write: float = 0


@attrs.frozen
class PriceTier:
    size: int
    type: Literal["context"] = "context"


@attrs.frozen
class Price:
    """US dollars for a million tokens. One with a `tier` holds for prompts above that size."""

    input: float
    output: float
    cache: CachePrice = CachePrice()
    tier: PriceTier | None = None


@attrs.frozen
class ModelTime:
    released: int = 0


@attrs.frozen
class ModelInfo:
    """`default` marks the model that a session gets when it names none."""

    id: str
    provider_id: str
    name: str
    api: ApiInfo
    limit: Limit
    capabilities: Capabilities = Capabilities()
    request: RequestOptions = attrs.Factory(RequestOptions)
    variants: tuple[Variant, ...] = ()
    cost: tuple[Price, ...] = ()
    time: ModelTime = ModelTime()
    status: Literal["alpha", "beta", "deprecated", "active"] = "active"
    enabled: bool = True
    family: str | None = None
    default: bool | None = None


@attrs.frozen
class SkillInfo:
    name: str
    location: str
    content: str
    description: str | None = None
    slash: bool | None = None


@attrs.frozen
class CommandInfo:
    name: str
    template: str
    description: str | None = None
    agent: str | None = None
    model: ModelRef | None = None
    subtask: bool | None = None


@attrs.frozen
class ReferenceSource:
    type: Literal["local", "git"]
    path: str | None = None
    repository: str | None = None
    branch: str | None = None


@attrs.frozen
class ReferenceInfo:
    name: str
    path: str
    source: ReferenceSource
    description: str | None = None
    hidden: bool | None = None


@attrs.frozen
class Entry:
    """A directory's `path` ends in a slash."""

    path: str
    type: Literal["file", "directory"]


@attrs.frozen
class McpServerInfo:
    name: str
    status: Literal["connecting", "connected", "failed", "disabled", "untrusted"]
    tools: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    error: str | None = None


@attrs.frozen
class TrustInfo:
    """`guarded` lists what the project's config does that needs trust."""

    trusted: bool
    guarded: tuple[str, ...]
    digest: str
