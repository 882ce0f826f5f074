"""Replay, follow, and clients that cannot keep up."""

import contextlib
import json

import pytest
import trio

from greenroom.actors.gateway.connection import serve_connection
from greenroom.actors.gateway.outbox import NotReading
from greenroom.protocol import events as e
from greenroom.protocol import operations as ops
from support.wire import Wire, open_wire

BACKLOG_BYTES = 2 << 20


@pytest.fixture
def home(home):
    home.config_file.write_text(json.dumps({"limits": {"backlog_bytes": BACKLOG_BYTES}}))
    return home


@pytest.fixture
async def wire(daemon):
    async with open_wire(daemon.info) as wire:
        yield wire


class Channels:
    def __init__(self, incoming, outgoing):
        self.get_message, self.send_message = incoming.receive, outgoing.send


@pytest.fixture
async def unbuffered(daemon, nursery):
    """A connection with no socket buffers, which is behind as soon as it does not read."""
    (requests, requested), (answers, answered) = (trio.open_memory_channel(0) for _ in range(2))

    async def serve():
        with answers, contextlib.suppress(ExceptionGroup):
            await serve_connection(daemon.kernel, Channels(requested, answers))

    nursery.start_soon(serve)
    return Wire(Channels(answered, requests))


async def flood(session):
    for _ in range(12):
        await session.call(ops.RENAME, "x" * (BACKLOG_BYTES // 4))
    await session.call(ops.ARCHIVE)


def numbers(events):
    return [event["durable"]["seq"] for event in events if "durable" in event]


async def test_a_replay_runs_into_the_present_with_no_gap_or_repeat(wire, session, nursery):
    async def keep_busy():
        for _ in range(10):
            await session.run()
        await session.call(ops.ARCHIVE)

    await session.run()
    nursery.start_soon(keep_busy)
    assert (await wire.call("session.events", sessionID=session.id, after=3))["result"] is None
    events = await wire.events_until("archived")
    assert numbers(events) == list(range(4, len(events) + 4))


async def test_a_live_subscription_gets_the_text_so_far_and_then_the_rest(wire, session, model):
    gate = trio.Event()
    model.script = [["so ", "far", gate, ", and on"]]
    await session.send("go")
    await session.until(e.TextStarted)
    await wire.call("session.events", sessionID=session.id, live=True)
    events = await wire.events_until("synced")
    gate.set()
    events += await wire.events_until("run.ended")
    assert "".join(event["data"].get("delta", "") for event in events) == "so far, and on"


@pytest.mark.parametrize(
    ("session_id", "tag"), [(None, "InvalidRequest"), ("x", "SessionNotFound")]
)
async def test_a_subscription_past_the_end_or_to_nothing_is_refused(wire, session, session_id, tag):
    reply = await wire.call("session.events", sessionID=session_id or session.id, after=1)
    assert reply["error"]["data"]["_tag"] == f"{tag}Error"


async def test_all_sessions_events_come_with_their_location(wire, session, project):
    await wire.call("event.subscribe")
    await session.run()
    greeting, *events = await wire.events_until("run.ended")
    assert greeting["type"] == "server.connected"
    assert {event["location"]["directory"] for event in events} == {str(project)}


async def test_a_cancelled_subscription_sends_no_more(wire, session):
    await wire.call("session.events", sessionID=session.id)
    assert (await wire.call("session.events", sessionID=session.id))["error"]["code"] == -32009
    await wire.call("subscription.cancel", subscription="call")
    await session.run()
    assert "result" in await wire.call("health.get")


async def test_deleting_a_session_ends_its_subscriptions(wire, session):
    await wire.call("session.events", sessionID=session.id)
    await session.call(ops.DELETE)
    ended = await wire.receive()
    assert ended["method"] == "subscription.ended"
    assert ended["params"]["error"]["_tag"] == "SessionNotFoundError"


async def test_a_slow_follower_holds_up_nobody_and_reads_on_from_the_store(unbuffered, session):
    await unbuffered.call("session.events", sessionID=session.id)
    await flood(session)
    assert numbers(await unbuffered.events_until("archived")) == list(range(1, 14))


@pytest.mark.parametrize("method", ["event.subscribe", "session.events"])
async def test_a_slow_live_subscriber_is_told_why_it_was_dropped(unbuffered, session, method):
    await unbuffered.call(method, sessionID=session.id, live=True)
    await flood(session)
    while (frame := await unbuffered.receive())["method"] == "events":
        pass
    assert "fell too far behind" in frame["params"]["reason"]


async def test_a_client_that_never_reads_its_answers_is_dropped(daemon, session):
    class Deaf:
        async def get_message(self):
            await trio.lowlevel.checkpoint()
            params = {"sessionID": session.id}
            return json.dumps(
                {"jsonrpc": "2.0", "id": 1, "method": "session.get", "params": params}
            )

        async def send_message(self, message):
            await trio.sleep_forever()

    await session.call(ops.RENAME, "x" * 100_000)
    with pytest.raises(ExceptionGroup) as caught:
        await serve_connection(daemon.kernel, Deaf())
    assert caught.group_contains(NotReading)


async def test_all_of_a_clients_subscriptions_share_one_backlog(unbuffered, session):
    for id in range(8):
        await unbuffered.send(id, "event.subscribe")
        while (await unbuffered.receive()).get("id") != id:
            pass
    for _ in range(3):  # Less than the limit, but not eight times over.
        await session.call(ops.RENAME, "x" * (BACKLOG_BYTES // 4))
    while (await unbuffered.receive())["method"] != "subscription.ended":
        pass
    assert (await session.run()).reason == "completed"
