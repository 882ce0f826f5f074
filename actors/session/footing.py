"""What one step stands on: a location's setup, an agent, a model, tools and a context epoch."""

import functools

import attrs

from ...protocol import codec
from ...protocol import events as e
from ...protocol.ids import content_hash
from ...protocol.messages import Message
from ...protocol.model import Model, ToolSpec
from ...store import queries
from ...store.sqlite import Connection
from ...tools import registry
from ...tools.contract import Tool
from ...tools.permissions.policy import Policy
from ..location import context
from ..location.setup import Agent, Setup
from .budget import Budget
from .conversation import Conversation
from .rights import policy_of
from .session import Session
from .turns import blobs_of

INLINE_MESSAGES_MAX = 100  # Turning more at once would stall the event loop.


@attrs.frozen
class Footing:
    setup: Setup
    agent: Agent
    policy: Policy
    model: Model
    budget: Budget
    tools: dict[str, Tool]

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self.tools.values())

    @property
    def signature(self) -> str:
        """Differs whenever the start of a request would."""
        return _signature(self.agent.id, self.agent.system, str(self.model.ref), self.specs)


@functools.lru_cache(maxsize=64)
def _signature(*prefix: object) -> str:
    return content_hash(codec.dumps(prefix))[:16]


async def find_footing(session: Session) -> Footing:
    """Look everything up afresh, so that a move, a switch or an edit counts from this step.

    Raises SetupError, having changed nothing.
    """

    def choices() -> object:
        return session.view.state.info.agent, session.view.state.info.model, session.client_env

    while True:  # Looking can take a while, and the user may switch meanwhile.
        chosen, footing = choices(), await _look_up(session)
        if chosen == choices():
            return footing


async def _look_up(session: Session) -> Footing:
    kernel = session.kernel
    setup = await kernel.locations.setup(session.view.state.info.location.directory)
    if setup.notices != session.notices:
        session.notices = setup.notices
        for notice in setup.notices:
            session.journal.record(e.Notice(notice))
    info = session.view.state.info
    agent = setup.agent(info.agent)
    model = await kernel.models.resolve(
        setup.config, info.model or agent.model, session.env, agent.request
    )
    policy = current_policy(session, setup, agent)
    may_delegate = len(session.journal.ancestors) < kernel.limits.subagent_depth
    subagents = [a for a in setup.agents.values() if a.mode != "primary" and not a.hidden]
    lent = [tool for each in tuple(kernel.lenders) for tool in await each.tools_for(session.id)]
    tools = registry.offered(
        policy,
        setup.config,
        tuple((a.id, a.description or "") for a in subagents) if may_delegate else (),
        (*kernel.tools, *setup.tools, *lent),
    )
    budget = Budget.of(model.limit, setup.config.compaction)
    return Footing(setup, agent, policy, model, budget, tools)


def current_policy(session: Session, setup: Setup, agent: Agent) -> Policy:
    # Without the environment that its user gave it, a command could do something else entirely.
    wary = session.client_env == "lost"
    return policy_of(session.kernel.store, setup, agent, session.view.state, wary)


def reconcile_context(session: Session, footing: Footing) -> None:
    """Start an epoch if the request's prefix must change. Else tell the model what has changed."""
    epoch = session.view.epoch
    if not epoch or epoch.signature != footing.signature:
        start_epoch(session, footing)
    elif update := context.update(_read_context(session, footing), epoch.snapshot):
        message_id = session.new_message_id()
        session.journal.record(e.ContextUpdated(message_id, update.text, dict(update.snapshot)))
    assert session.view.epoch
    session.visited = context.visited_in(session.view.epoch.snapshot)  # The rest had nothing.


def start_epoch(session: Session, footing: Footing, imageless: bool = False) -> None:
    previous = session.view.epoch.snapshot if session.view.epoch else {}
    baseline = context.baseline(_read_context(session, footing), previous)
    inherited = len(session.view.transcript)
    snapshot = dict(baseline.snapshot)
    session.journal.record(
        e.EpochStarted(baseline.text, snapshot, footing.signature, inherited, imageless)
    )
    session.conversation = None


def _read_context(session: Session, footing: Footing) -> context.Readings:
    now_ms = session.kernel.runtime.now_ms()
    scope = context.Scope(footing.setup, footing.agent, footing.policy, session.visited, now_ms)
    return context.read_context(scope, session.kernel.sources)


async def current_conversation(session: Session, footing: Footing) -> Conversation:
    """Bring the epoch's conversation up to date with the transcript."""
    epoch, kernel = session.view.epoch, session.kernel
    assert epoch, "the context is reconciled first"
    conversation = session.conversation = session.conversation or Conversation(
        epoch, footing.model.ref, footing.agent.system, footing.specs
    )
    unread = conversation.unread(session.view.transcript)
    blobs: dict[str, bytes] = {}
    if any(True for message in unread for _ in blobs_of(message)):
        await session.journal.flush()
        blobs = await kernel.store.read(lambda db: _load_blobs(db, session.id, unread))
    extend = functools.partial(conversation.extend, unread, blobs, footing.budget.results_bytes)
    if len(unread) > INLINE_MESSAGES_MAX:
        await kernel.runtime.blocking(extend)
    else:
        extend()
    return conversation


def _load_blobs(db: Connection, session_id: str, messages: list[Message]) -> dict[str, bytes]:
    hashes = {hash for message in messages for hash in blobs_of(message)}
    return {hash: queries.blob(db, session_id, hash) or b"" for hash in hashes}
