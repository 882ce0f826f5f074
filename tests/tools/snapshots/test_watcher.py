"""What real commands are found to have changed, with the kernel's change feed and without."""

import contextlib
import os
import shutil
import subprocess

import pytest
import trio

from greenroom.protocol.home import Home
from greenroom.protocol.ids import content_hash
from greenroom.protocol.values import FileChange, FileVersion
from greenroom.tools.files.writing import apply_changes, version_of
from greenroom.tools.place import Place
from greenroom.tools.snapshots import copies, report, tree, watcher
from greenroom.tools.snapshots.feed import Feed
from greenroom.tools.snapshots.watcher import Snapshots


class Seen:
    """A command's record: `changes` has each path with its bytes before and after."""

    def __init__(self, root):
        self.root, self.changes, self.contested, self.untracked = root, [], set(), ""

    def record(self, changes, contents, untracked):
        self.untracked = untracked or ""
        for change in changes:
            path = os.path.relpath(change.path, self.root)
            versions = (
                v and contents.get(v.blob, "a tool's") for v in (change.before, change.after)
            )
            self.changes.append((path, *versions))
            self.changes.sort(key=lambda change: change[0])
            if change.contested:
                self.contested.add(path)


class Bench:
    def __init__(self, folder, nursery):
        self.root, self.home = folder / "project", Home.at(folder / "home")
        self.root.mkdir()
        self.snapshots = Snapshots(self.home, nursery)
        self.place = Place.find(self.root, self.home)

    def sh(self, script):
        subprocess.run(["bash", "-ec", script], cwd=self.root, check=True, capture_output=True)

    @contextlib.asynccontextmanager
    async def command(self, session="one"):
        seen = Seen(self.root)
        async with self.snapshots.watch(self.place, session, seen.record, lambda: False):
            yield seen

    async def run(self, script, session="one"):
        async with self.command(session) as seen:
            self.sh(script)
        return seen

    def announce(self, session, name, content):
        """Act as a file tool, up to its write. Returns the function that writes."""
        path, blob = str(self.root / name), content_hash(content)
        before = (found := version_of(path)) and found[0]
        change = FileChange(path, before, FileVersion(blob, before.mode if before else 0o100644))
        self.snapshots.tool_wrote(session, [change])
        return lambda: apply_changes([change], {blob: content})


@pytest.fixture(params=["feed", "walk"])
async def bench(request, tmp_path, nursery, monkeypatch):
    if request.param == "walk":
        monkeypatch.setattr(Feed, "open", lambda: None)
    return Bench(tmp_path.resolve(), nursery)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("cat a; touch a; cp a t; mv t a", []),
        ("cp -p a ../t; printf B > a; touch -r ../t a", [("a", b"A", b"B")]),
        ("chmod +x a", [("a", b"A", b"A")]),
        ("rm -r d", [("d/e/f", b"F", None)]),
        ("mv d m", [("d/e/f", b"F", None), ("m/e/f", None, b"F")]),
        ("rm -r d; mkdir -p d/e; printf G > d/e/f", [("d/e/f", b"F", b"G")]),
        ("rm -r d; printf D > d", [("d", None, b"D"), ("d/e/f", b"F", None)]),
        ("rm a; mkdir a; printf X > a/x", [("a", b"A", None), ("a/x", None, b"X")]),
        ("mv d ../out; ln -s ../out d", [("d", None, b"../out"), ("d/e/f", b"F", None)]),
        ("ln a d/h; printf B >> d/h", [("a", b"A", b"AB"), ("d/h", None, b"AB")]),
        ("printf X > $'-é \\n*\"'", [('-é \n*"', None, b"X")]),
        ("cd ..; mv project old; mkdir project", [("a", b"A", None), ("d/e/f", b"F", None)]),
    ],
)
async def test_a_command_is_charged_with_what_it_changed(bench, script, expected):
    bench.sh("printf A > a; mkdir -p d/e; printf F > d/e/f")
    seen = await bench.run(script)
    assert (seen.changes, seen.untracked) == (expected, "")


@pytest.mark.parametrize(
    ("script", "spared"),
    [
        pytest.param("mv ../out/only .", "only", id="from outside"),
        pytest.param("mv ../out .", "out/only", id="with its folder"),
        pytest.param("mv x.log x", "x", id="from an ignored name"),
        pytest.param("mv ../out/only .; echo more >> only", "only", id="and then changed"),
        pytest.param("cp -p ../out/only .; rm ../out/only", "only", id="as from another disk"),
        pytest.param("cp ../out/only .", None, id="a copy is new"),
        pytest.param("mv a b", None, id="renamed"),
        pytest.param("mv a b; echo more >> b; echo new > a", None, id="renamed and changed"),
    ],
)
async def test_undo_is_not_given_what_may_be_the_only_copy_of_a_file(bench, script, spared):
    bench.sh("mkdir ../out; echo 1 > ../out/only; echo 2 > x.log; echo 3 > a")
    bench.sh("echo '*.log' > .gitignore")
    await trio.sleep(0.04)  # Files' times move in ticks.
    seen = await bench.run(script)
    assert bool(seen.changes) == (not spared)
    assert (f"{spared} (older than the command" in seen.untracked) == bool(spared)


async def test_hand_edits_between_commands_are_nobodys(bench):
    await bench.run("mkdir d; printf 1 > d/a")
    bench.sh("mv d e; printf 2 > e/a; printf 2 > b")
    assert (await bench.run("printf 3 > e/a")).changes == [("e/a", b"2", b"3")]


async def test_a_write_through_a_hard_link_outside_is_seen(bench):
    bench.sh("printf 1 > a; ln a ../outside")
    assert (await bench.run("printf 2 > ../outside")).changes == [("a", b"1", b"2")]


async def test_writes_within_one_tick_of_the_clock_are_told_apart(bench, monkeypatch):
    monkeypatch.setattr(tree, "stamp_of", lambda status: 0)
    monkeypatch.setattr(copies, "stamp_of", lambda status: 0)
    monkeypatch.setattr(copies.time, "time_ns", lambda: 0)
    bench.sh("printf 1 > a")
    assert (await bench.run("printf 2 > a")).changes == [("a", b"1", b"2")]


async def test_more_events_than_the_kernel_queues_lose_nothing(bench):
    bench.sh("touch a b; mkdir d")
    async with bench.command() as seen:
        for _ in range(9_000):
            os.utime(bench.root / "a")
            os.utime(bench.root / "b")
        bench.sh("printf 1 > d/last")
    assert seen.changes == [("d/last", None, b"1")]


async def test_an_interrupted_command_is_recorded(bench):
    with trio.CancelScope() as scope:
        async with bench.command() as seen:
            bench.sh("printf 1 > a")
            scope.cancel()
            await trio.sleep_forever()
    assert seen.changes == [("a", None, b"1")]


async def test_only_what_changed_during_an_overlap_is_contested(bench):
    async with bench.command("one") as one:
        bench.sh("touch early")
        two = await bench.run("touch both", "two")
        bench.sh("touch late")
    assert [path for path, *_ in one.changes] == ["both", "early", "late"]
    assert two.changes == [("both", None, b"")]
    assert one.contested == two.contested == {"both"}


async def test_parallel_commands_of_a_session_record_each_change_once(bench):
    async with bench.command() as slow:
        bench.sh("printf 1 > a")
        quick = await bench.run("printf 2 > a")
        bench.sh("printf 3 > a")
    assert quick.changes + slow.changes == [("a", None, b"1"), ("a", b"1", b"2"), ("a", b"2", b"3")]
    assert not slow.contested | quick.contested


@pytest.mark.parametrize("writer", ["one", "two"])
async def test_what_a_file_tool_wrote_is_not_the_commands(bench, writer):
    bench.sh("printf 1 > shared")
    lands_late = bench.announce(writer, "late", b"T")
    async with bench.command("one") as seen:
        lands_late()
        bench.announce(writer, "theirs", b"T")()
        bench.announce(writer, "failed", b"T")
        bench.sh("printf 2 > shared")
        bench.announce(writer, "shared", b"3")()
        bench.sh("printf 4 > shared")
    assert seen.changes == [("shared", b"1", "a tool's"), ("shared", "a tool's", b"4")]


async def test_a_write_from_before_the_first_copy_contests_nothing(bench):
    bench.announce("two", "a", b"T")()
    seen = await bench.run("printf C >> a", "one")
    assert (seen.changes, seen.contested) == ([("a", b"T", b"TC")], set())


async def test_a_write_that_may_be_hidden_in_a_commands_change_contests_it(bench):
    lands_late = bench.announce("two", "a", b"T")
    async with bench.command("one") as seen:
        lands_late()
        bench.sh("printf C >> a")
    assert seen.contested == {"a"}


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("echo 2 > x.log", "x.log (ignored)"),
        ("rm x.log", "x.log (ignored)"),
        ("echo 2 > build/deep/out", "build/deep/out (ignored)"),
        ("mkdir node_modules; touch node_modules/m", "node_modules/m (ignored)"),
        ("echo 2 > sub/local", "sub/local (ignored)"),
        ("head -c 3000000 /dev/zero > video", "video (over 2 MiB)"),
        ("mkfifo pipe", "pipe (not a file or link)"),
        ("rm -r sub/.git", "sub/.git (version control data)"),
        ("touch {1..9}.log", "1.log, 2.log, 3.log, 4.log, 5.log and 4 more (ignored)"),
    ],
)
async def test_the_user_is_told_of_changes_that_cannot_be_undone(bench, script, told):
    bench.sh(r"""printf '\xef\xbb\xbf*.log\r\n!\r\n[z-a]\r\n/build/\r\n!keep.log\r\n' > .gitignore
        mkdir -p build/deep sub/.git; echo local > sub/.gitignore; touch x.log build/deep/out""")
    seen = await bench.run(f"{script}; touch keep.log local")
    assert [path for path, *_ in seen.changes] == ["keep.log", "local"]
    assert told in seen.untracked


async def test_a_name_that_json_cannot_hold_is_reported(bench):
    try:
        seen = await bench.run(r"touch $'caf\xe9'")
    except subprocess.CalledProcessError:
        pytest.skip("This file system takes only UTF-8 names.")
    assert not seen.changes
    assert "caf\ufffd (name is not UTF-8)" in seen.untracked


async def test_a_folder_that_stops_being_ignored_is_covered_and_not_taken_for_new(bench):
    bench.sh("echo d > .gitignore; mkdir d; printf 1 > d/a")
    assert (await bench.run("rm .gitignore")).changes == [(".gitignore", b"d\n", None)]
    assert (await bench.run("printf 2 > d/a")).changes == [("d/a", b"1", b"2")]


async def test_a_huge_tree_is_covered_in_part_and_says_so(bench, monkeypatch):
    monkeypatch.setattr(tree, "ENTRIES_MAX", 10)
    bench.sh("mkdir huge; touch a huge/{1..20}")
    seen = await bench.run("printf 1 > a; rm huge/1")
    assert seen.changes == [("a", b"", b"1")]
    assert "too large or unreadable: huge" in seen.untracked


async def test_past_the_limit_of_a_record_lost_bytes_come_before_new_files(bench, monkeypatch):
    monkeypatch.setattr(report, "RECORDED_FILES_MAX", 1)
    bench.sh("printf 1 > z")
    seen = await bench.run("touch a; rm z")
    assert seen.changes == [("z", b"1", None)]
    assert "a (past the snapshot's size limits)" in seen.untracked


async def test_a_command_does_not_wait_long_for_the_first_copy(bench, monkeypatch):
    bench.sh("printf 1 > a")
    with monkeypatch.context() as patch:
        patch.setattr(watcher, "FIRST_COPY_WAIT_S", 0)
        seen = await bench.run("printf 2 > a")
    assert not seen.changes
    assert "not finished in time" in seen.untracked
    assert (await bench.run("printf 3 > a")).changes == [("a", b"2", b"3")]


async def test_a_failed_snapshot_is_reported_and_tried_again(bench):
    bench.home.data.write_text("in the way")
    seen = await bench.run("printf 1 > a")
    assert not seen.changes
    assert "snapshot failed" in seen.untracked
    bench.home.data.unlink()
    assert (await bench.run("printf 2 > a")).changes == [("a", b"1", b"2")]


async def test_copies_have_no_name_and_outlast_their_folder(bench):
    await bench.run("printf 1 > a")
    assert not list(bench.home.snapshots.iterdir())
    shutil.rmtree(bench.home.snapshots)
    assert (await bench.run("printf 2 > a")).changes == [("a", b"1", b"2")]


async def test_an_idle_projects_snapshot_is_freed(bench, nursery, monkeypatch):
    monkeypatch.setattr(watcher, "IDLE_S", 0.01)
    descriptors = len(os.listdir("/dev/fd"))
    async with trio.open_nursery() as ends_when_idle:
        bench.snapshots = Snapshots(bench.home, ends_when_idle)
        async with bench.command():
            assert len(os.listdir("/dev/fd")) > descriptors
    assert len(os.listdir("/dev/fd")) == descriptors


async def test_the_users_home_folder_is_not_copied(bench, nursery, monkeypatch):
    monkeypatch.setenv("HOME", str(bench.root))
    bench.snapshots = Snapshots(bench.home, nursery)
    seen = await bench.run("touch a")
    assert not seen.changes
    assert "home folder" in seen.untracked
