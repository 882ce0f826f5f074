"""Handing work to a child session, and waiting for it."""

import contextlib

import attrs
import trio

from ...protocol import events as e
from ...protocol.errors import GreenroomError, ServiceUnavailableError, SessionNotFoundError
from ...protocol.messages import AssistantMessage, UserMessage
from ...protocol.results import Outcome
from ...protocol.values import CacheTokens, ModelRef, Prompt, SessionInfo, Tokens
from ...store import queries
from ...tools.contract import Result, ToolError
from . import mail
from .creation import create_session, new_info
from .footing import Footing
from .session import Session

STOP_TIMEOUT_S = 4  # A child's commands are killed sooner than this.


@attrs.frozen
class Errand:
    agent: str
    title: str
    prompt: str
    child_id: str | None


async def delegate(session: Session, footing: Footing, source: e.CallRef, errand: Errand) -> Result:
    """Return the child's last words. Cancelling interrupts the child, and waits for it to stop.

    The child is a sibling actor, so that clients can open it and a crash costs only one of them.
    """
    kernel = session.kernel
    try:
        before = await _find_child(session, footing, errand)
        session.journal.record(e.SubagentStarted(source.message_id, source.call_id, before.id))
        try:
            outcome = await _run_child(session, before.id, errand.prompt)
        finally:
            with contextlib.suppress(SessionNotFoundError):
                after = kernel.store.peek(lambda db: queries.state(db, before.id)).info
                session.journal.record(_spent(before, after))
        last = await kernel.store.read(lambda db: queries.last_reply(db, before.id))
    except GreenroomError as error:
        raise ToolError(error.message) from None
    if outcome.reason == "declined":
        # The user said no to the work as a whole, so this run ends too, and this task with it.
        await trio.lowlevel.checkpoint_if_cancelled()
        kernel.sessions.post(session.id, mail.Interrupt("declined"))
        await trio.sleep_forever()
    return _report(before.id, outcome, last)


async def _find_child(session: Session, footing: Footing, errand: Errand) -> SessionInfo:
    kernel, parent = session.kernel, session.view.state.info
    if child_id := errand.child_id:
        child = kernel.store.peek(lambda db: queries.state(db, child_id)).info
        if child.parent_id != parent.id or child.agent != errand.agent:
            raise ToolError(f"{child_id} is not an earlier {errand.agent} task of this session.")
        if child.location != parent.location:
            raise ToolError(f"{child_id} worked in another directory. Start a new task.")
        return child
    agent = footing.setup.agent(errand.agent)
    info = attrs.evolve(
        new_info(kernel.runtime, footing.setup.place),
        parent_id=parent.id,
        title=errand.title,
        agent=agent.id,
        model=_model_asked_for(session, agent.id) or agent.model or footing.model.ref,
    )
    await create_session(kernel.store, kernel.runtime, info)
    return info


def _model_asked_for(session: Session, agent: str) -> ModelRef | None:
    """Return the model that the latest prompt since the last answer names for this agent."""
    for message in reversed(session.view.transcript):
        if isinstance(message, AssistantMessage) and message.finish == "stop":
            break
        if isinstance(message, UserMessage):
            for mention in message.agents or ():
                if mention.name == agent:
                    return mention.model
    return None


async def _run_child(session: Session, child_id: str, text: str) -> Outcome:
    kernel = session.kernel
    steer = mail.Steer(session.new_message_id(), Prompt(text), digest="", env=session.client_env)
    try:
        await kernel.ask(child_id, steer)
        return await kernel.ask(child_id, mail.Wait())
    except BaseException:
        # Shielded, so that no child outlives the run that wanted it. If the daemon is stopping,
        # the child has been cancelled along with us.
        with (
            trio.move_on_after(STOP_TIMEOUT_S, shield=True),
            contextlib.suppress(ServiceUnavailableError, SessionNotFoundError),
        ):
            await kernel.ask(child_id, mail.Interrupt())
        raise


def _spent(before: SessionInfo, after: SessionInfo) -> e.SubagentEnded:
    old, new = before.tokens, after.tokens
    tokens = Tokens(
        new.input - old.input,
        new.output - old.output,
        new.reasoning - old.reasoning,
        CacheTokens(new.cache.read - old.cache.read, new.cache.write - old.cache.write),
    )
    return e.SubagentEnded(after.id, after.cost - before.cost, tokens)


def _report(child_id: str, outcome: Outcome, last: AssistantMessage | None) -> Result:
    if outcome.reason != "completed":
        cause = f": {outcome.error.message}" if outcome.error else "."
        raise ToolError(f"The subagent (task {child_id}) ended as {outcome.reason}{cause}")
    answer = last.text if last else ""
    return Result(f"{answer}\n\n(task {child_id})", {"sessionID": child_id})
