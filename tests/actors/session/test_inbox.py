"""Admission, steering and queueing."""

import json

import pytest
import trio

from greenroom.actors.providers.scripted import Use
from greenroom.protocol import events as e
from greenroom.protocol import operations as ops
from greenroom.protocol import params as p
from greenroom.protocol.errors import (
    ConflictError,
    InvalidRequestError,
    MessageNotFoundError,
    SessionNotFoundError,
)
from greenroom.protocol.model import Limit
from greenroom.protocol.values import Attachment, Prompt
from support.driver import Driver

LOOK = Use("todowrite", {"todos": []})


async def test_a_prompt_is_in_the_log_and_running_when_it_is_acknowledged(session, client, model):
    model.script = [trio.Event()]
    receipt = await session.send("hello")
    assert session.id in (await client.call(ops.ACTIVE, p.Nothing())).data
    admitted = (await session.events())[receipt.admitted_seq - 1].body
    assert (admitted.message_id, admitted.prompt.text) == (receipt.id, "hello")


async def test_steers_come_before_the_next_step_and_queued_prompts_one_by_one(session, model):
    gate = trio.Event()
    model.script = [["working", gate, LOOK], "steered", "first done", "second done"]
    await session.send("start")
    await session.until(e.TextStarted)
    await session.send("first", delivery="queue")
    await session.send("steer 1")
    await session.send("second", delivery="queue")
    await session.send("steer 2")
    gate.set()
    await session.wait()
    assert await session.said() == [
        *("start", "working", "steer 1", "steer 2", "steered"),
        *("first", "first done", "second", "second done"),
    ]
    assert len(await session.logged(e.RunStarted)) == 1


async def test_without_resume_a_prompt_waits_until_something_wakes_the_session(session, model):
    await session.send("later", resume=False)
    assert (await session.wait()).reason is None
    assert [entry.prompt.text for entry in await session.call(ops.INBOX)] == ["later"]
    await session.call(ops.RESUME)
    await session.wait()
    assert await session.said() == ["later", "ok"]


async def test_an_interrupt_keeps_the_inbox_for_the_next_prompt(session, model):
    model.script = [["half an ans", trio.Event()]]
    await session.send("start")
    await session.until(e.TextStarted)
    await session.send("queued", delivery="queue")
    await session.call(ops.INTERRUPT)
    assert (await session.wait()).reason == "interrupted"
    assert await session.said() == ["start", "half an ans"]
    await session.run("again")
    assert await session.said() == ["start", "half an ans", "again", "ok", "queued", "ok"]


async def test_a_resend_gets_the_same_receipt_even_after_its_answer(session):
    first = await session.send("once", id="msg_1")
    await session.wait()
    again = await session.send("once", id="msg_1")
    await session.wait()
    assert again.admitted_seq == first.admitted_seq
    assert await session.said() == ["once", "ok"]


async def test_a_resend_is_recognised_though_its_attachment_has_gone(session, project):
    (project / "notes.txt").write_text("notes")
    prompt = Prompt("see", files=(Attachment("notes.txt"),))
    first = await session.call(ops.PROMPT, prompt, "msg_1", resume=False)
    (project / "notes.txt").unlink()
    assert await session.call(ops.PROMPT, prompt, "msg_1", resume=False) == first


async def test_an_id_that_was_used_for_anything_else_is_a_conflict(session, client, project):
    await session.run("text", id="msg_1")
    other = await Driver.create(client, project)
    answer_id = (await session.messages())[-1].id
    for sender, text, options in [
        (session, "other text", {"id": "msg_1"}),
        (session, "text", {"id": "msg_1", "delivery": "queue"}),
        (session, "text", {"id": "msg_1", "format": {"type": "object"}}),
        (other, "text", {"id": "msg_1"}),
        (other, "text", {"id": answer_id}),
    ]:
        with pytest.raises(ConflictError):
            await sender.send(text, **options)


async def test_of_two_sessions_that_race_for_an_id_one_wins(client, project):
    outcomes = []

    async def send(session):
        try:
            outcomes.append(type(await session.send("text", id="msg_1")).__name__)
        except ConflictError:
            outcomes.append("conflict")

    sessions = [await Driver.create(client, project) for _ in range(2)]
    async with trio.open_nursery() as nursery:
        for session in sessions:
            await session.wait()
        for session in sessions:
            nursery.start_soon(send, session)
    assert sorted(outcomes) == ["Admitted", "conflict"]


async def test_a_withdrawn_prompt_never_reaches_the_model_nor_comes_back_by_a_resend(session):
    await session.send("oops", id="msg_1", resume=False)
    await session.call(ops.INBOX_CANCEL, "msg_1")
    await session.call(ops.INBOX_CANCEL, "msg_1")
    assert (await session.send("oops", id="msg_1")).cancelled_seq
    await session.run("instead")
    assert await session.said() == ["instead", "ok"]


async def test_only_a_pending_prompt_can_be_withdrawn(session):
    await session.run(id="msg_1")
    with pytest.raises(ConflictError, match="already seen"):
        await session.call(ops.INBOX_CANCEL, "msg_1")
    with pytest.raises(MessageNotFoundError):
        await session.call(ops.INBOX_CANCEL, "msg_2")


async def test_a_run_that_cannot_start_leaves_its_prompt_pending(session, project):
    project.rmdir()
    outcome = await session.run("kept")
    assert (outcome.error.type, str(project) in outcome.error.message) == ("setup", True)
    project.mkdir()
    await session.call(ops.RESUME)
    await session.wait()
    assert await session.said() == ["kept", "ok"]


async def test_an_empty_prompt_is_refused(session):
    with pytest.raises(InvalidRequestError, match="empty"):
        await session.send(" \n")


async def test_a_prompt_for_no_session_is_refused(client):
    with pytest.raises(SessionNotFoundError):
        await Driver(client, "ses_none").send("hello")


async def test_a_prompt_that_could_never_fit_the_window_is_refused(session, model):
    model.limit = Limit(8_000, 1_000)
    with pytest.raises(InvalidRequestError, match="8000-token window"):
        await session.send("word " * 10_000)
    assert await session.call(ops.INBOX) == ()


class TestLimits:
    @pytest.fixture
    def home(self, home):
        limits = {"pending_inputs": 2, "prompt_bytes": 100}
        home.config_file.write_text(json.dumps({"limits": limits}))
        return home

    async def test_a_full_inbox_refuses_new_prompts_but_not_resends(self, session):
        for id in ("msg_1", "msg_2", "msg_2"):
            await session.send("text", id=id, resume=False)
        with pytest.raises(InvalidRequestError, match=r"limits\.pending_inputs"):
            await session.send("text", resume=False)

    async def test_a_prompt_past_the_limit_is_refused_by_its_bytes(self, session):
        await session.send("é" * 50, resume=False)
        with pytest.raises(InvalidRequestError, match=r"limits\.prompt_bytes"):
            await session.send("é" * 51, resume=False)
