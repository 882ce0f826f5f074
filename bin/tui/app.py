"""Starting and ending the terminal UI."""

import contextlib
import gc
import os
import sys
import traceback
from pathlib import Path

from textual.app import App
from textual.worker import WorkerFailed

from ...protocol.errors import UnknownError
from ...protocol.home import Home
from ...protocol.text import headline
from ...protocol.values import ModelRef
from ..terminal import printable
from .desk import Desk
from .link import Link, open_link
from .screen import MainScreen
from .theme import PALETTES, widget_theme


class GreenroomApp(App[None], inherit_bindings=False):
    """`fault` is the bug that ended it, if one did."""

    CSS_PATH = Path(__file__).with_name("style.tcss")
    TITLE = "greenroom"
    ENABLE_COMMAND_PALETTE = False

    def __init__(
        self,
        link: Link,
        home: Home,
        directory: Path,
        session_id: str | None = None,
        model: ModelRef | None = None,
        agent: str | None = None,
    ) -> None:
        super().__init__()
        self.desk = Desk(self, link, home, directory, model, agent)
        self.fault: BaseException | None = None
        self._asked_for = session_id, model, agent
        for shade in PALETTES:
            self.register_theme(widget_theme(shade))
        self.theme = self.desk.memory.shade

    def get_default_screen(self) -> MainScreen:
        self.main = MainScreen(self.desk)
        return self.main

    def on_mount(self) -> None:
        self.desk.spawn(self._begin(*self._asked_for))
        self.desk.spawn(self.desk.reload_offer())
        self.desk.spawn(self.desk.watch_other_sessions())

    async def _begin(
        self, session_id: str | None, model: ModelRef | None, agent: str | None
    ) -> None:
        conversation = self.desk.conversation
        if session_id:
            await conversation.open(session_id)
            if model and model != conversation.model:
                await conversation.switch_model(model)
            if agent and agent != conversation.agent:
                await conversation.switch_agent(agent)

    def _handle_exception(self, error: Exception) -> None:
        # Textual would print a traceback with every local variable, and some of those hold keys.
        self.fault = self.fault or (error.error if isinstance(error, WorkerFailed) else error)
        self.panic()

    def farewell(self) -> str:
        """Keep the draft, and say what is left unsent and how to come back."""
        desk, view = self.desk, self.desk.conversation.view
        desk.memory.remember(self.main.editor.text)
        unsent = [text for text in desk.unsent if not text.startswith("/")]
        lines = [f"Possibly not sent (↑ recalls it): {printable(text)}" for text in unsent]
        if view and not view.deleted:
            state = "is still working" if view.activity else "is saved"
            lines.append(f"The session {state}. To return: greenroom attach {view.info.id}")
        return "".join(f"{line}\n" for line in lines)


def run_tui(
    directory: Path, session_id: str | None, model: ModelRef | None, agent: str | None
) -> int:
    home = Home.find(os.environ)
    with open_link(home) as link:
        app = GreenroomApp(link, home, directory, session_id, model, agent)
        gc.freeze()  # Else each full collection walks every module, and a key waits for it.
        app.run()
    sys.stdout.write(app.farewell())
    if app.fault:
        log_file = home.logs / "ui.log"
        with contextlib.suppress(OSError):
            log_file.write_text("".join(traceback.format_exception(app.fault)), errors="replace")
        raise UnknownError(f"The UI failed with {headline(repr(app.fault))}. Details: {log_file}")
    return 0
