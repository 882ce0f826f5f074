"""From events to everything about a session that is not a message."""

import attrs
from attrs import evolve

from . import events as e
from .events import Event
from .fold import Transcript
from .messages import Message
from .text import headline
from .values import Delivery, Rule, SessionInfo, Todo


@attrs.frozen
class SessionState:
    """`crashes` counts the runs that have crashed since a step last finished.

    `compacting` is the id of a summary that is being written, which is no message yet.
    `engaged` says whether the open run has taken up any work, and `client_env` whether the latest
    work was to be done in a client's environment.
    """

    info: SessionInfo
    run: e.RunStarted | None = None
    outcome: e.RunEnded | None = None
    crashes: int = 0
    compacting: str | None = None
    engaged: bool = False
    client_env: bool = False
    rules: tuple[Rule, ...] = ()
    todos: tuple[Todo, ...] = ()


def state_after(state: SessionState, event: Event) -> SessionState:
    """Return the very same object if the event changes nothing."""
    info = info_after(state.info, event)
    match event.body:
        case e.RunStarted() as run:
            return evolve(state, run=run, engaged=run.resumed, client_env=run.client_env)
        case e.PromptAdmitted(client_env=client_env):
            return evolve(state, info=info, client_env=client_env)
        case e.Prompted() if not state.engaged:
            return evolve(state, engaged=True)
        case e.RunEnded(reason) as outcome:
            crashes = state.crashes + 1 if reason == "crashed" else 0
            return evolve(state, run=None, outcome=outcome, crashes=crashes)
        case e.StepEnded():
            return evolve(state, info=info, crashes=0)
        case e.CompactionStarted(id):
            return evolve(state, compacting=id)
        case e.CompactionEnded() | e.CompactionFailed():
            return evolve(state, info=info, compacting=None)
        case e.RulesSet(rules):
            return evolve(state, rules=rules)
        case e.TodoUpdated(todos):
            return evolve(state, todos=todos)
        case _:
            return state if info is state.info else evolve(state, info=info)


def info_after(info: SessionInfo, event: Event) -> SessionInfo:
    body, now = event.body, event.timestamp
    if isinstance(body, _SPENDING):
        if not body.tokens or not (body.tokens.total or body.cost):
            return info
        return evolve(info, cost=info.cost + (body.cost or 0), tokens=info.tokens + body.tokens)
    match body:
        case e.PromptAdmitted(prompt=prompt):
            title = info.title or headline(prompt.text)
            return evolve(info, title=title, time=evolve(info.time, updated=now))
        case e.Renamed(title):
            return evolve(info, title=title)
        case e.Archived(archived):
            return evolve(info, time=evolve(info.time, archived=now if archived else None))
        case e.Moved(location, project_id, subpath):
            return evolve(info, location=location, project_id=project_id, subpath=subpath)
        case e.AgentSwitched(agent=agent):
            return evolve(info, agent=agent)
        case e.ModelSwitched(model=model):
            return evolve(info, model=model)
        case e.RevertStaged(revert):
            return evolve(info, revert=revert)
        case e.RevertCleared() | e.RevertCommitted():
            return evolve(info, revert=None)
        case _:
            return info


_SPENDING = (e.StepEnded, e.StepFailed, e.CompactionEnded, e.CompactionFailed, e.SubagentEnded)


def epoch_after(epoch: e.EpochStarted | None, body: e.Body) -> e.EpochStarted | None:
    match body:
        case e.EpochStarted():
            return body
        case e.ContextUpdated(snapshot=snapshot) if epoch:
            return evolve(epoch, snapshot=snapshot)
        case e.CompactionEnded() | e.RevertCommitted() | e.Moved() if epoch:
            # No signature matches this one, so the next step starts a new epoch.
            return evolve(epoch, signature="")
        case _:
            return epoch


@attrs.define
class SessionView:
    """A session as its log leaves it. `inbox` holds the admissions that are still pending."""

    state: SessionState
    seq: int
    transcript: Transcript = attrs.Factory(Transcript)
    epoch: e.EpochStarted | None = None
    inbox: dict[Delivery, dict[str, Event]] = attrs.Factory(lambda: {"steer": {}, "queue": {}})
    asks: dict[str, e.Ask] = attrs.Factory(dict[str, e.Ask])

    @classmethod
    def before_creation(cls, info: SessionInfo) -> "SessionView":
        return cls(SessionState(info), seq=-1)

    @property
    def pending(self) -> int:
        return sum(map(len, self.inbox.values()))

    def apply(self, event: Event) -> Message | None:
        """Take in the next durable event. Return the message that it added or changed, if any."""
        self.seq += 1
        body = event.body
        if not isinstance(body, _ONLY_ABOUT_A_MESSAGE):
            self.state = state_after(self.state, event)
            self.epoch = epoch_after(self.epoch, body)
            self._track_open_items(event)
        return self.transcript.apply(event)

    def _track_open_items(self, event: Event) -> None:
        match body := event.body:
            case e.PromptAdmitted():
                self.inbox[body.delivery][body.message_id] = event
            case e.Prompted() | e.PromptCancelled():
                for waiting in self.inbox.values():
                    waiting.pop(body.message_id, None)
            case e.PermissionAsked() | e.QuestionAsked():
                self.asks[body.id] = body
            case e.PermissionReplied() | e.QuestionReplied() | e.QuestionRejected():
                del self.asks[body.request_id]
            case _:
                pass


# Most of a log is these, so they skip the matches above.
_ONLY_ABOUT_A_MESSAGE = (
    e.StepStarted,
    e.TextStarted,
    e.TextEnded,
    e.ToolInputStarted,
    e.ToolInputEnded,
    e.ToolCalled,
    e.ToolSuccess,
)
