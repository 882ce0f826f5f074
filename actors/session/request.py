"""Getting the conversation to the model: making it fit, and mending what the provider refuses."""

import contextlib

from ...protocol import events as e
from ...protocol.codec import JsonObject
from ...protocol.messages import AssistantMessage
from ...protocol.model import ProviderError, Request
from .compaction import NothingToCompact, compact
from .footing import Footing, current_conversation, start_epoch
from .session import RunFailed, Session
from .step import take_step

OVERFLOW_ADVICE = "Switch to a model with a larger window, or start a new session."


async def send_request(
    session: Session, footing: Footing, with_tools: bool, format: JsonObject | None
) -> AssistantMessage:
    """Return the model's reply with its calls settled, or raise RunFailed.

    Each kind of refusal is mended once: an overflow by compacting, and a refused image or
    signature by a new epoch without it.
    """
    await _make_room(session, footing)
    if (await current_conversation(session, footing)).ends_with_answer:
        session.tell_model("Continue.")  # Providers refuse a request with nothing to reply to.
    if with_tools and footing.setup.config.snapshots and "bash" in footing.tools:
        session.kernel.snapshots.warm(footing.setup.place)
    mended: set[str] = set()

    def can_mend(error: ProviderError) -> bool:
        return _remedy(error) not in (None, *mended)

    while True:
        conversation = await current_conversation(session, footing)
        request = Request(
            conversation.system,
            conversation.turns,
            conversation.tools,
            tool_choice="auto" if with_tools else "none",
            max_output_tokens=footing.budget.output if footing.model.limit.output else None,
            response_format=format,
            cache_key=session.id,
            memo=conversation.memo,
        )
        step = await take_step(session, footing, request, can_mend)
        error = step.error
        if not error or (error.retryable and step.started_tools):
            assert step.message
            return step.message  # After a cut stream, the next step goes on from its tools.
        if not can_mend(error):
            advice = f" {OVERFLOW_ADVICE}" if error.type == "context_overflow" else ""
            raise RunFailed(error.type, error.message + advice)
        mended.add(_remedy(error) or "")
        await _mend(session, footing, error)


def _remedy(error: ProviderError) -> str | None:
    return "compact" if error.type == "context_overflow" else error.refused


async def _mend(session: Session, footing: Footing, error: ProviderError) -> None:
    if error.refused:
        epoch = session.view.epoch
        session.journal.record(e.ContentRefused(error.refused, error.message))
        start_epoch(session, footing, error.refused == "image" or bool(epoch and epoch.imageless))
        return
    try:
        await compact(session, footing, "auto", forced=True)
    except RunFailed as failure:
        raise RunFailed(error.type, f"{error.message} {failure} {OVERFLOW_ADVICE}") from None


async def _make_room(session: Session, footing: Footing) -> None:
    if session.compaction_wanted:
        session.compaction_wanted = False
        with contextlib.suppress(RunFailed):  # The log shows it, and the work can go on.
            await compact(session, footing, "manual", forced=True)
    budget = footing.budget
    tokens = (await current_conversation(session, footing)).tokens
    if tokens <= budget.threshold or not footing.setup.config.compaction.auto:
        return
    would_overflow = tokens > budget.window - min(budget.output, budget.summary)
    if session.summary_failed and not would_overflow:
        return  # Paying for another failure at every step would help nobody.
    try:
        await compact(session, footing, "auto", forced=would_overflow)
        session.summary_failed = False
    except NothingToCompact:
        pass  # The size is an estimate, so the provider gets the last word.
    except RunFailed as failure:
        session.summary_failed = True
        if would_overflow:
            raise RunFailed(failure.info.type, f"{failure} {OVERFLOW_ADVICE}") from None
