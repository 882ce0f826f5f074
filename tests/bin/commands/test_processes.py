"""What takes real processes: terminals, signals, pipes, and starting the daemon."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import trio

import greenroom
from greenroom import Use
from greenroom import events as e
from greenroom import operations as ops
from greenroom import params as p
from support.fake_provider import open_fake_provider

COMMAND = (sys.executable, "-m", "greenroom.bin.main")


class Terminal:
    def __init__(self, stream, process):
        self._stream, self.process, self.screen = stream, process, ""

    async def expect(self, text):
        with trio.fail_after(60):
            seen = len(self.screen)
            while text not in self.screen[seen:]:
                self.screen += (await self._stream.receive_some()).decode(errors="replace")

    async def answer(self, prompt, line):
        await self.expect(prompt)
        await self._stream.send_all(f"{line}\n".encode())


@contextlib.asynccontextmanager
async def on_a_terminal(*arguments, **redirects):
    ours, theirs = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs) | redirects
    process = await trio.lowlevel.open_process([*COMMAND, *arguments], **streams)
    try:
        async with trio.lowlevel.FdStream(ours) as stream:
            yield Terminal(stream, process)
    finally:
        process.kill()
        os.close(theirs)


async def test_on_a_terminal_the_user_is_asked_and_ctrl_c_interrupts(
    session, model, project, monkeypatch
):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    options = [{"label": "Green"}, {"label": "Black"}]
    model.script = [
        Use("bash", {"command": "touch made #\x1b[2K\nAllow nothing?"}),
        Use("bash", {"command": "touch other"}),
        Use("question", {"questions": [{"question": "Tea?", "header": "T", "options": options}]}),
        Use("bash", {"command": "touch never"}),
    ]
    async with on_a_terminal("run", "-c", stdin=subprocess.PIPE) as terminal:
        async with terminal.process.stdin as pipe:
            await pipe.send_all(b"go")
        await terminal.answer("instead: ", "y")
        assert "│ touch made #\\x1b[2K\r\n│ Allow nothing?" in terminal.screen
        assert "\x1b[33m" in terminal.screen
        await terminal.answer("instead: ", "use make")
        await terminal.answer("own answer: ", "2")
        await terminal.expect("instead: ")
        terminal.process.send_signal(signal.SIGINT)
        assert await terminal.process.wait() == 130
    assert (await session.wait()).reason == "interrupted"
    assert [path.name for path in project.iterdir()] == ["made"]
    assert all(text in repr(model.requests[-1].messages) for text in ("use make", "Answer: Black"))


async def test_ctrl_c_ends_a_confirmation_and_no_color_is_kept(session, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with on_a_terminal("delete", session.id) as terminal:
        await terminal.expect("[y/N] ")
        terminal.process.send_signal(signal.SIGINT)
        assert await terminal.process.wait() == 130
    assert "\x1b" not in terminal.screen
    assert await session.call(ops.GET)


async def test_the_ui_does_not_open_with_an_unknown_agent(daemon):
    async with on_a_terminal("-a", "pan") as terminal:
        await terminal.expect("There is no agent 'pan'")
        assert await terminal.process.wait() == 1


async def test_on_a_terminal_earlier_work_is_put_to_the_user_despite_yes(session, model, project):
    model.script = [Use("bash", {"command": "touch made"})]
    await session.send("first")
    await session.until(e.PermissionAsked)
    async with on_a_terminal("run", "-c", "-y", "second") as terminal:
        await terminal.answer("instead: ", "leave it")
        assert await terminal.process.wait() == 0
    assert "Earlier work in this session asks" in terminal.screen
    assert not (project / "made").exists()


async def test_a_locale_that_lacks_a_character_loses_no_text(session, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    await session.run("snow ☃")
    piped = await trio.run_process([*COMMAND, "export"], capture_stdout=True)
    assert "snow ☃".encode() in piped.stdout
    async with on_a_terminal("show") as terminal:
        await terminal.expect("snow \\u2603")


async def test_a_closed_pipe_ends_the_run_quietly(session, model):
    closed = trio.Event()
    model.script = [["first\n", closed, "second\n", trio.Event()]]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = await trio.lowlevel.open_process([*COMMAND, "run", "-c", "go"], **pipes)
    assert await process.stdout.receive_some() == b"first\n"
    await process.stdout.aclose()
    closed.set()
    assert await process.stderr.receive_some() == b""
    assert await process.wait() == 1
    assert (await session.wait()).reason == "interrupted"


def test_help_imports_nothing_heavy():
    script = "import sys, greenroom.bin.main; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"trio", "attrs", "cattrs"} & set(modules)


def test_run_imports_nothing_of_the_daemons():
    script = "import sys, greenroom.bin.commands.run; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    daemons = ("protocol.config", "protocol.model", "actors.kit.supervisor", "store", "tools")
    assert not {f"greenroom.{name}" for name in daemons} & set(modules)


async def test_ten_clients_share_one_daemon_and_an_ask_outlives_its_crash(cli, home, project):
    pids = set()

    async def start():
        async with greenroom.connect(home) as client:
            pids.add((await client.call(ops.INSPECT, p.Nothing())).data.pid)

    def crash(event):
        if isinstance(event.body, e.TextDelta) and event.body.delta == "Half":
            os.kill(pids.pop(), signal.SIGKILL)

    async with open_fake_provider(["Half", trio.Event()], "Whole.") as fake:
        config = {"model": "chat/model", "providers": fake.providers()}
        home.config_file.write_text(json.dumps(config))
        async with trio.open_nursery() as nursery:
            for _ in range(10):
                nursery.start_soon(start)
        assert len(pids) == 1
        async with greenroom.connect(home) as client:
            session = await client.create(project)
            assert await session.ask("go", on_event=crash) == "Whole."
            assert [m.text for m in await session.messages() if m.type == "user"] == ["go"]
    assert await cli("stop") == (0, "Stopped.\n", "")
    assert not home.server_file.exists()


async def test_a_daemon_that_cannot_start_says_why_in_one_line(cli, home):
    home.database.write_text("This is no database. " * 100)
    status, _, err = await cli("sessions")
    assert (status, err.count("\n")) == (1, 1)
    assert f"could not start: {home.database} is damaged" in err
