"""The UI as a process, and how it ends."""

import pytest

from greenroom.bin.tui.commands import sessions
from support.terminal import open_terminal, shown
from support.tui import open_ui


async def test_a_prompt_is_written_in_the_users_editor(client, home, project, model):
    model.script = ["Received."]
    session = await client.create(project)
    editor = "printf '\\357\\273\\277from outside\\r\\n' >"
    async with open_terminal(home, "attach", session.id, VISUAL=editor) as terminal:
        await shown(terminal, "scripted/model")
        await terminal.send_all(b"\x07")
        await shown(terminal, "from outside")
        await terminal.send_all(b"\r")
        await shown(terminal, "Received.")
        await terminal.send_all(b"\x04")
        await shown(terminal, f"greenroom attach {session.id}")
    assert "'from outside'" in str(model.requests[0].messages[-1])


async def test_a_bug_ends_the_ui_without_a_traceback(daemon, home, project, monkeypatch, capfd):
    async def meet_the_bug():
        async with open_ui(home, project) as ui:
            ui.press("ctrl+s")
            await ui.sees("enter open")

    monkeypatch.setattr(sessions, "Picker", lambda *_, **__: 1 / 0)
    with pytest.RaisesGroup(ZeroDivisionError, flatten_subgroups=True, allow_unwrapped=True):
        await meet_the_bug()
    assert "Traceback" not in "".join(capfd.readouterr())
