"""The three protocols, and the providers that work with no config. Each is one entry."""

import ipaddress
import re
from collections.abc import Callable, Mapping
from typing import Literal
from urllib.parse import urlsplit

import attrs

from ...protocol.catalog import Variant
from ...protocol.codec import JsonObject
from .chat import ChatDecoder, ChatEncoder
from .decoder import Decoder
from .encoder import Encoder, Trait
from .messages import API_VERSION, MessagesDecoder, MessagesEncoder
from .responses import ResponsesDecoder, ResponsesEncoder

Efforts = Callable[[str], tuple[Variant, ...]]
"""Gives a model's variants for reasoning effort."""

_OLD_CLAUDE = r"claude-(3|[a-z]+-4(-[0-5])?(-\d{8})?$)"
_BUDGETS = {"low": 4_000, "medium": 10_000, "high": 24_000}


def _efforts(names: str, body: Callable[[str], JsonObject]) -> Efforts:
    return lambda _: tuple(Variant(name, body=body(name)) for name in names.split())


def _claude_efforts(model_id: str) -> tuple[Variant, ...]:
    if re.match(_OLD_CLAUDE, model_id):  # Up to 4.5, thinking takes a budget instead.
        return tuple(
            Variant(name, body={"thinking": {"type": "enabled", "budget_tokens": budget}})
            for name, budget in _BUDGETS.items()
        )
    thinking = {"type": "adaptive", "display": "summarized"}
    return tuple(
        Variant(name, body={"thinking": thinking, "output_config": {"effort": name}})
        for name in ("low", "medium", "high", "xhigh", "max")
    )


@attrs.frozen
class Wire:
    """A protocol. Config names it by `package`."""

    package: str
    sdk: Literal["anthropic", "openai"]
    path: str
    encoder: type[Encoder]
    decoder: type[Decoder]
    efforts: Efforts
    headers: Mapping[str, str] = attrs.Factory(dict[str, str])


MESSAGES = Wire(
    "@ai-sdk/anthropic",
    "anthropic",
    "/messages",
    MessagesEncoder,
    MessagesDecoder,
    _claude_efforts,
    {"anthropic-version": API_VERSION},
)
RESPONSES = Wire(
    "@ai-sdk/openai",
    "openai",
    "/responses",
    ResponsesEncoder,
    ResponsesDecoder,
    _efforts(
        "none minimal low medium high xhigh max",
        lambda effort: {"reasoning": {"effort": effort, "summary": "auto"}},
    ),
)
CHAT = Wire(
    "@ai-sdk/openai-compatible",
    "openai",
    "/chat/completions",
    ChatEncoder,
    ChatDecoder,
    _efforts("none low medium high", lambda effort: {"reasoning_effort": effort}),
)
WIRES = {wire.package: wire for wire in (MESSAGES, RESPONSES, CHAT)}


@attrs.frozen
class Preset:
    """One with no `keys` runs on the user's own machines, and costs nothing."""

    name: str
    wire: Wire
    url: str
    keys: tuple[str, ...] = ()
    default_model: str | None = None
    traits: tuple[Trait, ...] = ()
    efforts: Efforts | None = None
    url_variable: str | None = None
    headers_variable: str | None = None
    header_variables: Mapping[str, str] = attrs.Factory(dict[str, str])


# With no model named, the first of these whose key is set is used.
PRESETS = {
    "anthropic": Preset(
        "Anthropic",
        MESSAGES,
        "https://api.anthropic.com/v1",
        keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        default_model="claude-sonnet-5-6",
        traits=("no_sampling", "json_schema"),
        url_variable="ANTHROPIC_BASE_URL",
        headers_variable="ANTHROPIC_CUSTOM_HEADERS",
    ),
    "openai": Preset(
        "OpenAI",
        RESPONSES,
        "https://api.openai.com/v1",
        keys=("OPENAI_API_KEY",),
        default_model="gpt-6.2-sol",
        traits=("cache_key", "completion_tokens", "json_schema", "no_sampling"),
        url_variable="OPENAI_BASE_URL",
        headers_variable="OPENAI_CUSTOM_HEADERS",
        header_variables={
            "OPENAI_ORG_ID": "OpenAI-Organization",
            "OPENAI_PROJECT_ID": "OpenAI-Project",
        },
    ),
    "openrouter": Preset(
        "OpenRouter",
        CHAT,
        "https://openrouter.ai/api/v1",
        keys=("OPENROUTER_API_KEY",),
        default_model="anthropic/claude-sonnet-5.6",
        traits=("claude_cache",),
        efforts=_efforts("none low medium high xhigh", lambda e: {"reasoning": {"effort": e}}),
    ),
    "ollama": Preset("Ollama", CHAT, "http://127.0.0.1:11434/v1", traits=("json_schema",)),
    "llama.cpp": Preset("llama.cpp", CHAT, "http://127.0.0.1:8080/v1", traits=("json_schema",)),
    "lmstudio": Preset("LM Studio", CHAT, "http://127.0.0.1:1234/v1", traits=("json_schema",)),
}

# What these servers need, under whatever name a config gives them.
HOST_TRAITS: dict[str, tuple[Trait, ...]] = {
    **{urlsplit(preset.url).netloc: preset.traits for preset in PRESETS.values() if preset.keys},
    "api.deepseek.com": ("echo_reasoning",),
    "generativelanguage.googleapis.com": ("thought_signatures",),
}


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
