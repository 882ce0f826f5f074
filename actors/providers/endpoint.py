"""Where a provider is and how to speak to it, from its preset, the config and the environment."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import parse_qsl, urlsplit

import attrs

from ...protocol.catalog import ApiInfo, RequestOptions, Variant
from ...protocol.codec import JsonObject
from ...protocol.config import ApiConfig, Config, ModelConfig, ProviderConfig
from ...protocol.errors import SetupError
from ...protocol.values import ModelRef
from .encoder import Trait, merged
from .presets import CHAT, HOST_TRAITS, MESSAGES, PRESETS, WIRES, Preset, Wire, is_loopback

_KEY_FIELD = "apiKey"
_SECRET_CHARS_MIN = 8  # A shorter value is no secret, and hiding it would garble ordinary words.
_HEADER_NAME = r"[\w!#$%&'*+.^`|~-]+"


@attrs.frozen
class Endpoint:
    """`headers` include the key, so an endpoint is never shown or logged: `api` is."""

    provider_id: str
    preset: Preset | None
    wire: Wire
    url: str = attrs.field(repr=False)
    headers: Mapping[str, str] = attrs.field(repr=False)
    body: JsonObject
    key_hint: str
    """Where the key is read from, for a message that asks for another."""
    lacks_key: bool
    idle_s: float

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def is_local(self) -> bool:
        return not self.preset.keys if self.preset else is_loopback(self.host)

    @property
    def api(self) -> ApiInfo:
        parts = urlsplit(self.url)
        bare = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="")
        return ApiInfo(self.wire.package, bare.geturl())

    @property
    def secrets(self) -> list[str]:
        """Every value in the headers and the URL that might be a key."""
        parts = urlsplit(self.url)
        fields = [*self.headers.items(), *parse_qsl(parts.query), ("", parts.password or "")]
        values = (
            value.removeprefix("Bearer ")
            for name, value in fields
            if not name.lower().endswith(("-version", "-beta"))
        )
        return [value for value in values if len(value) >= _SECRET_CHARS_MIN]

    def traits(self, model_id: str) -> frozenset[Trait]:
        traits = set[Trait](self.preset.traits if self.preset else HOST_TRAITS.get(self.host, ()))
        if "claude" not in model_id:
            traits.discard("claude_cache")
        elif self.wire is MESSAGES:  # A gateway passes on our API version, which forbids sampling.
            traits.add("no_sampling")
        return frozenset(traits)

    def at(self, path: str, *, root: bool = False) -> str:
        """Return the URL of a path under the base URL, or with `root`, beside its `/v1`."""
        base, mark, query = self.url.partition("?")
        base = base.rstrip("/")
        return (base.removesuffix("/v1") if root else base) + path + mark + query

    def with_options(self, layers: Sequence[RequestOptions | Variant]) -> "Endpoint":
        headers, body = dict(self.headers), self.body
        for layer in layers:
            headers |= _checked(self.provider_id, layer.headers)
            body = merged(body, layer.body)
        body = {field: value for field, value in body.items() if field != _KEY_FIELD}
        return attrs.evolve(self, headers=headers, body=body)


def endpoint_of(
    config: Config, provider_id: str, env: Mapping[str, str], model: ModelConfig | None = None
) -> Endpoint:
    """Raises SetupError. A missing key is no error yet, so that the provider can be listed."""
    preset, provider = PRESETS.get(provider_id), config.providers.get(provider_id)
    if preset is None and provider is None:
        known = ", ".join(dict.fromkeys([*config.providers, *PRESETS]))
        raise SetupError(
            f"There is no provider {provider_id!r}. Use one of {known}, "
            'or add it to "providers" in greenroom.json.'
        )
    provider = provider or ProviderConfig()
    apis = [api for api in (model and model.api, provider.api) if api]
    wire = _wire(provider_id, preset, apis)
    url = _url(provider_id, preset, wire, apis, env)
    requests = [provider.request, *([model.request] if model else [])]
    key, key_hint = _key(provider_id, preset, provider, [*requests[::-1], *apis], env)
    needs_key = bool(provider.env or (preset and preset.keys and url == preset.url))
    headers = {"Authorization": f"Bearer {key or 'none'}", **wire.headers}
    if preset:
        headers |= _preset_headers(preset, env)
    return Endpoint(
        provider_id,
        preset,
        wire,
        url,
        _checked(provider_id, headers),
        {},
        key_hint,
        lacks_key=needs_key and not key,
        idle_s=max(provider.idle_timeout_ms, 0) / 1000 or float("inf"),
    ).with_options(requests)


def key_variables(config: Config) -> frozenset[str]:
    """Return the environment variables that may hold a provider's key."""
    names = {name for provider in config.providers.values() for name in provider.env or ()}
    for preset in PRESETS.values():
        names.update(preset.keys, [preset.headers_variable] if preset.headers_variable else ())
    return frozenset(names)


def providers_in_use(config: Config, env: Mapping[str, str]) -> list[str]:
    """Return the providers that config names or that have a key. No other is ever contacted."""
    names = [config.model, *(agent.model for agent in config.agents.values())]
    named = [name.partition("/")[0] for name in names if name]
    keyed = [id for id, preset in PRESETS.items() if _first_set(preset.keys, env)]
    return list(dict.fromkeys([*config.providers, *keyed, *filter(PRESETS.__contains__, named)]))


def default_ref(config: Config, env: Mapping[str, str]) -> ModelRef:
    """Return config's model, else the first usable one it defines, else one picked by a key."""
    if config.model:
        try:
            return ModelRef.parse(config.model)
        except ValueError as error:
            raise SetupError(f'"model" in greenroom.json: {error}.') from None
    for id in providers_in_use(config, env):
        models = config.providers.get(id, ProviderConfig()).models
        choices = [name for name, model in models.items() if not model.disabled]
        if (preset := PRESETS.get(id)) and preset.default_model not in (None, *models):
            choices.append(preset.default_model or "")
        if choices and not endpoint_of(config, id, env, models.get(choices[0])).lacks_key:
            return ModelRef(choices[0], id)
    keys = ", ".join(preset.keys[0] for preset in PRESETS.values() if preset.keys)
    raise SetupError(
        f"No model is set. Set one of {keys}; or name a model with --model, such as "
        'ollama/qwen3; or set "model" in greenroom.json.'
    )


def _wire(provider_id: str, preset: Preset | None, apis: Sequence[ApiConfig]) -> Wire:
    package = next((api.package for api in apis if api.package), None)
    if package is None:
        return preset.wire if preset else CHAT
    if package not in WIRES:
        raise SetupError(
            f"Provider {provider_id!r} has the api.package {package!r}. "
            f"Use one of {', '.join(WIRES)}."
        )
    return WIRES[package]


def _url(
    provider_id: str,
    preset: Preset | None,
    wire: Wire,
    apis: Sequence[ApiConfig],
    env: Mapping[str, str],
) -> str:
    given = [str(api.url or api.settings.get("baseURL") or "").strip() for api in apis]
    url, source = next(filter(None, given), ""), f"api.url of provider {provider_id!r}"
    if not url and preset and preset.url_variable and _first_set([preset.url_variable], env):
        url, source = env[preset.url_variable].strip().rstrip("/"), preset.url_variable
        if preset.wire is MESSAGES:  # That SDK's variable leaves out the version.
            url = url.removesuffix("/v1") + "/v1"
    if not url and (preset or wire is not CHAT):
        url = (preset or next(p for p in PRESETS.values() if p.wire is wire)).url
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable():
        raise SetupError(f"Set {source} to a URL such as http://127.0.0.1:8080/v1.")
    return url


def _key(
    provider_id: str,
    preset: Preset | None,
    provider: ProviderConfig,
    holders: Sequence[RequestOptions | ApiConfig],
    env: Mapping[str, str],
) -> tuple[str, str]:
    """What config says comes first, so a key meant for the maker goes to no stand-in for it."""
    if name := _first_set(provider.env or (), env):
        return env[name].strip(), name
    in_config = f"the {_KEY_FIELD} of provider {provider_id!r} in greenroom.json"
    for holder in holders:
        fields = holder.settings if isinstance(holder, ApiConfig) else holder.body
        if key := fields.get(_KEY_FIELD):
            return str(key).strip(), in_config
    names = (preset.keys if preset else ()) if provider.env is None else provider.env
    if name := _first_set(names, env):
        return env[name].strip(), name
    return "", names[0] if names else in_config


def _preset_headers(preset: Preset, env: Mapping[str, str]) -> dict[str, str]:
    headers = {
        header: env[name] for name, header in preset.header_variables.items() if env.get(name)
    }
    for line in env.get(preset.headers_variable or "", "").splitlines():
        name, colon, value = line.partition(":")
        if colon:
            headers[name.strip()] = value
    return headers


def _checked(provider_id: str, headers: Mapping[str, str]) -> dict[str, str]:
    """Spell names in one way, so that a later layer replaces an earlier one's header."""
    checked = {name.title(): value.strip() for name, value in headers.items()}
    for name, value in checked.items():
        if not (
            re.fullmatch(_HEADER_NAME, name) and (name + value).isascii() and value.isprintable()
        ):
            what = "key" if name == "Authorization" else f"header {name!r}"
            raise SetupError(
                f"The {what} of provider {provider_id!r} holds a character that HTTP cannot "
                "carry, such as a line break or a curly quote. Enter it again."
            )
    return checked


def _first_set(names: Sequence[str], env: Mapping[str, str]) -> str | None:
    return next((name for name in names if env.get(name, "").strip()), None)
