"""The session on screen: following it and its subagents, and sending to it."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from textual.worker import Worker

from ...protocol import events as e
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.errors import GreenroomError, SessionNotFoundError
from ...protocol.ids import Ids, wall_clock_ms
from ...protocol.values import Delivery, LocationRef, ModelRef, Prompt, Rule
from .link import Link
from .view import Pending, View

Spawn = Callable[[Coroutine[Any, Any, None]], Worker[None]]

SUBAGENTS_FOLLOWED_MAX = 16
OLDER_PAGE = 200
REFOLLOW_S = 1
ALLOW_WORK = (Rule("edit", "*", "allow"), Rule("bash", "*", "allow"))


class Conversation:
    """A new one has no `view`: its session is created when it first has something to hold.

    `outbox` holds the prompts that the daemon has not acknowledged yet.
    """

    def __init__(
        self,
        link: Link,
        spawn: Spawn,
        changed: Callable[[], None],
        directory: Path,
        model: ModelRef | None = None,
        agent: str | None = None,
    ) -> None:
        self._link, self._spawn, self._changed = link, spawn, changed
        self._directory, self._model, self._agent = directory, model, agent
        self._ids = Ids()
        self.id = self._ids.new("ses")
        self.view: View | None = None
        self.opening = False
        self.subagents: dict[str, View] = {}
        self.outbox: dict[str, Pending] = {}
        self._followers: dict[str, Worker[None]] = {}
        self._in_order = asyncio.Lock()  # Fair, so what was typed first is sent first.
        self._closed = False

    @property
    def directory(self) -> Path:
        return Path(self.view.info.location.directory) if self.view else self._directory

    @property
    def location(self) -> LocationRef:
        return LocationRef(str(self.directory))

    @property
    def model(self) -> ModelRef | None:
        return self.view.info.model if self.view else self._model

    @property
    def agent(self) -> str | None:
        return self.view.info.agent if self.view else self._agent

    @property
    def allows_work(self) -> bool:
        return bool(self.view) and all(rule in self.view.rules for rule in ALLOW_WORK)

    def pending(self) -> list[Pending]:
        """Return what the model has yet to see, in the order that it will."""
        view = self.view
        known = {**self.outbox, **view.inbox} if view else self.outbox
        waiting = [item for item in known.values() if not (view and view.transcript.get(item.id))]
        return sorted(waiting, key=lambda item: (item.delivery == "queue", not item.admitted))

    async def open(self, session_id: str) -> None:
        """Turn to an existing session. What is typed meanwhile waits, and goes to it."""
        self.opening = True
        try:
            async with self._in_order:
                await self._attach(session_id)
        finally:
            self.opening = False
            self._changed()

    async def _attach(self, session_id: str) -> None:
        view = await self._load(session_id)
        self.id, self.view = session_id, view
        if not self._closed:
            self._followers[session_id] = self._spawn(self._follow(session_id, view))
        self._changed()

    def close(self) -> None:
        """Stop following. What is in the outbox is still sent."""
        self._closed = True
        for follower in self._followers.values():
            follower.cancel()

    def follow_subagents(self, session_ids: Sequence[str]) -> None:
        wanted = session_ids[-SUBAGENTS_FOLLOWED_MAX:]
        for session_id in self._followers.keys() - {self.id, *wanted}:
            self._followers.pop(session_id).cancel()
            self.subagents.pop(session_id, None)
        for session_id in wanted:
            if session_id not in self._followers:
                self._followers[session_id] = self._spawn(self._follow(session_id))

    async def load_older(self) -> None:
        view = self.view
        if not view or not (cursor := view.older):
            return
        page = await self._link.call(
            ops.MESSAGES, p.ListMessages(self.id, OLDER_PAGE, cursor=cursor)
        )
        if view.older == cursor:  # Otherwise another call has got this page first.
            view.prepend(page.data, page.cursor.next)
            self._changed()

    async def send(self, prompt: Prompt, delivery: Delivery, command: str | None = None) -> None:
        """Send a prompt, or with `command` the user's command that the prompt's text calls."""
        id, env = self._ids.new("msg"), dict(os.environ)
        self.outbox[id] = Pending(id, prompt, delivery, admitted=False)
        self._changed()
        try:
            async with self._in_order:
                await self._create()
                if command:
                    arguments = prompt.text.removeprefix(f"/{command}").strip()
                    request = p.RunCommand(self.id, command, arguments, id, delivery, env=env)
                    await self._link.call(ops.COMMAND, request)
                else:
                    request = p.SendPrompt(self.id, prompt, id, delivery, env=env)
                    await self._link.call(ops.PROMPT, request)
        finally:
            del self.outbox[id]
            self._changed()

    async def session(self) -> View:
        """Return the view, once the session exists."""
        async with self._in_order:
            return await self._create()

    async def switch_model(self, model: ModelRef) -> None:
        async with self._in_order:
            if self.view:
                await self._link.call(ops.SWITCH_MODEL, p.SwitchModel(self.id, model))
            self._model = model
        self._changed()

    async def switch_agent(self, agent: str) -> None:
        async with self._in_order:
            if self.view:
                await self._link.call(ops.SWITCH_AGENT, p.SwitchAgent(self.id, agent))
            self._agent = agent
        self._changed()

    async def allow_work(self, allowed: bool) -> None:
        # The last match wins, so the session's other rules keep their force.
        others = tuple(rule for rule in (await self.session()).rules if rule not in ALLOW_WORK)
        rules = (*ALLOW_WORK, *others) if allowed else others
        await self._link.call(ops.PERMISSION_SET, p.SetRules(self.id, rules))

    async def _create(self) -> View:
        if not self.view:
            request = p.CreateSession(self.id, self._agent, self._model, location=self.location)
            await self._link.call(ops.CREATE, request)
            await self._attach(self.id)
        assert self.view
        return self.view

    async def _load(self, session_id: str) -> View:
        snapshot = await self._link.call(ops.SNAPSHOT, p.InSession(session_id))
        view = View(snapshot.data, wall_clock_ms())
        if view.seq:
            recent = p.History(session_id, limit=100, after=max(view.seq - 100, 0))
            view.recall((await self._link.call(ops.HISTORY, recent)).data)
        return view

    async def _follow(self, session_id: str, view: View | None = None) -> None:
        """The link rides out a lost connection. After any other error, start from a snapshot."""
        while not (view and view.deleted):
            try:
                view = view or await self._load(session_id)
                if session_id == self.id:
                    self.view = view
                else:
                    self.subagents[session_id] = view
                self._changed()
                await self._link.follow(session_id, view.seq, partial(self._receive, view))
            except SessionNotFoundError:  # It was deleted while the daemon was out of reach.
                self._tell(session_id, e.SessionDeleted())
                return
            except GreenroomError as error:
                self._tell(session_id, e.Notice(error.message))
                view = None
                await asyncio.sleep(REFOLLOW_S)

    def _tell(self, session_id: str, news: e.Body) -> None:
        if view := self.view if session_id == self.id else self.subagents.get(session_id):
            self._receive(view, e.Event("", session_id, wall_clock_ms(), news))

    def _receive(self, view: View, event: e.Event) -> None:
        view.apply(event)
        self._changed()
