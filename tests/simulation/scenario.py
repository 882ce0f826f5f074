"""One seed from start to end: a storm of requests and faults, a calm, and a verdict."""

import contextlib
import hashlib
import json
import logging
import os
import tempfile
from pathlib import Path
from unittest import mock

import attrs
import trio
import trio.testing

from greenroom.actors.gateway import outbox, subscriptions
from greenroom.actors.session import actor
from greenroom.protocol.errors import StorageError
from greenroom.protocol.home import Home
from greenroom.store import queries
from support.invariants import check_log, kind_of, logs_in, read_logs

from . import verdict
from .client import ACTIONS, Client
from .history import Mishap
from .link import Refusal
from .tools import FORBIDDEN, FREE
from .world import World

BACKLOG_BYTES = 30_000
QUIET_S = 20  # The disk heals, clients get through, and idle sessions retire.
SETTLING_S = 3 * 3600
PATH_CHARS = 160
_OFFERED = ("work", "tool", "task", "question")
CONFIG = {
    "snapshots": False,
    "permissions": [
        {"action": "*", "resource": "*", "effect": "deny"},
        *({"action": action, "resource": "*", "effect": "allow"} for action in _OFFERED),
        {"action": "work", "resource": "*", "effect": "ask"},
        {"action": "work", "resource": FREE, "effect": "allow"},
        {"action": "work", "resource": FORBIDDEN, "effect": "deny"},
    ],
    "agents": {"hasty": {"mode": "primary", "steps": 2}},
    "limits": {"backlog_bytes": BACKLOG_BYTES, "running_tools": 2},
}


@attrs.frozen
class Report:
    """`fingerprint` is the same whenever everything happened in the same way."""

    seed: int
    failure: BaseException | None
    tally: dict
    trace: list
    logs: dict
    fingerprint: str


@contextlib.contextmanager
def open_simulator():
    """Yield a function from a seed to its report."""
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with contextlib.ExitStack() as stack:
        scratch = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="greenroom-", dir=memory))
        ).resolve()
        # The folder's name is in the system prompt, so its length counts towards a compaction.
        folder = scratch / ("x" * (PATH_CHARS - len(str(scratch))))
        home, project = (
            Home(folder / "config", folder / "data", folder / "logs"),
            folder / "project",
        )
        for path in (home.config / "skills" / "tidy", home.data, project / ".git"):
            path.mkdir(parents=True)
        home.config_file.write_text(json.dumps(CONFIG))
        (home.config / "skills/tidy/SKILL.md").write_text("---\ndescription: Tidy.\n---\nBe tidy.")
        for patch in (
            mock.patch.dict(os.environ, {"HOME": str(folder)}, clear=True),
            mock.patch("trio._core._run._ALLOW_DETERMINISTIC_SCHEDULING", True),
            # Small bounds let a short run reach the code that deals with them.
            mock.patch.object(outbox, "ROOMY_BYTES", 2_000),
            mock.patch.object(subscriptions, "DURABLE_BACKLOG_BYTES", 4_000),
            mock.patch.object(actor, "IDLE_S", 2),
            mock.patch.object(queries, "EVENTS_PAGE_BYTES", 4_000),
        ):
            stack.enter_context(patch)
        yield lambda seed: _simulate(seed, home, project)


def _simulate(seed, home, project):
    for path in home.data.glob(f"{home.database.name}*"):
        path.unlink()
    world, failure, logs = World(seed, home, project), None, {}
    trio._core._run._r.seed(seed)
    try:
        with _catching_crashes(world):
            trio.run(_play, world, clock=trio.testing.MockClock(autojump_threshold=0))
        if not world.broken:
            verdict.judge(world.history, logs := check_log(home.database))
    except Exception as error:
        failure = error
    finally:
        world.disk.unregister()
    failure = next(iter(world.broken), failure)
    with contextlib.suppress(Exception):  # A failure may have left nothing to read.
        logs = logs or read_logs(home.database)
    _count(world, logs)
    events = [event["id"] for log in logs.values() for event in log]
    story = repr([events, world.trace]).replace(str(project), "")
    fingerprint = hashlib.sha256(story.encode()).hexdigest()[:16]
    return Report(seed, failure, world.tally, world.trace, logs, fingerprint)


def _count(world, logs):
    history, tally = world.history, world.tally
    tally["prompts acknowledged"] = sum(bool(x.receipt) for x in history.prompts.values())
    tally["tool runs"] = len(history.tool_runs)
    for event in (event for log in logs.values() for event in log):
        kind = kind_of(event)
        tally[f"run {event['data']['reason']}" if kind == "run.ended" else kind] += 1


@contextlib.contextmanager
def _catching_crashes(world):
    """The kernel contains and logs an actor's crash. Only the simulation's own are excused."""

    def on_record(record):
        if record.exc_info:
            excused = (Mishap, StorageError) if world.disk_failed_lately() else Mishap
            _, others = ExceptionGroup("", [record.exc_info[1]]).split(excused)
            world.note("log", record.getMessage())
            world.tally["crashes contained"] += 1
            world.broken += [others] if others else []

    logger, handler = logging.getLogger("greenroom"), logging.Handler()
    handler.emit = on_record
    with mock.patch.multiple(logger, handlers=[handler], propagate=False):
        yield


async def _play(world):
    rng, sessions = world.rng, []
    weights = {name: weight * rng.choice((0, 1, 1, 3)) for name, weight in ACTIONS.items()}
    weights["steer"] += 1
    async with trio.open_nursery() as daemons:
        daemons.start_soon(world.run_daemons)
        async with trio.open_nursery() as requests:
            names = ("ann", "bob", "cy")[: rng.randint(1, 3)]
            clients = [Client(world, name, sessions, requests) for name in names]
            for number in range(rng.choice((1, 1, 2, 3))):
                await clients[0].create(f"ses_{number}")
            requests.start_soon(clients[0].subscribe, sessions[0])
            async with trio.open_nursery() as storm:
                for client in clients:
                    storm.start_soon(client.act, weights, rng.randint(4, 24) // len(clients))
            await trio.sleep(rng.choice((0, 1, 10, 10)))
            world.calm = True
            world.note("calm")
            with trio.move_on_after(SETTLING_S) as deadline:
                await _settle(world, Client(world, "keeper", sessions, requests), clients)
            world.require(not deadline.cancelled_caught, 4, "a session stays busy")
            requests.cancel_scope.cancel()
        (await world.daemon()).end("last stop")


async def _settle(world, keeper, clients):
    """Let all work end, then have each session take up what is left in its inbox."""
    life = None
    while not life or life.ending:
        life = await world.daemon()
        await trio.sleep(QUIET_S)
    await _until_idle(world, keeper)
    store = life.kernel.store
    if waiting := store.peek(_with_pending_input):
        try:
            verdict.check_wakes(world.history, store.peek(logs_in))
        except AssertionError as failure:
            world.broken.append(failure)
    for session_id in waiting:
        await keeper.insist(lambda id=session_id: keeper.resume(id))
    await _until_idle(world, keeper)
    await trio.sleep(QUIET_S)
    _check_at_rest(world, clients)


def _with_pending_input(db):
    select = "SELECT DISTINCT session_id FROM session_input"
    return [
        id for (id,) in db.execute(f"{select} WHERE coalesce(promoted_seq, cancelled_seq) IS NULL")
    ]


async def _until_idle(world, keeper):
    async def active():
        return (await (await keeper.link()).call("session.active"))["data"]

    pause_s = 1
    while busy := await keeper.insist(active):
        for session_id in (id for id, state in busy.items() if state["waiting"]):
            with contextlib.suppress(Refusal):
                await keeper.answer_all(session_id)
        await trio.sleep(pause_s := pause_s * 2)


def _check_at_rest(world, clients):
    """Long after the last request, subscribers have everything and the daemon holds nothing."""
    kernel = world.life.kernel
    heads = dict(
        kernel.store.peek(lambda db: [*db.execute("SELECT session_id, seq FROM event_sequence")])
    )
    for following in (following for client in clients for following in client.followings):
        head = heads.get(following.session_id, following.seq)
        world.require(
            following.seq == head, 2, f"a subscriber is left at {following.seq} of {head}"
        )
    feed = kernel.store.feed
    held = {
        "session actors": [child.mailbox.name for child in kernel.sessions],
        "admissions": kernel.admitting,
        "open asks": kernel.store.peek(queries.asking),
        "deltas": list(feed._streaming),
        "backlogs": [
            size
            for listeners in feed._listeners.values()
            for listener in listeners
            if (size := _backlog_bytes(listener)) > BACKLOG_BYTES
        ],
    }
    for what, items in held.items():
        world.require(not items, 8, f"an idle daemon holds {what}: {items}")


def _backlog_bytes(listener):
    """The batch that takes a backlog past its limit is let in."""
    return sum(len(encoded) for news, _ in listener._backlog[:-1] for _, encoded in news)
