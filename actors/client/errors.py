"""What can go wrong on the client's side. The daemon's own errors are in `protocol.errors`."""

from ...protocol.errors import GreenroomError
from ...protocol.values import ErrorInfo, RunReason

_ENDINGS: dict[RunReason, str] = {
    "declined": "ended, since one of its requests was declined",
    "interrupted": "was interrupted",
    "crashed": "was cut off by a crash. Send a prompt to go on",
}


class DaemonUnreachableError(GreenroomError):
    """No daemon is running, none could be started, or it went away and did not come back."""


class AnswerLostError(GreenroomError):
    """The connection dropped during a request that is not safe to send twice."""


class RunError(GreenroomError):
    """The run ended without an answer to the prompt. `error` is set if it failed."""

    def __init__(self, reason: RunReason, error: ErrorInfo | None = None) -> None:
        super().__init__(error.message if error else f"The run {_ENDINGS.get(reason, reason)}.")
        self.reason: RunReason = reason
        self.error = error


class VersionWarning(UserWarning):
    """The daemon is of another version than this client."""
