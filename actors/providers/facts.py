"""A model's window and prices, as config, a server's own list or the price table give them."""

import contextlib
import datetime
from collections.abc import Sequence
from typing import Any

import attrs

from ...protocol.catalog import CachePrice, Price, PriceTier
from ...protocol.codec import JsonObject
from ...protocol.config import ModelConfig
from ...protocol.model import Limit
from ...protocol.values import Tokens
from .decoder import as_count, as_object, as_text

# Output is reserved out of the window, so a model's own maximum is often more than is wise.
_OUTPUT_IF_UNKNOWN = 32_000
_OUTPUT_MAX = 64_000
_MILLION = 1_000_000


@attrs.frozen
class Facts:
    """None means that this source does not say."""

    name: str | None = None
    context: int | None = None
    output: int | None = None
    cost: tuple[Price, ...] | None = None
    sees_images: bool | None = None

    def over(self, other: "Facts") -> "Facts":
        pairs = zip(*(attrs.astuple(each, recurse=False) for each in (self, other)), strict=True)
        return Facts(*(theirs if ours is None else ours for ours, theirs in pairs))


def from_config(model: ModelConfig) -> Facts:
    context, output, cost = model.limit.context, model.limit.output, model.cost
    if model.limit.input:
        room = model.limit.input + (output or 0)
        context = min(context or room, room)
    return Facts(
        model.name,
        context or None,
        output or None,
        (cost,) if isinstance(cost, Price) else cost,
        "image" in model.capabilities.input if model.capabilities else None,
    )


def from_listing(entry: JsonObject) -> Facts:
    """Read one entry of a model list. Every server has its own name for the window."""
    windows = (
        as_object(entry.get("meta")).get("n_ctx"),  # llama.cpp
        entry.get("loaded_context_length"),  # LM Studio
        entry.get("max_model_len"),  # vLLM
        entry.get("context_length"),  # OpenRouter, Ollama
        entry.get("max_input_tokens"),  # Anthropic
    )
    output = entry.get("max_tokens") or as_object(entry.get("top_provider")).get(
        "max_completion_tokens"
    )
    inputs = as_object(entry.get("architecture")).get("input_modalities")
    return Facts(
        as_text(entry.get("display_name") or entry.get("name")) or None,
        next((size for window in windows if (size := as_count(window))), None),
        as_count(output) or None,
        _listed_prices(as_object(entry.get("pricing"))),
        "image" in inputs if isinstance(inputs, list) else None,
    )


def from_table(provider_id: str | None, url: str, model_id: str) -> Facts:
    """Look a model up in genai-prices, offline. Blocks: the first call imports the table."""
    from genai_prices.data_snapshot import get_snapshot

    find = get_snapshot().find_provider_model
    with contextlib.suppress(LookupError):
        _, model = find(model_id, None, provider_id, url)
        prices = model.get_prices(datetime.datetime.now(datetime.UTC))
        return Facts(model.name, model.context_window, cost=_tiers(prices))
    with contextlib.suppress(LookupError):
        # At a server that the table does not know, a name tells the window but not the price.
        _, model = find(model_id, None, None, None)
        return Facts(model.name, model.context_window)
    return Facts()


def limit_of(facts: Facts, configured_output: int | None) -> Limit:
    context = facts.context or 0
    output = min(facts.output or _OUTPUT_IF_UNKNOWN, _OUTPUT_MAX, context // 4 or _OUTPUT_MAX)
    return Limit(context, configured_output or output)


def cost_of(prices: Sequence[Price], tokens: Tokens) -> float:
    """The whole call is billed at the highest tier that its prompt passes."""
    prompt = tokens.input + tokens.cache.read + tokens.cache.write
    passed = [price for price in prices if price.tier is None or prompt > price.tier.size]
    if not passed:
        return 0.0
    price = max(passed, key=lambda price: price.tier.size if price.tier else -1)
    return (
        tokens.input * price.input
        + (tokens.output + tokens.reasoning) * price.output
        + tokens.cache.read * price.cache.read
        + tokens.cache.write * price.cache.write
    ) / _MILLION


def _listed_prices(pricing: JsonObject) -> tuple[Price, ...] | None:
    """OpenRouter gives dollars a token, as strings, and -1 where the price varies."""
    try:
        base = pricing["prompt"]
        cached = (pricing.get(f"input_cache_{use}") or base for use in ("read", "write"))
        rates = [
            round(float(rate) * _MILLION, 9) for rate in (base, pricing["completion"], *cached)
        ]
    except (KeyError, TypeError, ValueError):
        return None
    if not all(0 <= rate < _MILLION for rate in rates):
        return None
    return (Price(rates[0], rates[1], CachePrice(rates[2], rates[3])),)


def _tiers(prices: Any) -> tuple[Price, ...]:
    """In the table each rate is a number, or a base with tiers of its own."""
    base = prices.input_mtok or 0
    rates = (
        base,
        prices.output_mtok or 0,
        prices.cache_read_mtok or base,
        prices.cache_write_mtok or base,
    )

    def above(size: int) -> Price:
        input, output, read, write = (_rate_above(rate, size) for rate in rates)
        return Price(input, output, CachePrice(read, write), PriceTier(size) if size else None)

    sizes = {tier.start for rate in rates for tier in getattr(rate, "tiers", ())}
    return tuple(above(size) for size in sorted({0, *sizes}))


def _rate_above(rate: Any, size: int) -> float:
    passed = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= size]
    return float(passed[-1] if passed else getattr(rate, "base", rate))
