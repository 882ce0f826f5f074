"""A step: one stream from the model, and a child task for each call in it."""

from collections.abc import Callable, Sequence
from typing import assert_never

import attrs
import trio

from ...protocol import events as e
from ...protocol import model as stream
from ...protocol.messages import AssistantMessage
from ...protocol.model import ProviderError, Request
from ...protocol.values import CallProvider, ErrorInfo, TextContent, Tokens
from .calls import Calls
from .closing import fail_open_calls, stop_error
from .footing import Footing
from .retries import with_retries
from .session import Session


@attrs.frozen
class StepResult:
    """`message` is None if the provider refused the request in a way that the run can mend."""

    message: AssistantMessage | None
    error: ProviderError | None
    started_tools: bool


async def take_step(
    session: Session, footing: Footing, request: Request, can_mend: Callable[[ProviderError], bool]
) -> StepResult:
    """Return once the stream and every call have ended. If cancelled, it closes what it opened."""
    recorder = _Recorder(session, footing, request)
    try:
        async with trio.open_nursery() as nursery:
            try:
                await with_retries(session, lambda: recorder.attempt(nursery), recorder.abandon)
            except ProviderError as failure:
                recorder.error = failure
        if recorder.error and not can_mend(recorder.error):
            recorder.begin()  # The failure is then part of the transcript.
    finally:
        message = recorder.close()
    return StepResult(message, recorder.error, recorder.calls.any_started)


class _Recorder:
    """Turns the model's stream into the session's events."""

    def __init__(self, session: Session, footing: Footing, request: Request) -> None:
        self.id = session.new_message_id()
        self.calls = Calls(session, footing, self.id, allowed=request.tool_choice != "none")
        self.error: ProviderError | None = None
        self._session, self._footing, self._request = session, footing, request
        self._record = session.journal.record
        self._begun = self._is_whole = False
        self._finish = stream.StepFinish("unknown", Tokens())
        self._texts: dict[str, list[str]] = {}
        self._thoughts: dict[str, list[str]] = {}

    async def attempt(self, nursery: trio.Nursery) -> None:
        async def sink(events: Sequence[stream.StreamEvent]) -> None:
            for event in events:
                self._take(event, nursery)
                await self._session.journal.keep_up()

        try:
            await self._footing.model.stream(self._request, sink)
            self._is_whole = True
        except ProviderError as error:
            if not self.calls.any_started:
                raise
            self.error = error  # Sending the request again could run a tool twice.

    def abandon(self) -> str | None:
        self._texts, self._thoughts = {}, {}
        return self.id if self._begun else None

    def begin(self) -> None:
        if not self._begun:
            self._begun = True
            self._record(e.StepStarted(self.id, self._footing.agent.id, self._footing.model.ref))

    def _take(self, event: stream.StreamEvent, nursery: trio.Nursery) -> None:
        record, step = self._record, self.id
        if not isinstance(event, stream.StepStart):
            self.begin()
        match event:
            case stream.TextDelta(id, text):
                self._texts[id].append(text)
                record(e.TextDelta(step, id, text))
            case stream.ReasoningDelta(id, text):
                self._thoughts[id].append(text)
                record(e.ReasoningDelta(step, id, text))
            case stream.ToolInputDelta(id, text):
                record(e.ToolInputDelta(step, id, text))
            case stream.TextStart(id):
                self._texts[id] = []
                record(e.TextStarted(step, id))
            case stream.TextEnd(id, text, metadata):
                del self._texts[id]
                record(e.TextEnded(step, id, text, metadata))
            case stream.ReasoningStart(id):
                self._thoughts[id] = []
                record(e.ReasoningStarted(step, id))
            case stream.ReasoningEnd(id, text, metadata):
                del self._thoughts[id]
                record(e.ReasoningEnded(step, id, text, metadata))
            case stream.ToolInputStart(id, name):
                record(e.ToolInputStarted(step, id, name))
            case stream.ToolInputEnd(id, text):
                record(e.ToolInputEnded(step, id, text))
            case stream.ToolCall(id, name, input, executed, metadata):
                record(e.ToolCalled(step, id, name, input, CallProvider(executed, metadata)))
                if not executed:
                    self.calls.start(event, nursery)
            case stream.ToolResult(id, text, result):
                record(e.ToolSuccess(step, id, {}, (TextContent(text),), (), result, _BY_PROVIDER))
            case stream.ToolError(id, message):
                record(e.ToolFailed(step, id, ErrorInfo("tool", message)))
            case stream.StepFinish():
                self._finish = event
            case stream.StepStart() | stream.StreamFinish() | stream.StreamError():
                pass
            case _:
                assert_never(event)

    def close(self) -> AssistantMessage | None:
        if not self._begun:
            return None
        record, step, view = self._record, self.id, self._session.view
        for id, pieces in self._texts.items():
            record(e.TextEnded(step, id, "".join(pieces)))
        for id, pieces in self._thoughts.items():
            record(e.ReasoningEnded(step, id, "".join(pieces)))
        stopped = stop_error(self._session.stopped_as)
        cause = ErrorInfo(self.error.type, self.error.message) if self.error else stopped
        for failure in fail_open_calls(view.transcript.get(step), cause, self.calls.progress):
            record(failure)
        tokens, files = self._finish.tokens, self.calls.changed_files
        cost = self._footing.model.cost(tokens)
        if self._is_whole:
            record(e.StepEnded(step, self._finish.finish, cost, tokens, files))
        else:
            record(e.StepFailed(step, cause, cost, tokens, files))
        message = view.transcript.get(step)
        assert isinstance(message, AssistantMessage)
        return message


_BY_PROVIDER = CallProvider(executed=True)
