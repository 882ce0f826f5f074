"""The events that close what a stopped or crashed run left open."""

from collections.abc import Iterator, Mapping

from ...protocol import events as e
from ...protocol import messages as m
from ...protocol.state import SessionView
from ...protocol.values import ErrorInfo, RunReason, Tokens
from .asks import withdrawal

_UNTRACKED = "Revert does not cover a command that a restart cut off."


def stop_error(reason: RunReason) -> ErrorInfo:
    if reason == "declined":
        return ErrorInfo("declined", "Stopped, because the user declined a request.")
    if reason == "crashed":
        return ErrorInfo("interrupted", "Cut off by a restart. It may have partly taken effect.")
    return ErrorInfo("interrupted", "Interrupted. It may have partly taken effect.")


def fail_open_calls(
    message: m.Message | None, error: ErrorInfo, progress: Mapping[str, str]
) -> Iterator[e.ToolFailed]:
    """`progress` holds what each call had shown by then, which the model should not lose."""
    assert isinstance(message, m.AssistantMessage)
    for call in message.calls:
        if call.is_open:
            so_far = f"\nIts last output:\n{progress[call.id]}" if progress.get(call.id) else ""
            yield e.ToolFailed(message.id, call.id, ErrorInfo(error.type, error.message + so_far))


def after_crash(view: SessionView) -> Iterator[e.Body]:
    """Close every ask, call, step, shell command, summary and run that the log shows as open."""
    error = stop_error("crashed")
    yield from map(withdrawal, view.asks.values())
    if not view.state.run:
        return
    match last_said(view):
        case m.AssistantMessage(finish=None) as step:
            commands = (call for call in step.calls if call.is_open and call.name == "bash")
            yield from (e.FilesChanged(step.id, call.id, (), _UNTRACKED) for call in commands)
            yield from fail_open_calls(step, error, {})
            yield e.StepFailed(step.id, error)
        case m.ShellMessage(time=m.Time(completed=None)) as shell:
            yield e.FilesChanged(shell.id, shell.call_id, (), _UNTRACKED)
            yield e.ShellEnded(shell.id, shell.call_id, error.message)
        case _:
            pass
    if summary_id := view.state.compacting:
        yield e.CompactionFailed(summary_id, error, 0.0, Tokens())
    yield e.RunEnded("crashed", error)


def last_said(view: SessionView) -> m.Message | None:
    """Return the latest message that is part of the work, as a switch of agent or model is not."""
    switches = m.AgentSwitchedMessage | m.ModelSwitchedMessage
    return next((x for x in reversed(view.transcript) if not isinstance(x, switches)), None)


def is_final_answer(message: m.Message | None) -> bool:
    """Say whether a message leaves the model nothing to react to."""
    if not isinstance(message, m.AssistantMessage) or not message.finish or message.error:
        return False
    return all(call.provider and call.provider.executed for call in message.calls)


def owes_an_answer(view: SessionView) -> bool:
    spoken = m.UserMessage | m.AssistantMessage
    last = next((x for x in reversed(view.transcript) if isinstance(x, spoken)), None)
    return last is not None and not is_final_answer(last)
