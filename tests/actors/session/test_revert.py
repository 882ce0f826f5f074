"""Revert and diff, through the daemon, on real files and real shells."""

import base64
import errno
import os
import random
import shutil
import subprocess

import pytest
import trio

from greenroom.actors.client.client import connect
from greenroom.actors.daemon import open_daemon
from greenroom.actors.providers.scripted import Use
from greenroom.protocol import events as e
from greenroom.protocol import messages as m
from greenroom.protocol import operations as ops
from greenroom.protocol.errors import ConflictError, MessageNotFoundError
from support.driver import Driver
from support.files import SAVED_AS, lay, listing, listing_with_modes, patch


def bash(command, **options):
    return Use("bash", {"command": command, **options})


def write(path, content):
    return Use("write", {"path": path, "content": content})


def edit(path, old, new):
    return Use("edit", {"path": path, "oldString": old, "newString": new})


def task(prompt="work"):
    return Use("task", {"agent": "general", "description": "work", "prompt": prompt})


async def turn(session, model, *steps):
    """Have the model take these steps, and return the id of the prompt that led to them."""
    model.script += [*steps, "done"]
    await session.allow_all()
    prompt = await session.send("go")
    assert (await session.wait()).reason == "completed"
    return prompt.id


async def last_result(session):
    *_, step, _ = await session.messages(m.AssistantMessage)
    return step.calls[0].state


async def undo(session, prompt_id, **options):
    return await session.call(ops.REVERT_STAGE, prompt_id, inclusive=True, **options)


def conflicts(state):
    return [os.path.basename(conflict.path) for conflict in state.conflicts]


async def changed(session):
    return {file.path: file.status for file in await session.call(ops.DIFF)}


async def appearance(path):
    while not path.exists():  # noqa: ASYNC110 (a shell has no other way to tell us)
        await trio.sleep(0.005)


def held(name):
    """Return shell code that says that it has started, and then waits for the word to go on."""
    return f"touch ../{name}.started; until [ -e ../{name}.go ]; do sleep 0.01; done"


async def test_stage_and_clear_go_back_and_forth_over_every_kind_of_change(session, model, project):
    lay(project, {"a": b"one\r\n\xfc", "b": "two\n", "run": "", "d/e": "", "x": "x", "y": "y"})
    before = listing_with_modes(project)
    moving = Use("apply_patch", {"patchText": patch("*** Update File: b", "*** Move to: m/b")})
    command = bash("chmod +x run; rm -r d x y; echo > d; mkdir x; echo > x/z; ln -s a y")
    prompt = await turn(session, model, [edit("a", "one", "1"), write("n/n", "")], moving, command)
    after = listing_with_modes(project)
    assert (await undo(session, prompt, preview=True)).files
    assert listing_with_modes(project) == after
    state = await undo(session, prompt)
    assert (listing_with_modes(project), state.conflicts) == (before, ())
    assert not (project / "n").exists()
    assert await changed(session) == {}
    await session.call(ops.REVERT_CLEAR)
    assert listing_with_modes(project) == after


async def test_the_diff_is_the_sessions_net_change(session, model, project):
    lay(project, {"a": "1\n-\n-\n-\n-\n2\n", "gone": ""})
    await turn(session, model, edit("a", "1", "one"), write("new", ""), write("scratch", ""))
    lay(project, {"a": "one\n-\n-\n-\n-\nmine\n", "hand": ""})
    await turn(session, model, bash("rm gone scratch"), edit("a", "one", "uno"))
    assert await changed(session) == {"a": "modified", "gone": "deleted", "new": "added"}
    assert (await session.call(ops.DIFF))[0].patch.endswith("@@\n-1\n+uno\n -\n -\n -\n")


async def test_staging_again_moves_the_point_either_way(session, model, project):
    prompts = [await turn(session, model, write("a", text)) for text in "123"]
    for index, expected in [(2, {"a": b"2"}), (0, {}), (1, {"a": b"1"})]:
        await undo(session, prompts[index])
        assert listing(project) == expected
    await undo(session, prompts[0], files=False)
    assert listing(project) == {"a": b"3"}


@pytest.mark.parametrize(("inclusive", "content", "left"), [(False, b"1", 2), (True, b"0", 1)])
async def test_inclusive_takes_the_named_message_too(
    session, model, project, inclusive, content, left
):
    lay(project, {"a": "0"})
    await turn(session, model, write("a", "1"), write("a", "2"))
    messages = await session.messages()
    await session.call(ops.REVERT_STAGE, messages[1].id, inclusive=inclusive)
    await session.call(ops.REVERT_COMMIT)
    assert (listing(project), await session.messages()) == ({"a": content}, messages[:left])


async def test_a_new_prompt_commits_and_pending_input_survives(session, model, project):
    first = await turn(session, model, write("a", "1"))
    second = await turn(session, model, write("a", "undone"))
    await session.send("waiting", delivery="queue", resume=False)
    await undo(session, second)
    await session.run("next")
    assert await session.said() == ["go", "done", "next", "ok", "waiting", "ok"]
    assert "undone" not in repr(model.requests[-1].messages)
    await session.call(ops.REVERT_CLEAR)
    assert listing(project) == {"a": b"1"}
    await undo(session, first)
    assert listing(project) == {}


async def test_a_revert_is_refused_while_running_or_for_an_unknown_message(session, model):
    model.script.append(go_on := trio.Event())
    prompt = await session.send("go")
    with pytest.raises(ConflictError, match="busy"):
        await undo(session, prompt.id)
    go_on.set()
    await session.wait()
    with pytest.raises(MessageNotFoundError):
        await undo(session, "msg_unknown")


@pytest.mark.parametrize("manner", ["LF", "CRLF", "UTF-16 LE, CRLF"])
async def test_hand_edits_are_merged_or_reported(session, model, project, manner):
    saved = SAVED_AS[manner]
    lay(project, {"merged": saved("a\nb\nc\n"), "clash": "a\n"})
    steps = [edit("merged", "a", "A"), edit("clash", "a", "A"), write("grown", ""), write("n", "")]
    prompt = await turn(session, model, steps)
    mine = {"clash": b"mine\n", "grown": b"mine\n"}
    lay(project, {"merged": saved("A\nb\nmine\n"), **mine})
    before = listing(project)
    assert conflicts(await undo(session, prompt)) == ["clash", "grown"]
    assert listing(project) == {"merged": saved("a\nb\nmine\n"), **mine}
    await session.call(ops.REVERT_CLEAR)
    assert listing(project) == before


async def test_clear_keeps_edits_made_while_staged_or_changes_nothing(session, model, project):
    lay(project, {"a": "a\nb\nc\n"})
    await undo(session, await turn(session, model, [edit("a", "a", "A"), write("new", "")]))
    lay(project, {"a": "mine\nb\nc\n"})
    with pytest.raises(ConflictError, match="cannot be merged"):
        await session.call(ops.REVERT_CLEAR)
    assert listing(project) == {"a": b"mine\nb\nc\n"}
    lay(project, {"a": "a\nb\nmine\n"})
    await session.call(ops.REVERT_CLEAR)
    assert listing(project) == {"a": b"A\nb\nmine\n", "new": b""}


async def test_a_hand_edit_during_a_command_can_be_had_back_after_the_commit(
    session, model, project, nursery
):
    async def by_hand():
        await appearance(project / "../one.started")
        lay(project, {"notes": "mine", "../one.go": ""})

    nursery.start_soon(by_hand)
    [lost] = (await undo(session, await turn(session, model, bash(held("one"))))).writes
    await session.call(ops.REVERT_COMMIT)
    assert listing(project) == {}
    assert base64.b64decode((await session.call(ops.BLOB, lost.before.blob)).base64) == b"mine"


async def test_undo_keeps_a_file_that_a_command_moved_in_as_it_came(session, model, project):
    lay(project.parent, {"thesis": "old"})
    os.utime(project.parent / "thesis", (1, 1))
    prompt = await turn(
        session, model, bash("mv ../thesis .; touch x"), edit("thesis", "old", "new")
    )
    [told] = (await undo(session, prompt)).untracked
    assert listing(project) == {"thesis": b"old"}
    assert "thesis (older than the command" in told


async def test_what_another_session_did_during_a_command_stays(client, session, model, project):
    other = await Driver.create(client, project)
    model.script.append(bash(f"touch early; {held('one')}; touch late"))
    await session.allow_all()
    prompt = await session.send("go")
    await appearance(project / "../one.started")
    await turn(other, model, write("written", ""), bash("touch unclear"))
    lay(project, {"../one.go": ""})
    await session.wait()
    assert conflicts(await undo(session, prompt.id)) == ["unclear"]
    assert sorted(listing(project)) == ["unclear", "written"]


async def test_subagents_work_goes_with_the_turn_that_gave_it(session, model, project):
    await turn(session, model, task(), write("first", ""), "report")
    [started] = await session.logged(e.SubagentStarted)
    again = Use("task", {**task().input, "taskId": started.child_id})
    prompt = await turn(session, model, again, bash("touch second"), "report")
    assert await changed(session) == {"first": "added", "second": "added"}
    await undo(session, prompt)
    await session.call(ops.REVERT_COMMIT)
    assert list(listing(project)) == list(await changed(session)) == ["first"]


async def test_subagents_commands_may_overlap(client, session, model, project):
    slow = bash("touch ../started; until [ -e two ]; do sleep 0.01; done; touch one")
    quick = bash("until [ -e ../started ]; do sleep 0.01; done; touch two")
    prompt = await turn(session, model, [task(), task()], slow, quick, "report", "report")
    assert sorted(listing(project)) == ["one", "two"]
    assert (await undo(session, prompt)).conflicts == ()
    assert listing(project) == {}


async def test_the_users_own_shell_command_is_covered(session, project):
    await session.call(ops.SHELL, "touch a")
    await session.wait()
    await undo(session, (await session.messages())[0].id)
    assert listing(project) == {}


@pytest.mark.parametrize(
    ("command", "told"),
    [(bash("touch a.log"), "a.log (ignored)"), (bash("sleep 60", background=True), "jobs")],
)
async def test_what_is_not_covered_is_named(session, model, project, command, told):
    lay(project, {".gitignore": "*.log"})
    assert told in " ".join((await undo(session, await turn(session, model, command))).untracked)


async def test_with_snapshots_off_only_file_tools_are_covered(session, model, project, home):
    home.config_file.write_text('{"snapshots": false}')
    state = await undo(session, await turn(session, model, write("a", ""), bash("touch b")))
    assert listing(project) == {"b": b""}
    assert "snapshots are off" in state.untracked[0]


async def test_a_write_that_fails_is_a_conflict_and_the_rest_is_done(
    session, model, project, monkeypatch
):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    lay(project, {"a": "old"})
    prompt = await turn(session, model, [write("a", "new"), write("b", "")])
    with monkeypatch.context() as patching:
        patching.setattr(os, "fsync", no_room)
        state = await undo(session, prompt)
    assert "No space left" in state.conflicts[0].reason
    assert ([file.path for file in state.files], listing(project)) == (["b"], {"a": b"new"})
    await session.call(ops.REVERT_CLEAR)
    assert listing(project) == {"a": b"new", "b": b""}


async def test_revert_does_not_write_through_a_folder_that_became_a_link(session, model, project):
    lay(project, {"d/a": "old", "../outside/b": ""})
    prompt = await turn(session, model, bash("rm d/a"))
    (project / "d").rmdir()
    (project / "d").symlink_to("../outside")
    assert conflicts(await undo(session, prompt)) == ["a"]
    assert listing(project.parent / "outside") == {"b": b""}


async def test_a_project_reached_by_a_link_or_from_a_subfolder_is_the_same(client, model, project):
    lay(project, {".git/HEAD": "", "sub/a": "1", "b": "1"})
    before = listing(project)
    (link := project.parent / "link").symlink_to(project)
    session = await Driver.create(client, link / "sub")
    prompt = await turn(session, model, write(f"{link}/sub/a", "2"))
    await session.call(ops.SHELL, "cd ..; rm -r sub b")
    await session.wait()
    assert await changed(session) == {"b": "deleted", "sub/a": "deleted"}
    await undo(session, prompt)
    assert listing(project) == before


@pytest.mark.skipif(not shutil.which("git"), reason="It needs git.")
async def test_the_users_git_state_is_never_written(session, model, project):
    script = """git init -q; git config user.name u; git config user.email u@example.com
        echo 1 > a; git add a; git commit -qm one; echo 2 > a; git stash -q
        echo 3 > a; git add a; echo 4 > a; git init -q inner; echo 1 > inner/b"""
    await trio.run_process(["bash", "-ec", script], cwd=project, stderr=subprocess.DEVNULL)
    before = listing_with_modes(project)
    prompt = await turn(session, model, bash("rm a; echo 2 > inner/b"), write(".git/note", ""))
    assert conflicts(await undo(session, prompt)) == ["note"]
    (project / ".git/note").unlink()
    assert listing_with_modes(project) == before


async def test_a_staged_revert_and_what_was_read_outlast_the_daemon(home, model, project):
    lay(project, {"a": "1", "read": "1"})
    async with open_daemon(home, port=0, models=model), connect(home, start=False) as client:
        session = await Driver.create(client, project)
        await turn(session, model, Use("read", {"path": "read"}))
        await undo(session, await turn(session, model, bash("printf 2 > a")))
    lay(project, {"read": "mine"})
    async with open_daemon(home, port=0, models=model), connect(home, start=False) as client:
        session.client = client
        await session.call(ops.REVERT_CLEAR)
        await turn(session, model, write("read", "2"))
        assert "Read it again" in (await last_result(session)).error.message
    assert listing(project) == {"a": b"2", "read": b"mine"}


async def test_neither_a_command_nor_a_revert_makes_the_sessions_files_stale(
    session, model, project
):
    lay(project, {"a": "1"})
    await turn(session, model, Use("read", {"path": "a"}))
    prompt = await turn(session, model, bash("echo 2 > a"), write("a", "3"))
    assert listing(project) == {"a": b"3"}
    await undo(session, prompt)
    await turn(session, model, write("a", "4"))
    assert listing(project) == {"a": b"4"}


async def test_deleting_a_session_frees_its_versions_but_not_shared_ones(
    daemon, client, session, model, project, home
):
    def blobs(db):
        return {content for (content,) in db.execute("SELECT content FROM blob")}

    other = await Driver.create(client, project)
    await turn(session, model, bash("printf own > a"), task(), write("b", "shared"), "report")
    prompt = await turn(other, model, write("b", "other's"))
    await session.call(ops.DELETE)
    assert await daemon.kernel.store.read(blobs) == {b"shared", b"other's"}
    await undo(other, prompt)
    assert listing(project) == {"a": b"own", "b": b"shared"}
    await other.call(ops.DELETE)
    assert await daemon.kernel.store.read(blobs) == set()
    assert listing(home.snapshots) == {}


class Author:
    """Changes its own files at random, and its own line of a file that everybody shares."""

    def __init__(self, name, random):
        self.name, self.random, self.version = name, random, 0
        self.files = {f"{name}{n}": f"{name} 0" for n in range(3)} | {"shared": f"{name} 0"}

    def change(self):
        """Return one change, as each of the calls that would make it."""
        self.version += 1
        new = f"{self.name} {self.version}"
        path = self.random.choice(sorted(self.files))
        old, fresh = (
            self.files[path],
            self.random.choice(["", "d/", "d/e/"]) + new.replace(" ", "-"),
        )
        match "update" if path == "shared" else self.random.choice(["update", "add", "move", "rm"]):
            case "update":
                self.files[path] = new
                lines = [f"*** Update File: {path}", f"-{old}", f"+{new}"]
                command = f"sed 's/^{old}/{new}/' {path} > ../t; cat ../t > {path}"
                return command, lines, edit(path, old, new)
            case "add":
                self.files[fresh] = new
                command = f"mkdir -p d/e; echo {new} > {fresh}; chmod 750 {fresh}"
                return command, [f"*** Add File: {fresh}", f"+{new}"], write(fresh, f"{new}\n")
            case "move":
                self.files[fresh] = self.files.pop(path)
                lines = [f"*** Update File: {path}", f"*** Move to: {fresh}"]
                return f"mkdir -p d/e; mv {path} {fresh}", lines
            case _:
                del self.files[path]
                return f"rm {path}", [f"*** Delete File: {path}"]

    def step(self):
        command, lines, *others = self.change()
        patching = Use("apply_patch", {"patchText": patch(*lines)})
        return self.random.choice([bash(command), patching, *others])


def work_of(name, files):
    """Return an author's files, and its line of the shared one."""
    own = {path: file for path, file in files.items() if os.path.basename(path).startswith(name)}
    return own, [line for line in files["shared"][0].splitlines(True) if name.encode() in line]


@pytest.mark.parametrize("seed", range(int(os.environ.get("REVERT_SEEDS", "6"))))
async def test_revert_undoes_exactly_one_sessions_work(client, model, project, seed):
    chance = random.Random(seed)
    authors = {name: Author(name, chance) for name in ("one", "two", "hand")}
    for author in authors.values():
        lay(project, {path: f"{text}\n" for path, text in author.files.items()})
    lay(project, {"shared": b"one 0\r\n\xfc\r\ntwo 0\r\n-\nhand 0\r\n-"})
    if seed % 2:
        lay(project, {".git/HEAD": ""})
    sessions = {name: await Driver.create(client, project) for name in ("one", "two")}
    turns = []
    for name in ["one", *chance.choices(list(authors), k=11)]:
        author, before = authors[name], listing_with_modes(project)
        if name == "hand":
            await trio.run_process(["bash", "-ec", author.change()[0]], cwd=project)
        else:
            steps = [author.step() for _ in range(chance.randint(1, 3))]
            turns.append((name, await turn(sessions[name], model, *steps), before))
    end = listing_with_modes(project)
    assert end.keys() - {".git/HEAD"} == {path for a in authors.values() for path in a.files}
    for name, prompt, before in chance.sample(turns, min(4, len(turns))):
        assert (await undo(sessions[name], prompt)).conflicts == ()
        now = listing_with_modes(project)
        for author in authors:
            assert work_of(author, now) == work_of(author, before if author == name else end)
        await sessions[name].call(ops.REVERT_CLEAR)
        assert listing_with_modes(project) == end
