"""Which models there are, and the one that a name means."""

import contextlib
import logging
import math
from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Protocol

import attrs
import trio

from ...protocol.catalog import Capabilities, ModelInfo, ProviderInfo, RequestOptions, Variant
from ...protocol.config import Config, ModelConfig
from ...protocol.errors import SetupError
from ...protocol.model import Model
from ...protocol.values import ModelRef
from .decoder import as_count
from .encoder import Target
from .endpoint import Endpoint, default_ref, endpoint_of, providers_in_use
from .facts import Facts, limit_of
from .inquiry import LOCAL_LIST_LIFE_S, Inquiry
from .presets import PRESETS
from .remote import RemoteModel

if TYPE_CHECKING:
    from .transport import Transport

log = logging.getLogger(__name__)

_REMEMBERED_MAX = 256
_CAP_KEYS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_PRESET_VARIABLES = tuple(
    name
    for each in PRESETS.values()
    for name in (*each.keys, each.url_variable, each.headers_variable, *each.header_variables)
    if name
)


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


def open_catalogue() -> AbstractAsyncContextManager[ModelSource]:
    """One for the daemon. Nothing is loaded or contacted until a model is asked for."""
    return contextlib.aclosing(Catalogue())


class Catalogue:
    def __init__(self) -> None:
        self._transport: Transport | None = None
        self._loading = trio.Lock()
        self._inquiry = Inquiry(self.transport)
        # An entry holds its config, so that no other config can come to have the same id.
        self._resolved: dict[Hashable, tuple[Config, RemoteModel, float]] = {}

    async def aclose(self) -> None:
        if self._transport:
            await self._transport.aclose()

    async def resolve(
        self,
        config: Config,
        ref: ModelRef | None,
        env: Mapping[str, str],
        options: RequestOptions | None = None,
    ) -> RemoteModel:
        own_variables = (name for each in config.providers.values() for name in each.env or ())
        key = (id(config), ref, repr(options), *map(env.get, (*_PRESET_VARIABLES, *own_variables)))
        _, known, expires = self._resolved.get(key, (None, None, -math.inf))
        if known and trio.current_time() < expires:
            return known
        model = await self._build(config, ref or default_ref(config, env), env, options)
        if known and known == model:
            model = known
        if len(self._resolved) >= _REMEMBERED_MAX:
            self._resolved.clear()
        # Without a window there is no compaction, so the server is asked again at the next step.
        life_s = LOCAL_LIST_LIFE_S if model.limit.context else 0
        self._resolved[key] = (config, model, trio.current_time() + life_s)
        return model

    async def models(self, config: Config, env: Mapping[str, str]) -> tuple[ModelInfo, ...]:
        default = None
        with contextlib.suppress(SetupError):
            default = default_ref(config, env)
        found: dict[str, list[ModelInfo]] = {id: [] for id in providers_in_use(config, env)}

        async def gather(provider_id: str) -> None:
            # A provider that is set up wrongly says so when it is used, and hides no other.
            with contextlib.suppress(SetupError):
                found[provider_id] = await self._models_of(config, provider_id, env, default)

        async with trio.open_nursery() as nursery:
            for provider_id in found:
                nursery.start_soon(gather, provider_id)
        return tuple(info for infos in found.values() for info in infos)

    def providers(self, config: Config, env: Mapping[str, str]) -> tuple[ProviderInfo, ...]:
        infos: list[ProviderInfo] = []
        for id in providers_in_use(config, env):
            with contextlib.suppress(SetupError):
                endpoint = endpoint_of(config, id, env)
                name = config.providers[id].name if id in config.providers else None
                name = name or (endpoint.preset.name if endpoint.preset else id)
                infos.append(
                    ProviderInfo(id, name, endpoint.api, RequestOptions(body=endpoint.body))
                )
        return tuple(infos)

    async def warm(self, config: Config, env: Mapping[str, str]) -> None:
        try:
            ref = default_ref(config, env)
            endpoint = endpoint_of(config, ref.provider_id, env, _configured(config, ref))
            await (await self.transport()).load(endpoint.wire.sdk)
        except SetupError:
            pass  # The first run reports it, to someone who can put it right.
        except Exception:  # A broken installation must not stop the daemon from starting.
            log.exception("Could not load the default model's client")

    async def transport(self) -> "Transport":
        if self._transport is None:
            async with self._loading:
                self._transport = self._transport or await trio.to_thread.run_sync(
                    _load_transport, abandon_on_cancel=True
                )
        return self._transport

    async def _build(
        self, config: Config, ref: ModelRef, env: Mapping[str, str], options: RequestOptions | None
    ) -> RemoteModel:
        model = _configured(config, ref)
        endpoint = endpoint_of(config, ref.provider_id, env, model)
        if model.disabled:
            raise SetupError(f"{ref} is disabled in greenroom.json. Enable it or choose another.")
        if endpoint.lacks_key:
            raise SetupError(f"{ref} needs a key. Set {endpoint.key_hint} and try again.")
        api_id = _api_id(ref.id, model)
        variant = _variant(ref, model, _variants(endpoint, api_id, model))
        facts = await self._inquiry.facts_for_use(endpoint, api_id, model)
        endpoint = endpoint.with_options([layer for layer in (variant, options) if layer])
        cap_in_body = next(filter(None, (as_count(endpoint.body.get(k)) for k in _CAP_KEYS)), None)
        limit = limit_of(facts, cap_in_body or model.limit.output)
        # A guessed cap may be above a hosted model's own, which would get the request refused.
        capped = cap_in_body or facts.output or (facts.context and endpoint.is_local)
        target = Target(
            api_id,
            limit.output if capped or endpoint.wire.sdk == "anthropic" else None,
            endpoint.body,
            endpoint.traits(api_id),
            sees_images=facts.sees_images is not False,
            calls_tools=model.capabilities is None or model.capabilities.tools,
        )
        return RemoteModel(ref, limit, facts.cost or (), target, endpoint, self.transport)

    async def _models_of(
        self, config: Config, provider_id: str, env: Mapping[str, str], default: ModelRef | None
    ) -> list[ModelInfo]:
        endpoint = endpoint_of(config, provider_id, env)
        named = dict(
            config.providers[provider_id].models if provider_id in config.providers else {}
        )
        default_id = default.id if default and default.provider_id == provider_id else None
        asks = not endpoint.lacks_key and (endpoint.preset or not named)
        listed = await self._inquiry.listed(endpoint) if asks else {}
        if default_id:
            named.setdefault(default_id, ModelConfig())
        infos: list[ModelInfo] = []
        for id in dict.fromkeys([*named, *listed]):
            model = named.get(id) or ModelConfig()
            served = endpoint_of(config, provider_id, env, model) if model.api else endpoint
            facts = await self._inquiry.facts(served, _api_id(id, model), model)
            # A hosted list also has models for speech, pictures and embeddings, with no window.
            if id in named or facts.context or endpoint.is_local or not endpoint.preset:
                infos.append(_info(served, id, model, facts, id == default_id))
        return infos


def _load_transport() -> "Transport":
    from .transport import Transport

    return Transport()


def _configured(config: Config, ref: ModelRef) -> ModelConfig:
    provider = config.providers.get(ref.provider_id)
    return (provider and provider.models.get(ref.id)) or ModelConfig()


def _api_id(id: str, model: ModelConfig) -> str:
    return (model.api and model.api.id) or id


def _variants(endpoint: Endpoint, api_id: str, model: ModelConfig) -> tuple[Variant, ...]:
    efforts = (endpoint.preset and endpoint.preset.efforts) or endpoint.wire.efforts
    return tuple({variant.id: variant for variant in (*efforts(api_id), *model.variants)}.values())


def _variant(ref: ModelRef, model: ModelConfig, variants: Sequence[Variant]) -> Variant | None:
    name = (model.request.variant or "default") if ref.variant == "default" else ref.variant
    variant = next((variant for variant in variants if variant.id == name), None)
    if variant is None and name != "default":
        names = ", ".join(variant.id for variant in variants)
        raise SetupError(f"{ref.provider_id}/{ref.id} has no variant {name!r}. Use one of {names}.")
    return variant


def _info(
    endpoint: Endpoint, id: str, model: ModelConfig, facts: Facts, default: bool
) -> ModelInfo:
    """Headers are left out, since they may hold keys."""
    api_id = _api_id(id, model)
    blind = Capabilities(input=("text",))
    return ModelInfo(
        id,
        endpoint.provider_id,
        facts.name or id,
        attrs.evolve(endpoint.api, id=api_id),
        limit_of(facts, model.limit.output),
        model.capabilities or (blind if facts.sees_images is False else Capabilities()),
        RequestOptions(body=endpoint.with_options([model.request]).body),
        tuple(Variant(each.id, body=each.body) for each in _variants(endpoint, api_id, model)),
        facts.cost or (),
        enabled=not (model.disabled or endpoint.lacks_key),
        family=model.family,
        default=default or None,
    )
