"""Drives the terminal UI from a trio test: keys go in, and the text on the screen comes out.

The UI runs headless in a thread of its own, and reaches the daemon over a real socket.
"""

import asyncio
import math
from contextlib import asynccontextmanager

import trio
from textual import events

from greenroom.actors.client.client import connect
from greenroom.bin.tui.app import GreenroomApp
from greenroom.bin.tui.link import Link

PATIENCE_S = 30


class _WatchedApp(GreenroomApp):
    bells = 0

    def bell(self):
        self.bells += 1

    def post_display_hook(self):
        self.drawn()


class Ui:
    def __init__(self, app):
        self.app = app
        self._drawn = trio.Event()
        token = trio.lowlevel.current_trio_token()
        app.drawn = lambda: token.run_sync_soon(lambda: self._drawn.set())

    @property
    def session_id(self):
        return self.app.desk.conversation.id

    def press(self, *keys):
        for key in keys:
            self.app.post_message(events.Key(key, None))

    def type(self, text):
        for character in text:
            self.app.post_message(events.Key("space" if character == " " else character, character))

    def send(self, text, key="enter"):
        self.type(text)
        self.press(key)

    async def click(self, text):
        lines = (await self.sees(text)).split("\n")
        y, line = next((y, line) for y, line in enumerate(lines) if text in line)
        for kind in (events.MouseDown, events.MouseUp):
            self.app.post_message(kind(None, line.index(text), y, 0, 0, 1, False, False, False))

    async def inside(self, function):
        """Call a function on the UI's own loop."""
        return await trio.to_thread.run_sync(self.app.call_from_thread, function)

    async def sees(self, *texts, without=()):
        """Return the screen once it shows all of `texts` and none of `without`."""
        screen = ""
        with trio.move_on_after(PATIENCE_S):
            while True:
                self._drawn = trio.Event()
                screen = await self.inside(self._screen)
                if all(t in screen for t in texts) and not any(t in screen for t in without):
                    return screen
                await self._drawn.wait()
        raise AssertionError(f"Wanted {texts} without {without}, and the screen is:\n{screen}")

    def _screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())


@asynccontextmanager
async def open_ui(home, directory, session_id=None, size=(80, 24)):
    async with (
        connect(home, start=False, patience_s=math.inf) as client,
        trio.open_nursery() as link_tasks,
    ):
        app = _WatchedApp(Link(client, link_tasks), home, directory, session_id)
        ui = Ui(app)

        async def run():
            await trio.to_thread.run_sync(asyncio.run, app.run_async(headless=True, size=size))
            if app.fault:
                raise app.fault

        async with trio.open_nursery() as nursery:
            nursery.start_soon(run)
            try:
                await ui._drawn.wait()
                yield ui
            finally:
                app.call_next(app.exit)
        link_tasks.cancel_scope.cancel()
