"""Which models there are, and the one that a name means."""

from collections.abc import Mapping
from typing import Protocol

from ...protocol.catalog import ModelInfo, ProviderInfo, RequestOptions
from ...protocol.config import Config
from ...protocol.model import Model
from ...protocol.values import ModelRef


class ModelSource(Protocol):
    async def resolve(
        self,
        config: Config,
        ref: ModelRef | None,
        env: Mapping[str, str],
        options: RequestOptions | None = None,
    ) -> Model:
        """Return the model named, else config's, else one picked by a key. Raises SetupError."""
        ...

    async def models(self, config: Config, env: Mapping[str, str]) -> tuple[ModelInfo, ...]: ...

    def providers(self, config: Config, env: Mapping[str, str]) -> tuple[ProviderInfo, ...]: ...

    async def warm(self, config: Config, env: Mapping[str, str]) -> None:
        """Load what the default model's first request will need. Never raises."""
        ...
