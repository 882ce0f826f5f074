"""A run: steps, until the model has answered and the inbox is empty."""

import functools
from collections import deque

import attrs

from ...protocol import events as e
from ...protocol import messages as m
from ...protocol.codec import JsonObject
from . import answer_format, repeats
from .closing import is_final_answer, last_said
from .footing import Footing, find_footing, reconcile_context
from .request import send_request
from .session import RunFailed, Session

FORMAT_RETRIES = 2
LAST_STEP = (
    "This is your last step, and tools are now off. "
    "Sum up what you have done, what is left, and what should happen next."
)


@attrs.define
class Progress:
    """The work since the model last got new input."""

    format: JsonObject | None
    steps: int = 0
    misfits: int = 0
    warned: bool = False
    calls: deque[int] = attrs.Factory(lambda: deque[int](maxlen=repeats.REMEMBERED))


async def run(session: Session) -> None:
    """Raises RunFailed or SetupError. Input that the model has not seen stays in the inbox."""
    if (last := session.view.state.outcome) and last.reason == "crashed":
        await session.journal.flush()  # On a disk that stays full, each restart would cost money.
    unfinished = session.view.state.engaged and last_said(session.view) is not None
    progress = Progress(_last_format(session) if unfinished else None)
    while unfinished or session.view.pending:
        await session.deliver_notes()
        # Nothing waits between these, so a prompt never runs as the agent from before a switch.
        footing = await find_footing(session)
        reconcile_context(session, footing)
        if prompts := await promote(session, may_take_queued=not unfinished):
            formats = [prompt.format for prompt in prompts if prompt.format is not None]
            progress = Progress(formats[-1] if formats else progress.format if unfinished else None)
        elif not unfinished:
            break  # The input was withdrawn meanwhile.
        unfinished = await advance(session, footing, progress)


async def promote(session: Session, may_take_queued: bool) -> list[e.PromptAdmitted]:
    """Show the model every steer. With none, and nothing else to do, take one from the queue."""
    inbox = session.view.inbox
    admissions = list(inbox["steer"].values())
    if may_take_queued and not admissions and inbox["queue"]:
        admissions = [next(iter(inbox["queue"].values()))]
    prompts: list[e.PromptAdmitted] = []
    for admission in admissions:
        sent = admission.body
        assert isinstance(sent, e.PromptAdmitted)
        if sent.message_id not in inbox[sent.delivery]:
            continue  # Withdrawn during one of the pauses that a very long inbox needs.
        promoted = e.Prompted(sent.message_id, sent.prompt, sent.delivery, sent.format)
        session.journal.record(promoted, admission.timestamp)
        prompts.append(sent)
        await session.journal.keep_up()
    return prompts


async def advance(session: Session, footing: Footing, progress: Progress) -> bool:
    """Take one step, and say whether the model needs another."""
    progress.steps += 1
    is_last = footing.agent.steps is not None and progress.steps >= footing.agent.steps
    if is_last and not progress.misfits:
        session.tell_model(LAST_STEP)
    reply = await send_request(session, footing, not is_last, progress.format)
    if is_last or is_final_answer(reply):
        return await _needs_reformatting(session, reply, progress)
    _check_for_repeats(session, reply, progress)
    return True


def _check_for_repeats(session: Session, reply: m.AssistantMessage, progress: Progress) -> None:
    progress.calls.extend(map(repeats.fingerprint, reply.calls))
    rounds = repeats.rounds(progress.calls)
    if progress.warned and rounds > repeats.ROUNDS_BEFORE_WARNING:
        raise RunFailed("loop", "The model kept repeating the same calls. Tell it what to try.")
    if rounds >= repeats.ROUNDS_BEFORE_WARNING and not progress.warned:
        session.tell_model(repeats.WARNING)
    progress.warned = rounds >= repeats.ROUNDS_BEFORE_WARNING


async def _needs_reformatting(
    session: Session, reply: m.AssistantMessage, progress: Progress
) -> bool:
    if progress.format is None:
        return False
    check = functools.partial(answer_format.misfit, reply.text, progress.format)
    if not (misfit := await session.kernel.runtime.blocking(check)):
        return False
    progress.misfits += 1
    if progress.misfits > FORMAT_RETRIES:
        raise RunFailed("format", f"The model's answer does not fit the schema: {misfit}.")
    session.tell_model(f"That answer does not fit the schema: {misfit}. Send only the JSON.")
    return True


def _last_format(session: Session) -> JsonObject | None:
    prompts = (x for x in reversed(session.view.transcript) if isinstance(x, m.UserMessage))
    return next((prompt.format for prompt in prompts), None)
