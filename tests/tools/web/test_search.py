import json
import os

import attrs
import pytest

from greenroom.actors.providers.scripted import Use
from greenroom.protocol.config import Config, WebSearchConfig
from greenroom.tools.contract import ToolError
from greenroom.tools.web.search import websearch
from support.calls import open_call, use
from support.locations import results_of, save
from support.websites import open_website, page

KEY = "exa-key-123"


def results(*hits, **more):
    return page(json.dumps({"results": hits, **more}), "application/json")


async def search(folder, provider, answer, key=KEY, **arguments):
    """Return the tool's text, or its error, and the requests that the service got."""
    async with open_website({"/search": answer}) as site:
        config = Config(websearch=WebSearchConfig(provider, f"{site.url}/"))
        async with open_call(folder, config=config) as call:
            call = attrs.evolve(call, search_key=key)
            try:
                return (await use(websearch, call, **arguments)).text, site.requests
            except ToolError as error:
                return f"Error: {error}", site.requests


async def test_searxng(tmp_path):
    hit = {"url": "https://a.test", "title": "A", "content": "one\ntwo", "publishedDate": None}
    text, [(target, headers, _)] = await search(
        tmp_path, "searxng", results(hit, hit), query="a&b=é", numResults=1
    )
    assert target == "/search?q=a%26b%3D%C3%A9&format=json"
    assert KEY not in str(headers)
    assert text == "1. A\nhttps://a.test\none two"


async def test_exa(tmp_path):
    hit = {"url": "https://a.test", "title": None, "highlights": ["x", "y"]}
    answer = results(hit | {"publishedDate": "2024-05-06T00:00:00.000Z"})
    text, [(_, headers, body)] = await search(tmp_path, "exa", answer, query="trio")
    assert headers[b"x-api-key"] == KEY.encode()
    assert json.loads(body) == {
        "query": "trio",
        "numResults": 8,
        "contents": {"highlights": {"maxCharacters": 600}},
    }
    assert text == "1. Untitled (2024-05-06)\nhttps://a.test\nx … y"


@pytest.mark.parametrize(
    ("provider", "answer", "said"),
    [
        ("searxng", results(), "No results. Try other words."),
        ("searxng", results(unresponsive_engines=[["bing", "timeout"]]), "failed (bing: timeout)"),
        ("searxng", page(status=403), "list json under search.formats"),
        ("searxng", page("<html>", "text/html"), "Check websearch.url"),
        ("exa", results("nonsense"), "Check websearch.url"),
        ("exa", page(status=307, location="/elsewhere"), "Set websearch.url"),
        ("exa", page(f"bad key {KEY}", status=401), "HTTP 401 Status. bad key [hidden]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_an_answer_without_results_is_explained(tmp_path, provider, answer, said):
    text, requests = await search(tmp_path, provider, answer, query="trio")
    assert said in text
    assert len(requests) == 1


@pytest.mark.parametrize("key", ["", "two\nlines"])
async def test_nothing_is_sent_without_a_key(tmp_path, key):
    text, requests = await search(tmp_path, "exa", results(), key, query="trio")
    assert ("EXA_API_KEY holds no key" in text, requests) == (True, [])


async def test_the_key_goes_to_the_service_and_not_to_commands(session, model, home):
    async with open_website({"/search": results()}) as site:
        save(home.config, {"greenroom.json": {"websearch": {"provider": "exa", "url": site.url}}})
        await session.allow_all()
        model.script = [[Use("websearch", {"query": "a"}), Use("bash", {"command": "env"})]]
        await session.run(env={"EXA_API_KEY": KEY, "PATH": os.environ["PATH"]})
    [(_, headers, _)], (_, printed) = site.requests, results_of(model.requests[-1])
    assert headers[b"x-api-key"] == KEY.encode()
    assert "PATH=" in printed
    assert KEY not in printed
