import contextlib

import apsw
import pytest

from greenroom.protocol.errors import StorageError
from greenroom.store.database import Database, migrate
from greenroom.store.schema import MIGRATIONS
from greenroom.store.sqlite import connect


@pytest.fixture
def database(tmp_path):
    with contextlib.closing(Database(tmp_path / "test.db")) as database:
        yield database


def trust(project):
    return lambda db: db.execute("INSERT INTO trust VALUES (?, '')", (project,)).fetchall()


def trusted(database):
    return database.read(lambda db: [row[0] for row in db.execute("SELECT * FROM trust")])


def test_commits_are_synced_to_a_private_file(database):
    [settings] = database.commit([lambda db: (db.pragma("journal_mode"), db.pragma("synchronous"))])
    assert settings == ("wal", 2)
    assert {file.stat().st_mode & 0o777 for file in database.path.parent.glob("test.db*")} == {
        0o600
    }


def test_a_refused_write_leaves_no_trace_and_spares_the_rest_of_its_group(database):
    def half_done(db):
        trust("half")(db)
        raise KeyError("refused")

    results = database.commit([trust("a"), half_done, trust("b")])

    assert [type(result) for result in results] == [list, KeyError, list]
    assert trusted(database) == ["a", "b"]


def test_a_reader_sees_one_state_and_does_not_hold_up_the_writer(database):
    def read_twice(db):
        before = db.execute("SELECT count(*) FROM trust").get
        database.commit([trust("meanwhile")])
        return before, db.execute("SELECT count(*) FROM trust").get

    assert database.read(read_twice) == (0, 0)
    assert trusted(database) == ["meanwhile"]


def test_a_migration_keeps_the_data_and_is_applied_whole_or_not_at_all(database):
    database.commit([trust("kept")])
    addition = "ALTER TABLE trust ADD COLUMN note TEXT;"
    with contextlib.closing(connect(database.path, writing=True)) as db:
        with pytest.raises(apsw.SQLError):
            migrate(db, len(MIGRATIONS), (*MIGRATIONS, addition, "NONSENSE"))
        assert db.pragma("user_version") == len(MIGRATIONS)
        migrate(db, len(MIGRATIONS), (*MIGRATIONS, addition))
        assert db.execute("SELECT * FROM trust").fetchall() == [("kept", "", None)]
        assert db.pragma("user_version") == len(MIGRATIONS) + 1


def test_another_programs_database_is_left_as_it_is(tmp_path):
    path = tmp_path / "theirs.db"
    with contextlib.closing(apsw.Connection(str(path))) as theirs:
        theirs.execute("CREATE TABLE notes (text)")
    before = path.read_bytes()
    with pytest.raises(StorageError, match="another program"):
        Database(path)
    assert path.read_bytes() == before
