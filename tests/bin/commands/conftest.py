import io
import json
import os
import signal
import sys
from typing import NamedTuple

import pytest
import trio

from greenroom.actors.client.launch import find_daemon
from greenroom.bin.main import execute


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def _in_the_project(_private_user, home, project, monkeypatch):
    monkeypatch.setenv("GREENROOM_HOME", str(home.data))
    monkeypatch.chdir(project)
    yield
    # A test that failed may have left a daemon that its commands started.
    if (daemon := find_daemon(home)) and daemon.pid != os.getpid():
        os.kill(daemon.pid, signal.SIGKILL)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command line in a thread of this process, with no terminal."""

    async def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        status = await trio.to_thread.run_sync(execute, list(map(str, arguments)))
        return Ended(status, *capsys.readouterr())

    return run
