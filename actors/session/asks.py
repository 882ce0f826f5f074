"""Permission requests and questions, from asking to answer."""

from collections.abc import Callable

from ...protocol import events as e
from ...protocol.errors import (
    GreenroomError,
    InvalidRequestError,
    PermissionNotFoundError,
    QuestionNotFoundError,
)
from ...protocol.values import Effect
from ..kit.mailbox import Reply
from .journal import Journal

Judge = Callable[[], Effect]


class Asks:
    """The log says which asks are open. This knows who is waiting for each."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._waiting: dict[str, tuple[Reply[e.Answer], Judge | None]] = {}

    async def put(self, ask: e.Ask, judge: Judge | None = None) -> e.Answer:
        """Return the answer once it is committed. Cancelling withdraws the ask.

        `judge` says what the rules make of the request now.
        """
        reply = Reply[e.Answer]()
        self._journal.record(ask)
        self._waiting[ask.id] = reply, judge
        try:
            answer = await reply.wait()
        finally:
            del self._waiting[ask.id]
            if ask.id in self._journal.view.asks:
                self._journal.record(withdrawal(ask))
        await self._journal.flush()
        return answer

    def is_awaited(self, request_id: str) -> bool:
        return request_id in self._waiting

    def find(self, answer: e.Answer) -> e.Ask:
        """Return the open ask that this answers, or raise why there is none."""
        ask = self._journal.view.asks.get(answer.request_id)
        if not ask or isinstance(ask, e.PermissionAsked) != isinstance(answer, e.PermissionReplied):
            raise not_open(answer.request_id, isinstance(answer, e.PermissionReplied))
        count = len(ask.questions) if isinstance(ask, e.QuestionAsked) else 0
        if isinstance(answer, e.QuestionReplied) and len(answer.answers) != count:
            complaint = f"answers: send one list for each of {count} questions"
            raise InvalidRequestError(complaint, field="answers")
        return ask

    def settle(self, answer: e.Answer) -> None:
        self._journal.record(answer)
        if waiting := self._waiting.get(answer.request_id):
            waiting[0].send(answer)

    def review(self) -> None:
        """Let through each waiting call that the rules now allow."""
        for request_id, (_, judge) in self._waiting.items():
            if request_id in self._journal.view.asks and judge and judge() == "allow":
                self.settle(e.PermissionReplied(request_id, "always"))


def withdrawal(ask: e.Ask) -> e.Answer:
    if isinstance(ask, e.PermissionAsked):
        return e.PermissionReplied(ask.id, "reject", withdrawn=True)
    return e.QuestionRejected(ask.id, withdrawn=True)


def declines(answer: e.Answer) -> bool:
    """Say whether an answer ends the run. A rejection with a message goes to the model instead."""
    if isinstance(answer, e.PermissionReplied):
        return answer.reply == "reject" and not answer.message
    return isinstance(answer, e.QuestionRejected)


def not_open(request_id: str, is_permission: bool) -> GreenroomError:
    error = PermissionNotFoundError if is_permission else QuestionNotFoundError
    complaint = f"{request_id!r} is not open in this session. It may have been answered already."
    return error(complaint, requestID=request_id)
