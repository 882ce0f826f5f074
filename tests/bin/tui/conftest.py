import pytest

from greenroom.bin.tui.widgets import asks
from greenroom.protocol import operations as ops
from greenroom.protocol import params as p
from support.tui import open_ui


@pytest.fixture(autouse=True)
def _asks_take_keys_at_once(monkeypatch):
    monkeypatch.setattr(asks, "ARMING_S", 0)


@pytest.fixture
async def ui(client, home, project):
    """An 80 by 24 UI on a new session."""
    async with open_ui(home, project) as ui:
        await ui.sees("scripted/model")
        yield ui


@pytest.fixture
def prompts(client):
    async def seen_by_the_model(ui):
        messages = (await client.call(ops.CONTEXT, p.InSession(ui.session_id))).data
        return [message.text for message in messages if message.type == "user"]

    return seen_by_the_model
