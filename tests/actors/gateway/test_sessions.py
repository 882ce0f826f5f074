"""Creating, listing, searching, forking, moving and deleting."""

import base64
import os

import pytest
import trio

from greenroom.actors.gateway.dispatch import HANDLERS
from greenroom.actors.providers.scripted import Use
from greenroom.actors.session.journal import BACKLOG_MAX
from greenroom.protocol import events as e
from greenroom.protocol import messages as m
from greenroom.protocol import operations as ops
from greenroom.protocol import params as p
from greenroom.protocol.errors import (
    ConflictError,
    InvalidCursorError,
    InvalidRequestError,
    MessageNotFoundError,
    NotFoundError,
    SessionNotFoundError,
    SetupError,
)
from greenroom.protocol.values import Attachment, LocationRef, ModelRef, Prompt, Rule
from support.driver import Driver


async def titles(client, **filters):
    return [info.title for info in (await client.call(ops.LIST, p.ListSessions(**filters))).data]


async def found(client, query):
    return (await client.call(ops.SEARCH, p.SearchSessions(query))).data


def test_every_operation_with_a_route_has_a_handler():
    routed = {op for op in ops.OPERATIONS.values() if op.route and not op.streams}
    assert set(HANDLERS) == routed


async def test_creating_a_known_id_returns_that_session_unchanged(client, project):
    await Driver.create(client, project, id="ses_mine", title="first")
    again = await Driver.create(client, project / "gone", id="ses_mine", title="second")
    assert (await again.call(ops.GET)).title == "first"


@pytest.mark.parametrize("directory", ["/no/such/folder", "relative", "/with\0nul", ""])
async def test_a_session_needs_a_folder(client, directory):
    with pytest.raises(SetupError):
        await Driver.create(client, directory)


async def test_sessions_page_both_ways_and_filter(client, project):
    (project / "sub").mkdir()
    (project / "link").symlink_to("sub")
    for title in ("Äpfel", "b", "c"):
        last = await Driver.create(
            client, project / "sub" if title == "b" else project, title=title
        )
        await trio.sleep(0.002)  # The order is by the millisecond of creation.
    first = await client.call(ops.LIST, p.ListSessions(limit=2))
    second = await client.call(ops.LIST, p.ListSessions(cursor=first.cursor.next))
    assert [info.title for info in (*first.data, *second.data)] == ["c", "b", "Äpfel"]
    assert await titles(client, cursor=second.cursor.previous) == ["c", "b"]
    assert await titles(client, search="äPF") == ["Äpfel"]
    assert await titles(client, directory=str(project / "link")) == ["b"]
    await last.call(ops.RENAME, "renamed")
    await last.call(ops.ARCHIVE)
    assert await titles(client, archived=True) == ["renamed"]
    assert await titles(client) == ["b", "Äpfel"]
    with pytest.raises(InvalidCursorError):
        await titles(client, cursor="nonsense")


async def test_search_finds_words_in_any_case_and_takes_no_syntax(session, client, model):
    model.script = ["The Café crashes in foo-bar"]
    await session.run("why?")
    for query in ("cafe", "CRASHES caf", "foo-bar"):
        [hit] = await found(client, query)
        assert (hit.session.id, hit.snippet) == (session.id, "The Café crashes in foo-bar")
    for query in ('"', "cafe OR tea", "*", "NEAR(", "", "\0"):
        assert await found(client, query) == ()


async def test_a_snapshot_has_the_latest_messages_and_the_way_to_older_ones(session):
    assert (await session.call(ops.SNAPSHOT)).older is None
    for number in range(60):
        await session.send(str(number), resume=False)
    await session.run("last")
    await session.send("pending", resume=False)
    snapshot = await session.call(ops.SNAPSHOT)
    older = await session.call(ops.MESSAGES, cursor=snapshot.older)
    assert [*reversed(older.data), *snapshot.messages] == await session.messages()
    assert snapshot.seq == len(await session.events())
    assert [entry.prompt.text for entry in snapshot.inbox] == ["pending"]


async def test_a_fork_has_the_history_under_new_ids_and_outlives_its_source(
    session, client, project, model
):
    (project / "notes.txt").write_text("ATTACHED")
    await session.call(ops.PROMPT, Prompt("one", files=(Attachment("notes.txt"),)))
    await session.wait()
    await session.run("two")
    originals = await session.messages()
    with pytest.raises(MessageNotFoundError):
        await session.call(ops.FORK, "msg_none")
    fork = Driver(client, (await session.call(ops.FORK, originals[1].id)).id)
    await session.call(ops.DELETE)
    await fork.run("three")
    assert await fork.said() == ["one", "ok", "three", "ok"]
    assert not {x.id for x in originals} & {x.id for x in await fork.messages()}
    assert "ATTACHED" in str(model.requests[-1].messages)


async def test_a_step_under_way_reads_the_same_in_every_way(session, model, project):
    (project / "notes.txt").write_text("NOTES")
    model.script = [["Looking.", Use("read", {"path": "notes.txt"}), trio.Event()]]
    await session.send("go")
    await session.until(e.ToolSuccess)
    await session.send("later", delivery="queue")
    step = (await session.messages())[-1]
    assert (step.finish, step.text) == (None, "Looking.")
    assert "NOTES" in step.calls[0].state.content[0].text
    assert step == await session.call(ops.MESSAGE, step.id)
    assert step == (await session.call(ops.CONTEXT))[-1]
    assert step == (await session.call(ops.SNAPSHOT)).messages[-1]


async def test_more_steers_than_one_commit_takes_are_shown_and_forked_in_order(
    session, client, model
):
    texts = [str(number) for number in range(BACKLOG_MAX + 10)]
    for text in texts:
        await session.send(text, resume=False)
    await session.run("last")
    fork = Driver(client, (await session.call(ops.FORK)).id)
    assert await session.said() == await fork.said() == [*texts, "last", "ok"]
    assert len(model.requests) == 1


async def test_a_fork_of_a_compacted_session_has_the_same_window(session, client):
    await session.run("one")
    await session.call(ops.COMPACT)
    await session.wait()
    await session.run("two")
    fork = Driver(client, (await session.call(ops.FORK)).id)
    windows = [[x.type for x in await each.call(ops.CONTEXT)] for each in (session, fork)]
    assert windows == [["compaction", "user", "assistant"]] * 2


async def test_a_move_waits_for_idleness_and_takes_the_tools_along(session, model, tmp_path):
    elsewhere = (tmp_path / "elsewhere").resolve()
    elsewhere.mkdir()
    model.script = [["busy", trio.Event()], Use("write", {"path": "new.txt", "content": "x"})]
    await session.send("go")
    await session.until(e.TextStarted)
    with pytest.raises(ConflictError, match="busy"):
        await session.call(ops.MOVE, LocationRef(str(elsewhere)))
    await session.call(ops.INTERRUPT)
    await session.call(ops.MOVE, LocationRef(str(elsewhere)))
    await session.run()
    assert (elsewhere / "new.txt").exists()


async def test_a_switch_to_what_is_in_use_leaves_no_trace(session):
    for _ in range(2):
        await session.call(ops.SWITCH_AGENT, "plan")
        await session.call(ops.SWITCH_MODEL, ModelRef("other", "scripted"))
    kinds = [type(message) for message in await session.messages()]
    assert kinds == [m.AgentSwitchedMessage, m.ModelSwitchedMessage]


async def test_a_blob_is_served_only_through_a_session_that_has_it(session, client, project):
    (project / "notes.txt").write_text("notes")
    receipt = await session.call(ops.PROMPT, Prompt("see", files=(Attachment("notes.txt"),)))
    hash = receipt.prompt.files[0].blob
    assert base64.b64decode((await session.call(ops.BLOB, hash)).base64) == b"notes"
    with pytest.raises(NotFoundError):
        await (await Driver.create(client, project)).call(ops.BLOB, hash)


async def test_deleting_frees_the_rows_the_search_index_and_saved_output(
    session, client, daemon, model, home
):
    await session.allow_all()
    model.script = [Use("bash", {"command": "seq 10000"}), os.urandom(1 << 20).hex()]
    await session.run("needle")
    assert list((home.tool_output / session.id).iterdir())

    await session.call(ops.DELETE)

    assert await found(client, "needle") == ()
    assert not (home.tool_output / session.id).exists()
    pages = daemon.kernel.store.peek(lambda db: db.pragma("page_count") * db.pragma("page_size"))
    assert pages < 1 << 20
    with pytest.raises(SessionNotFoundError):
        await session.call(ops.GET)


async def test_the_history_stays_readable_when_the_folder_is_gone(session, project):
    await session.run("hello")
    project.rmdir()
    assert await session.said() == ["hello", "ok"]
    assert len((await session.call(ops.SNAPSHOT)).messages) == 2


async def test_a_fork_keeps_what_its_source_forbade_and_not_what_it_allowed(session, client):
    forbidden = Rule("edit", "*", "deny")
    await session.call(ops.PERMISSION_SET, (Rule("*", "*", "allow"), forbidden))
    fork = Driver(client, (await session.call(ops.FORK)).id)
    assert (await fork.call(ops.SNAPSHOT)).rules == (forbidden,)


async def test_the_whole_disk_is_never_the_project_by_default(client, monkeypatch):
    monkeypatch.chdir("/")
    with pytest.raises(InvalidRequestError, match="location: is required"):
        await client.call(ops.CREATE, p.CreateSession())
