"""Who made a change. Pure: scans, commands and file tools are reported here in the order seen.

There is a scan whenever a command starts or ends. So the same commands were running all the way
from one scan to the next, and what the later one finds is theirs, less what file tools wrote.
A session and its subagents count as one author.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import dropwhile
from typing import NamedTuple

from ...protocol.values import FileChange, FileVersion
from .copies import Difference, Gap, Missed

LANDING_S = 10.0
"""How long after its announcement a file tool's write may still reach the disk."""


class Write(NamedTuple):
    """`is_doubtful` once a scan has looked for it in vain: it is late, failed or was undone."""

    session_id: str
    change: FileChange
    at_s: float
    is_doubtful: bool = False


class Account:
    """What one session's commands have changed, and none of them has recorded yet."""

    def __init__(self) -> None:
        self.changes: list[FileChange] = []
        self.copies: dict[str, int] = {}
        self.missed: dict[str, Gap] = {}


class Authorship:
    def __init__(self) -> None:
        self._running = Counter[str]()
        self._accounts: dict[str, Account] = {}
        self._writes: dict[str, list[Write]] = {}

    @property
    def is_quiet(self) -> bool:
        return not self._running

    def command_started(self, session_id: str) -> None:
        self._running[session_id] += 1

    def command_ended(self, session_id: str) -> Account:
        """Of a session's parallel commands, the first to end takes all that has changed so far."""
        self._running -= Counter([session_id])
        return self._accounts.pop(session_id, None) or Account()

    def tool_wrote(self, write: Write) -> None:
        self._writes.setdefault(write.change.path, []).append(write)

    def scanned(self, found: Iterable[Difference | Missed], began_s: float) -> None:
        for item in found:
            writes = self._writes.pop(item.path, [])
            if isinstance(item, Missed):
                for account in () if writes else self._open_accounts().values():
                    account.missed[item.path] = item.gap
                continue
            writes = _since(item.before, writes)
            landed = _landed(item.after, writes, began_s)
            waiting = [write for write in writes if write not in landed]
            self._charge(item, _around(item, landed), waiting)
            self._writes[item.path] = waiting
        self._writes = {
            path: waiting
            for path, writes in self._writes.items()
            if (waiting := _still_awaited(writes, began_s))
        }

    def _charge(
        self, found: Difference, changes: Sequence[FileChange], waiting: Sequence[Write]
    ) -> None:
        suspects = self._running.keys() | {w.session_id for w in waiting if w.is_doubtful}
        contested = len(suspects) > 1 or None
        for account in self._open_accounts().values():
            account.changes += (FileChange(c.path, c.before, c.after, contested) for c in changes)
            account.copies |= found.copies

    def _open_accounts(self) -> dict[str, Account]:
        for session_id in self._running.keys() - self._accounts.keys():
            self._accounts[session_id] = Account()
        return self._accounts


def _since(version: FileVersion | None, writes: list[Write]) -> list[Write]:
    """Drop writes that were looked for in vain because the first copy was taken after them."""
    return list(dropwhile(lambda w: w.is_doubtful and w.change.before != version, writes))


def _landed(seen: FileVersion | None, writes: Sequence[Write], began_s: float) -> Sequence[Write]:
    """Return those of a path's writes that had reached the disk when a scan saw it."""
    for index in reversed(range(len(writes))):
        if writes[index].change.after == seen:
            return writes[: index + 1]
        if writes[index].change.before == seen:
            return writes[:index]
    return [write for write in writes if write.at_s <= began_s and not write.is_doubtful]


def _around(found: Difference, writes: Sequence[Write]) -> list[FileChange]:
    """Return the parts of a difference that come before, between and after some writes."""
    starts = [found.before, *(write.change.after for write in writes)]
    ends = [*(write.change.before for write in writes), found.after]
    return [FileChange(found.path, a, b) for a, b in zip(starts, ends, strict=True) if a != b]


def _still_awaited(writes: Sequence[Write], began_s: float) -> list[Write]:
    if writes and writes[-1].at_s <= began_s and writes[0].change.before == writes[-1].change.after:
        return []  # They cancel out, so that no scan will ever see them.
    return [
        write._replace(is_doubtful=write.at_s <= began_s)
        for write in writes
        if began_s - write.at_s < LANDING_S
    ]
