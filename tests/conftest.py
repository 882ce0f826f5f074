import os

import pytest

from greenroom.actors.client.client import connect
from greenroom.actors.daemon import open_daemon
from greenroom.actors.providers.scripted import ScriptedModel
from greenroom.protocol.home import Home
from support.driver import Driver
from support.invariants import check_log


@pytest.fixture(autouse=True)
def _private_user(tmp_path_factory, monkeypatch):
    """Keep the real user's files and keys out of every test."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("user")))
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL")) or name.startswith(("XDG_", "GREENROOM_")):
            monkeypatch.delenv(name)


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir(exist_ok=True)
    return Home.at((tmp_path / "home").resolve())


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir(exist_ok=True)
    return (tmp_path / "project").resolve()


@pytest.fixture
def model():
    return ScriptedModel()


@pytest.fixture
async def daemon(home, model):
    async with open_daemon(home, port=0, models=model) as daemon:
        yield daemon
    check_log(home.database)


@pytest.fixture
async def client(home, daemon):
    async with connect(home, start=False) as client:
        yield client


@pytest.fixture
async def session(client, project):
    return await Driver.create(client, project)
