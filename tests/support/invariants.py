"""The promises that a database alone can show to be kept.

The log is read as plain JSON, so that these checks share no fault with the fold that they check.
"""

import contextlib
from collections import defaultdict

import apsw
import orjson

from greenroom.store import doctor


class Broken(AssertionError):
    """An invariant does not hold. docs/guarantees.md numbers them."""

    def __init__(self, invariant, complaint):
        super().__init__(f"invariant {invariant}: {complaint}")
        self.invariant = invariant


def require(condition, invariant, complaint):
    if not condition:
        raise Broken(invariant, complaint)


def check_log(database_path):
    """Check the database of a daemon that has stopped in order, and return its logs by session."""
    logs = read_logs(database_path)
    for events in logs.values():
        reader = LogReader()
        for event in events:
            reader.take(event)
        require(not reader.open_items(), 4, f"left open: {reader.open_items()}")
    admitted = [prompt["messageID"] for log in logs.values() for prompt in of_kind(log, ADMITTED)]
    require(len(admitted) == len(set(admitted)), 1, "one id was admitted to two sessions")
    problems = doctor.check(database_path)
    require(not problems, 3, " ".join(problems))
    return logs


def read_logs(database_path):
    with contextlib.closing(apsw.Connection(str(database_path), apsw.SQLITE_OPEN_READWRITE)) as db:
        return logs_in(db)


def logs_in(db):
    logs = defaultdict(list)
    for session_id, json in db.execute("SELECT session_id, json FROM event ORDER BY rowid"):
        logs[session_id].append(orjson.loads(json))
    return dict(logs)


ADMITTED = "prompt.admitted"


def kind_of(event):
    return event["type"].removeprefix("session.next.")


def of_kind(events, kind):
    return [event["data"] for event in events if kind_of(event) == kind]


class LogReader:
    """Takes one session's events in order, and refuses one that cannot come next."""

    def __init__(self):
        self._seq = -1
        self._admitted = set()
        self._inbox = {"steer": {}, "queue": {}}
        self._run = None
        self._work = None  # The step, compaction or shell command that is under way.
        self._calls = {}  # By id: "writing", "called", "refused" or "closed".
        self._asks = {}  # The call that each is for.

    def open_items(self):
        return [*filter(None, (self._run, self._work)), *self._open_calls(), *self._asks]

    def take(self, event):
        self._event = event
        self._seq += 1
        self._require(event["durable"]["seq"] == self._seq, 2, f"should be number {self._seq}")
        if rule := _RULES.get(kind_of(event)):
            rule(self, event["data"])

    def _require(self, condition, invariant, complaint):
        if not condition:
            where = "{aggregateID} #{seq}".format(**self._event["durable"])
            raise Broken(invariant, f"{where} {kind_of(self._event)} {complaint}")

    def _open_calls(self):
        return [id for id, state in self._calls.items() if state != "closed"]

    def _admit(self, data):
        self._require(data["messageID"] not in self._admitted, 1, "repeats an id")
        self._admitted.add(data["messageID"])
        self._inbox[data["delivery"]][data["messageID"]] = data["prompt"]

    def _promote(self, data):
        id, waiting = data["messageID"], self._inbox[data["delivery"]]
        self._require(id in waiting, 1, "was not in the inbox")
        self._require(id == next(iter(waiting)), 1, "overtakes an earlier prompt")
        self._require(
            waiting is self._inbox["steer"] or not self._inbox["steer"], 1, "skips a steer"
        )
        self._require(waiting.pop(id) == data["prompt"], 1, "is not what was admitted")
        self._require(self._run and not self._work, 4, "is not between a run's steps")

    def _withdraw(self, data):
        found = [waiting.pop(data["messageID"], None) for waiting in self._inbox.values()]
        self._require(any(found), 1, "was not in the inbox")

    def _start_run(self, data):
        self._require(not self._run, 4, "comes while another run is open")
        self._run = f"the run at #{self._seq}"

    def _end_run(self, data):
        self._require(self._run, 4, "has no run to end")
        self._require(not self._work, 4, f"leaves {self._work} open")
        self._run = None

    def _start_work(self, data):
        self._require(self._run, 4, "is outside a run")
        self._require(not self._work, 4, f"comes while {self._work} is open")
        self._work, self._calls = _subject(data), {}

    def _in_work(self, data):
        self._require(self._work == _subject(data), 4, "is about something that is not open")

    def _end_work(self, data):
        self._in_work(data)
        self._require(not self._open_calls(), 4, f"leaves {self._open_calls()} open")
        awaited = [id for id, call_id in self._asks.items() if call_id in self._calls]
        self._require(not awaited, 4, f"leaves {awaited} open")
        self._work, self._calls = None, {}

    def _retry(self, data):
        self._require("called" not in self._calls.values(), 5, "could run a tool again")
        self._calls = {}

    def _write_call(self, data):
        self._in_work(data)
        self._require(data["callID"] not in self._calls, 5, "repeats a call")
        self._calls[data["callID"]] = "writing"

    def _call(self, data):
        self._in_work(data)
        self._require(self._calls.get(data["callID"]) == "writing", 5, "repeats a call")
        self._calls[data["callID"]] = "by provider" if data["provider"]["executed"] else "called"

    def _succeed(self, data):
        self._require(self._calls.get(data["callID"]) != "refused", 5, "follows a refusal")
        self._close_call(data)

    def _close_call(self, data):
        self._in_work(data)
        self._require(data["callID"] in self._open_calls(), 4, "closes a call that is not open")
        self._calls[data["callID"]] = "closed"

    def _ask(self, data):
        self._require(data["id"] not in self._asks, 4, "is open already")
        self._asks[data["id"]] = (data.get("source") or data.get("tool") or {}).get("callID")

    def _answer(self, data):
        self._require(data["requestID"] in self._asks, 4, "answers nothing that is open")
        call_id = self._asks.pop(data["requestID"])
        if data.get("reply") == "reject" and self._calls.get(call_id) == "called":
            self._calls[call_id] = "refused"


def _subject(data):
    return data.get("assistantMessageID") or data["messageID"]


_RULES = {
    kind: rule
    for rule, kinds in {
        LogReader._admit: ADMITTED,
        LogReader._promote: "prompted",
        LogReader._withdraw: "prompt.cancelled",
        LogReader._start_run: "run.started",
        LogReader._end_run: "run.ended",
        LogReader._start_work: "step.started shell.started compaction.started",
        LogReader._in_work: "text.started text.ended reasoning.started reasoning.ended",
        LogReader._end_work: "step.ended step.failed shell.ended "
        "compaction.ended compaction.failed",
        LogReader._retry: "retried",
        LogReader._write_call: "tool.input.started",
        LogReader._call: "tool.called",
        LogReader._succeed: "tool.success",
        LogReader._close_call: "tool.failed",
        LogReader._ask: "permission.v2.asked question.v2.asked",
        LogReader._answer: "permission.v2.replied question.v2.replied question.v2.rejected",
    }.items()
    for kind in kinds.split()
}
