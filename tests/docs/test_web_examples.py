"""The examples for curl, Node and a browser, against a real daemon."""

import contextlib
import functools
import http.server
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import httpx
import pytest
import trio
from trio_websocket import open_websocket_url

from greenroom.actors.daemon import open_daemon
from greenroom.actors.providers.scripted import Use
from greenroom.protocol import events as e

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
HTTP_PAGE = (EXAMPLES.parent / "http.md").read_text(encoding="utf-8")
NODE = shutil.which("node")
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
CHROMIUM_FLAGS = (
    *("--headless", "--disable-gpu", "--no-first-run", "--remote-debugging-port=0"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),  # As root it will not start otherwise.
)
KEEP_THE_SOCKET = """
WebSocket = class extends WebSocket { constructor(...given) { window.latest = super(...given) } }
"""


@pytest.fixture
def origin(home):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=EXAMPLES)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        origin = f"http://127.0.0.1:{server.server_port}"
        home.config_file.write_text(json.dumps({"daemon": {"origins": [origin]}}))
        yield origin
        server.shutdown()


@pytest.fixture
async def daemon(home, model, origin):
    async with open_daemon(home, port=0, http_port=0, models=model) as daemon:
        yield daemon


@pytest.mark.skipif(not all(map(shutil.which, ("curl", "jq"))), reason="It needs curl and jq")
async def test_the_curl_session_prints_an_answer(daemon, home, project, model):
    model.script.append("It is empty.")
    [script] = re.findall(r"```sh\n(.+?)```", HTTP_PAGE, re.DOTALL)
    env = {"PATH": os.environ["PATH"], "SERVER": str(home.server_file)}
    done = await trio.run_process(["bash", "-c", script], cwd=project, env=env, capture_stdout=True)
    assert done.stdout == b"completed\nIt is empty.\n"


@pytest.mark.skipif(not NODE, reason="Node.js is not installed")
async def test_the_node_client_prints_an_answer(daemon, home, project, model):
    node = [NODE, "--experimental-websocket"]
    probe = await trio.run_process([*node, "-e", "WebSocket"], check=False, capture_stderr=True)
    if probe.returncode:
        pytest.skip("This Node.js has no WebSocket")
    model.script += [Use("bash", {"command": "touch made"}), ["Hello, ", "\x1bworld."]]
    command = [*node, EXAMPLES / "ask.mjs", home.server_file, "Hi"]
    done = await trio.run_process(command, cwd=project, capture_stdout=True)
    assert done.stdout == b"Hello, world.\n"
    assert not (project / "made").exists()


class Page:
    """A tab, driven through the DevTools protocol."""

    def __init__(self, socket):
        self.socket, self.ids = socket, itertools.count(1)

    async def run(self, script):
        params = {"expression": script, "awaitPromise": True, "returnByValue": True}
        request = {"id": next(self.ids), "method": "Runtime.evaluate", "params": params}
        await self.socket.send_message(json.dumps(request))
        answer = json.loads(await self.socket.get_message()).get("result", {"result": {}})
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    async def until(self, condition):
        with trio.fail_after(30):
            while not await self.run(condition):  # noqa: ASYNC110 (another process)
                await trio.sleep(0.02)

    async def shows(self, text):
        await self.until(f"document.body.innerText.includes({json.dumps(text)})")

    async def press(self, label, **fields):
        for name, value in fields.items():
            await self.run(f"document.querySelector('[name={name}]').value = {json.dumps(value)}")
        buttons = "[...document.querySelectorAll('button')]"
        await self.run(f"{buttons}.find((button) => button.textContent === '{label}').click()")


@contextlib.asynccontextmanager
async def open_page(url, profile):
    command = [CHROMIUM, *CHROMIUM_FLAGS, f"--user-data-dir={profile}", url]
    browser = await trio.lowlevel.open_process(
        command, stderr=subprocess.DEVNULL, start_new_session=True
    )
    try:
        port_file, tabs = profile / "DevToolsActivePort", []
        async with httpx.AsyncClient(trust_env=False, timeout=30) as devtools:
            while not tabs:
                await trio.sleep(0.05)
                assert browser.poll() is None, "Chromium did not start"
                if lines := port_file.exists() and port_file.read_text().split():
                    targets = (await devtools.get(f"http://127.0.0.1:{lines[0]}/json")).json()
                    tabs = [target for target in targets if target["url"] == url]
        async with open_websocket_url(tabs[0]["webSocketDebuggerUrl"]) as socket:
            page = Page(socket)
            await page.until("!!document.querySelector('#connect')?.onsubmit")
            yield page
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(browser.pid, signal.SIGKILL)
        await browser.wait()


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
async def test_the_page_follows_and_steers_a_session(
    daemon, session, model, origin, project, tmp_path
):
    gate, info = trio.Event(), daemon.info
    model.script += [
        "<b>Earlier</b>",
        ["Half", gate, " done."],
        Use("bash", {"command": "touch made"}),
    ]
    model.script.append(["Endless", trio.Event()])
    await session.run("first")
    await session.send("second")

    async with open_page(f"{origin}/follow.html", tmp_path / "profile") as page:
        await page.run(KEEP_THE_SOCKET)
        await page.press("Follow", url=info.url, token=info.token)
        await page.shows("Half")
        await page.run("latest.close()")
        await page.press("Steer", text="third")
        await page.shows("third")
        assert await page.run("document.body.innerText.split('Half').length") == 2
        gate.set()
        await page.shows("Allow bash: touch made?")
        await page.press("once")
        await page.shows("Endless")
        await page.press("Interrupt")
        await page.shows("idle")
        rows = await page.run("[...document.querySelectorAll('main p')].map((p) => p.textContent)")

        options = {"headers": {"authorization": f"Bearer {info.token}"}}
        health = f"fetch('{info.http_url}/api/health', {json.dumps(options)})"
        assert await page.run(f"{health}.then((response) => response.status)") == 200

    assert rows == [
        *("first", "<b>Earlier</b>", "second", "Half done.", "third"),
        *('bash {"command":"touch made"}', "Endless"),
    ]
    assert (project / "made").exists()
    assert (await session.logged(e.RunEnded))[-1].reason == "interrupted"
