"""Answering a session's permission requests and questions, one at a time."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, TypeVar, cast

import attrs
import trio

from ...protocol import events as e
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.errors import NotFoundError
from ...protocol.values import PermissionReply
from .errors import AnswerLostError

if TYPE_CHECKING:
    from .client import Client

T = TypeVar("T")


@attrs.frozen
class Refusal:
    """A no that tells the model why, so that the run goes on. A plain "reject" ends the run."""

    message: str


Decision = PermissionReply | Refusal
Choices = Sequence[Sequence[str]]
Permissions = (
    Literal["refuse", "allow"] | Callable[[e.PermissionAsked], Decision | Awaitable[Decision]]
)
Questions = Callable[[e.QuestionAsked], Choices | Awaitable[Choices]]

UNATTENDED = Refusal(
    "This needs approval, and nobody is here to give it. Go on without it, "
    "or say in your answer what you would need."
)
NOBODY_THERE = "Nobody is here to answer. Use your own judgement, and say what you assumed."


class Responder:
    """Holds the open asks. One that is settled elsewhere is dropped, even while being decided."""

    def __init__(
        self, client: "Client", permissions: Permissions, questions: Questions | None
    ) -> None:
        self.client, self.questions = client, questions
        self.permissions: Permissions = permissions
        self._open: dict[str, tuple[e.Ask, trio.CancelScope]] = {}
        self._arrived = trio.Event()

    def observe(self, body: e.Body) -> None:
        if isinstance(body, e.Ask):
            self._open.setdefault(body.id, (body, trio.CancelScope()))
            self._arrived.set()
        elif isinstance(body, e.Answer) and (closed := self._open.pop(body.request_id, None)):
            closed[1].cancel()

    async def run(self) -> None:
        while True:
            while self._open:
                ask, scope = next(iter(self._open.values()))
                with scope, suppress(NotFoundError):  # Another client was quicker.
                    await self._answer(ask)
                self._open.pop(ask.id, None)
            self._arrived = trio.Event()
            await self._arrived.wait()

    async def _answer(self, ask: e.Ask) -> None:
        if isinstance(ask, e.PermissionAsked):
            decision = await self._decide(ask)
            if isinstance(decision, Refusal):
                reply = p.ReplyPermission(ask.session_id, ask.id, "reject", decision.message)
            else:
                reply = p.ReplyPermission(ask.session_id, ask.id, decision)
            await _until_heard(lambda: self.client.call(ops.PERMISSION_REPLY, reply))
        else:
            unanswered = [[NOBODY_THERE]] * len(ask.questions)
            chosen = await settled(self.questions(ask)) if self.questions else unanswered
            answers = p.ReplyQuestion(ask.session_id, ask.id, tuple(map(tuple, chosen)))
            await _until_heard(lambda: self.client.call(ops.QUESTION_REPLY, answers))

    async def _decide(self, ask: e.PermissionAsked) -> Decision:
        match self.permissions:
            case "refuse":
                return UNATTENDED
            case "allow":
                return "once"  # Unlike a rule, this leaves nothing behind.
            case decide:
                return await settled(decide(ask))


async def settled(result: T | Awaitable[T]) -> T:
    """Return what a callback gave, whether it is a plain function or an async one."""
    return cast(T, await result if inspect.isawaitable(result) else result)


async def _until_heard(send: Callable[[], Awaitable[None]]) -> None:
    """If the first reply did arrive, a second one only finds that the ask is gone."""
    while True:
        with suppress(AnswerLostError):
            return await send()
