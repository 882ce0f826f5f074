"""The daemons that greenroom is compared with, each set up to be as fast as it can."""

import base64
import itertools
import json
import os
import socket
from time import perf_counter as now

import trio

from greenroom.actors.providers.scripted import Use
from support.fake_rules import sse

from .daemons import MODULE, NEW_LINE, OLD_LINE, ROUTES, WINDOW_TOKENS, Daemon, Greenroom, file_name
from .links import HttpLink, Refused, SocketLink


def _unused_port():
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        return placeholder.getsockname()[1]


class Opencode(Greenroom):
    """opencode 2, over HTTP. It serves no past events, so its history is read as messages."""

    routes = ROUTES | {
        "health.get": "GET /api/info",
        "session.export": "GET /api/experimental/session/{sessionID}/export",
    }

    def configure(self):
        provider = {
            "package": "aisdk:@ai-sdk/openai-compatible",
            "settings": {"baseURL": self.model.url, "apiKey": "none"},
            "models": {"model": {"limit": {"context": WINDOW_TOKENS, "output": 8000}}},
        }
        folder = self.home / ".config" / "opencode"
        folder.mkdir(parents=True, exist_ok=True)
        config = {"model": "bench/model", "providers": {"bench": provider}}
        (folder / "opencode.json").write_text(json.dumps(config))
        self.env["OPENCODE_PASSWORD"], self.port = os.urandom(16).hex(), _unused_port()
        self.env["OPENCODE_DISABLE_MODELS_FETCH"] = self.env["OPENCODE_DISABLE_AUTOUPDATE"] = "1"
        return [self.program, "serve", "--port", str(self.port)]

    async def open_link(self, over_http, nursery):
        login = base64.b64encode(f"opencode:{self.env['OPENCODE_PASSWORD']}".encode()).decode()
        url = f"http://127.0.0.1:{self.port}"
        link = HttpLink(nursery, url, {"authorization": f"Basic {login}"}, self.routes)
        try:
            with trio.fail_after(0.25):  # It listens a little before it answers.
                await link.call("health.get")
        except (Refused, trio.TooSlowError):
            raise ConnectionError from None
        return link

    def note(self, event):
        kind = event["type"].removeprefix("session.")
        super().note(event | {"type": kind})
        if kind == "step.failed" or (kind == "step.ended" and event["data"]["finish"] == "stop"):
            self.tally.end_run()

    async def create(self):
        # Providers load after a folder's first request. A title spares the request for one.
        while not await self._has_model():  # noqa: ASYNC110
            await trio.sleep(0.005)
        model = {"providerID": "bench", "id": "model"}
        given = {"location": self.location, "model": model, "title": "Bench"}
        return (await self.link.call("session.create", **given))["data"]["id"]

    async def _has_model(self):
        try:
            models = await self.link.call("model.list", location=self.location)
        except Refused:
            return False
        return any(model["providerID"] == "bench" for model in models["data"])

    async def prompt(self, session, text, **options):
        await self.link.call("session.prompt", sessionID=session, text=text, **options)

    async def settle(self, session):
        while session in (await self.link.call("session.active"))["data"]:  # noqa: ASYNC110
            await trio.sleep(0.005)

    async def page(self, session):
        count, where = 0, {"order": "asc"}
        while where:
            page = await self.link.call("session.messages", sessionID=session, limit=100, **where)
            count += len(page["data"])
            where = len(page["data"]) == 100 and {"cursor": page["cursor"]["next"]}
        return count

    async def replay(self, session, count):
        exported = await self.link.call("session.export", sessionID=session)
        assert len(exported["data"]["messages"]) == count

    def shell(self, command):
        return Use("shell", {"command": command})


class Codex(Daemon):
    """Codex's app-server, with its sandbox and extras off. It takes no snapshots.

    It has no tool to read a file, so a plan that holds a file's text stands in for one.
    """

    protocol = "responses"
    has_history = has_inbox = has_file_tools = False
    extras = (
        *("api_key_model_discovery", "apps", "daemon_updates", "goals"),
        *("hooks", "plugins", "remote_plugin", "shell_snapshot"),
    )

    def configure(self):
        settings = {
            "model": "gpt-5.5",  # Its other models call tools through a script.
            "model_provider": "bench",
            "model_providers.bench.name": "bench",
            "model_providers.bench.base_url": self.model.url,
            "model_providers.bench.wire_api": "responses",
            "sandbox_mode": "danger-full-access",
            "approval_policy": "never",
            "web_search": "disabled",
            "tools.update_plan.enabled": True,
            "allow_login_shell": False,
            "check_for_update_on_startup": False,
        }
        for part in ("agents", "analytics", "feedback", "skills.bundled"):
            settings[f"{part}.enabled"] = False
        settings |= {f"features.{extra}": False for extra in self.extras}
        for name in (".codex", ".agents"):  # For want of these it would watch all of its home.
            (self.home / name / "skills").mkdir(parents=True, exist_ok=True)
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        (self.home / ".codex" / "config.toml").write_text("".join(lines))
        self.env["SSL_CERT_FILE"] = os.devnull  # Else each request loads the system's certificates.
        self.url, self._patches = f"ws://127.0.0.1:{_unused_port()}", itertools.count()
        return [self.program, "app-server", "--listen", self.url]

    async def connect(self):
        self.link = await SocketLink.open(self.connections, self.url, {}, self.note)
        await self.link.call("initialize", clientInfo={"name": "bench", "version": "1"})
        self.ready_at = now()
        await self.link.send(method="initialized")

    def note(self, method, params):
        match method, params:
            case "item/agentMessage/delta", {"delta": text}:
                self.tally.add_text(text)
            case "turn/plan/updated", _:
                self.tally.calls += 1
            case "item/completed", {"item": {"type": "commandExecution" | "fileChange"} as item}:
                self.tally.calls += item["status"] == "completed"
            case "turn/completed", {"turn": turn}:
                if turn["status"] != "completed":
                    self.tally.failures.append(turn)
                self.tally.end_run()

    async def create(self):
        return (await self.link.call("thread/start", cwd=str(self.project)))["thread"]["id"]

    async def prompt(self, session, text):
        content = [{"type": "text", "text": text}]
        self._turn = (await self.link.call("turn/start", threadId=session, input=content))["turn"]

    async def interrupt(self, session):
        await self.link.call("turn/interrupt", threadId=session, turnId=self._turn["id"])

    async def settle(self, session):
        await trio.sleep(0.01)  # It has no way to ask.

    def read(self, number):
        return Use("update_plan", {"plan": [{"step": MODULE, "status": "pending"}]})

    def edit(self, number):
        change = f"*** Update File: {file_name(number)}\n@@\n-{OLD_LINE}\n+{NEW_LINE}"
        call = {"type": "custom_tool_call", "name": "apply_patch"}
        call["call_id"] = f"patch_{next(self._patches)}"
        call["input"] = f"*** Begin Patch\n{change}\n*** End Patch"
        return sse({"type": "response.output_item.done", "item": call})

    def shell(self, command):
        return Use("exec_command", {"cmd": command})
