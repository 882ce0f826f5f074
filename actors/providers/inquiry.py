"""Finds out about a model: from config, then from its server's list, then from the price table."""

import math
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

import trio

from ...protocol.config import ModelConfig
from .decoder import as_object, as_objects, as_text
from .endpoint import Endpoint
from .facts import Facts, from_config, from_listing, from_table
from .presets import MESSAGES

if TYPE_CHECKING:
    from .transport import Transport

LOCAL_LIST_LIFE_S = 30.0  # A local server may come back with another model or window.
HOSTED_LIST_LIFE_S = 3_600.0
_REMEMBERED_MAX = 256
LIST_TIMEOUT_S = 2.0
LOAD_TIMEOUT_S = 120.0
OLLAMA_WINDOW = 4_096  # Its smallest default. It cuts a longer prompt and says nothing.


class _Listing:
    """What one server last said. Its lock makes many sessions that start together ask once."""

    def __init__(self) -> None:
        self.models: dict[str, Facts] = {}
        self.expires = -math.inf
        self.lock = trio.Lock()


class Inquiry:
    def __init__(self, transport: Callable[[], Awaitable["Transport"]]) -> None:
        self._transport = transport
        self._listings: dict[tuple[str, str], _Listing] = {}
        self._table: dict[tuple[str, str], Facts] = {}

    async def facts_for_use(self, endpoint: Endpoint, api_id: str, model: ModelConfig) -> Facts:
        """As `facts`, for a model that is about to get a request and so may as well be loaded."""
        facts = await self.facts(endpoint, api_id, model)
        if facts.context or endpoint.provider_id != "ollama":
            return facts
        # Ollama settles a model's window when it loads it, as this request makes it do.
        transport, url = await self._transport(), endpoint.at("/api/generate", root=True)
        with trio.move_on_after(LOAD_TIMEOUT_S):
            await transport.ask(url, endpoint.headers, {"model": api_id, "stream": False})
        self._listing(endpoint).expires = -math.inf
        return (await self.facts(endpoint, api_id, model)).over(Facts(context=OLLAMA_WINDOW))

    async def facts(self, endpoint: Endpoint, api_id: str, model: ModelConfig) -> Facts:
        """Go on to the next source only while something is missing."""

        def enough(facts: Facts) -> bool:
            return bool(facts.context) and (facts.cost is not None or endpoint.is_local)

        facts = from_config(model)
        if not enough(facts) and not endpoint.lacks_key:
            facts = facts.over(_find(await self.listed(endpoint), endpoint, api_id))
        if not enough(facts) and not endpoint.is_local:
            facts = facts.over(await self._from_table(endpoint, api_id))
        return facts

    def _listing(self, endpoint: Endpoint) -> _Listing:
        key = (endpoint.url, endpoint.headers["Authorization"])
        if key not in self._listings and len(self._listings) >= _REMEMBERED_MAX:
            self._listings.clear()
        return self._listings.get(key) or self._listings.setdefault(key, _Listing())

    async def listed(self, endpoint: Endpoint) -> dict[str, Facts]:
        listing = self._listing(endpoint)
        async with listing.lock:
            if trio.current_time() >= listing.expires:
                models = await _list_models(await self._transport(), endpoint)
                listing.models = models or listing.models
                listing.expires = trio.current_time() + _life_s(endpoint, models)
        return listing.models

    async def _from_table(self, endpoint: Endpoint, api_id: str) -> Facts:
        key = (endpoint.provider_id + endpoint.host, api_id)
        if key not in self._table:
            table_id = endpoint.provider_id if endpoint.preset else None
            self._table[key] = await trio.to_thread.run_sync(
                from_table, table_id, endpoint.url, api_id, abandon_on_cancel=True
            )
        return self._table[key]


def _life_s(endpoint: Endpoint, models: Mapping[str, Facts]) -> float:
    if endpoint.is_local:  # One that is still starting is worth asking again soon.
        return LOCAL_LIST_LIFE_S if any(facts.context for facts in models.values()) else 5.0
    return HOSTED_LIST_LIFE_S if models else HOSTED_LIST_LIFE_S / 12


async def _list_models(transport: "Transport", endpoint: Endpoint) -> dict[str, Facts]:
    """A server that does not answer in time has no models."""
    models: dict[str, Facts] = {}

    async def read(url: str, list_key: str = "data", id_key: str = "id") -> None:
        answer = as_object(await transport.ask(url, endpoint.headers))
        for entry in as_objects(answer.get(list_key)):
            if (id := as_text(entry.get(id_key))) and entry.get("lifecycle") != "retired":
                models[id] = from_listing(entry)

    with trio.move_on_after(LIST_TIMEOUT_S):
        paged = endpoint.wire is MESSAGES and "?" not in endpoint.url
        await read(endpoint.at("/models?limit=1000" if paged else "/models"))
        # These two tell the window only in lists of their own, and only of a loaded model.
        if endpoint.provider_id == "ollama":
            await read(endpoint.at("/api/ps", root=True), "models", "name")
        elif endpoint.provider_id == "lmstudio":
            await read(endpoint.at("/api/v0/models", root=True))
    return models


def _find(models: dict[str, Facts], endpoint: Endpoint, model_id: str) -> Facts:
    if facts := models.get(model_id) or models.get(f"{model_id}:latest"):
        return facts
    # llama.cpp serves its one model under any name.
    if len(models) == 1 and endpoint.is_local and endpoint.provider_id != "ollama":
        return next(iter(models.values()))
    return Facts()
