"""Real adapters, SDK clients and sockets, against servers on loopback."""

import contextlib
import functools
import gzip
import ssl
import traceback

import pytest
import trio
import trustme

from greenroom.actors.providers import transport
from greenroom.actors.providers.catalogue import open_catalogue
from greenroom.actors.providers.generate import generate
from greenroom.protocol.codec import parse
from greenroom.protocol.config import Config
from greenroom.protocol.model import ProviderError, TextDelta
from greenroom.protocol.values import CacheTokens, ModelRef, Tokens
from support.fake_models import each_protocol, open_model, request
from support.fake_provider import (
    KEY,
    Cut,
    Fail,
    FakeProvider,
    Http,
    Stop,
    Think,
    Use,
    open_fake_provider,
)
from support.websites import open_website, page, refusing_url

each_sdk = pytest.mark.parametrize("protocol", ["messages", "chat"])
CHAT_REPLY = b'data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}\n\n'
SSE = "text/event-stream"


@pytest.fixture
def certify(tmp_path, monkeypatch):
    def certify(name, trusted=True):
        """Return a server's TLS context, from an authority that SSL_CERT_FILE may name."""
        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(name).configure_cert(context)
        (authority if trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        return context

    return certify


async def failure_of(model):
    with pytest.raises(ProviderError) as caught:
        await generate(model, request())
    return caught.value


@contextlib.asynccontextmanager
async def model_at(url):
    providers = FakeProvider([], url=url).providers(cost={"input": 0, "output": 0})
    async with open_catalogue() as catalogue:
        config = parse({"providers": providers}, Config)
        yield await catalogue.resolve(config, ModelRef("model", "chat"), {})


@each_protocol
async def test_generate_gives_the_whole_reply(protocol):
    usage = Tokens(1, 2, 3, CacheTokens(4, 5))
    script = [Think("Hm"), "One ", "two", Use("read", {"path": "a"}), Stop(tokens=usage)]
    async with open_model(protocol, script, key=KEY) as (model, _):
        reply = await generate(model, request())
    assert (reply.text, reply.finish, reply.tokens) == ("One two", "tool-calls", usage)
    assert [(call.name, call.input) for call in reply.calls] == [("read", {"path": "a"})]


@each_protocol
async def test_a_delta_is_passed_on_before_the_reply_ends(protocol):
    heard = trio.Event()
    async with open_model(protocol, ["One", heard, " two"]) as (model, _):
        assert (await generate(model, request(), lambda _: heard.set())).text == "One two"


@each_protocol
async def test_one_connection_serves_step_after_step_and_outlives_an_error(protocol):
    async with open_model(protocol, "One", Http(503), "Two") as (model, fake):
        await generate(model, request())
        await failure_of(model)
        await generate(model, request())
    assert fake.connections == 1


async def test_a_connection_that_the_server_dropped_is_replaced_unnoticed():
    head = f"HTTP/1.1 200 OK\r\ncontent-type: {SSE}\r\ncontent-length: {len(CHAT_REPLY)}\r\n\r\n"
    pages = {"/chat/completions": head.encode() + CHAT_REPLY}
    async with open_website(pages) as site, model_at(site.url) as model:
        assert [(await generate(model, request())).text for _ in range(3)] == ["Hi"] * 3


@each_protocol
@pytest.mark.parametrize("ending", [Cut(), Cut(cleanly=True), Fail(), b"data: {broken\n\n"])
async def test_a_stream_that_breaks_off_can_be_retried(protocol, ending):
    async with open_model(protocol, [Think("Hm"), "Half", ending], "Whole") as (model, _):
        error = await failure_of(model)
        assert (error.type, error.retryable) == ("unavailable", True)
        assert (await generate(model, request())).text == "Whole"


@each_protocol
async def test_keep_alives_do_not_put_off_the_idle_limit(protocol):
    pings = [b': hello\n\ndata: {"type": "ping"}\n\n', 0.01] * 20_000
    async with open_model(protocol, ["Half", *pings], provider={"idle_timeout_ms": 80}) as (
        model,
        _,
    ):
        error = await failure_of(model)
    assert error.retryable
    assert "idle_timeout_ms" in error.message


@each_protocol
@pytest.mark.parametrize(("pings", "outcome"), [(5, "Done"), (15, "unavailable")])
async def test_keep_alives_excuse_long_hidden_thinking_but_not_for_ever(
    protocol, pings, outcome, mock_clock, monkeypatch
):
    gates = [trio.Event() for _ in range(pings)]
    script = [Think("H"), *(x for gate in gates for x in (gate, b": ping\n\n")), "Done"]
    next_read = transport._next_read

    async def after_200_s(reads, deadline):
        if heard and gates:
            mock_clock.jump(200)
            gates.pop(0).set()
        return await next_read(reads, deadline)

    async def sink(events):
        heard.extend(event.text for event in events if hasattr(event, "text"))

    heard = []
    monkeypatch.setattr(transport, "_next_read", after_200_s)
    async with open_model(protocol, script) as (model, _):
        try:
            await model.stream(request(), sink)
        except ProviderError as error:
            heard.append(error.type)
    assert heard[-1] == outcome


async def test_a_reply_that_reaches_the_cap_that_was_sent_is_cut():
    async with open_model("responses", ["Half", Stop(tokens=Tokens(5, 20))]) as (model, _):
        assert (await generate(model, request(max_output_tokens=20))).finish == "length"


async def test_real_events_put_off_the_idle_limit(mock_clock):
    gates = [trio.Event() for _ in range(5)]
    script = [part for gate in gates for part in ("a", gate)]

    def let_time_pass(_):
        mock_clock.jump(200)
        gates.pop(0).set()

    async with open_model("chat", script) as (model, _):
        assert (await generate(model, request(), let_time_pass)).text == "aaaaa"


@each_sdk
async def test_cancelling_hangs_up(protocol):
    async with open_model(protocol, ["Half", trio.Event()], "Next") as (model, fake):
        with trio.CancelScope() as scope:
            await generate(model, request(), lambda _: scope.cancel())
        assert (await generate(model, request())).text == "Next"
    assert fake.connections == 2


async def test_an_error_in_the_sink_reaches_the_caller_as_it_is():
    async def sink(events):
        if any(isinstance(event, TextDelta) for event in events):
            raise OSError("The disk is full")

    async with open_model("chat") as (model, _):
        with pytest.raises(OSError, match="disk is full"):
            await model.stream(request(), sink)


@each_sdk
async def test_the_sdk_does_not_retry_and_the_hint_is_passed_on(protocol):
    async with open_model(protocol, Http(429, headers={"retry-after": "3"})) as (model, fake):
        error = await failure_of(model)
    assert (error.type, error.retry_after_s, len(fake.requests)) == ("rate_limit", 3, 1)


@each_protocol
async def test_overflow_is_recognised(protocol):
    async with open_model(protocol, window=10) as (model, _):
        assert (await failure_of(model)).type == "context_overflow"


@each_sdk
async def test_a_key_that_the_server_quotes_is_in_no_error_or_log(protocol, caplog):
    caplog.set_level("DEBUG")
    async with open_model(protocol, key="another") as (model, _):
        error = await failure_of(model)
    assert (error.type, error.retryable) == ("auth", False)
    assert "[hidden]" in error.message
    assert "apiKey" in error.message
    assert KEY not in "".join([*traceback.format_exception(error), repr(model), caplog.text])


async def test_a_key_in_the_url_is_hidden_too():
    async with (
        open_fake_provider(Http(400, "Bad key a-long-secret")) as fake,
        model_at(f"{fake.url}?key=a-long-secret") as model,
    ):
        assert "secret" not in (await failure_of(model)).message


@each_sdk
async def test_nothing_is_taken_from_the_daemons_own_environment(protocol, monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "CUSTOM_HEADERS"):
        for maker in ("ANTHROPIC", "OPENAI"):
            monkeypatch.setenv(f"{maker}_{name}", "x-private: private")
    async with open_model(protocol) as (model, fake):
        await generate(model, request(headers={"x-ours": "yes"}))
    assert "private" not in repr(fake.requests[0].headers)
    assert fake.requests[0].headers["x-ours"] == "yes"


@each_sdk
async def test_a_redirect_is_not_followed(protocol):
    async with open_fake_provider() as other:
        moved = Http(307, headers={"location": f"{other.url}/messages"})
        async with open_model(protocol, moved) as (model, _):
            assert "api.url" in (await failure_of(model)).message
    assert other.connections == 0


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (page("<html>Sign in</html>", "text/html"), "invalid_request", "text/html, not an event"),
        (page('{"error": {"code": 401}}', "application/json"), "auth", "Check"),
        (page("Bad gateway", status=502), "unavailable", "Bad gateway (HTTP 502)"),
        (page(b"not gzip", SSE, content_encoding="gzip"), "unavailable", "ended before"),
        (page(b"not gzip", status=500, content_encoding="gzip"), "unavailable", "chat: "),
        (b"SSH-2.0-OpenSSH\r\n", "unavailable", "not HTTP"),
        (b"HTTP/1.1 200 OK\r\nx: " + b"a" * 400_000, "unavailable", "no answer"),
        (b"", "unavailable", "no answer"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_an_answer_that_is_no_stream_is_explained(answer, kind, words):
    async with open_website({"/chat/completions": answer}) as site, model_at(site.url) as model:
        error = await failure_of(model)
    assert error.type == kind
    assert words in error.message


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(page(CHAT_REPLY, "text/plain"), id="wrong content type"),
        pytest.param(page(gzip.compress(CHAT_REPLY), SSE, content_encoding="gzip"), id="gzip"),
        pytest.param(b"HTTP/1.1 103 Hints\r\n\r\n" + page(CHAT_REPLY, SSE), id="early hints"),
    ],
)
async def test_an_unusual_stream_is_still_read(answer):
    async with open_website({"/chat/completions": answer}) as site, model_at(site.url) as model:
        assert (await generate(model, request())).text == "Hi"


async def test_a_server_that_is_not_running_is_named():
    url = refusing_url()
    async with model_at(url) as model:
        error = await failure_of(model)
    assert error.retryable
    assert url.removeprefix("http://") in error.message
    assert "server is running" in error.message


@pytest.mark.parametrize(
    ("trusted", "name", "accepted"),
    [(True, "127.0.0.1", True), (False, "127.0.0.1", False), (True, "other.test", False)],
)
async def test_tls_checks_the_authority_and_the_name(trusted, name, accepted, certify, nursery):
    context = certify(name, trusted)
    fake = FakeProvider([])
    serve = functools.partial(trio.serve_ssl_over_tcp, host="127.0.0.1", https_compatible=True)
    (listener,) = await nursery.start(serve, fake.serve, 0, context)
    port = listener.transport_listener.socket.getsockname()[1]
    async with model_at(f"https://127.0.0.1:{port}/v1") as model:
        if accepted:
            assert [(await generate(model, request())).text for _ in range(2)] == ["ok", "ok"]
        else:
            error = await failure_of(model)
            assert "SSL_CERT_FILE" in error.message
            assert not error.retryable
    assert (fake.connections, len(fake.requests)) == (1, 2 if accepted else 0)


async def test_a_proxy_carries_requests_to_other_machines_but_not_to_this_one(
    certify, nursery, monkeypatch
):
    far, context, tunnels = FakeProvider(["Far"]), certify("models.test"), []

    async def proxy(stream):
        tunnels.append((await stream.receive_some()).split()[:2])
        await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
        await far.serve(trio.SSLStream(stream, context, server_side=True, https_compatible=True))

    (listener,) = await nursery.start(functools.partial(trio.serve_tcp, proxy, 0, host="127.0.0.1"))
    for scheme in ("http", "https"):
        monkeypatch.setenv(f"{scheme}_proxy", f"127.0.0.1:{listener.socket.getsockname()[1]}")
    monkeypatch.setenv("no_proxy", "other.test")
    async with model_at("https://models.test/v1") as model:
        assert (await generate(model, request())).text == "Far"
    async with open_model("chat", "Near") as (model, _):
        assert (await generate(model, request())).text == "Near"
    assert tunnels == [[b"CONNECT", b"models.test:443"]]


async def test_a_proxy_that_cannot_be_used_is_named_and_not_gone_around(monkeypatch):
    monkeypatch.setenv("https_proxy", refusing_url().replace("http", "gopher"))
    monkeypatch.setenv("no_proxy", "other.test")
    async with model_at("https://models.test/v1") as model:
        assert "HTTPS_PROXY must name" in (await failure_of(model)).message
