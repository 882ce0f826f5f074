"""What greenroom alone is held to. Each function yields rows: a name, its samples and the goal."""

import subprocess
from time import perf_counter as now

import apsw
import trio

from greenroom.actors.client.client import connect

from . import context, tui
from .compared import step_ms
from .daemons import Tally

TIMES = 5


async def samples_ms(work, *arguments, before=None, **options):
    found = []
    for _ in range(TIMES):
        if before:
            await before()
        began = now()
        assert await work(*arguments, **options)
        found.append((now() - began) * 1000)
    return found


async def context_check(_):
    for skills, agents, goal in (5, 3, "0.3"), (50, 20, "–"):
        row = f"check an unchanged context of {skills} skills and {agents} agents, ms"
        yield row, await context.measure(skills, agents, instruction_lines=80 * skills), goal


async def big_log(daemon, messages=5000, events=1_000_000):
    await daemon.enter_project(10)
    starts_ms = [await _restart_ms(daemon) for _ in range(TIMES)]
    yield "start to ready, few events stored, ms", starts_ms, "–"
    session = await daemon.create()
    await daemon.converse(session, messages // 2)

    async def restart():
        await _restart_ms(daemon)
        await daemon.turn(await daemon.create(), ["Warm."])

    async def wake():
        return await daemon.link.call("session.wait", sessionID=session)

    row = f"open a stopped session of {messages:,} messages, ms"
    yield row, await samples_ms(wake, before=restart), "150"
    behind = 2 * messages
    row = f"connect and catch up on {behind:,} events in Python, ms"
    yield row, await samples_ms(_catch_up, daemon.paths, session, behind), "500"
    await daemon.kill()
    _multiply(daemon.paths.database, session, events)
    await daemon.start()
    starts_ms = [await _restart_ms(daemon) for _ in range(TIMES)]
    yield f"start to ready, {events:,} events stored, ms", starts_ms, "the same"


async def _restart_ms(daemon):
    await daemon.kill()
    await daemon.start()
    return (daemon.ready_at - daemon.spawned_at) * 1000


async def _catch_up(home, session, count):
    async with connect(home, start=False) as client, client.follow(session) as events:
        async for event in events:
            if event.seq == count:
                return True
    return False


def _multiply(database, session, events):
    """Copy a session's log under other ids, since living through it all would take minutes."""
    db, copy = apsw.Connection(str(database)), "?1 || ?2"
    length = db.execute("SELECT count(*) FROM event WHERE session_id = ?", (session,)).get
    with db:
        for table, key in (
            ("event", "session_id"),
            ("event_sequence", "session_id"),
            ("session", "id"),
        ):
            others = ", ".join(column[1] for column in db.pragma("table_info", table)[1:])
            insert = f"INSERT INTO {table} SELECT {copy}, {others} FROM {table} WHERE {key} = ?1"
            db.executemany(insert, [(session, f"c{n}") for n in range(events // length)])
    assert db.execute("SELECT count(*) FROM event").get >= events
    db.close()


async def many_sessions(daemon, count=10_000):
    await daemon.enter_project(10)
    common = await daemon.create()
    await daemon.turn(common, ["The totals were rounded twice."], text="Why is the invoice wrong?")
    await daemon.turn(await daemon.create(), ["Yes."], text="Is the platypus a mammal?")
    await daemon.fork_many(common, count)

    async def found(method, **params):
        return (await daemon.link.call(method, **params))["data"]

    for what, method, params in (
        ("list", "session.list", {}),
        ("list, by their last prompt,", "session.list", {"by": "updated"}),
        ("search the titles of", "session.list", {"search": "platypus"}),
        ("search for a rare word in", "session.search", {"query": "platypus"}),
        ("search for a common word in", "session.search", {"query": "totals"}),
    ):
        yield f"{what} {count:,} sessions, ms", await samples_ms(found, method, **params), "30"


async def big_project(daemon, sizes=(50, 50_000)):
    for files in sizes:
        await daemon.enter_project(files, git=True)
        edits = (map(daemon.edit, range(10 * n, 10 * n + 10)) for n in range(TIMES))
        figures = [await step_ms(daemon, calls) for calls in edits]
        yield f"edit step, {files:,} files, ms", figures, "the same" if files > sizes[0] else "–"


async def big_output(daemon, megabytes=1000):
    await daemon.enter_project(10)
    session, before_mb = await daemon.create(), daemon.memory_mb()
    command = daemon.shell(f"yes 'one more line of output' | head -c {megabytes}000000")
    daemon.model.script += (replies := [daemon.model.reply(command), daemon.model.reply("Done.")])
    daemon.tally = tally = Tally(1)
    await daemon.prompt(session, "Go on.")
    peak_mb = await daemon.peak_memory_mb(until=tally.ended)
    await tally.require(replies)
    yield f"growth while a command prints {megabytes:,} MB, MB", [peak_mb - before_mb], "30"


async def command_line(daemon):
    await daemon.enter_project(10)
    yield "`greenroom --help`, ms", await samples_ms(daemon.run_command, "--help"), "100"
    yield "`greenroom run` to first token, ms", [await _run_ms(daemon) for _ in range(TIMES)], "350"


async def _run_ms(daemon):
    daemon.model.script.append(daemon.model.reply("Hello."))
    began = now()
    process = await trio.lowlevel.open_process(
        [daemon.program, "run", "Greet me."],
        cwd=daemon.project,
        env=daemon.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    printed, printed_at = await process.stdout.receive_some(), now()
    assert (printed.strip(), await process.wait()) == (b"Hello.", 0)
    return (printed_at - began) * 1000


async def terminal_ui(_):
    figures = await trio.to_thread.run_sync(tui.measure)
    yield f"the UI opens {tui.MESSAGES:,} messages, ms", [figures["open_ms"]], "1,000"
    streaming = f"at {figures['deltas_per_s']:,.0f} deltas a second, ms"
    yield f"a key shows in the UI {streaming}", [figures["key_ms"]], "–"
    yield "the same, 95th percentile, ms", [figures["key_p95_ms"]], "–"


WORKLOADS = (
    *(context_check, big_log, many_sessions, big_project),
    *(big_output, command_line, terminal_ui),
)
