"""Real servers, on both transports."""

import contextlib
import json
import os
import signal
import sys
from pathlib import Path
from subprocess import PIPE, check_output

import attrs
import psutil
import pytest
import trio

import support
from greenroom.actors.location.mcp import supervision
from greenroom.actors.location.mcp.servers import McpServers
from greenroom.actors.location.mcp.stdio import LOG_BYTES_MAX
from greenroom.actors.location.mcp.supervision import reconnect_delay_s
from greenroom.protocol.config import McpConfig
from greenroom.protocol.mcp import LocalMcpServer, McpTimeouts, RemoteMcpServer
from greenroom.tools.contract import Call, ToolError
from support.calls import open_call, use
from support.websites import open_website, page, refusing_url

SUPPORT = Path(support.__file__).parent
SDK_SERVER = LocalMcpServer((sys.executable, str(SUPPORT / "mcp_server.py")))
OLD_SERVER = LocalMcpServer((sys.executable, "-S", str(SUPPORT / "old_mcp_server.py")))
SECRET = "hunter2-hunter2"


@attrs.frozen
class Rig:
    servers: McpServers
    call: Call

    async def start(self, config, status="connected"):
        self.servers.configure(McpConfig(servers={"s": config}))
        return await self.reaches(status)

    async def reaches(self, status):
        await until(lambda: self.servers.infos()[0].status == status, self.servers.infos)
        return self.servers.infos()[0]

    def names(self):
        return [tool.name for tool in self.servers.tools]

    async def use(self, start, /, **arguments):
        tool = next(tool for tool in self.servers.tools if tool.name.startswith(start))
        return await use(tool, self.call, **arguments)

    async def pid(self):
        return int((await self.use("s_pid")).text.split()[0])


async def until(holds, explain=str):
    with trio.move_on_after(60):
        while not holds():  # noqa: ASYNC110 - Other processes give us no event to wait for.
            await trio.sleep(0.01)
    assert holds(), explain()


def is_gone(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


@contextlib.asynccontextmanager
async def open_rig(folder):
    async with open_call(folder) as call, trio.open_nursery() as nursery:
        yield Rig(McpServers(nursery, folder, folder / "logs", call.host), call)
        nursery.cancel_scope.cancel()


@pytest.fixture
async def rig(tmp_path):
    async with open_rig(tmp_path) as rig:
        yield rig


@contextlib.asynccontextmanager
async def http_servers(folder):
    """Yield a function that starts a server, and returns its port."""

    async def start(port=0):
        await process.stdin.send_all(b"%d\n" % port)
        return int(await process.stdout.receive_some())

    process = await trio.lowlevel.open_process(
        [*SDK_SERVER.command, "--http"], stdin=PIPE, stdout=PIPE, cwd=folder, start_new_session=True
    )
    try:
        yield start
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        await process.stdin.aclose()
        await process.stdout.aclose()
        await process.wait()


async def works_until_it_dies(rig, folder):
    """What holds on either transport. It is one scenario because a server takes 1 s to start."""
    add = next(tool for tool in rig.servers.tools if tool.name == "s_add")
    assert (add.action, add.spec.description) == ("s_add", "Add two numbers.")
    result = await rig.use("s_add", a=2, b=3)
    assert (result.text, result.structured) == ("5", {"result": 5})
    assert (await rig.use("s_files_xxx")).text == "reached"
    with pytest.raises(ToolError, match="out of paper"):
        await rig.use("s_fail")

    async with trio.open_nursery() as interrupted:
        interrupted.start_soon(rig.use, "s_hang")
        await until(lambda: rig.call.host.progress == ["hanging"])
        interrupted.cancel_scope.cancel()

    await rig.use("s_grow")
    await until(lambda: "s_grown" in rig.names())
    with pytest.raises(ToolError, match=r"connection .* was lost.*not repeated"):
        await rig.use("s_die")
    assert (folder / "deaths").read_text() == "x"


async def test_a_stdio_server_is_used(rig, tmp_path):
    await rig.start(SDK_SERVER)
    await works_until_it_dies(rig, tmp_path)


async def test_a_server_leaves_no_children_and_is_in_the_ledger_while_it_runs(tmp_path):
    stubborn = "(trap '' TERM; exec sleep 600) & echo $! >> children"  # It holds the pipes open.
    server = LocalMcpServer(("sh", "-c", f'{stubborn}; exec "$@"', "sh", *OLD_SERVER.command))
    async with open_rig(tmp_path) as rig:
        await rig.start(server)
        with pytest.raises(ToolError, match="was lost"):
            await rig.use("s_die")
        assert [await rig.pid()] == list(rig.call.host.groups)
        orphan, child = map(int, (tmp_path / "children").read_text().split())
        assert (is_gone(orphan), is_gone(child)) == (True, False)
    assert (is_gone(child), rig.call.host.groups) == (True, {})


async def test_an_http_server_is_used_and_its_tools_return_with_it(rig, tmp_path):
    async with http_servers(tmp_path) as start:
        port = await start()
        headers = {"Authorization": f"Bearer {SECRET}", "X-Team": "kitchen"}
        await rig.start(RemoteMcpServer(f"http://127.0.0.1:{port}/mcp", headers))
        assert (await rig.use("s_header", name="x-team")).text == "kitchen"
        assert (await rig.use("s_header", name="authorization")).text == "[hidden]"
        await works_until_it_dies(rig, tmp_path)
        assert "could not be reached" in (await rig.reaches("failed")).error
        assert rig.names() == []
        await start(port)
        await rig.reaches("connected")
        assert (await rig.use("s_add", a=1, b=1)).text == "2"
    assert (tmp_path / "deaths").read_text() == "x"


async def test_an_older_server_is_paged_and_followed_and_its_bad_tools_are_reported(rig):
    info = await rig.start(OLD_SERVER)
    assert info.tools == ("s_die", "s_env", "s_flood", "s_grow", "s_pid")
    assert info.notices == (
        "The tool scalar is left out: its input is not an object.",
        "A tool with no name is left out.",
    )
    assert (await rig.use("s_grow")).text.endswith(" \ufffd")
    await until(lambda: "s_grown" in rig.names())


async def test_a_server_that_exits_when_asked_for_its_protocol_is_not_asked(rig):
    strict = LocalMcpServer((*OLD_SERVER.command, "--strict"))
    rig.servers.configure(McpConfig(servers={"s": strict}))
    await until(lambda: rig.servers.infos()[0].status != "connecting")
    assert await rig.pid() in rig.call.host.groups


async def test_fifty_callers_share_one_process_until_it_is_no_longer_wanted(rig):
    await rig.start(OLD_SERVER)
    tools, pids = rig.servers.tools, []

    async def session():
        rig.servers.configure(McpConfig(servers={"s": attrs.evolve(OLD_SERVER)}))
        pids.append(await rig.pid())

    async with trio.open_nursery() as nursery:
        for _ in range(50):
            nursery.start_soon(session)
    assert pids == [pids[0]] * 50
    assert rig.servers.tools is tools

    await rig.start(attrs.evolve(OLD_SERVER, environment={"CHANGED": "1"}))
    assert is_gone(pids[0])
    second = await rig.pid()
    await rig.start(attrs.evolve(OLD_SERVER, disabled=True), "disabled")
    assert rig.names() == []
    await until(lambda: is_gone(second))
    with pytest.raises(ToolError, match="not connected"):
        await use(tools[-1], rig.call)


@pytest.mark.parametrize("fault", ["s_die", "s_flood"])
async def test_a_brief_outage_changes_no_tools_and_spares_other_servers(rig, fault):
    rig.servers.configure(McpConfig(servers={"s": OLD_SERVER, "t": OLD_SERVER}))
    await until(lambda: len(rig.names()) == 10)
    tools, first, other = rig.servers.tools, await rig.pid(), await rig.use("t_pid")
    with pytest.raises(ToolError, match="was lost"):
        await rig.use(fault)
    assert await rig.pid() != first
    assert await rig.use("t_pid") == other
    assert rig.servers.tools is tools


async def test_a_call_that_is_never_answered_times_out(rig, tmp_path):
    await rig.start(attrs.evolve(OLD_SERVER, timeout=McpTimeouts(request=1000)))
    process = psutil.Process(await rig.pid())
    process.suspend()
    with pytest.raises(ToolError, match="timed out after 1 s"):
        await rig.pid()
    process.resume()
    assert await rig.pid() == process.pid
    await until((tmp_path / "told to cancel").exists)


async def test_a_mute_server_holds_nobody_up_and_fails_at_its_deadline(rig, monkeypatch):
    monkeypatch.setattr(supervision, "SETTLE_S", 0.05)
    mute = LocalMcpServer(("sleep", "600"))
    rig.servers.configure(McpConfig(servers={"s": mute}))
    await rig.servers.settle()
    assert rig.servers.infos()[0].status == "connecting"
    with trio.testing.assert_no_checkpoints():
        await rig.servers.settle()
    rig.servers.configure(McpConfig(McpTimeouts(startup=50), {"s": mute}))
    assert "did not answer within 0.05 s" in (await rig.reaches("failed")).error


async def test_a_server_gets_its_own_variables_and_no_others(rig, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not for servers")
    monkeypatch.setenv("DISK", "data")
    environment = {"ROOT": "/srv/{env:DISK}", "MY_TOKEN": SECRET}
    await rig.start(attrs.evolve(OLD_SERVER, environment=environment))
    seen = json.loads((await rig.use("s_env")).text)
    assert (seen["ROOT"], seen["MY_TOKEN"]) == ("/srv/data", "[hidden]")
    assert "ANTHROPIC_API_KEY" not in seen


async def test_a_failed_start_is_explained_by_the_end_of_a_bounded_log(rig, tmp_path):
    script = 'yes noise | head -c 3000000 >&2; echo "bad login $LOGIN" >&2; exit 7'
    server = LocalMcpServer(("sh", "-c", script), environment={"LOGIN": SECRET})
    error = (await rig.start(server, "failed")).error
    (log,) = (tmp_path / "logs").iterdir()
    assert error.startswith(f"Its process exited with status 7.\nIts log, {log}, ends:")
    assert error.endswith("bad login [hidden]")
    assert log.read_text().endswith("bad login [hidden]\n")
    assert log.stat().st_size <= LOG_BYTES_MAX


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        (LocalMcpServer(("./no-such-program",)), "no-such-program: No such file"),
        (LocalMcpServer(("true",), cwd="no-such-folder"), "no-such-folder: No such file"),
        (LocalMcpServer(("true",), environment={"A": "{env:NO_SUCH_KEY}"}), "has no NO_SUCH_KEY"),
    ],
)
async def test_a_mistake_in_config_is_named(rig, server, cause):
    assert cause in (await rig.start(server, "failed")).error


async def test_http_failures_are_named_without_the_secrets(rig, monkeypatch):
    monkeypatch.setenv("http_proxy", refusing_url())  # Loopback is never proxied.
    monkeypatch.setenv("no_proxy", "other.test")
    async with open_website({"/mcp": page(f"bad {SECRET}", status=401)}) as site:
        for server, cause in [
            (RemoteMcpServer(f"{site.url}/mcp?key={SECRET}"), "HTTP 401. Check its headers"),
            (RemoteMcpServer(f"{refusing_url()}/?key={SECRET}"), "could not be reached"),
            (RemoteMcpServer(f"{site.url}/mcp", {"X-Key": f"{SECRET}\nx"}), "header"),
        ]:
            error = (await rig.start(server, "failed")).error
            assert cause in error
            assert SECRET not in error


def test_reconnection_backs_off_to_a_ceiling():
    assert [reconnect_delay_s(n) for n in (1, 2, 3, 9, 10**6)] == [0.25, 0.5, 1, 60, 60]


IMPORT_PROBE = """
import gc; gc.disable()
import pathlib, sys, threading, trio
from greenroom.actors.location.mcp.servers import McpServers
from greenroom.protocol.mcp import LocalMcpServer, RemoteMcpServer
from greenroom.protocol.config import McpConfig
from support.locations import Ledger
import greenroom.tools.attachments, greenroom.tools.web.fetch, greenroom.tools.web.search

class Spy:
    def find_spec(self, name, path, target=None):
        on_the_loop = threading.current_thread() is threading.main_thread()
        if on_the_loop and name.partition(".")[0] not in sys.stdlib_module_names:
            print("on the loop:", name)

async def main():
    async with trio.open_nursery() as nursery:
        servers = McpServers(nursery, pathlib.Path.cwd(), pathlib.Path.cwd(), Ledger())
        servers.configure(McpConfig(servers={"s": LocalMcpServer(("true",), disabled=True)}))
        await servers.settle()
        await trio.sleep(0.01)
        print("heavy:", {"mcp", "httpx", "httpx2", "PIL", "bs4", "jsonschema"} & set(sys.modules))
        both = {"s": LocalMcpServer(tuple(sys.argv[2:])), "t": RemoteMcpServer(sys.argv[1])}
        servers.configure(McpConfig(servers=both))
        while any(info.status == "connecting" for info in servers.infos()):
            await trio.sleep(0.01)
        print(*(info.status for info in servers.infos()))
        nursery.cancel_scope.cancel()

sys.meta_path.insert(0, Spy())
trio.run(main)
"""


def test_the_sdk_is_imported_only_for_a_server_and_off_the_event_loop(tmp_path):
    command = [sys.executable, "-c", IMPORT_PROBE, refusing_url(), *OLD_SERVER.command]
    said = check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(SUPPORT.parent)})
    assert said.decode().splitlines() == ["heavy: set()", "connected failed"]
