"""What the UI knows about one session. Events go in; nothing here does I/O."""

from collections.abc import Iterable, Sequence
from typing import Literal

import attrs

from ...protocol import events as e
from ...protocol import messages as m
from ...protocol.events import Event
from ...protocol.fold import Transcript
from ...protocol.results import Snapshot
from ...protocol.state import info_after
from ...protocol.values import Content, Delivery, ErrorInfo, Prompt, RunReason, TextContent

Tone = Literal["warning", "error"]


@attrs.frozen
class Pending:
    """A prompt that the model has not seen. Until it is `admitted`, only this client has it."""

    id: str
    prompt: Prompt
    delivery: Delivery
    admitted: bool = True


@attrs.frozen
class Note:
    """News that is no message, such as a retry or the error that ended a run."""

    text: str
    tone: Tone


@attrs.frozen
class Activity:
    """What an open run is doing. `until_ms` is when a retry is due."""

    since_ms: int
    doing: str = "Working"
    until_ms: int | None = None


class View:
    """A snapshot, kept current by `apply`.

    `notes` are keyed by the message that they follow, `children` by the step and call that
    started them, and `progress` by the shell message that is still running.
    """

    def __init__(self, snapshot: Snapshot, now_ms: int) -> None:
        self.info, self.seq, self.older = snapshot.info, snapshot.seq, snapshot.older
        self.todos, self.rules = snapshot.todos, snapshot.rules
        self.transcript = Transcript(snapshot.messages)
        self.activity = Activity(now_ms) if snapshot.running else None
        self.inbox = {
            item.id: Pending(item.id, item.prompt, item.delivery) for item in snapshot.inbox
        }
        self.asks: dict[str, e.Ask] = {
            ask.id: ask for ask in (*snapshot.permissions, *snapshot.questions)
        }
        self.notes: dict[str, list[Note]] = {}
        self.children: dict[tuple[str, str], str] = {}
        self.progress: dict[str, str] = {}
        self.deleted = False
        self._untracked: set[str] = set()

    def apply(self, event: Event) -> None:
        if isinstance(event.body, e.Ask | e.Answer):
            self._track_ask(event.body)
        if event.session_id != self.info.id:
            return  # Of a subagent's events, only its asks concern this session.
        if event.seq is not None:
            self.seq = event.seq
            self.info = info_after(self.info, event)
            self._track_open_items(event.body)
            self._track_run(event)
        else:
            self._track_passing_news(event.body)
        self.transcript.apply(event)

    def recall(self, recent: Sequence[Event]) -> None:
        """Learn what a snapshot leaves out from the events that led up to it."""
        for event in (event for event in recent if (event.seq or 0) <= self.seq):
            match event.body:
                case e.SubagentStarted():
                    self._track_open_items(event.body)
                case e.RunStarted() if self.activity:
                    self.activity = Activity(event.timestamp)
                case e.RunEnded(reason, error) if event.seq == self.seq:
                    self._note_outcome(reason, error)
                case _:
                    pass

    def prepend(self, newest_first: Sequence[m.Message], older: str | None) -> None:
        self.transcript = Transcript([*reversed(newest_first), *self.transcript])
        self.older = older

    def messages(self) -> list[m.Message]:
        """Return the messages that a staged undo leaves standing."""
        return m.left_standing(self.transcript, self.info.revert)

    def prompts(self) -> list[m.UserMessage]:
        return [message for message in self.messages() if isinstance(message, m.UserMessage)]

    def context_tokens(self) -> int:
        """Return how much of the window the last step filled. A compaction makes that unknown."""
        for message in reversed(self.messages()):
            if isinstance(message, m.CompactionMessage):
                break
            if isinstance(message, m.AssistantMessage) and message.tokens and message.tokens.total:
                return message.tokens.total
        return 0

    def last_step(self) -> m.AssistantMessage | None:
        steps = (step for step in reversed(self.transcript) if isinstance(step, m.AssistantMessage))
        return next(steps, None)

    def child_of(self, step_id: str, call: m.ToolPart) -> str | None:
        """Return the id of the session that a `task` call runs."""
        if call.name == "task" and isinstance(call.state, m.ToolCompleted):
            return call.state.structured.get("sessionID")
        return self.children.get((step_id, call.id))

    def _note(self, text: str, tone: Tone) -> None:
        latest = next(reversed(self.transcript), None)
        notes = self.notes.setdefault(latest.id if latest else "", [])
        if Note(text, tone) not in notes[-1:]:
            notes.append(Note(text, tone))

    def _note_outcome(self, reason: RunReason, error: ErrorInfo | None) -> None:
        latest = next(reversed(self.transcript), None)
        match reason:
            case "failed" if error and getattr(latest, "error", None) != error:
                self._note(error.message, "error")
            case "interrupted":
                self._note("Interrupted.", "warning")
            case "declined":
                self._note("Declined. Tell the agent what to do instead.", "warning")
            case "crashed":
                self._note("The daemon stopped in the middle of this run.", "warning")
            case _:
                pass

    def _track_ask(self, body: e.Ask | e.Answer) -> None:
        if isinstance(body, e.Ask):
            self.asks[body.id] = body
        else:
            self.asks.pop(body.request_id, None)

    def _track_open_items(self, body: e.Body) -> None:
        match body:
            case e.PromptAdmitted(id, prompt, delivery):
                self.inbox[id] = Pending(id, prompt, delivery)
            case e.Prompted(id) | e.PromptCancelled(id):
                self.inbox.pop(id, None)
            case e.TodoUpdated(todos):
                self.todos = todos
            case e.RulesSet(rules):
                self.rules = rules
            case e.SubagentStarted(step_id, call_id, child_id):
                self.children[step_id, call_id] = child_id
            case e.ShellEnded(id):
                self.progress.pop(id, None)
            case e.FilesChanged(untracked=str(untracked)) if untracked not in self._untracked:
                self._untracked.add(untracked)  # In a huge tree, every command says the same.
                self._note(untracked, "warning")
            case e.ContentRefused(content, message):
                self._note(f"The provider refused the {content}: {message}", "warning")
            case _:
                pass

    def _track_run(self, event: Event) -> None:
        since_ms = self.activity.since_ms if self.activity else event.timestamp
        match event.body:
            case e.RunStarted():
                self.activity = Activity(event.timestamp)
            case e.RunEnded(reason, error):
                self.activity = None
                self._note_outcome(reason, error)
            case e.Retried(attempt, error, delay_ms):
                self.activity = Activity(since_ms, "Retrying", event.timestamp + delay_ms)
                self._note(f"Attempt {attempt} failed: {error.message}", "warning")
            case e.CompactionStarted():
                self.activity = Activity(since_ms, "Compacting")
            case e.CompactionFailed(_, error):
                self.activity = Activity(since_ms)
                self._note(f"Compaction failed: {error.message}", "error")
            case e.ReasoningStarted():
                self.activity = Activity(since_ms, "Thinking")
            case e.StepStarted() | e.TextStarted() | e.ToolInputStarted() | e.CompactionEnded():
                self.activity = Activity(since_ms)
            case _:
                pass

    def _track_passing_news(self, body: e.Body) -> None:
        match body:
            case e.ToolProgress(id) if isinstance(self.transcript.get(id), m.ShellMessage):
                self.progress[id] = text_of(body.content)
            case e.Notice(message):
                self._note(message, "warning")
            case e.ActorCrashed(error=error):
                self._note(error.message, "error")
            case e.SessionDeleted():
                self.deleted, self.activity = True, None
                self._note("This session was deleted. A new prompt starts another.", "error")
            case _:
                pass


def text_of(content: Iterable[Content]) -> str:
    return "\n".join(
        item.text if isinstance(item, TextContent) else f"[{item.name or item.mime}]"
        for item in content
    )
