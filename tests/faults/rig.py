"""A real `greenroom serve` with real shells, whose model is a server on loopback."""

import contextlib
import json
import os
import subprocess
import sys

import psutil
import trio

from greenroom.actors.client.client import connect
from greenroom.actors.client.launch import find_daemon
from greenroom.protocol.home import Home
from support.fake_provider import open_fake_provider

GREENROOM = (sys.executable, "-P", "-m", "greenroom.bin.main")
ALLOW_ALL = [{"action": "*", "resource": "*", "effect": "allow"}]


class Rig:
    def __init__(self, folder):
        self.home, self.project = Home.at(folder.resolve() / "home"), folder.resolve() / "project"
        self.home.data.mkdir(exist_ok=True)
        self.project.mkdir(exist_ok=True)
        self.process = self.model = None
        self._env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self._env |= {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "GREENROOM_HOME": str(self.home.data),
        }

    async def spawn(self):
        self.home.server_file.unlink(missing_ok=True)
        self.process = await trio.lowlevel.open_process(
            [*GREENROOM, "serve", "--port", "0"],
            cwd=self.home.data,
            env=self._env,
            stdin=subprocess.DEVNULL,
        )

    async def until_ready(self):
        while not (self.home.server_file.exists() and (info := find_daemon(self.home))):
            assert self.process.poll() is None, "the daemon ended as it started"
            await trio.sleep(0.005)
        return info

    async def start(self):
        await self.spawn()
        return await self.until_ready()

    async def kill(self):
        self.process.kill()
        await self.process.wait()

    async def stop(self):
        """A stop that takes 5 s ends in SIGALRM, so a status of 0 also means that it was quick."""
        self.process.terminate()
        assert await self.process.wait() == 0

    def connect(self):
        return connect(self.home, start=False, patience_s=600)

    async def run(self, *arguments):
        options = {"capture_stdout": True, "stderr": subprocess.STDOUT, "check": False}
        ended = await trio.run_process([*GREENROOM, *arguments], env=self._env, **options)
        return ended.returncode, ended.stdout.decode()

    def commands(self):
        """Return the live processes that work in the project: those of the agent's commands."""
        everyone = map(_if_alive_in(self.project), psutil.pids())
        return {process for process in everyone if process}

    def logged_errors(self):
        records = map(json.loads, self.home.log_file.read_text().splitlines())
        return [record for record in records if record["level"] == "ERROR"]


def _if_alive_in(folder):
    def look(pid):
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.cwd() == str(folder) and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    return look


@contextlib.asynccontextmanager
async def open_rig(folder, *replies, permissions=ALLOW_ALL, **options):
    """Whatever the block leaves running is killed."""
    rig = Rig(folder)
    async with open_fake_provider(*replies, **options) as rig.model:
        config = {"model": "chat/model", "providers": rig.model.providers()}
        rig.home.config_file.write_text(json.dumps(config | {"permissions": permissions}))
        try:
            yield rig
        finally:
            with trio.CancelScope(shield=True):
                if rig.process:
                    await rig.kill()
            for process in rig.commands():
                with contextlib.suppress(psutil.Error):
                    process.kill()
