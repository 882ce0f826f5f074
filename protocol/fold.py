"""From events to messages. The store, the session and every client use this one fold."""

from collections.abc import Iterable, Iterator

from attrs import evolve

from . import events as e
from . import messages as m
from .events import Event
from .messages import Message, Time


class Transcript:
    """A session's messages in order, kept current by `apply`.

    It may hold only a session's latest messages: an event about one that it lacks changes nothing.
    """

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self._by_id = {message.id: message for message in messages}

    def __iter__(self) -> Iterator[Message]:
        return iter(self._by_id.values())

    def __reversed__(self) -> Iterator[Message]:
        return reversed(self._by_id.values())

    def __len__(self) -> int:
        return len(self._by_id)

    def get(self, message_id: str) -> Message | None:
        return self._by_id.get(message_id)

    def apply(self, event: Event) -> Message | None:
        """Return the message that the event added or changed, if any."""
        if isinstance(event.body, e.RevertCommitted):
            self._cut(event.body)
            return None
        current = self._by_id.get(subject_of(event.body) or "")
        message = changed(current, event) if current else added(event)
        if message:
            self._by_id[message.id] = message
        return message

    def _cut(self, revert: e.RevertCommitted) -> None:
        while self._by_id and next(reversed(self._by_id)) != revert.message_id:
            self._by_id.popitem()
        if self._by_id and revert.inclusive:
            self._by_id.popitem()


def subject_of(body: e.Body) -> str | None:
    """Return the id of the message that an event is about."""
    return getattr(body, "assistant_message_id", None) or getattr(body, "message_id", None)


def window(messages: Iterable[Message]) -> list[Message]:
    """Return what the model sees: the latest summary, what that kept, and all since."""
    seen: list[Message] = []
    for message in messages:
        if isinstance(message, m.CompactionMessage):
            kept = set(message.kept)
            seen = [message, *(earlier for earlier in seen if earlier.id in kept)]
        else:
            seen.append(message)
    return seen


def added(event: Event) -> Message | None:
    """Return the message that an event creates."""
    time = Time(event.timestamp)
    match event.body:
        case e.StepStarted(id, agent, model):
            return m.AssistantMessage(id, time, agent, model)
        case e.Prompted(id, prompt, _, format):
            return m.UserMessage(id, time, prompt.text, prompt.files, prompt.agents, format)
        case e.ContextUpdated(id, text):
            return m.SystemMessage(id, time, text)
        case e.Synthetic(id, text):
            return m.SyntheticMessage(id, time, event.session_id, text)
        case e.ShellStarted(id, call_id, command):
            return m.ShellMessage(id, time, call_id, command)
        case e.CompactionEnded(id, reason, text, kept):
            return m.CompactionMessage(id, time, reason, text, kept)
        case e.AgentSwitched(id, agent):
            return m.AgentSwitchedMessage(id, time, agent)
        case e.ModelSwitched(id, model):
            return m.ModelSwitchedMessage(id, time, model)
        case e.MessageCopied(message):
            return message
        case _:
            return None


def changed(message: Message, event: Event) -> Message | None:
    """Return a message as an event leaves it, or None if that is as it was."""
    body, now = event.body, event.timestamp
    if isinstance(message, m.ShellMessage) and isinstance(body, e.ShellEnded):
        return evolve(message, output=body.output, time=evolve(message.time, completed=now))
    if not isinstance(message, m.AssistantMessage):
        return None
    if isinstance(body, e.StepEnded | e.StepFailed):
        return evolve(
            message,
            time=Time(message.time.created, completed=now),
            finish=body.finish if isinstance(body, e.StepEnded) else "error",
            error=body.error if isinstance(body, e.StepFailed) else None,
            cost=body.cost,
            tokens=body.tokens,
            snapshot=m.StepFiles(body.files) if body.files else None,
        )
    content = _content_after(message.content, body, now)
    return None if content is None else evolve(message, content=content)


def _content_after(parts: tuple[m.Part, ...], body: e.Body, now: int) -> tuple[m.Part, ...] | None:
    match body:
        case e.TextStarted(_, id):
            return (*parts, m.TextPart(id, ""))
        case e.ReasoningStarted(_, id):
            return (*parts, m.ReasoningPart(id, "", Time(now)))
        case e.ToolInputStarted(_, id, name):
            return (*parts, m.ToolPart(id, name, m.ToolPending(""), Time(now)))
        case e.Retried():
            return ()
        case _:
            pass
    for index in reversed(range(len(parts))):
        part = parts[index]
        if part.id == getattr(body, _PART_KEYS[part.type], None):
            after = _part_after(part, body, now)
            return after and (*parts[:index], after, *parts[index + 1 :])
    return None


_PART_KEYS = {"text": "text_id", "reasoning": "reasoning_id", "tool": "call_id"}


def _part_after(part: m.Part, body: e.Body, now: int) -> m.Part | None:
    match part, body:
        case m.TextPart(), e.TextDelta(delta=delta):
            return m.TextPart(part.id, part.text + delta)
        case m.TextPart(), e.TextEnded(text=text, provider_metadata=metadata):
            return m.TextPart(part.id, text, metadata)
        case m.ReasoningPart(), e.ReasoningDelta(delta=delta):
            return m.ReasoningPart(part.id, part.text + delta, part.time)
        case m.ReasoningPart(), e.ReasoningEnded(text=text, provider_metadata=metadata):
            return m.ReasoningPart(part.id, text, Time(part.time.created, completed=now), metadata)
        case m.ToolPart(is_open=True), _:
            return _call_after(part, body, now)
        case _:
            return None


def _call_after(call: m.ToolPart, body: e.Body, now: int) -> m.ToolPart | None:
    state, time, provider = call.state, call.time, call.provider
    arguments = {} if isinstance(state, m.ToolPending) else state.input
    match body:
        case e.ToolInputDelta(delta=delta) if isinstance(state, m.ToolPending):
            state = m.ToolPending(state.input + delta)
        case e.ToolInputEnded(text=text):
            state = m.ToolPending(text)
        case e.ToolCalled():
            state = m.ToolRunning(body.input, {}, ())
            time, provider = Time(time.created, now), body.provider
        case e.ToolProgress():
            state = m.ToolRunning(arguments, body.structured, body.content)
        case e.ToolSuccess():
            state = m.ToolCompleted(
                arguments, body.structured, body.content, body.output_paths, body.result
            )
            time = Time(time.created, time.ran, now)
        case e.ToolFailed(error=error):
            state = m.ToolErrored(arguments, {}, (), error)
            time = Time(time.created, time.ran, now)
        case _:
            return None
    return m.ToolPart(call.id, call.name, state, time, provider)
