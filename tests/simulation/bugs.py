"""Bugs to plant in the kernel, one at a time and in memory only, to show that they are caught."""

import contextlib
import inspect
import pkgutil
import textwrap
import types
from typing import NamedTuple


class Bug(NamedTuple):
    """In `function`, the text `right` becomes `wrong`. The test suite plants the common ones."""

    name: str
    function: str
    right: str
    wrong: str
    is_common: bool = True


BUGS = (
    Bug(
        "a prompt is acknowledged before its commit",
        "actors.session.inbox:admit",
        "await journal.flush()",
        "pass",
    ),
    Bug("commits are not synced", "store.database:Database._open_writer", '"FULL"', '"NORMAL"'),
    Bug(
        "a resend is taken for a new prompt",
        "actors.session.inbox:admit",
        "_earlier_receipt(session, sent)",
        "None",
    ),
    Bug(
        "the queue is served from its end",
        "actors.session.run:promote",
        'iter(inbox["queue"].values())',
        'reversed(inbox["queue"].values())',
    ),
    Bug(
        "a wake during a run is forgotten",
        "actors.session.slot:Slot.wake",
        'self._remembered or "wake"',
        "self._remembered",
        is_common=False,
    ),
    Bug(
        "events of a failed commit are published",
        "actors.store:Store._settle",
        "not error and item.news",
        "item.news",
    ),
    Bug(
        "a replay repeats the last event of each page",
        "actors.gateway.subscriptions:_OneSession._replay",
        "len(page)",
        "max(len(page) - 1, 1)",
    ),
    Bug(
        "a write may follow one that was lost",
        "store.log:_advance",
        "if not db.changes():",
        "if False:",
        is_common=False,
    ),
    Bug(
        "a summary leaves the old history in memory",
        "actors.session.compaction:compact",
        "Transcript(window(session.view.transcript))",
        "session.view.transcript",
    ),
    Bug(
        "recovery leaves calls open",
        "actors.session.closing:after_crash",
        "yield from fail_open_calls(",
        "fail_open_calls(",
        is_common=False,
    ),
    Bug(
        "start-up overlooks crashed runs",
        "actors.kernel:_pick_up_leftovers",
        "*store.peek(queries.running), *store.peek(queries.asking)",
        "",
        is_common=False,
    ),
    Bug(
        "a tool starts before its call is committed",
        "actors.session.calls:Calls._run",
        "await journal.flush()",
        "pass",
    ),
    Bug(
        "a request is sent again after a tool has started",
        "actors.session.step:_Recorder.attempt",
        "not self.calls.any_started",
        "True",
        is_common=False,
    ),
    Bug(
        "a rejection lets the tool run",
        "actors.session.calls:_Host._ask_permission",
        'answer.reply == "reject"',
        "False",
        is_common=False,
    ),
    Bug(
        "signed reasoning outlives its epoch",
        "actors.session.turns:_assistant_parts",
        " and not reading.inherited",
        "",
        is_common=False,
    ),
    Bug(
        "an interrupt is answered before the run has ended",
        "actors.session.slot:Slot.tell_when_ended",
        "if self.busy:",
        "if False:",
        is_common=False,
    ),
    Bug(
        "an interrupt spares subagents",
        "actors.session.subagents:_run_child",
        "await kernel.ask(child_id, mail.Interrupt())",
        "pass",
        is_common=False,
    ),
    Bug(
        "a client that never reads has no limit",
        "actors.feed:Listener.offer",
        "self._bytes > self._limit_bytes or self._allowance.left_bytes < 0",
        "False",
        is_common=False,
    ),
)


@contextlib.contextmanager
def planted(bug):
    function = pkgutil.resolve_name(f"greenroom.{bug.function}")
    source, sound = textwrap.dedent(inspect.getsource(function)), function.__code__
    assert source.count(bug.right) == 1, f"{bug.function} has changed: update the bug in {__file__}"
    module = compile(source.replace(bug.right, bug.wrong), f"<{bug.name}>", "exec")
    *_, function.__code__ = (x for x in module.co_consts if isinstance(x, types.CodeType))
    try:
        yield
    finally:
        function.__code__ = sound


def first_catch(simulate, bug, seeds):
    """Return the report of the first seed that fails with the bug and passes without, if any."""
    for seed in seeds:
        with planted(bug):
            report = simulate(seed)
        if report.failure and not simulate(seed).failure:
            return report
    return None
