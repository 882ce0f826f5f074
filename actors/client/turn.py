"""Following one prompt from the inbox to its answer."""

from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, cast

import attrs
import trio

from ...protocol import events as e
from ...protocol import operations as ops
from ...protocol.errors import ConflictError, MessageNotFoundError
from ...protocol.events import Event
from ...protocol.params import History, InSession, OneMessage
from ...protocol.results import Data
from ...protocol.values import Admitted, ErrorInfo
from .asks import Responder, settled
from .errors import RunError
from .stream import EventStream
from .ungrouped import ungrouped

if TYPE_CHECKING:
    from .client import Client

OnEvent = Callable[[Event], object]
"""A plain function or an async one."""


@attrs.define
class Turn:
    """One prompt's share of a run: from its promotion until the model would go idle."""

    prompt_id: str
    began: bool = False
    answered: bool = False
    answer: str = ""  # The text of the latest step.

    def apply(self, body: e.Body) -> None:
        match body:
            case e.Prompted(self.prompt_id):
                self.began = True
            case e.Prompted(delivery="queue") | e.RunEnded("completed") if self.began:
                self.answered = True
            case e.StepStarted() | e.Retried():
                self.answer = ""
            case e.TextEnded(text=text):
                self.answer += text
            case _:
                pass


class Unseen:
    """Gives each character of text and reasoning once, be it from a delta or from a whole part.

    A part that was over before it was followed has had no deltas.
    """

    def __init__(self) -> None:
        self._given: dict[tuple[str, str], int] = {}

    def take(self, body: e.Body) -> str:
        match body:
            case e.TextDelta(step, part, text) | e.ReasoningDelta(step, part, text):
                self._given[step, part] = self._given.get((step, part), 0) + len(text)
                return text
            case e.TextEnded(step, part, text) | e.ReasoningEnded(step, part, text):
                return text[self._given.pop((step, part), 0) :]
            case e.Retried():
                self._given.clear()
                return ""
            case _:
                return ""


async def call_off(client: "Client", receipt: Admitted) -> None:
    """Withdraw the prompt if it still waits, which spares the work ahead of it. Else interrupt."""
    try:
        await client.call(ops.INBOX_CANCEL, OneMessage(receipt.session_id, receipt.id))
    except (ConflictError, MessageNotFoundError):
        await client.session(receipt.session_id).interrupt()


@attrs.frozen
class _Standing:
    """The little of a snapshot that a watch needs."""

    seq: int
    running: bool
    permissions: tuple[e.PermissionAsked, ...]
    questions: tuple[e.QuestionAsked, ...]


@attrs.frozen
class Watch:
    """A session, followed from before a prompt is sent: notices are in no log to replay."""

    was_busy: bool
    _events: EventStream
    _responder: Responder
    _earlier: Responder | None

    async def see_through(self, receipt: Admitted, on_event: OnEvent | None = None) -> str:
        """Return the prompt's final answer, or raise RunError. Cancelling leaves the run going."""
        with ungrouped():
            async with trio.open_nursery() as nursery:
                for responder in filter(None, (self._responder, self._earlier)):
                    nursery.start_soon(responder.run)
                answer = await self._follow(receipt, on_event)
                nursery.cancel_scope.cancel()
        return answer

    async def _follow(self, receipt: Admitted, on_event: OnEvent | None) -> str:
        turn, is_admitted = Turn(receipt.id), False
        async for event in self._events:
            body = event.body
            if responder := self._responder if turn.began else self._earlier:
                responder.observe(body)
            is_admitted = is_admitted or event.seq == receipt.admitted_seq
            if not is_admitted:
                continue
            turn.apply(body)
            is_the_next_turn = turn.answered and isinstance(body, e.Prompted)
            if on_event and not is_the_next_turn:
                await settled(on_event(event))
            match body:
                case _ if turn.answered:
                    return turn.answer
                case e.PromptCancelled(receipt.id):
                    raise _cut_short("The prompt was withdrawn before the model saw it.")
                case e.ActorCrashed(error=error, parked=True):
                    raise RunError("failed", error)
                case e.RunEnded(reason, error):
                    is_final = turn.began and reason != "crashed"
                    if is_final or not await _has_successor(self._responder.client, event):
                        raise RunError(reason, error)
                case _:
                    pass
        raise _cut_short("The session was deleted.")


@asynccontextmanager
async def watch(
    session_id: str, responder: Responder, earlier: Responder | None = None
) -> AsyncGenerator[Watch]:
    """`responder` gets the prompt's own asks, and `earlier` those of the work ahead of it.

    They are two because a yes that was given in advance for one prompt is no yes for another.
    """
    client = responder.client
    snapshot = cast(ops.Operation[InSession, Data[_Standing]], ops.SNAPSHOT)
    slimmed = attrs.evolve(snapshot, result=Data[_Standing])
    standing = (await client.call(slimmed, InSession(session_id))).data
    for ask in (*standing.permissions, *standing.questions):
        if earlier:
            earlier.observe(ask)
    async with client.follow(session_id, standing.seq, live=True) as events:
        yield Watch(standing.running, events, responder, earlier)


async def _has_successor(client: "Client", ended: Event) -> bool:
    later = await client.call(ops.HISTORY, History(ended.session_id, after=ended.seq or 0))
    return any(isinstance(event.body, e.RunStarted) for event in later.data)


def _cut_short(message: str) -> RunError:
    return RunError("interrupted", ErrorInfo("interrupted", message))
