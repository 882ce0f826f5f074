"""Replacing the older history with a summary. Only a whole summary changes anything."""

from collections.abc import Sequence
from typing import Literal

from ...protocol import events as e
from ...protocol.fold import Transcript, window
from ...protocol.model import ProviderError, Request
from ...protocol.values import ErrorInfo, Tokens
from ..providers.generate import generate
from . import compaction_plan
from .budget import BYTES_PER_TOKEN
from .closing import stop_error
from .conversation import Entry
from .footing import Footing, current_conversation, start_epoch
from .retries import with_retries
from .session import RunFailed, Session

TRIES = 3
WORDS_MAX = 1_500
REQUEST_OVERHEAD_TOKENS = 400


class NothingToCompact(RunFailed):
    def __init__(self) -> None:
        super().__init__("context_overflow", "There is no older history to summarise.")


async def compact(
    session: Session, footing: Footing, reason: Literal["auto", "manual"], forced: bool
) -> None:
    """Compact and start a new epoch, or raise RunFailed. A `forced` one may give up its tail."""
    conversation, budget = await current_conversation(session, footing), footing.budget
    room = min(budget.threshold, budget.window) - conversation.prefix_tokens - budget.summary
    plan = compaction_plan.plan(conversation.entries, budget.tail, room)
    if not plan and forced:
        plan = compaction_plan.plan(conversation.entries, 0, room)
    if not plan:
        raise NothingToCompact
    writer, journal = _Summariser(session, footing), session.journal
    journal.record(e.CompactionStarted(writer.id, reason))
    try:
        summary = await writer.summarise(plan.summarised)
    except BaseException as error:  # A cancellation too must leave the log closed.
        cause = error.info if isinstance(error, RunFailed) else stop_error(session.stopped_as)
        journal.record(e.CompactionFailed(writer.id, cause, writer.cost, writer.tokens))
        raise
    imageless = bool(session.view.epoch and session.view.epoch.imageless)
    journal.record(
        e.CompactionEnded(writer.id, reason, summary, plan.kept, writer.cost, writer.tokens)
    )
    session.view.transcript = Transcript(window(session.view.transcript))
    start_epoch(session, footing, imageless)


class _Summariser:
    def __init__(self, session: Session, footing: Footing) -> None:
        self.id = session.new_message_id()
        self.cost, self.tokens = 0.0, Tokens()
        self._session, self._footing = session, footing

    async def summarise(self, entries: Sequence[Entry]) -> str:
        """Try a few times, each time asking for less or sending less."""
        budget = self._footing.budget
        words = min(budget.summary // 3, WORDS_MAX)
        piece_tokens = budget.window - 2 * budget.summary - REQUEST_OVERHEAD_TOKENS
        failure = ErrorInfo("unknown", "")
        for _ in range(TRIES):
            try:
                return await self._in_pieces(entries, piece_tokens * BYTES_PER_TOKEN, words)
            except ProviderError as error:
                failure = ErrorInfo(error.type, error.message)
                if error.type != "context_overflow":
                    break
                piece_tokens = min(piece_tokens, sum(entry.tokens for entry in entries)) // 2
            except RunFailed as unfinished:
                failure = unfinished.info
                words //= 2
        raise RunFailed(failure.type, f"The history could not be summarised. {failure.message}")

    async def _in_pieces(self, entries: Sequence[Entry], piece_bytes: int, words: int) -> str:
        summary, budget = "", self._footing.budget
        blocking = self._session.kernel.runtime.blocking
        for piece in await blocking(lambda: compaction_plan.pieces(entries, piece_bytes)):
            request = compaction_plan.summary_request(summary, piece, budget, words)
            summary = await self._generate(request)
        return summary

    async def _generate(self, request: Request) -> str:
        model, record = self._footing.model, self._session.journal.record

        def show(text: str) -> None:
            record(e.CompactionDelta(self.id, text))

        reply = await with_retries(self._session, lambda: generate(model, request, show))
        self.cost += model.cost(reply.tokens)
        self.tokens += reply.tokens
        if reply.finish != "stop" or not reply.text.strip():
            how = "was empty" if reply.finish == "stop" else f"was cut short ({reply.finish})"
            raise RunFailed("unknown", f"The model's summary {how}.")
        return reply.text.strip()
