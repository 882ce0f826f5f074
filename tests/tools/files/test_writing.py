"""What holds for every editing tool: links, modes, rivals, asks and failing disks."""

import ctypes
import errno
import functools
import itertools
import os
import resource
import subprocess
import sys
import types

import pytest
import trio

from greenroom.protocol import messages as m
from greenroom.protocol.ids import content_hash
from greenroom.protocol.values import FileChange, ModelRef
from greenroom.tools.contract import ToolError
from greenroom.tools.files import overwrite, tracker, writing
from greenroom.tools.files.edit import edit
from greenroom.tools.files.patch import apply_patch
from greenroom.tools.files.read import read
from greenroom.tools.files.write import write
from greenroom.tools.files.writing import version_of
from support.calls import open_call, use
from support.files import lay, listing, listing_with_modes, patch

ASK = [("edit", "*", "ask")]


def by_edit(call, path, old="old", new="new"):
    return use(edit, call, path=path, oldString=old, newString=new)


def by_write(call, path):
    return use(write, call, path=path, content="new\n")


def by_patch(call, path, old="old", new="new"):
    return use(apply_patch, call, patchText=patch(f"*** Update File: {path}", f"-{old}", f"+{new}"))


each_tool = pytest.mark.parametrize("change", [by_edit, by_write, by_patch])


@each_tool
@pytest.mark.parametrize("other_names", [[], ["b", "c"]])
async def test_a_file_keeps_its_links_mode_and_owner(call, project, change, other_names):
    lay(project, {"a": "old\n"})
    (project / "a").chmod(0o640)
    if os.getuid() == 0:
        os.chown(project / "a", 12, 34)
    (project / "link").symlink_to("a")
    for name in other_names:
        (project / name).hardlink_to(project / "a")
    before = (project / "a").stat()
    await change(call, "link")
    after = (project / "a").stat()
    assert listing(project) == {"link": "a", **dict.fromkeys(["a", *other_names], b"new\n")}
    assert (after.st_mode, after.st_uid, after.st_gid) == (0o100640, before.st_uid, before.st_gid)


@pytest.mark.skipif(sys.platform != "linux", reason="Python has no such calls elsewhere.")
async def test_a_file_keeps_its_attributes(call, project):
    lay(project, {"a": "old\n"})
    try:
        os.setxattr(project / "a", "user.tag", b"red")
    except OSError:
        pytest.skip("This file system has none.")
    await by_edit(call, "a")
    assert os.getxattr(project / "a", "user.tag") == b"red"


@pytest.mark.skipif(os.getuid() == 0, reason="Nothing is read-only to root.")
@each_tool
async def test_a_read_only_file_is_left_alone(call, project, change):
    lay(project, {"a": "old\n"})
    (project / "a").chmod(0o444)
    with pytest.raises(ToolError, match="read-only"):
        await change(call, "a")


@pytest.mark.skipif(os.getuid() == 0, reason="Nothing is read-only to root.")
async def test_a_move_is_taken_back_if_a_later_folder_is_read_only(call, project):
    lay(project, {"a": "old\n"})
    (project / "locked").mkdir(0o555)
    text = patch("*** Update File: a", "*** Move to: b", "*** Add File: locked/c", "+c")
    with pytest.raises(ToolError, match="locked/c: Permission denied"):
        await use(apply_patch, call, patchText=text)
    assert listing(project) == {"a": b"old\n"}


async def test_changes_at_once_all_land_whatever_the_session_or_the_name(call, project):
    lay(project, {"a": "".join(f"old {n}.\n" for n in range(15))})
    (project / "link").symlink_to("a")
    (project / "hard").hardlink_to(project / "a")
    names = itertools.cycle(["a", "./a", "link", "hard", str(project / "a")])
    async with open_call(project, locks=call.files.locks) as other, trio.open_nursery() as nursery:
        for n in range(15):
            change, session = (by_edit, by_patch)[n % 2], (call, call, other)[n % 3]
            nursery.start_soon(change, session, next(names), f"old {n}.", f"new {n}.")
    assert (project / "a").read_text() == "".join(f"new {n}.\n" for n in range(15))


async def test_a_writer_that_gives_up_waiting_lets_nobody_past_the_holder(autojump_clock):
    locks, entered = tracker.FileLocks(), {}

    async def hold(name, paths, comes_at_s, patience_s=100):
        await trio.sleep(comes_at_s)
        with trio.move_on_after(patience_s):
            async with locks.holding(paths):
                entered[name] = trio.current_time()
                await trio.sleep(10)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(hold, "first", ["/a"], 0)
        nursery.start_soon(hold, "impatient", ["/a", "/b"], 1, 3)
        nursery.start_soon(hold, "same file", ["/A"], 2)
        nursery.start_soon(hold, "other file", ["/b"], 3)
    assert entered == {"first": 0, "other file": 4, "same file": 10}


async def test_a_patch_may_not_change_one_file_under_two_names(call, project):
    lay(project, {"a": "1\n2\n"})
    (project / "b").hardlink_to(project / "a")
    text = patch("*** Update File: a", "-1", "*** Update File: b", "-2")
    with pytest.raises(ToolError, match="a and b are one file"):
        await use(apply_patch, call, patchText=text)


@each_tool
async def test_both_versions_are_recorded(call, project, change):
    lay(project, {"a": "old\n"})
    await change(call, "a")
    [recorded] = call.host.changes
    assert recorded.after == version_of(project / "a")[0]
    assert call.host.contents == {recorded.before.blob: b"old\n", recorded.after.blob: b"new\n"}


@pytest.mark.parametrize("step", ["fchmod", "fsync", "rename", "replace", "mkdir"])
async def test_a_full_disk_at_any_step_leaves_everything_as_it_was(
    call, project, monkeypatch, step
):
    lay(project, {"a": "old\n", "b": "old\n", "c": "old\n", "d": "old\n"})
    (project / "hard").hardlink_to(project / "b")
    before = listing_with_modes(project)
    text = patch(
        *("*** Update File: a", "+new", "*** Update File: b", "+new", "*** Delete File: c"),
        *("*** Update File: d", "*** Move to: x/d", "+new", "*** Add File: y/z/e", "+new"),
    )
    real = getattr(os, step)
    for failing in itertools.count():

        def fail_once(*arguments, calls=itertools.count(-failing)):  # noqa: B008
            if next(calls) == 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments)

        with monkeypatch.context() as patching:
            patching.setattr(os, step, fail_once)
            try:
                await use(apply_patch, call, patchText=text)
                break
            except ToolError as error:
                told = str(error)
        assert "No space left on device. Nothing was changed" in told
        assert listing_with_modes(project) == before
    assert listing(project) == {
        **dict.fromkeys(["a", "b", "hard", "x/d"], b"old\nnew\n"),
        "y/z/e": b"new\n",
    }


async def test_on_macos_too_a_finished_copy_takes_the_files_place(call, project, monkeypatch):
    copied = []
    libc = types.SimpleNamespace(copyfile=lambda source, *_: copied.append(source))
    monkeypatch.setattr(writing, "sys", types.SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(ctypes, "CDLL", lambda _: libc)
    lay(project, {"a": "old\n"})
    with (project / "a").open() as replaced:
        await by_edit(call, "a")
        assert replaced.read() == "old\n"
    assert (listing(project), copied) == ({"a": b"new\n"}, [bytes(project / "a")])


KILLED_ONCE_IT_HAS_SENT = """
import os, runpy, subprocess, sys
def send_and_die(writer, content, **_):
    writer.stdin.write(content[: int(sys.argv[3])])
    writer.stdin.close()
    os.killpg(0, 9)
subprocess.Popen.communicate = send_and_die
runpy.run_path(sys.argv[1])["overwrite"](sys.argv[2], b"new")
"""


@pytest.mark.parametrize(("sent_bytes", "left"), [(2, b"the old"), (3, b"new")])
def test_a_kill_leaves_no_file_half_overwritten_in_place(project, sent_bytes, left):
    lay(project, {"a": "the old"})
    arguments = KILLED_ONCE_IT_HAS_SENT, overwrite.__file__, project / "a", str(sent_bytes)
    # The writer shares the pipes, so this waits for it too.
    daemon = subprocess.run(
        [sys.executable, "-ISc", *arguments], start_new_session=True, capture_output=True
    )
    assert (daemon.returncode, listing(project)) == (-9, {"a": left})


def test_an_overwrite_that_finds_no_room_leaves_the_file_as_it_was(project, monkeypatch):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5, 5))

    monkeypatch.setattr(subprocess, "run", functools.partial(subprocess.run, preexec_fn=limit))
    lay(project, {"a": "old"})
    with pytest.raises(OSError, match="too large"):
        overwrite.overwrite(str(project / "a"), b"much longer")
    assert listing(project) == {"a": b"old"}


@each_tool
async def test_an_ask_shows_the_diff_and_a_no_changes_nothing(project, change):
    lay(project, {"a": "old\n"})
    async with open_call(project, ASK, approve=False) as call:
        with pytest.raises(ToolError, match="declined"):
            await change(call, "a")
    assert [ask.metadata["diff"] for ask in call.host.asks] == [
        "--- a/a\n+++ b/a\n@@ -1,1 +1,1 @@\n-old\n+new\n"
    ]
    assert listing(project) == {"a": b"old\n"}


async def test_a_hand_edit_during_an_ask_is_never_lost(project):
    def approve(_):
        lay(project, {"a": (project / "a").read_text() + "mine\n"})
        return True

    lay(project, {"a": "old\n"})
    async with open_call(project, ASK, approve=approve) as call:
        await by_edit(call, "a")
        with pytest.raises(ToolError, match="no longer the change that they approved"):
            await by_write(call, "a")
    assert listing(project) == {"a": b"new\nmine\nmine\n"}


async def test_a_folder_that_becomes_a_link_during_an_ask_is_not_followed(project):
    def approve(_):
        (project / "d").symlink_to(project.parent)
        return True

    async with open_call(project, ASK, approve=approve) as call:
        with pytest.raises(ToolError, match="leads somewhere else"):
            await by_write(call, "d/a")
    assert not (project.parent / "a").exists()


async def test_a_hand_edit_at_the_last_moment_is_never_lost(call, project, monkeypatch):
    async def record_changes(*_):
        lay(project, {"a": "mine"})

    lay(project, {"a": "old\n"})
    monkeypatch.setattr(type(call.host), "record_changes", record_changes)
    with pytest.raises(ToolError, match="changed by someone else"):
        await by_edit(call, "a")
    assert listing(project) == {"a": b"mine"}


async def test_an_interrupt_after_the_record_does_not_stop_the_write(call, project, monkeypatch):
    async def record_changes(*_):
        scope.cancel()

    monkeypatch.setattr(type(call.host), "record_changes", record_changes)
    with trio.CancelScope() as scope:
        await by_write(call, "a")
    assert listing(project) == {"a": b"new\n"}


def by_deleting(call, path):
    return use(apply_patch, call, patchText=patch(f"*** Delete File: {path}"))


@pytest.mark.parametrize("replace", [by_write, by_deleting])
@pytest.mark.parametrize("size", [0, tracker.HASHED_BYTES_MAX])
async def test_a_file_changed_since_it_was_read_must_be_read_again(call, project, replace, size):
    lay(project, {"a": "old\n" + "x" * size})
    await use(read, call, path="a")
    lay(project, {"a": "old\nmine\n" + "x" * size})
    await by_edit(call, "a")  # It spares the user's line, but does not show it.
    with pytest.raises(ToolError, match="Read it again"):
        await replace(call, "./a")
    await use(read, call, path="a")
    await replace(call, "a")


async def test_a_save_that_breaks_a_hard_link_is_a_change_too(call, project):
    lay(project, {"a": "old\n", "saved": "mine\n"})
    (project / "b").hardlink_to(project / "a")
    await use(read, call, path="a")
    (project / "saved").replace(project / "a")
    with pytest.raises(ToolError, match="Read it again"):
        await by_write(call, "a")


async def test_the_sessions_own_changes_and_a_mere_touch_do_not_count(call, project):
    lay(project, {"a": "old\n"})
    (project / "b").hardlink_to(project / "a")
    await use(read, call, path="a")
    await by_edit(call, "b", new="newer")
    os.utime(project / "a", (0, 0))
    await by_write(call, "a")
    assert listing(project) == {"a": b"new\n", "b": b"new\n"}


async def test_a_command_does_not_vouch_for_a_hand_edit_that_it_built_on(call, project):
    def command_appends(name):
        before, content = version_of(project / name)
        lay(project, {name: content + b"formatted\n"})
        call.files.follow([FileChange(str(project / name), before, version_of(project / name)[0])])

    for name in "ab":
        await by_write(call, name)
    lay(project, {"b": "mine\n"})
    command_appends("a")
    command_appends("b")
    await by_write(call, "a")
    with pytest.raises(ToolError, match="Read it again"):
        await by_write(call, "b")


async def test_what_was_read_is_recalled_from_the_transcript(call, project):
    lay(project, {"a": "old\n"})
    result = await use(read, call, path="a")
    assert result.structured["seen"] == {str(project / "a"): content_hash(b"old\n")}
    part = m.ToolPart("call", "read", m.ToolCompleted({}, result.structured, ()), m.Time(0))
    lay(project, {"a": "mine\n"})
    async with open_call(project) as later:
        later.files.recall([m.AssistantMessage("msg", m.Time(0), "", ModelRef("", ""), (part,))])
        with pytest.raises(ToolError, match="Read it again"):
            await by_write(later, "a")
