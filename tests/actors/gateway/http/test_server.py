import contextlib
import json
from urllib.parse import urlsplit

import httpx
import pytest
import trio
import trio.testing

from greenroom.actors.daemon import open_daemon
from greenroom.actors.providers.scripted import Use
from support import described

PAGE = "http://localhost:8000"
LIMIT = 1 << 20


@pytest.fixture
def settings(home):
    config = {"daemon": {"origins": [PAGE]}, "limits": {"frame_bytes": LIMIT}}
    home.config_file.write_text(json.dumps(config))


@pytest.fixture
async def daemon(home, model, settings):
    async with open_daemon(home, port=0, http_port=0, models=model) as daemon:
        yield daemon


@pytest.fixture
async def http(daemon):
    async with open_http(daemon) as http:
        yield http


@pytest.fixture
async def url(http, project):
    """The path of a new session."""
    return await create(http, project)


def open_http(daemon):
    headers = {"authorization": f"Bearer {daemon.info.token}"}
    # Loading the certificates would take longer than most of these tests.
    options = {"timeout": 30, "verify": False, "trust_env": False}
    return httpx.AsyncClient(base_url=daemon.info.http_url, headers=headers, **options)


async def create(http, project):
    response = await http.post("/api/session", json={"location": {"directory": str(project)}})
    return f"/api/session/{response.json()['data']['id']}"


async def run(http, url, text="go"):
    await http.post(f"{url}/prompt", json={"prompt": {"text": text}})
    return (await http.post(f"{url}/wait")).json()["data"]


@contextlib.asynccontextmanager
async def following(http, path, **options):
    async with (
        http.stream("GET", path, **options) as response,
        contextlib.aclosing(response.aiter_lines()) as lines,
    ):
        assert response.headers["content-type"] == "text/event-stream"
        yield lines


async def read_through(lines, kind):
    events = []
    while not events or events[-1]["type"] != kind:
        if (line := await anext(lines)).startswith("data: "):
            events.append(json.loads(line[6:]))
    return events


async def dial(daemon, *requests):
    """Send raw requests, each with the token after its first line."""
    address = urlsplit(daemon.info.http_url)
    stream = await trio.open_tcp_stream(address.hostname, address.port)
    added = f" HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {daemon.info.token}\r\n"
    await stream.send_all("".join(text.replace("\r\n", added, 1) for text in requests).encode())
    return stream


async def read_all(stream):
    async with stream:
        return b"".join([chunk async for chunk in stream])


def connections(daemon):
    def beneath(task):
        for nursery in task.child_nurseries:
            for child in nursery.child_tasks:
                yield child
                yield from beneath(child)

    return {task for task in beneath(daemon.kernel.task) if task.name.startswith("connection")}


async def test_a_prompt_is_admitted_answered_and_paged(http, url, model):
    model.script.append("Hello.")
    assert await run(http, url, "Hi") == {"reason": "completed"}
    page = (await http.get(f"{url}/message", params={"order": "asc", "limit": 1})).json()
    described.check_result("session.messages", page)
    assert [message["text"] for message in page["data"]] == ["Hi"]
    rest = (await http.get(f"{url}/message", params={"cursor": page["cursor"]["next"]})).json()
    assert rest["data"][0]["content"][0]["text"] == "Hello."


async def test_no_result_is_a_204(http, url):
    response = await http.post(f"{url}/interrupt")
    assert (response.status_code, response.content) == (204, b"")


async def test_an_error_has_its_status_and_tag_and_keeps_the_connection(http, url, daemon):
    before = connections(daemon)
    answers = [
        await http.get("/api/session/ses_none"),
        await http.get("/api/session/ses_none/event"),
        await http.post(f"{url}/prompt", json={}),
        await http.post(f"{url}/prompt", content=b"{"),
        await http.get("/"),
    ]
    assert [(answer.status_code, answer.json()["_tag"]) for answer in answers] == [
        (404, "SessionNotFoundError"),
        (404, "SessionNotFoundError"),
        (400, "InvalidRequestError"),
        (400, "ParseError"),
        (404, "MethodNotFoundError"),
    ]
    assert (await http.head("/api/health")).status_code == 404
    assert connections(daemon) == before


async def test_a_file_is_sent_as_its_bytes_and_cannot_run_as_a_page(http, project):
    (project / "a b.html").write_bytes(b"<p>\xff")
    response = await http.get("/api/fs/read/a b.html", params={"location[directory]": str(project)})
    assert (response.content, response.headers["content-type"]) == (b"<p>\xff", "text/html")
    assert response.headers["content-security-policy"] == "sandbox"


async def test_the_token_is_also_a_basic_password(http, daemon):
    assert (await http.get("/api/health", auth=("opencode", daemon.info.token))).is_success


@pytest.mark.parametrize(
    "given", ["", "Bearer wrong", "Basic b3BlbmNvZGU6eA==", "Basic /w==", "Basic a"]
)
async def test_without_the_token_nothing_is_done(http, given):
    response = await http.post("/api/session", json={}, headers={"authorization": given})
    assert (response.status_code, response.json()["_tag"]) == (401, "UnauthorizedError")
    assert response.headers["www-authenticate"].startswith("Bearer")
    assert (await http.get("/api/session")).json()["data"] == []


async def test_only_a_listed_origin_gets_in(http):
    stranger = await http.get("/api/health", headers={"origin": "http://localhost:8001"})
    assert stranger.status_code == 403
    assert "access-control-allow-origin" not in stranger.headers
    listed = await http.get("/api/health", headers={"origin": PAGE})
    assert (listed.status_code, listed.headers["access-control-allow-origin"]) == (200, PAGE)


async def test_only_the_preflight_of_a_listed_origin_needs_no_token(http):
    del http.headers["authorization"]
    answers = [
        await http.options("/api/session", headers={"origin": PAGE}),
        await http.options("/api/session", headers={"origin": "http://localhost:8001"}),
        await http.get("/api/session", headers={"origin": PAGE}),
    ]
    assert [answer.status_code for answer in answers] == [204, 401, 401]
    assert "authorization" in answers[0].headers["access-control-allow-headers"]


@pytest.mark.parametrize("chunked", [False, True])
async def test_a_body_past_the_limit_is_refused_by_name(http, url, chunked):
    async def chunks():
        for _ in range(8):
            yield b" " * LIMIT

    response = await http.post(f"{url}/prompt", content=chunks() if chunked else b" " * 8 * LIMIT)
    assert response.status_code == 400
    assert "limits.frame_bytes" in response.json()["message"]


async def test_a_client_that_asks_before_it_uploads_is_told_to_go_on(daemon, url):
    head = "expect: 100-continue\r\ncontent-length: 13\r\nconnection: close\r\n\r\n"
    stream = await dial(daemon, f"POST {url}/rename\r\n{head}")
    assert (await stream.receive_some()).startswith(b"HTTP/1.1 100")
    await stream.send_all(b'{"title":"a"}')
    assert (await read_all(stream)).startswith(b"HTTP/1.1 204")


async def test_requests_sent_together_are_answered_in_turn(daemon, url):
    last = "GET /api/health\r\nconnection: close\r\n\r\n"
    answers = await read_all(await dial(daemon, f"POST {url}/wait\r\n\r\n", last))
    assert answers.index(b'{"data":{}}') < answers.index(b'"healthy"')


@pytest.mark.parametrize(
    "junk", ["hello\r\n\r\n", "POST /api/session\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n"]
)
async def test_what_is_not_http_gets_a_400(daemon, junk, caplog):
    answer = await read_all(await dial(daemon, junk))
    assert answer.startswith(b"HTTP/1.1 400")
    assert "crashed" not in caplog.text


async def test_a_silent_stranger_is_dropped(daemon, monkeypatch):
    monkeypatch.setattr("greenroom.actors.gateway.http.server.HANDSHAKE_TIMEOUT_S", 0.01)
    assert await read_all(await dial(daemon)) == b""


async def test_a_connection_past_the_limit_is_told_to_try_again(home, model, monkeypatch):
    monkeypatch.setattr("greenroom.actors.gateway.http.server.CONNECTIONS_MAX", 1)
    async with (
        open_daemon(home, port=0, http_port=0, models=model) as daemon,
        open_http(daemon) as http,
        following(http, "/api/event"),
    ):
        assert (await http.get("/api/health")).json()["_tag"] == "ServiceUnavailableError"


async def test_the_stream_of_all_sessions_has_deltas_and_locations(http, url, model, project):
    model.script += [Use("glob", {"pattern": "*"}), "Done."]
    async with following(http, "/api/event") as lines:
        assert len(await read_through(lines, "server.connected")) == 1
        await run(http, url)
        events = await read_through(lines, "session.next.run.ended")
    for event in events:
        described.check_event(event)
    assert "session.next.text.delta" in [event["type"] for event in events]
    assert {event["location"]["directory"] for event in events} == {str(project)}


async def test_a_client_that_reconnects_goes_on_from_its_last_event(http, url):
    await run(http, url)
    async with following(http, f"{url}/event?after=1") as lines:
        assert json.loads((await anext(lines))[6:])["durable"]["seq"] == 2
        assert await anext(lines) == "id: 2"
    async with following(http, f"{url}/event?after=1", headers={"last-event-id": "2"}) as lines:
        events = await read_through(lines, "session.next.run.ended")
    assert [event["durable"]["seq"] for event in events] == [*range(3, len(events) + 3)]


async def test_a_quiet_stream_has_a_heartbeat(http, url, monkeypatch):
    monkeypatch.setattr("greenroom.actors.gateway.http.sse.HEARTBEAT_S", 0.01)
    async with following(http, f"{url}/event") as lines:
        assert await anext(lines) == ": heartbeat"


async def test_a_stream_that_ends_says_why(http, url):
    async with following(http, f"{url}/event") as lines:
        await http.delete(url)
        [last] = await read_through(lines, "subscription.ended")
        assert [line async for line in lines] == [""]
    assert last["data"]["error"]["_tag"] == "SessionNotFoundError"


@pytest.mark.parametrize("line", ["GET {}/event", "POST {}/wait"])
async def test_a_client_that_hangs_up_leaves_no_task_and_the_run_goes_on(
    http, url, daemon, model, line
):
    model.script.append([gate := trio.Event(), "Done."])
    await http.post(f"{url}/prompt", json={"prompt": {"text": "go"}})
    before = connections(daemon)
    async with await dial(daemon, line.format(url) + "\r\n\r\n"):
        while connections(daemon) == before:
            await trio.testing.wait_all_tasks_blocked()
    with trio.fail_after(10):
        while connections(daemon) != before:
            await trio.testing.wait_all_tasks_blocked()
    gate.set()
    assert (await http.post(f"{url}/wait")).json()["data"] == {"reason": "completed"}


async def test_a_reader_that_stalls_holds_up_neither_others_nor_the_stop(home, model, project):
    async with open_daemon(home, port=0, http_port=0, models=model) as daemon:
        async with open_http(daemon) as http:
            url = await create(http, project)
            stalled = await dial(daemon, "GET /api/event\r\n\r\n")
            await stalled.receive_some()
            model.script.append("word " * 2_000_000)  # More than the sockets' buffers hold.
            assert await run(http, url) == {"reason": "completed"}
        assert connections(daemon)
    assert b"session.next.run.ended" not in await read_all(stalled)
