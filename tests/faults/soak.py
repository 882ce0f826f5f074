"""Many sessions and clients for a long time, some never reading. Nothing may keep growing."""

import random
from typing import NamedTuple

import psutil
import trio
from trio_websocket import connect_websocket_url

from greenroom.protocol import operations as ops
from greenroom.protocol import params as p
from support.fake_provider import Use
from support.wire import Wire

from .rig import open_rig

TURNS_A_SECOND = 10
DEAF_SHARE = 0.2
SAMPLES = 30
ANSWER = ["The tests pass, and the change is as small as it can be. " * 14] * 10
SLACK = 1.02


class Sample(NamedTuple):
    seconds: int
    turns: int
    memory_mb: int
    tasks: int
    descriptors: int
    cpu_s: int


def still_growing(samples):
    """Name what is higher for most of the last third than it ever was in the third before."""
    third = len(samples) // 3
    middle, last = samples[-2 * third : -third], samples[-third:]

    def grows(name):
        before, after = ([getattr(sample, name) for sample in part] for part in (middle, last))
        return sorted(after)[third // 2] > max(before) * SLACK

    return [name for name in ("memory_mb", "tasks", "descriptors") if grows(name)]


class Soak:
    """Sessions are deleted and replaced, since a history that only grows must take more memory."""

    def __init__(self, rig, readers):
        self._rig, self._rng, self.turns = rig, random.Random(0), 0
        self._pause_s = readers / TURNS_A_SECOND

    def reply(self, request):
        if request.history[-1]["role"] == "tool" or self._rng.random() < 0.7:
            return ANSWER
        if self._rng.random() < 0.2:
            return Use("bash", {"command": "echo ok"})
        return Use("read", {"path": "notes.txt"})

    async def work(self, count, task_status):
        rig, rng = self._rig, self._rng
        async with rig.connect() as client:
            ids = [await self._new_session(client) for _ in range(count)]
        task_status.started(ids[0])
        while True:
            async with rig.connect() as client:
                for _ in range(rng.randint(1, 10)):
                    await trio.sleep(rng.uniform(0, 2 * self._pause_s))
                    index = rng.randrange(count)
                    assert await client.session(ids[index]).ask("Go on.") == "".join(ANSWER)
                    self.turns += 1
                    if rng.random() < 0.5:
                        await client.call(ops.DELETE, p.InSession(ids[index]))
                        ids[index] = await self._new_session(client)

    async def _new_session(self, client):
        session = await client.create(self._rig.project)
        await client.call(ops.RENAME, p.Rename(session.id, "Soaking"))  # This starts its actor.
        return session.id


async def _go_deaf(info, session_id, nursery):
    headers = [(b"Authorization", f"Bearer {info.token}".encode())]
    wire = Wire(await connect_websocket_url(nursery, info.url, extra_headers=headers))
    await wire.send(1, "event.subscribe")
    await wire.send(2, "session.events", sessionID=session_id, live=True)


def _count(task):
    return 1 + sum(map(_count, task.children))


async def soak(folder, sessions, clients, seconds, report):
    deaf = round(clients * DEAF_SHARE)
    readers, samples = clients - deaf, []
    async with open_rig(folder, strict=False) as rig:
        load = Soak(rig, readers)
        rig.model.fallback = load.reply
        (rig.project / "notes.txt").write_text("A line of notes.\n" * 50)
        info, daemon = await rig.start(), psutil.Process(rig.process.pid)
        async with rig.connect() as client, trio.open_nursery() as nursery:
            for number in range(readers):
                session_id = await nursery.start(load.work, len(range(number, sessions, readers)))
                if number < deaf:
                    await _go_deaf(info, session_id, nursery)
            began_s = trio.current_time()
            for number in range(1, SAMPLES + 1):
                await trio.sleep_until(began_s + seconds * number / SAMPLES)
                tasks = _count((await client.call(ops.INSPECT, p.Nothing())).data.tree)
                memory_mb, cpu_s = daemon.memory_info().rss / 1e6, sum(daemon.cpu_times()[:2])
                figures = trio.current_time() - began_s, load.turns, memory_mb, tasks
                samples.append(Sample(*map(round, (*figures, daemon.num_fds(), cpu_s))))
                report(samples[-1])
            nursery.cancel_scope.cancel()
        await rig.stop()
        assert not rig.logged_errors(), rig.logged_errors()[0]
    return samples
