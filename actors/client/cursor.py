"""How far a follower has got, so that a subscription opened again repeats nothing."""

from attrs import evolve

from ...protocol import events as e
from ...protocol.events import Event

_Delta = e.TextDelta | e.ReasoningDelta | e.ToolInputDelta | e.CompactionDelta
_ENDS_STREAMING = (
    *(e.Retried, e.StepEnded, e.StepFailed),
    *(e.CompactionEnded, e.CompactionFailed, e.RunEnded),
)


class Cursor:
    """The sequence number covers the log. This also covers what a live subscription adds to it.

    Before its `Synced`, each such subscription sends the whole text so far of the parts that are
    streaming, and the open asks of subagents.
    """

    def __init__(self, seq: int) -> None:
        self.seq = seq
        self._delivered: dict[tuple[str, str], int] = {}  # Characters, by streaming part.
        self._open_asks: dict[str, Event] = {}
        self._expected_text: dict[tuple[str, str], int] = {}
        self._expected_asks: dict[str, Event] = {}

    def reopen(self) -> None:
        """Expect a new subscription to repeat all that is open."""
        self._expected_text = dict(self._delivered)
        self._expected_asks = dict(self._open_asks)

    def advance(self, event: Event) -> list[Event]:
        """Return what is new to the follower in this event."""
        body = event.body
        if event.seq is not None:
            self.seq = event.seq
            if isinstance(body, _ENDS_STREAMING):
                self._delivered.clear()
                self._expected_text.clear()
            return [event]
        match body:
            case e.TextDelta() | e.ReasoningDelta() | e.ToolInputDelta() | e.CompactionDelta():
                return self._new_text(event, body)
            case e.PermissionAsked() | e.QuestionAsked():
                self._open_asks[body.id] = event
                return [] if self._expected_asks.pop(body.id, None) else [event]
            case e.PermissionReplied() | e.QuestionReplied() | e.QuestionRejected():
                self._open_asks.pop(body.request_id, None)
                self._expected_asks.pop(body.request_id, None)
                return [event]
            case e.Synced():
                self._expected_text.clear()
                closed = [self._open_asks.pop(id) for id in self._expected_asks]
                self._expected_asks.clear()
                return [*map(_withdrawal, closed), event]
            case _:
                return [event]

    def _new_text(self, event: Event, body: _Delta) -> list[Event]:
        part, text = _part_and_text(body)
        key = body.type, part
        repeated = self._expected_text.pop(key, 0)
        if repeated > len(text):
            self._expected_text[key] = repeated - len(text)
        if not (fresh := text[repeated:]):
            return []
        self._delivered[key] = self._delivered.get(key, 0) + len(fresh)
        if not repeated:
            return [event]
        if isinstance(body, e.CompactionDelta):
            return [evolve(event, body=evolve(body, text=fresh))]
        return [evolve(event, body=evolve(body, delta=fresh))]


def _part_and_text(body: _Delta) -> tuple[str, str]:
    match body:
        case e.TextDelta(_, part, text) | e.ReasoningDelta(_, part, text):
            return part, text
        case e.ToolInputDelta(_, part, text) | e.CompactionDelta(part, text):
            return part, text


def _withdrawal(asked: Event) -> Event:
    """Stand in for the answer that a subagent's ask got while the follower was away."""
    body = asked.body
    assert isinstance(body, e.Ask)
    if isinstance(body, e.PermissionAsked):
        return evolve(asked, body=e.PermissionReplied(body.id, "reject", withdrawn=True))
    return evolve(asked, body=e.QuestionRejected(body.id, withdrawn=True))
