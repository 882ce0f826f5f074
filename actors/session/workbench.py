"""What commands run with, and the record of what they change, for the model's and the user's."""

import contextlib
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager

import attrs

from ...protocol import events as e
from ...protocol.config import Config
from ...protocol.values import FileChange
from ...store import settings
from ...tools.output import OutputLimits
from ..location.setup import Setup
from ..providers.endpoint import key_variables
from ..store import Store, Write
from .session import Session


def command_env(session: Session, config: Config) -> Mapping[str, str]:
    env = dict(session.env)
    for name in {*key_variables(config), _search_variable(config)}.difference(config.pass_env):
        env.pop(name, None)
    return env


def search_key(session: Session, config: Config) -> str:
    return session.env.get(_search_variable(config), "")


def _search_variable(config: Config) -> str:
    return (config.websearch and config.websearch.key_variable) or ""


def output_limits(session: Session, config: Config, most_bytes: int = sys.maxsize) -> OutputLimits:
    limits, folder = config.tool_output, session.kernel.home.tool_output / session.id
    return OutputLimits(limits.max_lines, min(limits.max_bytes, most_bytes), folder)


def record_changes(
    session: Session,
    source: e.CallRef,
    changed: dict[str, None],
    changes: Sequence[FileChange],
    contents: Mapping[str, bytes],
    untracked: str | None = None,
) -> None:
    """Log a call's changes, and add their paths to `changed`."""
    session.journal.keep(contents)
    event = e.FilesChanged(source.message_id, source.call_id, tuple(changes), untracked)
    session.journal.record(event)
    changed.update(dict.fromkeys(change.path for change in changes))


def watching_files(
    session: Session, setup: Setup, source: e.CallRef, changed: dict[str, None]
) -> AbstractAsyncContextManager[None]:
    def record(
        changes: Sequence[FileChange], contents: Mapping[str, bytes], untracked: str | None
    ) -> None:
        if changes or untracked:
            record_changes(session, source, changed, changes, contents, untracked)
            session.files.follow(changes)

    if not setup.config.snapshots:
        record((), {}, "Revert does not cover commands, as snapshots are off.")
        return contextlib.nullcontext()
    return session.kernel.snapshots.watch(
        setup.place, session.root_id, record, lambda: session.jobs.busy
    )


@attrs.frozen
class StoredGroups:
    """The ledger of live process groups, from which the next daemon ends any that are left."""

    _store: Store

    async def remember(self, pgid: int, started: float) -> None:
        await self._store.write(lambda db: settings.remember_group(db, pgid, started))

    def forget(self, pgid: int) -> None:
        # Nobody waits for this: a stale row names a start time that no process will have again.
        self._store.mailbox.post(Write(lambda db: settings.forget_groups(db, [pgid])))
