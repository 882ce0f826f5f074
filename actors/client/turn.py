"""Following one prompt from the inbox to its answer."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs
import trio

from ...protocol import events as e
from ...protocol import operations as ops
from ...protocol.events import Event
from ...protocol.params import History
from ...protocol.values import Admitted, ErrorInfo
from .asks import Responder
from .errors import RunError
from .ungrouped import ungrouped

if TYPE_CHECKING:
    from .client import Client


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


async def see_through(
    receipt: Admitted, responder: Responder, on_event: Callable[[Event], None] | None = None
) -> str:
    """Return the final answer to a prompt, or raise RunError. Cancelling leaves the run going."""
    with ungrouped():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(responder.run)
            answer = await _follow(receipt, responder, on_event)
            nursery.cancel_scope.cancel()
    return answer


async def _follow(
    receipt: Admitted, responder: Responder, on_event: Callable[[Event], None] | None
) -> str:
    client, turn = responder.client, Turn(receipt.id)
    async with client.follow(receipt.session_id, receipt.admitted_seq - 1, live=True) as events:
        async for event in events:
            body = event.body
            turn.apply(body)
            responder.observe(body)
            if on_event and not (turn.answered and isinstance(body, e.Prompted)):
                on_event(event)
            match body:
                case _ if turn.answered:
                    return turn.answer
                case e.Synced() if not turn.began:
                    await responder.adopt_open_asks(receipt.session_id)
                case e.PromptCancelled(receipt.id):
                    raise _cut_short("The prompt was withdrawn before the model saw it.")
                case e.RunEnded(reason, error):
                    is_final = turn.began and reason != "crashed"
                    if is_final or not await _has_successor(client, event):
                        raise RunError(reason, error)
                case _:
                    pass
    raise _cut_short("The session was deleted.")


async def _has_successor(client: "Client", ended: Event) -> bool:
    later = await client.call(ops.HISTORY, History(ended.session_id, after=ended.seq or 0))
    return any(isinstance(event.body, e.RunStarted) for event in later.data)


def _cut_short(message: str) -> RunError:
    return RunError("interrupted", ErrorInfo("interrupted", message))
