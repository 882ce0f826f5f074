"""Turns a response's bytes into what a model reads. Blocks, and is heavy to import."""

import contextlib
import re
import time
from typing import Any, Literal
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter

from ...protocol.text import well_formed
from .transfer import Answer

CONVERSION_MAX_S = 3

_HTML = ("text/html", "application/xhtml+xml")
_TEXTUAL = re.compile(r"text/.*|.*[/+-](json|ndjson|xml|yaml|toml|javascript|sh|sql)")
_UNLABELLED = ("", "application/octet-stream")
_UNSEEN = ("script", "style", "noscript", "template", "svg", "iframe")
_BLOCKS = ("p", "div", "li", "tr", "br", "pre", "title", "h1", "h2", "h3", "h4", "h5", "h6")


def page_text(answer: Answer, url: str, format: Literal["markdown", "text", "html"]) -> str | None:
    """Return the body in a format, or None if it is not text."""
    if not _TEXTUAL.fullmatch(answer.mime) and answer.mime not in _UNLABELLED:
        return None
    text = _decode(answer)
    if "\0" in text:
        return None
    if answer.mime not in _HTML or format == "html":
        return text
    page = BeautifulSoup(text, "html.parser")
    for element in page.find_all(_UNSEEN):
        element.clear()  # Removing each would search all its siblings.
    if format == "markdown":
        _resolve_links(page, url)
        # A page with thousands of unclosed tags, or that takes too long, is given as text.
        with contextlib.suppress(RecursionError, TimeoutError):
            return _Converter().convert_soup(page).strip()  # pyright: ignore
    return _plain(page)


class _Converter(MarkdownConverter):
    """It is quadratic in places, such as numbered lists, and nothing can stop its thread."""

    def __init__(self) -> None:
        super().__init__(heading_style="ATX", bullets="-", escape_underscores=False)  # pyright: ignore
        self._deadline_s = time.thread_time() + CONVERSION_MAX_S

    def process_tag(self, node: Any, parent_tags: Any = None) -> str:
        if time.thread_time() > self._deadline_s:
            raise TimeoutError
        return super().process_tag(node, parent_tags)  # pyright: ignore


def _decode(answer: Answer) -> str:
    """As in a browser, a byte-order mark outranks the header, and the header a <meta> tag."""
    body, marked = EncodingDetector.strip_byte_order_mark(answer.body)
    declared = EncodingDetector.find_declared_encoding(body, is_html=answer.mime in _HTML)
    charset = marked or answer.charset or declared or "utf-8"
    # Pages that say Latin-1 mean its superset, which has the curly quotes.
    charset = "cp1252" if charset.lower() in ("iso-8859-1", "latin1") else charset
    try:
        return well_formed(body.decode(charset, "replace"))
    except (LookupError, ValueError):  # The server named no real charset.
        return body.decode("utf-8", "replace")


def _resolve_links(page: BeautifulSoup, url: str) -> None:
    """Make links fit to fetch, and drop inline images, which would be pages of base64."""
    for name, attribute in (("a", "href"), ("img", "src")):
        for element in page.find_all(name, attrs={attribute: True}):
            target = str(element[attribute])
            with contextlib.suppress(ValueError):  # A malformed link stays as it is.
                element[attribute] = "" if target.startswith("data:") else urljoin(url, target)


def _plain(page: BeautifulSoup) -> str:
    for element in page.find_all(("td", "th", *_BLOCKS)):
        element.insert(0, "\n" if element.name in _BLOCKS else " ")
    return "\n".join(line.rstrip() for line in page.get_text().splitlines() if line.strip())
