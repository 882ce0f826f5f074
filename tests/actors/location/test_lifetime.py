"""A location stops when it is idle, and comes back unnoticed."""

import shutil
import sys
from pathlib import Path

import psutil
import trio

import support
from greenroom.actors.location.actor import IDLE_S
from greenroom.actors.runtime import Runtime
from support.calls import open_call, use
from support.locations import local_server, open_site

SERVER = local_server(
    sys.executable, "-S", str(Path(support.__file__).parent / "old_mcp_server.py")
)


def is_live(site):
    return any(site.locations.supervisor)


async def test_it_stops_an_hour_after_its_last_use(home, project, autojump_clock):
    async def inline(work):
        return work()

    async with open_site(home, project, Runtime(blocking=inline)) as site:
        for _ in range(2):
            await site.setup()
            await trio.sleep(IDLE_S - 1)
            assert is_live(site)
        await trio.sleep(2)
        assert not is_live(site)
        assert (await site.setup()).agent(None).id == "build"


async def test_its_servers_stop_with_it_and_a_late_call_starts_them_again(
    home, project, mock_clock
):
    mock_clock.rate = 1
    async with open_site(home, project) as site, open_call(project) as call:
        site.user(**SERVER)
        while not (tools := (await site.setup()).tools):  # noqa: ASYNC110
            await trio.sleep(0.01)
        first = int((await use(tools[-1], call)).text.split()[0])
        mock_clock.jump(IDLE_S)
        while is_live(site):  # noqa: ASYNC110
            await trio.sleep(0.01)
        assert not psutil.pid_exists(first)
        mock_clock.rate = 0.05  # A busy machine must not miss the moment that a server is given.
        assert int((await use(tools[-1], call)).text.split()[0]) != first
        mock_clock.rate = 1


async def test_a_folder_that_is_gone_is_named_and_leaves_no_actor(site):
    shutil.rmtree(site.project)
    assert f"The folder {site.project} does not exist" in await site.error()
    await trio.testing.wait_all_tasks_blocked()
    assert not is_live(site)


async def test_a_new_repository_changes_the_project(site):
    site.save({"app/a.py": ""})
    assert (await site.setup("app")).place.project == site.project
    (site.project / "app/.git").mkdir()
    assert (await site.setup("app")).place.project == site.project / "app"
