"""Which model a name means, and its key, window, price and variants."""

import subprocess
import sys

import pytest

from greenroom.actors.providers.catalogue import open_catalogue
from greenroom.actors.providers.endpoint import default_ref, endpoint_of, key_variables
from greenroom.actors.providers.facts import cost_of, from_table
from greenroom.actors.providers.generate import generate
from greenroom.actors.providers.presets import PRESETS
from greenroom.protocol.catalog import CachePrice, Price, PriceTier, RequestOptions
from greenroom.protocol.codec import parse
from greenroom.protocol.config import Config
from greenroom.protocol.errors import SetupError
from greenroom.protocol.model import Limit
from greenroom.protocol.values import CacheTokens, ModelRef, Tokens
from support.fake_models import request
from support.fake_provider import open_fake_provider

MILLION = 1_000_000


def config_of(**providers):
    return parse({"providers": providers}, Config)


def listing(**entry):
    return {"data": [{"id": "m", **entry}]}


async def use(name, env=None, pages=None, options=None, **provider):
    """Resolve a model whose provider is moved to a fake, and send it one request."""
    ref = ModelRef.parse(name)
    async with open_fake_provider(pages=pages or {}) as fake, open_catalogue() as catalogue:
        config = config_of(**{ref.provider_id: {"api": {"url": fake.url}, **provider}})
        model = await catalogue.resolve(config, ref, env or {}, options)
        await generate(model, request(max_output_tokens=model.limit.output))
    return model, fake


@pytest.mark.parametrize(
    ("keys", "provider"),
    [
        (["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], "anthropic"),
        (["OPENROUTER_API_KEY", "OPENAI_API_KEY"], "openai"),
        (["OPENROUTER_API_KEY"], "openrouter"),
    ],
)
def test_a_key_picks_a_model_whose_window_and_price_are_known(keys, provider):
    ref = default_ref(Config(), dict.fromkeys(keys, "key"))
    assert ref.provider_id == provider
    facts = from_table(provider, PRESETS[provider].url, ref.id)
    assert facts.context >= 200_000
    assert facts.cost[0].output > 0


def test_behind_a_gateway_a_models_name_tells_its_window_but_not_its_price():
    facts = from_table(None, "https://gateway.test/v1", "claude-haiku-4-5")
    assert (facts.context, facts.cost) == (200_000, None)
    assert from_table(None, "https://gateway.test/v1", "home-made").context is None


OWN = {"api": {"url": "http://127.0.0.1/v1"}, "models": {"m": {"limit": {"context": 9_000}}}}


@pytest.mark.parametrize(
    ("name", "provider", "env", "advice"),
    [
        (None, None, {"OPENAI_API_KEY": " "}, "No model is set. Set one of ANTHROPIC_API_KEY"),
        ("antropic/m", None, {}, "no provider 'antropic'. Use one of anthropic"),
        ("openai/m", None, {}, "needs a key. Set OPENAI_API_KEY"),
        ("own/m", OWN | {"env": ["OWN_KEY"]}, {}, "needs a key. Set OWN_KEY"),
        ("own/m", OWN | {"env": ["OWN_KEY"]}, {"OWN_KEY": "a\nb"}, "key of provider 'own' holds"),
        ("own/m", {}, {}, "Set api.url of provider 'own' to a URL"),
        ("own/m", {"api": {"url": "localhost:8080"}}, {}, "Set api.url"),
        ("own/m", {"api": {"url": "http://127.0.0.1:99999"}}, {}, "Set api.url"),
        ("own/m", {"api": {"package": "@ai-sdk/other"}}, {}, "Use one of @ai-sdk/anthropic"),
        ("own/m", OWN | {"models": {"m": {"disabled": True}}}, {}, "is disabled"),
        ("own/m#huge", OWN, {}, "no variant 'huge'. Use one of none, low"),
    ],
)
async def test_a_model_that_cannot_be_used_says_what_to_do(name, provider, env, advice):
    config = Config() if provider is None else config_of(own=provider)
    async with open_catalogue() as catalogue:
        with pytest.raises(SetupError, match=advice):
            await catalogue.resolve(config, name and ModelRef.parse(name), env)


def test_a_key_goes_only_to_the_provider_that_it_is_for():
    env = {"OPENAI_API_KEY": "makers\r\n", "OPENAI_ORG_ID": "org", "OWN_KEY": "own"}
    imitation = {"api": {"package": "@ai-sdk/openai", "url": "https://imitation.test/v1"}}
    config = config_of(bare=imitation, keyed=imitation | {"env": ["OWN_KEY"]})
    assert [endpoint_of(config, id, env).headers for id in ("openai", "bare", "keyed")] == [
        {"Authorization": "Bearer makers", "Openai-Organization": "org"},
        {"Authorization": "Bearer none"},
        {"Authorization": "Bearer own"},
    ]
    assert {"OWN_KEY", "OPENAI_API_KEY"} <= key_variables(config)


@pytest.mark.parametrize(
    ("api", "model", "traits"),
    [
        ({"url": "https://openrouter.ai/api/v1"}, "anthropic/claude-opus-5.6", {"claude_cache"}),
        ({"url": "https://openrouter.ai/api/v1"}, "qwen/qwen3", set()),
        ({"package": "@ai-sdk/anthropic", "url": "https://a.test"}, "claude-x", {"no_sampling"}),
        ({"package": "@ai-sdk/anthropic", "url": "https://a.test"}, "qwen3", set()),
    ],
)
def test_a_model_gets_what_it_needs_under_any_providers_name(api, model, traits):
    assert endpoint_of(config_of(own={"api": api}), "own", {}).traits(model) == traits


def test_the_makers_variables_move_a_preset():
    env = {"ANTHROPIC_BASE_URL": "https://a.test/", "OPENAI_BASE_URL": "https://o.test/v1"}
    assert endpoint_of(Config(), "anthropic", env).url == "https://a.test/v1"
    assert endpoint_of(Config(), "openai", env).url == "https://o.test/v1"


@pytest.mark.parametrize(
    ("name", "pages"),
    [
        ("llama.cpp/any", {"/v1/models": listing(meta={"n_ctx": 8192, "n_ctx_train": MILLION})}),
        ("vllm/m", {"/v1/models": listing(max_model_len=8192)}),
        ("lmstudio/m", {"/api/v0/models": listing(loaded_context_length=8192)}),
        ("ollama/m", {"/api/ps": {"models": [{"name": "m:latest", "context_length": 8192}]}}),
    ],
)
async def test_a_local_server_tells_its_window_and_costs_nothing(name, pages):
    model, fake = await use(name, pages=pages)
    assert model.limit == Limit(8192, 2048)
    assert fake.requests[0].body["max_tokens"] == 2048
    assert model.cost(Tokens(MILLION)) == 0


async def test_ollama_loads_the_model_to_tell_its_window():
    loaded = []
    pages = {
        "/api/ps": lambda: {"models": loaded},
        "/api/generate": lambda: loaded.append({"name": "m", "context_length": 32_768}) or {},
    }
    assert (await use("ollama/m", pages=pages))[0].limit.context == 32_768


async def test_ollama_is_taken_to_have_its_smallest_window_if_it_does_not_say():
    assert (await use("ollama/m"))[0].limit.context == 4096


async def test_config_comes_before_the_servers_list():
    pages = {"/v1/models": listing(max_model_len=8192)}
    model, fake = await use("own/m", pages=pages, models={"m": {"limit": {"context": 4000}}})
    assert (model.limit.context, fake.visits) == (4000, [])


async def test_the_servers_list_comes_before_the_table():
    name = "anthropic/claude-haiku-4.5"
    pricing = {"prompt": "0.000007", "completion": "0.00001"}
    pages = {"/v1/models": listing(id=name, context_length=50_000, pricing=pricing)}
    model, _ = await use(f"openrouter/{name}", pages=pages)
    assert (model.limit.context, model.cost(Tokens(MILLION))) == (50_000, 7)


async def test_a_hosted_model_gets_no_cap_that_is_only_a_guess():
    model, fake = await use("openai/gpt-4o")
    assert model.limit.context == 128_000
    assert "max_output_tokens" not in fake.requests[0].body


async def test_a_cap_in_the_body_is_the_models_output_limit():
    model, fake = await use("anthropic/claude-opus-5-6", request={"body": {"max_tokens": 100_000}})
    assert model.limit.output == fake.requests[0].body["max_tokens"] == 100_000


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("anthropic/claude-opus-5-6#max", "output_config", {"effort": "max"}),
        ("anthropic/claude-haiku-4-5#low", "thinking", {"type": "enabled", "budget_tokens": 4000}),
        ("openai/gpt-5#high", "reasoning", {"effort": "high", "summary": "auto"}),
        ("openrouter/a/b#low", "reasoning", {"effort": "low"}),
        ("llama.cpp/m#none", "reasoning_effort", "none"),
    ],
)
async def test_variants_set_the_reasoning_effort(name, field, value):
    assert (await use(name))[1].requests[0].body[field] == value


async def test_options_are_layered_from_provider_to_model_to_variant_to_agent():
    def layer(name, *fields):
        return {"body": {"reasoning": dict.fromkeys(fields, name)}, "headers": {"X-From": name}}

    model = {
        "api": {"id": "real"},
        "request": layer("model", *"bcd"),
        "variants": [{"id": "v", **layer("variant", *"cd")}],
    }
    agent = RequestOptions(**layer("agent", "d"))
    _, fake = await use(
        "own/m#v", options=agent, request=layer("own", *"abcd"), models={"m": model}
    )
    (sent,) = fake.requests
    assert list(sent.body["reasoning"].values()) == ["own", "model", "variant", "agent"]
    assert (sent.body["model"], sent.headers["x-from"]) == ("real", "agent")


async def test_listing_shows_no_key_and_a_broken_provider_hides_no_other():
    async with (
        open_fake_provider(pages={"/v1/models": listing(max_model_len=8192)}) as fake,
        open_catalogue() as catalogue,
    ):
        options = {"body": {"apiKey": "secret"}, "headers": {"x-key": "secret"}}
        own = {"api": {"url": f"{fake.url}?key=secret"}, "request": options}
        config = config_of(broken={}, own=own)
        models, providers = await catalogue.models(config, {}), catalogue.providers(config, {})
    assert [(info.provider_id, info.id, info.limit.context) for info in models] == [
        ("own", "m", 8192)
    ]
    assert [info.id for info in providers] == ["own"]
    assert "secret" not in repr((models, providers))


async def test_a_server_is_asked_again_only_after_a_while(mock_clock):
    pages = {"/v1/models": listing(max_model_len=8192)}
    async with open_fake_provider(pages=pages) as fake, open_catalogue() as catalogue:
        config, ref = config_of(own={"api": {"url": fake.url}}), ModelRef("m", "own")
        first = await catalogue.resolve(config, ref, {})
        pages["/v1/models"] = listing(max_model_len=4096)
        assert await catalogue.resolve(config, ref, {}) is first
        mock_clock.jump(31)
        assert (await catalogue.resolve(config, ref, {})).limit.context == 4096


@pytest.mark.parametrize(
    ("tokens", "dollars"),
    [
        (Tokens(100_000, 10_000, 10_000), 0.3),
        (Tokens(cache=CacheTokens(100_000, 100_000)), 0.135),
        pytest.param(Tokens(100_000, cache=CacheTokens(200_000)), 0.24, id="the higher tier"),
    ],
)
def test_cost(tokens, dollars):
    higher = Price(2, 15, CachePrice(0.2, 2.5), PriceTier(200_000))
    assert cost_of([Price(1, 10, CachePrice(0.1, 1.25)), higher], tokens) == pytest.approx(dollars)


def test_the_catalogue_imports_no_heavy_library():
    code = "import sys, greenroom.actors.providers.catalogue; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"anthropic", "openai", "httpx2", "genai_prices"} & set(loaded)
