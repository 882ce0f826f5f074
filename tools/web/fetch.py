"""The `webfetch` tool."""

import importlib
from typing import TYPE_CHECKING, Literal

import attrs
import trio

from ...protocol.text import headline
from ..contract import Call, Result, ToolError, described, tool
from ..images import fit_image, is_image
from ..permissions.policy import Access

if TYPE_CHECKING:
    from httpx import URL

    from .transfer import Answer

_TIMEOUT_MAX_S = 120
_REDIRECTS_MAX = 10


@attrs.frozen
class Fetch:
    url: str
    format: Literal["markdown", "text", "html"] = "markdown"
    timeout: float = described("seconds, max 120", default=30)


@tool(Fetch, authorises_itself=True)
async def webfetch(fetch: Fetch, call: Call) -> Result:
    """Fetch an http(s) URL: a page (as Markdown by default), other text, or an image."""
    if not 0 < fetch.timeout <= _TIMEOUT_MAX_S:
        raise ToolError(f"timeout is in seconds, above 0 and at most {_TIMEOUT_MAX_S}.")
    await trio.to_thread.run_sync(importlib.import_module, ".pages", __package__)
    url, answer = await _follow(fetch, call)
    # Abandoned on an interrupt: converting a page of megabytes takes seconds, and has no effects.
    return await trio.to_thread.run_sync(
        _present, answer, str(url), fetch, call, abandon_on_cancel=True
    )


async def _follow(fetch: Fetch, call: Call) -> tuple["URL", "Answer"]:
    """Fetch through redirects. The time that the user takes to answer is not the server's."""
    from .transfer import exchange, origin_of, web_address

    preferred = "text/html" if fetch.format == "html" else "text/markdown, text/html;q=0.9"
    target, left_s = fetch.url, fetch.timeout
    allowed: set[str] = set()
    for _ in range(_REDIRECTS_MAX + 1):
        url = web_address(target)
        if url.userinfo:  # It would hide the host from rules, and from whoever is asked.
            raise ToolError("A URL with a user name or password is not fetched. Leave them out.")
        origin = origin_of(url)
        access = Access("webfetch", (str(url),), save=(f"{origin}/*",))
        if origin not in allowed or call.policy.judge(access) == "deny":
            await call.host.authorise(access)
            allowed |= {origin, origin.replace("http:", "https:", 1)}
        started_s = trio.current_time()
        answer = await exchange(url, {"Accept": f"{preferred}, */*;q=0.5"}, max(left_s, 0))
        if answer.location is None:
            return url, answer
        target, left_s = answer.location, left_s - (trio.current_time() - started_s)
    raise ToolError(f"Gave up after {_REDIRECTS_MAX} redirects, at {target}.")


def _present(answer: "Answer", url: str, fetch: Fetch, call: Call) -> Result:
    from .pages import page_text

    if not answer.succeeded:
        said = headline(page_text(answer, url, "text") or "", 300)
        raise ToolError(f"{url} answered HTTP {answer.status} {answer.reason}. {said}".strip())
    facts = {"url": url, "contentType": answer.mime, "format": fetch.format}
    if is_image(answer.body):
        try:
            image = fit_image(answer.body, call.config.attachments.image)
        except ValueError as error:
            raise ToolError(f"{url}: {error}") from None
        return Result(f"The image at {url}", facts, (image,))
    text = page_text(answer, url, fetch.format)
    if text is None:
        raise ToolError(
            f"{url} is {answer.mime or 'binary'}, not text or a PNG, JPEG, GIF or WebP image. "
            "Download it with a command instead."
        )
    return Result(text if text.strip() else "The page has no text. It may need JavaScript.", facts)
