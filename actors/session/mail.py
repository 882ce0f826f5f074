"""Every message that a session actor understands."""

from collections.abc import Mapping
from typing import ClassVar, Literal

import attrs

from ...protocol import events as e
from ...protocol import params
from ...protocol.codec import JsonObject
from ...protocol.results import Outcome
from ...protocol.values import Admitted, Delivery, JobInfo, Prompt, RevertState, RunReason
from ..kit.mailbox import Request

Env = Mapping[str, str] | Literal["lost"] | None
"""A client's environment, or None for the daemon's. It lives only in memory, so it can be lost."""


@attrs.frozen
class Input(Request[Admitted]):
    """A prompt for the inbox. `blobs` holds its attachments, and `digest` tells a resend."""

    delivery: ClassVar[Delivery]
    id: str
    prompt: Prompt
    digest: str
    wake: bool = True
    format: JsonObject | None = None
    blobs: Mapping[str, bytes] = attrs.field(factory=dict[str, bytes], repr=False)
    env: Env = attrs.field(default=None, repr=False)


@attrs.frozen
class Steer(Input):
    """Reaches the model before its next step."""

    delivery = "steer"


@attrs.frozen
class Queue(Input):
    """Reaches the model when the session would otherwise go idle."""

    delivery = "queue"


@attrs.frozen
class Withdraw(Request[None]):
    message_id: str


@attrs.frozen
class Resume(Request[None]):
    env: Env = attrs.field(repr=False)


@attrs.frozen
class Compact(Request[None]):
    env: Env = attrs.field(repr=False)


@attrs.frozen
class Shell(Request[None]):
    command: str
    env: Env = attrs.field(repr=False)


@attrs.frozen
class Interrupt(Request[None]):
    """Answered when the run has ended."""

    reason: RunReason = "interrupted"


@attrs.frozen
class Wait(Request[Outcome]): ...


@attrs.frozen
class Amend(Request[None]):
    """Changes a setting."""

    change: e.Renamed | e.Archived | e.AgentSwitched | e.ModelSwitched | e.RulesSet | e.Moved


@attrs.frozen
class Note(Request[None]):
    """Text for the model, which enters the history between steps."""

    text: str
    from_user: bool = False


@attrs.frozen
class OpenAsk(Request[None]):
    """A client's own permission request, which no call waits for."""

    ask: e.PermissionAsked


@attrs.frozen
class AnswerAsk(Request[None]):
    answer: e.Answer


@attrs.frozen
class ReviewAsks(Request[None]):
    """The rules have changed, and may now settle an open ask."""


@attrs.frozen
class StageRevert(Request[RevertState]):
    request: params.StageRevert


@attrs.frozen
class ClearRevert(Request[None]): ...


@attrs.frozen
class CommitRevert(Request[None]): ...


@attrs.frozen
class ListJobs(Request[tuple[JobInfo, ...]]): ...


@attrs.frozen
class StopJob(Request[None]):
    job_id: str


@attrs.frozen
class Delete(Request[None]): ...


@attrs.frozen
class Finished:
    """From the actor's own child: the slot is free. `ending` is None if it held no run."""

    ending: e.RunEnded | None


Change = (
    Withdraw | Resume | Compact | Shell | Amend | OpenAsk | AnswerAsk | ReviewAsks | CommitRevert
)
"""These are answered with None, once what they recorded is committed."""
Handled = Steer | Queue | Interrupt | Wait | Note | StageRevert | ClearRevert | ListJobs | StopJob
Mail = Change | Handled | Finished | Delete
AddsToHistory = Input | Resume | Compact | Note
