"""The work that every daemon is given. Each function yields rows: a name and a figure."""

from itertools import pairwise
from statistics import median
from time import perf_counter as now

import trio

from .daemons import NEW_LINE, Tally, file_name


async def start(daemon, rest_s=2):
    await daemon.enter_project(100, git=True)  # The first start has made the database.
    await daemon.kill()
    await daemon.start()
    tally = await daemon.turn(await daemon.create(), ["Hello."])
    await trio.sleep(rest_s)  # Whatever it loads in the background counts too.
    yield "start to ready, ms", (daemon.ready_at - daemon.spawned_at) * 1000
    yield "start to first token, ms", (tally.first_text_at - daemon.spawned_at) * 1000
    yield "memory after one turn, MB", daemon.memory_mb()


async def latency(daemon, files=2000, times=30):
    await daemon.enter_project(files, git=True)
    if daemon.has_inbox:
        session = await daemon.create()
        admissions_ms = [await _admit(daemon, session) for _ in range(10 * times)]
        yield "durable admission, ms", median(admissions_ms)
    session = await daemon.create()
    tallies = [await daemon.turn(session, ["Hello."]) for _ in range(times)]
    yield "prompt to first token, ms", median(t.first_text_at - t.began_at for t in tallies) * 1000
    yield "interrupt, ms", median([await _interrupt(daemon, session) for _ in range(times // 2)])


async def _admit(daemon, session):
    began = now()
    await daemon.prompt(session, "For later.", delivery="queue", resume=False)
    return (now() - began) * 1000


async def _interrupt(daemon, session):
    daemon.model.script.append(daemon.model.reply("Well,", ends=False))
    daemon.tally = tally = Tally(1)
    await daemon.prompt(session, "Take your time.")
    await tally.has_text.wait()
    began = now()
    await daemon.interrupt(session)
    await tally.ended.wait()
    await daemon.settle(session)
    return (tally.ended_at - began) * 1000


async def tools(daemon, files=2000, times=30):
    await daemon.enter_project(files, git=True)
    numbers = range(0, files, files // times)[:times]
    if daemon.has_file_tools:
        yield f"read step, {files:,} files, ms", await step_ms(daemon, map(daemon.read, numbers))
        assert f"NUMBER = {numbers[-1]}".encode() in daemon.model.last_request
        yield f"grep step, {files:,} files, ms", await step_ms(daemon, map(daemon.grep, numbers))
        assert file_name(numbers[-1]).encode() in daemon.model.last_request
    yield f"edit step, {files:,} files, ms", await step_ms(daemon, map(daemon.edit, numbers))
    assert all(NEW_LINE in (daemon.project / file_name(n)).read_text() for n in numbers)
    commands = (daemon.shell(f"echo {number} >> log") for number in numbers)
    yield f"bash step, {files:,} files, ms", await step_ms(daemon, commands)
    assert (daemon.project / "log").read_text().split() == list(map(str, numbers))


async def step_ms(daemon, calls):
    """Return the mean time of a step, in a new session that makes one call in each."""
    steps = [*([call] for call in calls), ["Done."]]
    tally = await daemon.turn(await daemon.create(), *steps)
    return (tally.ended_at - tally.began_at) / len(steps) * 1000


async def long(daemon, steps=500):
    await daemon.enter_project(10)
    session, part = await daemon.create(), steps // 10
    await daemon.turn(session, *([daemon.read(n % 10)] for n in range(steps)), ["Done."])
    assert daemon.model.last_request.count(b"def rule_35") == steps, "Some history was dropped."
    each_ms = [(b - a) * 1000 for a, b in pairwise(daemon.model.asked_at[-steps - 1 :])]
    yield f"steps 1–{part}, ms each", median(each_ms[:part])
    yield f"steps {steps - part + 1}–{steps}, ms each", median(each_ms[-part:])
    if daemon.has_history:
        began = now()
        count = await daemon.page(session)
        yield f"page through {steps} steps, ms", (now() - began) * 1000
        assert count > steps
        began = now()
        await daemon.replay(session, count)
        yield f"replay {steps} steps, ms", (now() - began) * 1000


async def stream(daemon, deltas=20_000):
    await daemon.enter_project(10)
    tally = await daemon.turn(await daemon.create(), ["more "] * deltas)
    yield f"{deltas:,} deltas, ms", (tally.ended_at - tally.began_at) * 1000


async def crowd(daemon, count=200):
    await daemon.enter_project(10)
    tally, peak_mb = await run_crowd(daemon, [await daemon.create() for _ in range(count)])
    yield f"{count} sessions × 5 steps, ms", (tally.ended_at - tally.began_at) * 1000
    yield "peak memory in that, MB", peak_mb


async def run_crowd(daemon, sessions):
    """Give each session five steps of 50 deltas, all at once. The first four read a file."""
    model, words = daemon.model, ["more "] * 50
    replies = [*(model.reply(*words, daemon.read(n)) for n in range(4)), model.reply(*words)]
    model.choose = lambda request: replies[request.count(b"def rule_35")]
    daemon.tally = tally = Tally(len(sessions))
    async with trio.open_nursery() as nursery:
        for session in sessions:
            nursery.start_soon(daemon.prompt, session, "Go on.")
        peak_mb = await daemon.peak_memory_mb(until=tally.ended)
    await tally.require(replies * len(sessions))
    model.choose = None
    return tally, peak_mb


WORKLOADS = start, latency, tools, long, stream, crowd
