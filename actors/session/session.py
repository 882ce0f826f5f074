"""What a live session's actor shares with its children."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from ...protocol import events as e
from ...protocol.state import SessionView
from ...protocol.values import ErrorInfo, ErrorType, RunReason
from ...tools.files.tracker import SessionFiles
from ...tools.shell.jobs import Jobs
from .asks import Asks
from .conversation import Conversation
from .journal import Journal
from .mail import Env, Note

if TYPE_CHECKING:
    from ..kernel import Kernel


class RunFailed(Exception):
    """A run cannot go on, for a reason that is no bug of ours."""

    def __init__(self, type: ErrorType, message: str) -> None:
        super().__init__(message)
        self.info = ErrorInfo(type, message)


@attrs.define
class Session:
    """`journal.view` is what the log says. The rest lasts only as long as the actor.

    Tasks switch only at an `await`, so none of this needs a lock.
    """

    kernel: "Kernel"
    journal: Journal
    asks: Asks
    jobs: Jobs
    files: SessionFiles

    # The actor leaves these for the run, which acts on them at its next step.
    client_env: Env = attrs.field(default=None, repr=False)
    notes: list[Note] = attrs.Factory(list[Note])
    compaction_wanted: bool = False
    stopped_as: RunReason = "interrupted"

    # Each run leaves these for the next.
    conversation: Conversation | None = None
    visited: frozenset[Path] = frozenset()
    notices: tuple[str, ...] = ()
    summary_failed: bool = False

    @property
    def id(self) -> str:
        return self.journal.session_id

    @property
    def root_id(self) -> str:
        """A subagent's work on files counts as that of the session at the top."""
        return (self.id, *self.journal.ancestors)[-1]

    @property
    def view(self) -> SessionView:
        return self.journal.view

    @property
    def env(self) -> Mapping[str, str]:
        given = self.client_env
        return self.kernel.env if given is None or isinstance(given, str) else given

    def adopt_env(self, env: Env) -> None:
        if env is not None:
            self.client_env = env

    def new_message_id(self) -> str:
        return self.kernel.runtime.ids.new("msg")

    def tell_model(self, text: str) -> None:
        self.journal.record(e.Synthetic(self.new_message_id(), text))

    async def deliver_notes(self) -> None:
        """Call this only between steps, so that each request extends the one before."""
        notes, self.notes = self.notes, []
        for note in notes:
            self.tell_model(note.text)
        if notes:
            # A note's sender is owed an answer even if the run is interrupted just now.
            await self.journal.flush_despite_cancellation()
        for note in notes:
            note.reply.send(None)
