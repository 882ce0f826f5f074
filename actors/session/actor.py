"""The session actor: one mailbox, and a handler that waits on nothing but the store."""

import contextlib
import functools
import shutil
from collections import deque
from typing import TYPE_CHECKING, assert_never

import trio

from ...protocol import events as e
from ...protocol.errors import (
    ConflictError,
    InvalidRequestError,
    ServiceUnavailableError,
    SessionNotFoundError,
)
from ...protocol.values import SavedRule
from ...store import log, queries, settings
from ...tools.files.tracker import SessionFiles
from ...tools.shell.jobs import Jobs
from ..kit.mailbox import Mailbox
from ..location.context import visited_in
from . import inbox, mail, revert
from .asks import Asks, declines, withdrawal
from .journal import Journal
from .recovery import recover
from .session import Session
from .slot import Slot
from .work import run_shell
from .workbench import StoredGroups

if TYPE_CHECKING:
    from ..kernel import Kernel

IDLE_S = 600  # Loading a session again takes milliseconds.
CLIENT_ASKS_MAX = 100


async def run_session(kernel: "Kernel", session_id: str, mailbox: Mailbox[mail.Mail]) -> None:
    """Serve a session until it is long idle or deleted. Cancelling ends its run as interrupted."""
    try:
        journal = await _load(kernel, session_id)
    except (SessionNotFoundError, ConflictError) as refusal:
        for message in mailbox.drain():
            if not isinstance(message, mail.Finished):
                message.reply.fail(refusal)
        return
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(journal.raise_on_failure, name="journal")
            deletion = await _Actor(kernel, journal, nursery, mailbox).serve()
            nursery.cancel_scope.cancel()
    except* trio.Cancelled:
        _close_for_stop(journal)
        raise
    finally:
        # What the children recorded as they ended must land before anybody loads it again.
        await journal.flush_despite_cancellation()
    if deletion:
        await _erase(kernel, journal)
        deletion.reply.send(None)


class _Actor:
    def __init__(
        self, kernel: "Kernel", journal: Journal, nursery: trio.Nursery, mailbox: Mailbox[mail.Mail]
    ) -> None:
        # With a method here, a retired session would be a cycle, and await a full collection.
        on_job_ended = functools.partial(_post_note, mailbox)
        jobs = Jobs(nursery, kernel.runtime.ids, StoredGroups(kernel.store), on_job_ended)
        files = SessionFiles(kernel.file_locks)
        files.recall(journal.view.transcript)
        self.session = Session(kernel, journal, Asks(journal), jobs, files)
        if journal.state.client_env:
            self.session.client_env = "lost"
        if epoch := journal.view.epoch:
            self.session.visited = visited_in(epoch.snapshot)
        self.slot = Slot(self.session, nursery, mailbox)
        self._nursery, self._mailbox = nursery, mailbox
        self._postponed = deque[mail.Mail]()  # Each sender waits for its answer, so they are few.

    async def serve(self) -> mail.Delete | None:
        await recover(self.session, self.slot)
        while message := await self._next_message():
            self.session.journal.require_sound()
            if self.slot.reverting and isinstance(message, mail.AddsToHistory):
                # It must commit together with the run that it starts, and none can start now.
                self._postponed.append(message)
            elif isinstance(message, mail.Delete):
                return message
            elif isinstance(message, mail.Finished):
                await self.slot.finish(message.ending)
            else:
                with message.reply.passing_on_refusal():
                    await self._handle(message)
        return None

    async def _next_message(self) -> mail.Mail | None:
        """Return None once there has long been no mail and no work."""
        session = self.session
        if self._postponed and not self.slot.reverting:
            return self._postponed.popleft()
        while True:
            with trio.move_on_after(IDLE_S):
                return await self._mailbox.receive()
            has_work = self.slot.busy or session.jobs.busy or session.view.asks or session.notes
            if not has_work and not len(self._mailbox):
                return None

    async def _handle(self, message: mail.Handled | mail.Change) -> None:
        session, slot, journal = self.session, self.slot, self.session.journal
        match message:
            case mail.Steer() | mail.Queue():
                message.reply.send(await inbox.admit(session, slot, message))
            case mail.Interrupt(reason):
                slot.stop(reason)
                slot.tell_when_ended(message.reply)
            case mail.Wait():
                slot.tell_when_idle(message.reply)
            case mail.Note():
                await self._note(message)
            case mail.ListJobs():
                message.reply.send(session.jobs.list())
            case mail.StopJob():
                self._nursery.start_soon(self._stop_job, message, name="job stop")
            case mail.StageRevert(request):
                stage = functools.partial(revert.stage, journal, session.kernel, request)
                slot.start_revert(stage, message.reply)
            case mail.ClearRevert():
                clear = functools.partial(revert.clear, journal, session.kernel)
                slot.start_revert(clear, message.reply)
            case _:
                await self._change(message)
                await journal.flush()
                message.reply.send(None)

    async def _change(self, message: mail.Change) -> None:
        session = self.session
        match message:
            case mail.Resume() | mail.Compact() | mail.Shell():
                await self._begin(message)
            case mail.Withdraw(message_id):
                inbox.withdraw(session, message_id)
            case mail.Amend(change):
                self._amend(change)
            case mail.CommitRevert():
                self.slot.require_idle("revert")
                await self.slot.commit_revert()
            case mail.OpenAsk(ask):
                if len(session.view.asks) >= CLIENT_ASKS_MAX:
                    raise InvalidRequestError(
                        f"{CLIENT_ASKS_MAX} asks are open. Answer some first."
                    )
                session.journal.record(ask)
            case mail.AnswerAsk(answer):
                await self._answer(answer)
            case mail.ReviewAsks():
                session.asks.review()
            case _:
                assert_never(message)

    async def _begin(self, message: mail.Resume | mail.Compact | mail.Shell) -> None:
        if isinstance(message, mail.Shell):
            self.slot.require_idle("run the command")
        self.session.adopt_env(message.env)
        await self.slot.commit_revert()
        match message:
            case mail.Resume():
                self.slot.resume()
            case mail.Compact():
                self.slot.compact()
            case mail.Shell(command):
                self.slot.start("shell", functools.partial(run_shell, command))

    def _amend(self, change: e.Body) -> None:
        session = self.session
        if isinstance(change, e.Moved):
            self.slot.require_idle("move it")
            session.visited = frozenset()
        info = session.view.state.info
        if isinstance(change, e.ModelSwitched) and change.model == info.model:
            return
        if isinstance(change, e.AgentSwitched) and change.agent == info.agent:
            return
        session.journal.record(change)

    async def _note(self, note: mail.Note) -> None:
        if note.from_user:
            await self.slot.commit_revert()
        self.session.notes.append(note)
        # While a revert is staged, a new message would be deleted with those that it undoes.
        if not self.slot.busy and not self.session.view.state.info.revert:
            await self.session.deliver_notes()

    async def _answer(self, answer: e.Answer) -> None:
        session, asks = self.session, self.session.asks
        ask = asks.find(answer)
        ends_run = declines(answer) and asks.is_awaited(ask.id)
        asks.settle(answer)
        if ends_run:
            self.slot.stop("declined")
        if isinstance(ask, e.PermissionAsked) and getattr(answer, "reply", None) == "always":
            ids, project_id = session.kernel.runtime.ids, session.view.state.info.project_id
            rules = [SavedRule(ids.new("psv"), project_id, ask.action, save) for save in ask.save]
            await session.kernel.store.write(lambda db: settings.save_rules(db, rules))

    async def _stop_job(self, message: mail.StopJob) -> None:
        with message.reply.passing_on_refusal():
            message.reply.send(await self.session.jobs.stop(message.job_id))


def _post_note(mailbox: Mailbox[mail.Mail], note: str) -> None:
    # A mailbox that is full or closed costs the model this note; `job` still shows a job's end.
    with contextlib.suppress(ServiceUnavailableError):
        mailbox.post(mail.Note(note))


async def _load(kernel: "Kernel", session_id: str) -> Journal:
    try:
        view, ancestors = await kernel.store.read(
            lambda db: (queries.view(db, session_id), queries.ancestors(db, session_id))
        )
    except (ValueError, KeyError, TypeError) as error:  # Starting again would read the same rows.
        raise ConflictError(
            f"A stored row of {session_id} is unreadable ({error!r}). `greenroom doctor` can "
            "rebuild it from the log."
        ) from None
    return Journal(kernel.store, kernel.runtime.ids, view, ancestors)


def _close_for_stop(journal: Journal) -> None:
    for ask in list(journal.view.asks.values()):
        journal.record(withdrawal(ask))
    if journal.state.run:
        journal.record(e.RunEnded("interrupted"))


async def _erase(kernel: "Kernel", journal: Journal) -> None:
    session_id = journal.session_id
    await kernel.store.write(lambda db: log.erase(db, session_id))
    journal.record(e.SessionDeleted())
    spilled = kernel.home.tool_output / session_id
    await kernel.runtime.blocking(lambda: shutil.rmtree(spilled, ignore_errors=True))
    await journal.flush()
