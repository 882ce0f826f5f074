"""A daemon under test: its process, its folders, its model, and a count of what it reports."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter as now

import attrs
import psutil
import trio

from greenroom.actors.providers.scripted import Use
from greenroom.protocol.home import Home
from greenroom.protocol.operations import OPERATIONS
from support.fake_provider import PACKAGES

from .links import HttpLink, SocketLink
from .model import Model

PROGRAM = str(Path(sys.executable).with_name("greenroom"))
WINDOW_TOKENS = 50_000_000  # Nothing is compacted.
ROUTES = {name: operation.route for name, operation in OPERATIONS.items()}
MODULE = "".join(f"def rule_{n}(order):\n    return order.total * {n}\n" for n in range(36))
ANSWER = "Each line was rounded, and then the sum again. Now only the sum is. " * 4
OLD_LINE, NEW_LINE = "    return order.total * 17", "    return order.net * 17"


def file_name(number):
    return f"src/part{number % 97}/module{number}.py"


@attrs.define
class Tally:
    """What the daemon's events have shown since some work began."""

    runs_left: int
    began_at: float = attrs.Factory(now)
    first_text_at: float = 0
    ended_at: float = 0
    characters: int = 0
    calls: int = 0
    failures: list = attrs.Factory(list)
    has_text: trio.Event = attrs.Factory(trio.Event)
    ended: trio.Event = attrs.Factory(trio.Event)

    def add_text(self, text):
        self.characters += len(text)
        self.first_text_at = self.first_text_at or now()
        self.has_text.set()

    def end_run(self):
        self.runs_left -= 1
        if not self.runs_left:
            self.ended_at = now()
            self.ended.set()

    async def require(self, replies):
        """Wait for the end, and fail unless every call succeeded and all the text arrived."""
        await self.ended.wait()
        assert not self.failures, self.failures[:3]
        wanted = sum(reply.calls for reply in replies), sum(reply.characters for reply in replies)
        assert (self.calls, self.characters) == wanted, (self.calls, self.characters, wanted)


class Daemon:
    """A subclass can `connect`, `create`, `prompt` and `interrupt`.

    Its `configure` writes the daemon's settings, and returns the command that starts it.
    """

    protocol = "chat"
    has_history = has_inbox = has_file_tools = True

    def __init__(self, program):
        self.program, self.tally = program, Tally(0)

    @contextlib.asynccontextmanager
    async def running(self):
        with tempfile.TemporaryDirectory(prefix="greenroom-bench-") as scratch:
            self.root = Path(scratch).resolve()  # noqa: ASYNC240
            self.home, self.model = self.root / "home", Model(self.protocol)
            self.home.mkdir()
            path = f"{os.environ['PATH']}:{Path(PROGRAM).parent}"  # opencode would download `rg`.
            self.env = {"PATH": path, "HOME": str(self.home), "LANG": "C.UTF-8"}
            async with trio.open_nursery() as self.nursery:
                await self.model.listen(self.nursery)
                await self.start()
                yield self
                self.nursery.cancel_scope.cancel()

    async def start(self):
        await self.nursery.start(self._live)

    async def kill(self):
        self.connections.cancel_scope.cancel()
        await self._gone.wait()

    async def _live(self, task_status):
        command, self._gone = self.configure(), trio.Event()
        with (self.root / "output").open("ab") as output:
            self.spawned_at = now()
            self.process = await trio.lowlevel.open_process(
                command,
                cwd=self.home,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            async with trio.open_nursery() as self.connections:
                await self._until_connected()
                task_status.started()
                await trio.sleep_forever()
        finally:
            self.process.kill()
            with trio.CancelScope(shield=True):  # Its folder is about to be deleted or used again.
                await self.process.wait()
            self._gone.set()

    async def _until_connected(self):
        while self.process.poll() is None:
            with contextlib.suppress(OSError):
                return await self.connect()
            await trio.sleep(0.002)
        raise ChildProcessError((self.root / "output").read_text()[-2000:])

    def write_project(self, files, git=False):
        """Work in a new folder from now on."""
        self.project = Path(tempfile.mkdtemp(dir=self.root))
        for number in range(files):
            path = self.project / file_name(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"NUMBER = {number}\n{MODULE}")
        settings = ["-c", "user.name=bench", "-c", "user.email=", "-c", "gc.auto=0"]
        for action in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]) if git else ():
            subprocess.run(["git", *settings, *action], cwd=self.project, env=self.env, check=True)

    async def enter_project(self, files, git=False):
        """Write a project, and work in it until nothing more happens for the first time."""
        self.write_project(files, git)
        for _ in range(3):
            await self.turn(await self.create(), [self.read(0)], [self.shell("true")], ["Done."])

    async def turn(self, session, *steps, text="Go on."):
        """Send a prompt, give the model's replies to it, and return the checked tally."""
        replies = [self.model.reply(*parts) for parts in steps]
        return await self.play(session, replies, text)

    async def play(self, session, replies, text="Go on.", runs=1):
        self.model.script += replies
        self.tally = tally = Tally(runs)
        await self.prompt(session, text)
        await tally.require(replies)
        await self.settle(session)
        return tally

    async def settle(self, session):
        """Wait until a session whose run was reported as ended takes the next prompt afresh."""

    def memory_mb(self):
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    async def peak_memory_mb(self, until):
        peak = self.memory_mb()
        while not until.is_set():
            await trio.sleep(0.02)
            peak = max(peak, self.memory_mb())
        return peak

    def read(self, number):
        return Use("read", {"path": file_name(number)})

    def edit(self, number):
        change = {"oldString": OLD_LINE, "newString": NEW_LINE}
        return Use("edit", {"path": file_name(number), **change})

    def shell(self, command):
        return Use("bash", {"command": command})

    def grep(self, number):
        return Use("grep", {"pattern": f"^NUMBER = {number}$"})


class Greenroom(Daemon):
    """Default settings, apart from rules that allow everything."""

    def __init__(self, program=PROGRAM, over_http=False, protocol="chat"):
        super().__init__(program)
        self.over_http, self.protocol = over_http, protocol

    def configure(self):
        api = {"package": PACKAGES[self.protocol], "url": self.model.url}
        provider = {
            "api": api | {"settings": {"apiKey": "none"}},
            "models": {"model": {"limit": {"context": WINDOW_TOKENS, "output": 8000}}},
        }
        config = {"model": "bench/model", "providers": {"bench": provider}}
        config["permissions"] = [{"action": "*", "resource": "*", "effect": "allow"}]
        self.env["GREENROOM_HOME"], self.paths = str(self.home), Home.at(self.home)
        self.paths.config_file.write_text(json.dumps(config))
        self.paths.server_file.unlink(missing_ok=True)
        return [self.program, "serve", "--port", "0", *["--http-port", "0"] * self.over_http]

    async def open_link(self, over_http, nursery):
        server = json.loads(self.paths.server_file.read_text())
        headers = {"authorization": f"Bearer {server['token']}"}
        if over_http:
            return HttpLink(nursery, server["httpUrl"], headers, ROUTES)
        return await SocketLink.open(nursery, server["url"], headers)

    async def connect(self):
        self.link = await self.open_link(self.over_http, self.connections)
        await self.link.call("health.get")
        self.ready_at, greeted = now(), trio.Event()
        await self.link.follow(
            "event.subscribe", lambda event: self.note(event) if greeted.is_set() else greeted.set()
        )
        await greeted.wait()

    def note(self, event):
        match event["type"].removeprefix("session.next."):
            case "text.delta":
                self.tally.add_text(event["data"]["delta"])
            case "tool.success":
                self.tally.calls += 1
            case "tool.failed" | "step.failed":
                self.tally.failures.append(event)
            case "run.ended":
                self.tally.end_run()

    @property
    def location(self):
        return {"directory": str(self.project)}

    async def create(self):
        return (await self.link.call("session.create", location=self.location))["data"]["id"]

    async def prompt(self, session, text, **options):
        sent = {"sessionID": session, "prompt": {"text": text}, **options}
        return (await self.link.call("session.prompt", **sent))["data"]

    async def interrupt(self, session):
        await self.link.call("session.interrupt", sessionID=session)

    async def admit_many(self, session, count, delivery):
        admit = partial(self.prompt, session, "One more thing.", delivery=delivery, resume=False)
        await _many_times(count, admit)

    async def fork_many(self, session, count):
        await _many_times(count, partial(self.link.call, "session.fork", sessionID=session))

    async def converse(self, session, turns):
        """Add so many prompts and answers to a session's history."""
        await self.admit_many(session, turns - 1, "queue")
        await self.play(session, [self.model.reply(ANSWER) for _ in range(turns)])

    async def page(self, session):
        """Return the number of records in a session's history."""
        count, page = 0, {"hasMore": True}
        while page["hasMore"]:
            page = await self.link.call(
                "session.history", sessionID=session, after=count, limit=100
            )
            count += len(page["data"])
        return count

    async def replay(self, session, count):
        caught_up = trio.Event()

        def see(event):
            if event.get("durable", {}).get("seq") == count:
                caught_up.set()

        await self.link.follow("session.events", see, sessionID=session)
        await caught_up.wait()

    async def run_command(self, *arguments):
        """Return what the command line printed."""
        command, folder = [self.program, *arguments], self.project
        options = {"capture_stdout": True, "capture_stderr": True}
        return (await trio.run_process(command, cwd=folder, env=self.env, **options)).stdout


async def _many_times(count, call, at_once=100):
    for done in range(0, count, at_once):
        async with trio.open_nursery() as nursery:
            for _ in range(min(at_once, count - done)):
                nursery.start_soon(call)
