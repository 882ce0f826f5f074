"""The checks that hold the final log against what clients, models and tools saw."""

from collections import defaultdict

from greenroom.protocol import codec
from greenroom.protocol import messages as m
from greenroom.protocol.events import Event
from greenroom.protocol.fold import Transcript, window
from support.invariants import ADMITTED, kind_of, of_kind, require

from .history import MARK

RECENT_MS = 500_000  # A crash is recent for ten minutes, less what a heartbeat and a start take.
RESTARTS_MAX = 3


def judge(history, logs):
    _check_prompts(history, logs)
    _check_order_sent(history)
    _check_deletions(history, logs)
    for (session_id, seq), id in history.heard.items():
        if session_id in logs:
            kept = [event["id"] for event in logs[session_id][seq : seq + 1]]
            require(kept == [id], 2, f"a client heard {session_id} #{seq}, which the log lacks")
    called = {mark for log in logs.values() for mark in _marks(of_kind(log, "tool.called"))}
    for mark, run in history.tool_runs.items():
        require(mark in called or run.session_id not in logs, 5, f"{mark} ran, off the record")
    for session_id, events in logs.items():
        _check_requests(history, events)
        _check_nothing_outlives_runs(history, session_id, events)
        _check_recovery(events)


def _marks(value):
    return MARK.findall(str(value))


def _check_prompts(history, logs):
    for id, prompt in history.prompts.items():
        session_id = prompt.params["sessionID"]
        if not prompt.receipt or (session_id not in logs and history.is_doomed(session_id)):
            continue
        about = [x for x in logs.get(session_id, ()) if x["data"].get("messageID") == id]
        story = [kind_of(event) for event in about if kind_of(event).startswith("prompt")]
        endings = {None: ["prompted"], "acknowledged": ["prompt.cancelled"]}
        allowed = endings.get(prompt.withdrawal, ["prompted", "prompt.cancelled"])
        require(story in [[ADMITTED, end] for end in allowed], 1, f"{id} was only {story}")
        stored = about[0]["durable"]["seq"], about[0]["data"]["prompt"]
        promised = prompt.receipt["admittedSeq"], prompt.params["prompt"]
        require(stored == promised, 1, f"{id} is not in the log as its receipt said")


def _check_order_sent(history):
    lines = defaultdict(list)
    for prompt in history.prompts.values():
        if prompt.receipt and len(prompt.places) == 1:
            ((link, request_id),) = prompt.places
            lines[link, prompt.params["sessionID"]].append(
                (request_id, prompt.receipt["admittedSeq"])
            )
    for (_, session_id), line in lines.items():
        seqs = [seq for _, seq in sorted(line)]
        require(seqs == sorted(seqs), 1, f"{session_id} admitted one client's prompts as {seqs}")


def _check_deletions(history, logs):
    require(history.deleted.isdisjoint(logs), 3, "a deleted session is back")
    for session_id, events in logs.items():
        parent = events[0]["data"]["info"].get("parentID")
        require(not parent or parent in logs, 3, f"{session_id} outlived its parent")


def _check_requests(history, events):
    """The live transcript shows in each request, which a fresh fold must match."""
    transcript, earlier = Transcript(), None
    for event in events:
        kind, data = kind_of(event), event["data"]
        if kind == "epoch.started":
            earlier = None
        elif kind == "text.ended" and (marks := _marks(data["text"])):
            request = history.requests[marks[0]]
            before = (x for x in window(transcript) if x.id != data["assistantMessageID"])
            folded = [mark for message in before for mark in _marks(_said_in(message))]
            require(request.marks == folded, 3, f"{marks[0]} had {request.marks}, not {folded}")
            extends = not earlier or request.body[: len(earlier.body)] == earlier.body
            require(extends, 6, f"request {marks[0]} does not extend the one before")
            earlier = request
        transcript.apply(codec.restore(event, Event))


def _said_in(message):
    match message:
        case m.UserMessage(text=text) | m.CompactionMessage(summary=text):
            return text
        case m.AssistantMessage():
            states = [call.state for call in message.calls]
            ends = [
                (x.input, x.error.message if x.status == "error" else x.content) for x in states
            ]
            return message.text, ends
    return ""


def _check_nothing_outlives_runs(history, session_id, events):
    def is_its_work(activity):
        lineage = history.lineage(activity.session_id)
        if session_id not in lineage:
            return False
        return history.woken_by_client.isdisjoint(lineage[: lineage.index(session_id)])

    work = [(mark, activity) for mark, activity in history.activities() if is_its_work(activity)]
    for ending in of_kind(events, "run.ended"):
        at_ms = ending["timestamp"]
        # A stopping daemon cancels all sessions at once, and then waits for them all.
        in_a_stop = any(0 <= at_ms - began_ms <= 5_000 for began_ms in history.outages_ms)
        alive = [
            mark
            for mark, activity in work
            if activity.started_ms < at_ms < activity.ended_ms
            and (activity.session_id == session_id or not in_a_stop)
        ]
        require(not alive, 7, f"{alive} outlived a run of {session_id}")


def _check_recovery(events):
    """A session that is cut off in a step goes on by itself, but not for ever."""
    crashes, is_root = 0, "parentID" not in events[0]["data"]["info"]
    for seq, event in enumerate(events):
        if kind_of(event) == "step.ended":
            crashes = 0
        elif kind_of(event) == "run.ended":
            crashes = crashes + 1 if event["data"]["reason"] == "crashed" else 0
            notes = of_kind(events[seq + 1 : seq + 2], "synthetic")
            goes_on = any("restarted" in note["text"] for note in notes)
            require(not goes_on or crashes <= RESTARTS_MAX, 4, f"#{seq} restarts without end")
            if (
                is_root
                and 0 < crashes <= RESTARTS_MAX
                and kind_of(events[seq - 1]) == "step.failed"
            ):
                require(goes_on or _was_long_down(events, event["data"]), 4, f"#{seq} stays down")


def _was_long_down(events, ending):
    times_ms = (event["data"]["timestamp"] for event in events)
    before_ms = max(
        (at for at in times_ms if at < ending["timestamp"]), default=ending["timestamp"]
    )
    return ending["timestamp"] - before_ms > RECENT_MS


def check_wakes(history, logs):
    """With all sessions idle, a waking prompt may be pending only if something stopped its run."""
    for id, prompt in history.prompts.items():
        session_id = prompt.params["sessionID"]
        if not (prompt.receipt and prompt.params["resume"]) or history.is_doomed(session_id):
            continue
        events = logs.get(session_id, [])
        since = events[prompt.receipt["admittedSeq"] + 1 :]
        is_pending = not any(event["data"].get("messageID") == id for event in since)
        was_stopped = max(history.stops_ms[session_id], default=0) >= prompt.sent_ms
        if is_pending and not was_stopped and session_id not in history.parents:
            require(_a_run_gave_up(events, since), 1, f"nothing ever ran for {id}")


def _a_run_gave_up(events, since):
    unfinished = [end for end in of_kind(since, "run.ended") if end["reason"] != "completed"]
    if not unfinished or unfinished[-1]["reason"] != "crashed":
        return bool(unfinished)
    crashes = [end for end in of_kind(events, "run.ended") if end["reason"] == "crashed"]
    return len(crashes) > RESTARTS_MAX or _was_long_down(events, unfinished[-1])
