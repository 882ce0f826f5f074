"""How long a daemon takes to answer, with an empty database and with a huge one."""

import contextlib
import time
from statistics import median

import apsw
import psutil

from greenroom.protocol import operations as ops
from greenroom.protocol import params as p
from support.driver import Driver

from .rig import open_rig

ORIGINAL = "ses_original"
TURNS = 100
TABLES = ("event", "event_sequence", "session", "session_message", "session_input")


async def _fill(rig, events):
    """Have one real session, and copy its rows under new ids until there are enough."""
    await rig.start()
    async with rig.connect() as client:
        session = await Driver.create(client, rig.project, id=ORIGINAL)
        for _ in range(TURNS):
            await session.run("Please look into the failing test.")
    await rig.stop()
    with contextlib.closing(apsw.Connection(str(rig.home.database))) as db, db:
        copies = -(-events // db.execute("SELECT count(*) FROM event").get) - 1
        for table in TABLES:
            columns = db.execute("SELECT name, type FROM pragma_table_info(?)", (table,)).fetchall()
            db.execute(f"CREATE TEMP TABLE originals AS SELECT * FROM {table}")
            copy = f"INSERT INTO {table} SELECT {','.join(map(_renamed, columns))} FROM originals"
            db.executemany(copy, [(f"ses_{n}", f"msg_{n}_") for n in range(copies)])
            db.execute("DROP TABLE originals")
        return db.execute("SELECT count(*) FROM event").get


def _renamed(column):
    name, kind = column
    if kind == "INTEGER":
        return "NULL" if name == "number" else name
    return f"CAST(replace(replace({name}, '{ORIGINAL}', ?1), 'msg_', ?2) AS {kind})"


async def _time_start(rig):
    began_s = time.perf_counter()
    await rig.start()
    async with rig.connect() as client:
        await client.call(ops.LIST, p.ListSessions(limit=1))
        taken_s = time.perf_counter() - began_s
    cpu_s = sum(psutil.Process(rig.process.pid).cpu_times()[:2])
    await rig.kill()  # So that each start is also a recovery.
    return taken_s, cpu_s


async def compare_starts(folder, events, runs):
    """Return the median seconds of wall clock and of CPU, by the number of events stored."""
    for name in ("empty", "full"):
        (folder / name).mkdir()
    async with open_rig(folder / "empty") as empty, open_rig(folder / "full") as full:
        rigs = {0: empty, await _fill(full, events): full}
        for rig in rigs.values():
            rig.home.config_file.unlink()  # Else the daemon would begin to load the model's SDK.
        rounds = [[await _time_start(rig) for rig in rigs.values()] for _ in range(runs)]
    return {
        stored: [median(figures) for figures in zip(*timings, strict=True)]
        for stored, timings in zip(rigs, zip(*rounds, strict=True), strict=True)
    }
