"""Finding and ending all the processes of a command, in this daemon's life or after it.

A command's shell leads a new POSIX session, so its pid is also its group's and its session's id.
Members are found by session, because programs such as `timeout` move to a group of their own.
Everything here blocks.
"""

import contextlib
import os
import signal
import time
from collections.abc import Collection, Iterable
from typing import Protocol

STARTED_VARIABLE = "GREENROOM_STARTED"
"""Holds a command's start time in its environment, where it outlasts the shell."""

GRACE_S = 0.3  # Long enough to remove a lock file, and short enough for an interrupt.
KILL_WAIT_S = 2.0  # A process that is stuck in the kernel must not hold up the session.
CLOCK_SLACK_S = 2.0  # Linux reports start times against a boot time in whole seconds.


class GroupLedger(Protocol):
    """Where live groups are recorded, for the next daemon to end if this one is killed."""

    async def remember(self, pgid: int, started: float) -> None:
        """Return once the record is committed. `started` is in seconds since the epoch."""
        ...

    def forget(self, pgid: int) -> None: ...


def members(pgid: int) -> list[int]:
    """Return the command's live processes."""
    # One that forks and exits during a scan can hide its child from it, but not from the kernel.
    return _scan(pgid) or (_scan(pgid) if _send(-pgid, 0) else [])


def end_groups(pgids: Collection[int]) -> None:
    """Ask these commands' processes to end, kill those that do not, and wait for them."""
    _send_all(pgids, signal.SIGTERM)
    kill_at = time.monotonic() + GRACE_S
    while any(map(members, pgids)) and time.monotonic() < kill_at + KILL_WAIT_S:
        if time.monotonic() >= kill_at:
            _send_all(pgids, signal.SIGKILL)
        time.sleep(0.005)


def end_leftovers(groups: Iterable[tuple[int, float]]) -> None:
    """End what a dead daemon left running, sparing strangers that have since got the same ids."""
    end_groups(
        [pgid for pgid, started in groups if any(_began(pid, started) for pid in members(pgid))]
    )


def _began(pid: int, started: float) -> bool:
    """Return whether a process belongs to a command that was started at that time."""
    import psutil

    try:
        process = psutil.Process(pid)
        if abs(process.create_time() - started) < CLOCK_SLACK_S:
            return True
        return process.environ().get(STARTED_VARIABLE) == repr(started)
    except psutil.Error:
        return False


def _scan(pgid: int) -> list[int]:
    import psutil

    found: list[int] = []
    for pid in psutil.pids():
        try:
            if os.getsid(pid) == pgid and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
        except (OSError, psutil.Error):
            continue  # It has just ended, or is not ours to look at.
    return found


def _send_all(pgids: Iterable[int], number: int) -> None:
    """Signal whole groups, which cannot miss a child that is being forked."""
    for pgid in pgids:
        groups = {pgid}
        for pid in _scan(pgid):
            with contextlib.suppress(OSError):
                groups.add(os.getpgid(pid))
        for group in groups:
            _send(-group, number)


def _send(target: int, number: int) -> bool:
    try:
        os.kill(target, number)
    except (ProcessLookupError, PermissionError):  # macOS refuses a group of zombies.
        return False
    return True
