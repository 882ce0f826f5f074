from itertools import pairwise

import pytest
import trio

from greenroom.actors.providers.scripted import Stop, Use
from greenroom.actors.session import budget
from greenroom.protocol import events as e
from greenroom.protocol import messages as m
from greenroom.protocol import operations as ops
from greenroom.protocol.model import Limit, ProviderError

OVERFLOW = ProviderError("context_overflow", "too long")


def size(request):
    turns = sum(map(budget.turn_tokens, request.messages))
    return turns + budget.prefix_tokens(request.system, request.tools)


def is_summary(request):
    return not request.tools


async def converse(session, rounds, words=10):
    for round in range(rounds):
        await session.run(f"question {round} " + "word " * words)


async def test_a_manual_compaction_replaces_the_history_for_the_model_alone(session, model):
    await converse(session, 2)
    model.script = ["THE SUMMARY"]
    await session.call(ops.COMPACT)
    await session.wait()
    await session.run("next")
    sent = str(model.requests[-1].messages)
    assert ("THE SUMMARY" in sent, "question 0" in sent) == (True, False)
    assert (await session.said())[0].startswith("question 0")
    assert isinstance((await session.call(ops.CONTEXT))[0], m.CompactionMessage)


async def test_a_compaction_asked_for_in_mid_step_waits_for_its_end(session, model):
    await converse(session, 2)
    gate = trio.Event()
    model.script = [[Use("todowrite", {"todos": []}), gate], "THE SUMMARY", "done"]
    await session.send("work")
    await session.until(e.ToolSuccess)
    await session.call(ops.COMPACT)
    assert await session.logged(e.CompactionStarted) == []
    gate.set()
    await session.wait()
    assert "THE SUMMARY" in str(model.requests[-1].messages)
    assert (await session.said())[-1] == "done"


@pytest.mark.parametrize("window", [8_192, 24_000])
async def test_a_long_run_stays_in_a_small_window_with_no_usage_reported(
    session, model, project, window
):
    model.limit = Limit(window, 2_000)
    for number in range(30):
        (project / f"{number}.txt").write_text(f"line of file {number}\n" * 300)
    reads = iter([Use("read", {"path": f"{number}.txt"}) for number in range(30)])
    model.fallback = lambda request: "a summary" if is_summary(request) else next(reads, "done")

    assert (await session.run("THE TASK")).reason == "completed"

    steps = [request for request in model.requests if not is_summary(request)]
    assert max(map(size, model.requests)) <= window - 1_000
    assert all("THE TASK" in str(step.messages) for step in steps)
    freed = [before - after for before, after in pairwise(map(size, steps)) if after < before]
    assert len(freed) >= 2
    assert min(freed) >= window // 8


async def test_an_overflow_compacts_and_retries_without_failing_the_step(session, model):
    await converse(session, 2)
    model.script = [OVERFLOW, "a summary", "answered"]
    assert (await session.run("THE QUESTION")).reason == "completed"
    assert await session.logged(e.StepFailed) == []
    assert "THE QUESTION" in str(model.requests[-1].messages)


async def test_a_second_overflow_in_a_row_ends_the_run_with_advice(session, model):
    await converse(session, 2)
    model.fallback = lambda request: "a summary" if is_summary(request) else OVERFLOW
    error = (await session.run()).error
    assert (error.type, "larger window" in error.message) == ("context_overflow", True)
    assert len(await session.logged(e.CompactionStarted)) == 1


@pytest.mark.parametrize(
    "reply", [["HALF", Stop("length")], [" "], ["HALF", ProviderError("invalid_request", "no")]]
)
async def test_a_summary_that_is_not_whole_changes_nothing(session, model, reply):
    await converse(session, 2)
    before = await session.call(ops.CONTEXT)
    model.fallback = lambda request: reply if is_summary(request) else "ok"
    await session.call(ops.COMPACT)
    assert (await session.wait()).reason == "failed"
    assert await session.call(ops.CONTEXT) == before
    assert (await session.run()).reason == "completed"
    assert "HALF" not in str(model.requests[-1].messages)


async def test_an_interrupted_summary_changes_nothing(session, model):
    await converse(session, 2)
    model.script = [["HALF", trio.Event()]]
    await session.call(ops.COMPACT)
    await session.until(e.CompactionStarted)
    await session.call(ops.INTERRUPT)
    assert len(await session.logged(e.CompactionFailed)) == 1
    assert await session.messages(m.CompactionMessage) == []


async def test_a_history_from_a_larger_window_is_summarised_in_pieces_that_fit(session, model):
    await converse(session, 8, words=2_000)
    model.limit, earlier = Limit(8_192, 1_000), len(model.requests)
    assert (await session.run()).reason == "completed"
    later = model.requests[earlier:]
    assert sum(map(is_summary, later)) > 1
    assert all(size(request) + request.max_output_tokens <= 8_192 for request in later)


async def test_with_no_history_a_compaction_does_nothing(session, model):
    await session.call(ops.COMPACT)
    assert (await session.wait()).reason == "completed"
    assert model.requests == []
