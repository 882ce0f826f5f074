"""SIGKILL at random moments, while clients prompt and real commands run."""

import itertools
import random
import re
from collections import Counter

import trio

from greenroom.actors.client.errors import AnswerLostError
from greenroom.protocol import operations as ops
from greenroom.protocol import params as p
from support.driver import Driver
from support.fake_provider import Use
from support.invariants import check_log, of_kind, require

from .rig import open_rig

CLIENTS = 3
COMMANDS = (
    *["true"] * 3,
    "sleep 0.05",
    "sleep 0.2 | cat",
    "sleep 0.05; date > changed.txt",
    "trap '' TERM; sleep 0.3",
    "sleep 600 &",
    "(trap '' TERM; sleep 600) &",
)


class Storm:
    """Each command first adds its own number to the ledger, so a second run would show."""

    def __init__(self, seed):
        self.rng, self.tally, self.over = random.Random(seed), Counter(), False
        self.acknowledged, self.sessions = {}, []
        self._numbers = itertools.count(1)

    def reply(self, request):
        if request.history[-1]["role"] == "tool" and self.rng.random() < 0.6:
            return ["Done", self.rng.random() / 20, "."]
        return ["Working", self.rng.random() / 20, *map(self._call, range(self.rng.randint(1, 2)))]

    def _call(self, _):
        command = f"echo {next(self._numbers)} >> ../ledger; {self.rng.choice(COMMANDS)}"
        return Use("bash", {"command": command})

    async def keep_prompting(self, rig):
        """The client reconnects, and sends a prompt whose answer was lost again under its id."""
        async with rig.connect() as client:
            while not self.over:
                session = await Driver.create(client, rig.project)
                self.sessions.append(session.id)
                for _ in range(self.rng.randint(2, 6)):
                    text, how = f"prompt {next(self._numbers)}", self.rng.choice(("steer", "queue"))
                    self.acknowledged[(await session.send(text, delivery=how)).id] = text
                    await trio.sleep(self.rng.random() / 5)
                while not await _became_idle(session):
                    pass

    async def keep_killing(self, rig, count):
        ledger = rig.project.parent / "ledger"
        ledger.touch()
        for number in range(count):
            size = ledger.stat().st_size
            with trio.move_on_after(60) as deadline:
                while ledger.stat().st_size == size:  # noqa: ASYNC110 (a shell sends no event)
                    await trio.sleep(0.005)
            require(not deadline.cancelled_caught, 4, f"no command ran after kill {number}")
            await trio.sleep(self.rng.random() / 2)
            await self._kill(rig)
            began_s = trio.current_time()
            await self._restart(rig)
            if self.rng.random() < 0.2:  # Once more, and then in the start-up or the recovery.
                start_s = trio.current_time() - began_s
                await self._kill(rig)
                await rig.spawn()
                await trio.sleep(start_s * self.rng.uniform(0.7, 1.2))
                await self._kill(rig)
                await self._restart(rig)
            if self.tally["kills"] >= count:
                break
        self.over = True

    async def _kill(self, rig):
        require(rig.process.poll() is None, 8, "the daemon died by itself")
        await rig.kill()
        self.tally["kills"] += 1

    async def _restart(self, rig):
        orphans = rig.commands()
        self.tally["processes left by a kill"] += len(orphans)
        await rig.start()
        strays = orphans & rig.commands()
        require(not strays, 7, f"{strays} outlived the restart")

    async def drain(self, rig):
        """Resume each session that gave up after three restarts, as its user would."""
        async with rig.connect() as client:
            require(not (await client.call(ops.ACTIVE, p.Nothing())).data, 4, "a session is busy")
            for session in (Driver(client, id) for id in self.sessions):
                if await session.call(ops.INBOX):
                    require((await session.wait()).reason == "crashed", 1, "a prompt was forgotten")
                    self.tally["sessions resumed by hand"] += 1
                    await session.call(ops.RESUME)
                    await session.wait()

    def judge(self, rig):
        events = [event for log in check_log(rig.home.database).values() for event in log]
        shown = [(x["messageID"], x["prompt"]["text"]) for x in of_kind(events, "prompted")]
        require(sorted(shown) == sorted(self.acknowledged.items()), 1, "prompts differ from acks")
        ran = Counter((rig.project.parent / "ledger").read_text().split())
        require(max(ran.values()) == 1, 5, f"commands ran twice: {ran.most_common(3)}")
        calls = of_kind(events, "tool.called")
        numbers = {call["callID"]: re.search(r"\d+", call["input"]["command"])[0] for call in calls}
        require(ran.keys() <= set(numbers.values()), 5, "a command ran off the record")
        succeeded = {numbers[result["callID"]] for result in of_kind(events, "tool.success")}
        require(succeeded <= ran.keys(), 5, "a command that never ran is on record as done")
        require(not rig.commands(), 7, f"{rig.commands()} outlived the daemon")
        require(not rig.logged_errors(), 8, f"the daemon logged {rig.logged_errors()[:1]}")
        crashed = [end for end in of_kind(events, "run.ended") if end["reason"] == "crashed"]
        self.tally.update(
            {"prompts": len(shown), "commands": len(ran), "runs cut off": len(crashed)}
        )


async def _became_idle(session):
    try:
        return await session.wait()
    except AnswerLostError:  # The client gives up on a request that many connections have lost.
        return None


async def survive_kills(folder, count, seed):
    """Return what was counted, or raise if an invariant is broken."""
    storm = Storm(seed)
    async with open_rig(folder, fallback=storm.reply) as rig:
        await rig.start()
        async with trio.open_nursery() as nursery:
            for _ in range(CLIENTS):
                nursery.start_soon(storm.keep_prompting, rig)
            await storm.keep_killing(rig, count)
            nursery.cancel_scope.relative_deadline = 90
        require(not nursery.cancel_scope.cancelled_caught, 4, "a session stays busy")
        await storm.drain(rig)
        await rig.stop()
        storm.judge(rig)
    return storm.tally
