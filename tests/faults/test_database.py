"""A database that is damaged, too new, or at odds with its own log."""

import contextlib

import apsw
import pytest

from faults.rig import Rig
from greenroom.actors.providers.scripted import Use
from greenroom.protocol import operations as ops
from greenroom.protocol.errors import StorageError
from greenroom.store import doctor
from support.driver import Driver
from support.invariants import Broken, check_log


@pytest.fixture
async def stored(machine, project, model):
    """A session with some history, whose daemon has stopped."""
    model.script = [Use("todowrite", {"todos": []}), "The needle is here."]
    async with machine.running():
        session = await Driver.create(machine, project)
        await session.run()
    return session


def execute(home, sql):
    with contextlib.closing(apsw.Connection(str(home.database))) as db:
        return db.execute(sql).get


def overwrite(home, offset):
    with home.database.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 100)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda home: overwrite(home, 0), "is damaged"),
        (lambda home: execute(home, "PRAGMA user_version = 999"), "Upgrade greenroom"),
    ],
    ids=["damaged", "newer"],
)
async def test_a_daemon_refuses_the_database_and_leaves_it_as_it_is(
    stored, home, tmp_path, spoil, complaint
):
    spoil(home)
    before = home.database.read_bytes()
    status, output = await Rig(tmp_path).run("serve", "--port", "0")
    assert (status, output.count("\n")) == (1, 1)
    assert complaint in output
    assert complaint in doctor.check(home.database)[0]
    with pytest.raises(StorageError, match=complaint):
        doctor.rebuild(home.database)
    assert home.database.read_bytes() == before


async def test_damage_deep_in_the_file_is_reported_by_what_reads_it(stored, machine, home):
    page = execute(home, "SELECT rootpage FROM sqlite_schema WHERE name = 'event'")
    overwrite(home, (page - 1) * execute(home, "PRAGMA page_size"))
    before = home.database.read_bytes()
    async with machine.running():
        with pytest.raises(StorageError, match="is damaged"):
            await stored.call(ops.HISTORY)
        with pytest.raises(StorageError, match="is damaged"):
            await stored.send("go")
    assert "damaged" in doctor.check(home.database)[0]
    with pytest.raises(StorageError, match="damaged"):
        doctor.rebuild(home.database)
    assert home.database.read_bytes() == before


@pytest.mark.parametrize(
    ("table", "change"),
    [
        ("session", "UPDATE session SET archived = 1"),
        ("session_message", "DELETE FROM session_message WHERE type = 'user'"),
        ("session_input", "UPDATE session_input SET promoted_seq = NULL"),
        ("session_context_epoch", "UPDATE session_context_epoch SET json = x'ff'"),
        ("session_ask", "INSERT INTO session_ask SELECT 'per_1', id, 1 FROM session"),
    ],
)
async def test_doctor_finds_a_wrong_projection_and_rebuilds_it(stored, home, table, change):
    logs = check_log(home.database)
    execute(home, change)
    assert doctor.check(home.database) == [f"Table {table} differs from the log of {stored.id}."]
    doctor.rebuild(home.database)
    assert check_log(home.database) == logs
    assert execute(home, "SELECT count(*) FROM message_search('needle')") == 1


async def test_a_log_with_a_gap_is_reported_and_not_rebuilt_from(stored, home):
    execute(home, "DELETE FROM event WHERE type = 'session.next.prompted'")
    with pytest.raises(Broken, match="invariant 2"):
        check_log(home.database)
    with pytest.raises(StorageError, match="has a gap"):
        doctor.rebuild(home.database)
    assert execute(home, "SELECT count(*) FROM session_message WHERE type = 'user'") == 1
