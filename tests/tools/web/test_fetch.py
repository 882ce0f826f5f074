import gzip
import tracemalloc

import pytest
import trio

from greenroom.tools.contract import ToolError
from greenroom.tools.web.fetch import webfetch
from support.calls import open_call, use
from support.pictures import opened, plain_image
from support.websites import open_website, page, refusing_url

HTML = """<style>p {}</style><script>spy()</script><h1>Caf&eacute;</h1><p>See <a href="../next">
a_b</a>.</p><pre>if x:\n    y()</pre><img alt="logo" src="data:image/png;base64,AAAA">"""


@pytest.fixture
async def call(tmp_path):
    async with open_call(tmp_path) as call:
        yield call


@pytest.fixture
async def site():
    async with open_website({}) as site:
        yield site


@pytest.fixture
def fetch(call, site):
    def fetch(answer, **arguments):
        site.pages["/docs/page"] = answer
        return use(webfetch, call, url=f"{site.url}/docs/page", **arguments)

    return fetch


async def test_html_comes_as_markdown_text_or_itself(fetch, site):
    answer = page(HTML, "text/html")
    assert (await fetch(answer)).text == (
        f"# Café\n\nSee [a_b]({site.url}/next).\n\n```\nif x:\n    y()\n```\n\n![logo]()"
    )
    assert (await fetch(answer, format="text")).text == "Café\nSee\na_b.\nif x:\n    y()"
    assert (await fetch(answer, format="html")).text == HTML


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        (page("日本".encode("shift_jis"), "text/plain; charset=Shift_JIS"), "日本"),
        (page('<meta charset="koi8-r">мир'.encode("koi8-r"), "TEXT/HTML"), "мир"),
        (page("é".encode("utf-16"), "text/plain; charset=utf-8"), "é"),
        (page(b"\x93hi\x94", "text/plain; charset=iso-8859-1"), "“hi”"),
        (page(b"\xc3\xa9\xff", "text/plain; charset=nonsense"), "é\ufffd"),
        (page("{}", "application/problem+json"), "{}"),
        (page("unlabelled", None), "unlabelled"),
        (page(gzip.compress(b"packed"), content_encoding="gzip"), "packed"),
        (page("<div>" * 2_000 + "deep", "text/html"), "deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_text_is_read_as_it_was_sent(fetch, answer, text):
    assert (await fetch(answer)).text == text


async def test_a_page_that_takes_too_long_to_convert_comes_as_text(fetch, monkeypatch):
    monkeypatch.setattr("greenroom.tools.web.pages.CONVERSION_MAX_S", -1)
    assert (await fetch(page("<ol><li>a<li>b</ol>", "text/html"))).text == "a\nb"


async def test_an_image_is_fitted(fetch):
    (image,) = (await fetch(page(plain_image((4_000, 2)), "image/png"))).images
    assert opened(image.data).size == (2_000, 1)


async def endless(stream):
    await stream.send_all(page())
    while True:
        await stream.send_all(b"x" * 65_536)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (page("<p>No such page</p>", "text/html", 404), "HTTP 404 .* No such page"),
        (page("%PDF-", "application/pdf"), "application/pdf, not text"),
        (page(b"\0\1", None), "binary, not text"),
        (page(plain_image()[:40], "image/png"), "damaged"),
        (page("short", content_length=99), "broken"),
        (page(gzip.compress(b"x" * 999)[:-9], content_encoding="gzip"), "cut short"),
        (page("?", content_encoding="br"), "compressed as 'br'"),
        (b"not HTTP\r\n\r\n", "broken"),
        (page(content_length=1 << 40), "limit of 5 MiB"),
        (endless, "limit of 5 MiB"),
        (page(status=302, location="/docs/page"), "10 redirects"),
        (page(status=302, location="file:///nowhere"), "not valid"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_failure_names_its_cause(fetch, answer, cause):
    with pytest.raises(ToolError, match=cause):
        await fetch(answer)


async def test_a_compressed_bomb_is_refused_without_being_inflated(fetch):
    bomb = page(gzip.compress(bytes(40 << 20)), content_encoding="gzip")
    await fetch(page("Imports are not counted."))
    tracemalloc.start()
    try:
        with pytest.raises(ToolError, match="limit of 5 MiB"):
            await fetch(bomb)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


async def test_a_page_that_drips_for_ever_times_out(fetch):
    async def drip(stream):
        await stream.send_all(page())
        while True:
            await stream.send_all(b".")
            await trio.sleep(0.01)

    with pytest.raises(ToolError, match=r"timed out after 0\.1 s"):
        await fetch(drip, timeout=0.1)


async def test_a_server_that_is_down_is_named(call):
    with pytest.raises(ToolError, match=r"connect to http://127\.0\.0\.1.*refused"):
        await use(webfetch, call, url=refusing_url())


@pytest.mark.parametrize(
    "url", ["", "example.invalid", "ftp://a.invalid", "http://", "http://*/", "http://u@a.invalid"]
)
async def test_a_bad_url_is_refused_before_anyone_is_asked(call, url):
    call.host.approve = False
    with pytest.raises(ToolError, match="URL"):
        await use(webfetch, call, url=url)
    assert call.host.accesses == []


async def test_each_origin_is_authorised_before_it_is_reached(fetch, call, site):
    async with open_website({"/": page("arrived")}) as other:
        site.pages["/hop"] = page(status=301, location=other.url)
        start = page(status=302, location="/hop")
        call.host.approve = lambda access: access.resources[0].startswith(f"{site.url}/")
        with pytest.raises(ToolError, match="declined"):
            await fetch(start)
        assert [(ask.resources, ask.save) for ask in call.host.asks] == [
            ((f"{site.url}/docs/page",), (f"{site.url}/*",)),
            ((f"{other.url}/",), (f"{other.url}/*",)),
        ]
        assert other.requests == []
        call.host.approve = True
        assert (await fetch(start)).text == "arrived"


@pytest.mark.parametrize("path", ["/hop", "/a/../private#x"])
async def test_a_denied_page_is_not_reached_another_way(tmp_path, site, path):
    site.pages["/hop"] = page(status=302, location="/private")
    async with open_call(tmp_path, [("webfetch", f"{site.url}/private", "deny")]) as call:
        with pytest.raises(ToolError, match="denies"):
            await use(webfetch, call, url=site.url.upper() + path)
