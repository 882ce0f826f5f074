"""A session does one thing at a time. This starts it, stops it, and decides what comes next."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any, Literal

import trio

from ...protocol import events as e
from ...protocol.errors import ConflictError, GreenroomError
from ...protocol.results import Outcome
from ...protocol.values import RunReason
from ...store import queries
from ..kit.mailbox import Mailbox, Reply
from . import mail
from .run import run
from .session import Session
from .work import Work, compact_now, until_ended


class Slot:
    """Only the session's actor calls these methods. The work runs in a child task."""

    def __init__(
        self, session: Session, nursery: trio.Nursery, mailbox: Mailbox[mail.Mail]
    ) -> None:
        self._session, self._nursery, self._mailbox = session, nursery, mailbox
        self.reverting = False
        self._scope: trio.CancelScope | None = None
        self._remembered: Literal["wake", "resume"] | None = None
        self._awaiting_end: list[Reply[None]] = []
        self._awaiting_idle: list[Reply[Outcome]] = []

    @property
    def busy(self) -> bool:
        return self._scope is not None or self.reverting

    def require_idle(self, action: str) -> None:
        if self.busy:
            raise ConflictError(f"The session is busy. Wait or interrupt it, then {action}.")

    def wake(self) -> None:
        if self.busy:
            self._remembered = self._remembered or "wake"
        elif self._session.view.pending:
            self.start("prompt", run)

    def resume(self) -> None:
        current = self._session.view.state.run
        if not self._scope:
            self.start("prompt", run, resumed=True)
        elif not current or current.kind != "prompt" or self._scope.cancel_called:
            self._remembered = "resume"  # There is no run that it could join.

    def compact(self) -> None:
        self._session.compaction_wanted = True
        if not self.busy:
            self.start("compaction", compact_now)

    def stop(self, reason: RunReason) -> None:
        """Cancel the run and forget what was to follow it. The inbox stays."""
        self._remembered, self._session.compaction_wanted = None, False
        if self._scope and not self._scope.cancel_called:
            self._session.stopped_as = reason
            self._scope.cancel()

    def tell_when_ended(self, reply: Reply[None]) -> None:
        if self.busy:
            self._awaiting_end.append(reply)
        else:
            reply.send(None)

    def tell_when_idle(self, reply: Reply[Outcome]) -> None:
        if self.busy:
            self._awaiting_idle.append(reply)
        else:
            ending = self._session.view.state.outcome
            reply.send(Outcome(ending.reason, ending.error) if ending else Outcome())

    def start(self, kind: e.RunKind, work: Work, resumed: bool = False) -> None:
        session = self._session
        session.journal.record(e.RunStarted(kind, session.client_env is not None, resumed))
        session.stopped_as = "interrupted"
        self._scope = scope = trio.CancelScope()

        async def child() -> None:
            await self._mailbox.send(mail.Finished(await until_ended(session, work, scope)))

        self._nursery.start_soon(child, name="run")

    def start_revert(self, work: Callable[[], Awaitable[Any]], reply: Reply[Any]) -> None:
        """Fill the slot with work that is no run, and that an interrupt waits for."""
        self.require_idle("revert")
        self.reverting = True

        async def child() -> None:
            try:
                answer = functools.partial(reply.send, await work())
            except GreenroomError as refusal:
                answer = functools.partial(reply.fail, refusal)
            await self._mailbox.send(mail.Finished(None))
            answer()  # Now whatever the caller sends next finds the slot free.

        self._nursery.start_soon(child, name="revert")

    async def finish(self, ending: e.RunEnded | None) -> None:
        """Record a run's end and its successor's start in one commit, then tell the waiters."""
        session, remembered = self._session, self._remembered
        self._scope, self._remembered, self.reverting = None, None, False
        if ending:
            session.journal.record(ending)
        if remembered == "resume":
            self.resume()
        elif remembered:
            self.wake()
        if session.compaction_wanted:
            self.compact()
        if not self.busy and session.journal.ancestors:
            session.jobs.stop_all()  # A subagent's errand is over, and nobody else can see them.
        if not self.busy and not session.view.state.info.revert:
            await session.deliver_notes()
        await session.journal.flush()
        ended, idle = self._awaiting_end, self._awaiting_idle
        self._awaiting_end, self._awaiting_idle = [], []
        for waiter in ended:
            waiter.send(None)
        for waiter in idle:
            self.tell_when_idle(waiter)

    async def commit_revert(self) -> None:
        """Make a staged revert final. Anything that adds to the history does this first."""
        session = self._session
        if (revert := session.view.state.info.revert) and not self.busy:
            session.journal.record(e.RevertCommitted(revert.message_id, revert.inclusive))
            await session.journal.flush()
            # The cut may reach back past a summary, to messages that are not in memory.
            store = session.kernel.store
            session.view.transcript = await store.read(lambda db: queries.window(db, session.id))
            session.files.recall(session.view.transcript)
