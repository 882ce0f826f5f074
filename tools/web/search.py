"""The `websearch` tool, on SearXNG or Exa."""

import importlib
from typing import TYPE_CHECKING, Any

import attrs
import trio

from ...protocol import codec
from ...protocol.config import WebSearchConfig
from ...protocol.text import headline
from ..contract import Call, Result, ToolError, described, tool
from ..permissions.policy import Access

if TYPE_CHECKING:
    from .transfer import Answer

_EXA_URL = "https://api.exa.ai"
_TIMEOUT_S = 25
_RESULTS_MAX = 20
_EXCERPT_LENGTH = 600


@attrs.frozen
class Search:
    query: str
    num_results: int = described("max 20", default=8)


@tool(Search, authorises_itself=True)
async def websearch(search: Search, call: Call) -> Result:
    """Search the web. Returns titles, URLs and excerpts."""
    config = call.config.websearch
    if config is None:
        raise ToolError("No search service is configured. The user can set `websearch` in config.")
    if not search.query.strip() or not 1 <= search.num_results <= _RESULTS_MAX:
        raise ToolError(f"Give a query, and a numResults from 1 to {_RESULTS_MAX}.")
    key = _key(config, call)
    await call.host.authorise(Access("websearch", (search.query,), save=("*",)))
    await trio.to_thread.run_sync(importlib.import_module, ".transfer", __package__)
    answer = await _ask(config, key, search)
    if not answer.succeeded:
        raise ToolError(_refusal(config, key, answer))
    try:
        text = _report(codec.loads(answer.body), search.num_results)
    except (ValueError, LookupError, TypeError, AttributeError):  # Any other shape of answer.
        raise ToolError(
            f"The answer is not {config.provider} search results. Check websearch.url in config."
        ) from None
    return Result(text, {"provider": config.provider})


def _key(config: WebSearchConfig, call: Call) -> str | None:
    variable, key = config.key_variable, call.search_key.strip()
    if variable is None:
        return None
    if not (key and key.isascii() and key.isprintable()):
        raise ToolError(f"{variable} holds no key for {config.provider}. The user must set it.")
    return key


async def _ask(config: WebSearchConfig, key: str | None, search: Search) -> "Answer":
    from .transfer import exchange, web_address

    base = web_address(config.url or _EXA_URL)
    url = base.copy_with(path=base.path.rstrip("/").removesuffix("/search") + "/search")
    if config.provider == "searxng":
        url = url.copy_merge_params({"q": search.query, "format": "json"})
        return await exchange(url, {"Authorization": f"Bearer {key}"} if key else {}, _TIMEOUT_S)
    body = {
        "query": search.query,
        "numResults": search.num_results,
        "contents": {"highlights": {"maxCharacters": _EXCERPT_LENGTH}},
    }
    return await exchange(url, {"x-api-key": key or ""}, _TIMEOUT_S, body)


def _refusal(config: WebSearchConfig, key: str | None, answer: "Answer") -> str:
    said = answer.body.decode(errors="replace")
    if config.provider == "searxng" and answer.status == 403:
        said = "Its settings.yml must list json under search.formats."
    elif answer.location:
        said = "Set websearch.url to the address that it redirects to."
    said = headline(said.replace(key, "[hidden]") if key else said, 300)
    return f"{config.provider} answered HTTP {answer.status} {answer.reason}. {said}".strip()


def _report(found: Any, count: int) -> str:
    """The two services differ only in where they put a result's excerpt."""
    entries: list[str] = []
    for number, hit in enumerate(found["results"][:count], 1):
        excerpt = hit.get("content") or " … ".join(hit.get("highlights") or ()) or hit.get("text")
        date = f" ({hit['publishedDate'][:10]})" if hit.get("publishedDate") else ""
        title = headline(hit.get("title") or "Untitled", 200)
        lines = (f"{number}. {title}{date}", hit["url"], headline(excerpt or "", _EXCERPT_LENGTH))
        entries.append("\n".join(lines).strip())
    if not entries and (failures := found.get("unresponsive_engines")):
        causes = ", ".join(": ".join(failure) for failure in failures)
        raise ToolError(f"No results, and some search engines failed ({causes}). Try again later.")
    return "\n\n".join(entries) or "No results. Try other words."
