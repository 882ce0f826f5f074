"""What the screen and the commands share: the conversation in hand, and ways to reach the user."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

from textual.app import App
from textual.screen import Screen
from textual.worker import Worker

from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.errors import GreenroomError, InvalidRequestError
from ...protocol.home import Home
from ...protocol.results import Running
from ...protocol.values import ModelRef
from ..terminal import printable
from .conversation import Conversation
from .drawing.transcript import Layout
from .link import Link
from .memory import Memory
from .mentions import mention
from .offer import Offer, load_offer
from .view import Pending, View

T = TypeVar("T")
WATCH_INTERVAL_S = 1


class Desk:
    """Its tasks are workers of the app, and end with it.

    `changed` asks for a redraw. `give_back` puts text in the editor. `active` holds the sessions
    that have a run open, and `unsent` what was typed and has no answer yet.
    """

    def __init__(
        self,
        app: App[None],
        link: Link,
        home: Home,
        directory: Path,
        model: ModelRef | None,
        agent: str | None,
    ) -> None:
        self.app, self.link, self.home = app, link, home
        self.memory = Memory(home.data)
        self.changed: Callable[[], None] = lambda: None
        self.give_back: Callable[[str], None] = self.memory.remember
        self.offer, self.layout = Offer(), Layout()
        self.active: dict[str, Running] = {}
        self._parents: dict[str, str | None] = {}
        self.unsent: list[str] = []
        self.conversation = self._conversation(directory, model, agent)

    def spawn(self, work: Coroutine[Any, Any, None], typed: str = "") -> Worker[None]:
        """Run a task. If it is refused, say why in one line and return what was `typed`."""

        async def guarded() -> None:
            self.unsent += filter(None, [typed])
            try:
                await work
            except GreenroomError as error:
                self.app.notify(printable(error.message), severity="error", timeout=8, markup=False)
                if typed:
                    self.give_back(typed)
            if typed:
                self.unsent.remove(typed)

        return self.app.run_worker(guarded)

    def tell(self, text: str) -> None:
        self.app.notify(printable(text), timeout=3, markup=False)

    async def show(self, dialog: Screen[T]) -> T:
        return await self.app.push_screen_wait(dialog)

    def view(self) -> View:
        if not self.conversation.view:
            raise InvalidRequestError("This session has no messages yet.")
        return self.conversation.view

    async def open(self, session_id: str) -> None:
        conversation = self._conversation(self.conversation.directory, None, None)
        await conversation.open(session_id)
        self._turn_to(conversation)

    def start_afresh(self) -> None:
        old = self.conversation
        agent = old.agent if any(agent.id == old.agent for agent in self.offer.agents) else None
        self._turn_to(self._conversation(old.directory, old.model, agent))

    async def reload_offer(self) -> None:
        location = self.conversation.location
        offer = await load_offer(self.link, location)
        if location == self.conversation.location:
            self.offer = offer
            self.changed()

    async def withdraw(self, item: Pending) -> None:
        await self.link.call(ops.INBOX_CANCEL, p.OneMessage(self.conversation.id, item.id))
        self.memory.remember(item.prompt.text)

    async def pull_back(self, item: Pending) -> None:
        await self.withdraw(item)
        text = item.prompt.text
        names = [file.name for file in item.prompt.files or () if file.name]
        self.give_back(" ".join([text, *(mention(name) for name in names if name not in text)]))

    async def watch_other_sessions(self) -> None:
        """Ring when one starts to wait. Asking is far cheaper than hearing all their deltas."""
        while True:
            waited = {id for id, state in self.active.items() if state.waiting}
            with contextlib.suppress(GreenroomError):  # The screen says when the daemon is away.
                await self._look_at_active()
                if self.offer.problem or self.offer.models == ():
                    await self.reload_offer()  # The user may be putting it right in another window.
            if {id for id, state in self.others().items() if state.waiting} - waited:
                self.app.bell()
                self.tell("Another session needs an answer. Ctrl+S lists them.")
            await asyncio.sleep(WATCH_INTERVAL_S)

    def others(self) -> dict[str, Running]:
        """Return the other active sessions. A subagent counts as part of its parent."""
        mine = self.conversation.id, self._parents.get(self.conversation.id)
        roots = (id for id in self.active if id not in mine and not self._parents[id])
        return {id: self.active[id] for id in roots}

    async def _look_at_active(self) -> None:
        active = (await self.link.call(ops.ACTIVE, p.Nothing())).data
        parents = {id: parent for id, parent in self._parents.items() if id in active}
        for id in active.keys() - parents.keys():
            parents[id] = (await self.link.call(ops.GET, p.InSession(id))).data.parent_id
        if active != self.active:
            self.active, self._parents = active, parents
            self.changed()

    def _conversation(
        self, directory: Path, model: ModelRef | None, agent: str | None
    ) -> Conversation:
        return Conversation(self.link, self.spawn, lambda: self.changed(), directory, model, agent)

    def _turn_to(self, conversation: Conversation) -> None:
        self.conversation.close()
        self.conversation, self.layout = conversation, Layout()
        self.changed()
        self.spawn(self.reload_offer())
