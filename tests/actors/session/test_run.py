"""Runs, steps and tool calls."""

import json
from types import SimpleNamespace

import pytest
import trio

from greenroom.actors.providers.scripted import Stop, Think, Use
from greenroom.protocol import events as e
from greenroom.protocol import messages as m
from greenroom.protocol import operations as ops
from greenroom.protocol.errors import InvalidRequestError
from greenroom.protocol.model import ProviderError
from greenroom.protocol.values import Tokens
from support.driver import Driver
from support.wire import open_wire

LOOK = Use("todowrite", {"todos": []})
OVERLOADED = ProviderError("unavailable", "overloaded", retryable=True, retry_after_s=0)
CHOICE = {"questions": [{"question": "Which?", "header": "Pick", "options": [{"label": "A"}]}]}


async def test_a_plain_answer_is_this_exact_log(session, model):
    model.script = [[Think("hm"), "hel", "lo"]]
    assert (await session.run()).reason == "completed"
    assert [type(body) for body in await session.logged()] == [
        *(e.PromptAdmitted, e.RunStarted, e.EpochStarted, e.Prompted, e.StepStarted),
        *(e.ReasoningStarted, e.ReasoningEnded, e.TextStarted, e.TextEnded),
        *(e.StepEnded, e.RunEnded),
    ]


async def test_a_call_runs_while_the_model_is_still_writing(session, model):
    gate = trio.Event()
    model.script = [[LOOK, gate, "done"]]
    await session.send("go")
    await session.until(e.ToolSuccess)
    assert await session.logged(e.StepEnded) == []
    gate.set()
    assert (await session.wait()).reason == "completed"


async def test_calls_run_side_by_side_and_their_results_go_back_in_call_order(session, model):
    await session.allow_all()
    waits = Use("bash", {"command": "until [ -e flag ]; do sleep 0.01; done; echo first"})
    model.script = [[waits, Use("bash", {"command": "touch flag; echo second"})]]
    await session.run()
    results = [use.result[0].text for use in model.requests[1].messages[-1].parts]
    assert [result.split()[0] for result in results] == ["first", "second"]


async def test_a_failed_call_is_news_for_the_model_and_spares_its_siblings(session, model):
    model.script = [[Use("nonesuch"), Use("read", {"path": 7}), Use("read", '{"pa'), LOOK]]
    assert (await session.run()).reason == "completed"
    unknown, mistyped, cut, fine = model.requests[1].messages[-1].parts
    assert "no tool 'nonesuch'" in unknown.result[0].text
    assert "path: expected a string" in mistyped.result[0].text
    assert [use.is_error for use in (unknown, mistyped, cut, fine)] == [True, True, True, False]


async def test_an_interrupt_closes_every_call_the_step_and_the_run(session, model):
    model.script = [[Use("question", CHOICE), "and", trio.Event()]]
    await session.send("go")
    await session.until(e.QuestionAsked)
    await session.call(ops.INTERRUPT)
    closing = [type(body) for body in (await session.logged())[-5:]]
    assert closing == [e.QuestionRejected, e.TextEnded, e.ToolFailed, e.StepFailed, e.RunEnded]
    assert await session.call(ops.QUESTIONS) == ()


async def test_an_answer_reaches_the_model_and_a_refusal_ends_the_run(session, model):
    model.script = [Use("question", CHOICE), Use("question", CHOICE)]
    await session.send("go")
    asked = await session.until(e.QuestionAsked)
    with pytest.raises(InvalidRequestError, match="each of 1 questions"):
        await session.call(ops.QUESTION_REPLY, asked.id, ())
    await session.call(ops.QUESTION_REPLY, asked.id, (("my own",),))
    await session.call(ops.QUESTION_REJECT, (await session.until(e.QuestionAsked)).id)
    assert (await session.wait()).reason == "declined"
    assert "my own" in model.requests[1].messages[-1].parts[0].result[0].text


async def test_on_its_last_step_an_agent_has_no_tools_but_still_sees_them(
    client, project, home, model
):
    home.config_file.write_text(json.dumps({"agents": {"brief": {"steps": 2}}}))
    model.fallback = Use("write", {"path": "late.txt", "content": ""})
    model.script = [LOOK]
    session = await Driver.create(client, project, agent="brief")
    assert (await session.run()).reason == "completed"
    first, last = model.requests
    assert (last.tool_choice, last.tools) == ("none", first.tools)
    assert not (project / "late.txt").exists()


async def test_a_retry_is_visible_and_drops_what_the_failed_attempt_streamed(session, model):
    model.script = [["lost", OVERLOADED], OVERLOADED, "whole"]
    await session.run()
    assert [retry.attempt for retry in await session.logged(e.Retried)] == [1, 2]
    assert await session.said() == ["go", "whole"]


async def test_a_request_is_not_sent_again_once_a_tool_has_started(session, model):
    model.script = [[LOOK, OVERLOADED], "carried on"]
    assert (await session.run()).reason == "completed"
    assert await session.logged(e.Retried) == []
    assert len(await session.logged(e.ToolSuccess)) == 1


async def test_retries_are_bounded_and_a_bad_key_gets_none(session, model):
    model.fallback = OVERLOADED
    assert (await session.run()).error.type == "unavailable"
    model.fallback, before = ProviderError("auth", "bad key"), len(model.requests)
    assert (await session.run()).error.type == "auth"
    assert (before, len(model.requests)) == (8, 9)


async def test_the_wait_before_a_retry_can_be_interrupted(session, model):
    model.script = [ProviderError("rate_limit", "slow down", retryable=True, retry_after_s=600)]
    await session.send("go")
    assert (await session.until(e.Retried)).delay_ms >= 600_000
    await session.call(ops.INTERRUPT)
    assert (await session.wait()).reason == "interrupted"


@pytest.mark.parametrize("cycle", [1, 2, 3])
async def test_a_model_that_goes_round_in_circles_is_warned_and_then_stopped(session, model, cycle):
    model.script = [Use("read", {"path": f"missing{step % cycle}"}) for step in range(100)]
    assert (await session.run()).error.type == "loop"
    assert len(await session.messages(m.SyntheticMessage)) == 1
    assert len(model.requests) == 9 * cycle


async def test_tokens_add_up_and_the_first_prompt_gives_the_title(session, model):
    model.script = [[LOOK, Stop("tool-calls", Tokens(10, 1))], ["ok", Stop("stop", Tokens(20, 2))]]
    await session.run("Fix the parser\nIt breaks on tabs.")
    info = await session.call(ops.GET)
    assert (info.tokens, info.title.startswith("Fix the parser")) == (Tokens(30, 3), True)


class TestAnswerFormat:
    SCHEMA = {"type": "object", "required": ["count"]}  # noqa: RUF012

    async def test_an_answer_that_does_not_fit_is_asked_for_again(self, session, model):
        model.script = ["prose", "{}", '{"count": 1}']
        assert (await session.run(format=self.SCHEMA)).reason == "completed"
        assert (await session.said())[-1] == '{"count": 1}'

    async def test_a_model_that_never_fits_fails_the_run(self, session):
        assert (await session.run(format=self.SCHEMA)).error.type == "format"

    async def test_the_format_does_not_bind_the_next_prompt(self, session, model):
        model.script = ['{"count": 1}']
        await session.run(format=self.SCHEMA)
        assert (await session.run()).reason == "completed"

    async def test_a_broken_schema_is_refused_at_admission(self, session):
        with pytest.raises(InvalidRequestError, match="not a valid JSON Schema"):
            await session.send("go", format={"type": "nonsense"})


@pytest.fixture
def slow_lookup(model, monkeypatch):
    """Once `hold` is called, looking the model up waits for `gate`, as while one is loading."""
    lookup = SimpleNamespace(reached=trio.Event(), gate=trio.Event())

    async def resolve(*_):
        lookup.reached.set()
        await lookup.gate.wait()
        return model

    lookup.hold = lambda: monkeypatch.setattr(model, "resolve", resolve)
    return lookup


async def test_a_prompt_never_runs_as_the_agent_from_before_a_switch(session, slow_lookup):
    slow_lookup.hold()
    await session.send("first")
    await slow_lookup.reached.wait()
    await session.call(ops.SWITCH_AGENT, "plan")
    await session.send("only plan this")
    slow_lookup.gate.set()
    await session.wait()
    assert [step.agent for step in await session.logged(e.StepStarted)] == ["plan"]


async def test_an_interrupt_does_not_wait_for_a_slow_request_ahead_of_it(
    session, model, slow_lookup, daemon, client
):
    model.script = [["busy", trio.Event()]]
    await session.send("go")
    await session.until(e.TextStarted)
    slow_lookup.hold()
    async with open_wire(daemon.info) as wire:
        await wire.send(1, "session.prompt", sessionID=session.id, prompt={"text": "x" * 5000})
        await wire.send(2, "session.interrupt", sessionID=session.id)
        assert (await session.until(e.RunEnded)).reason == "interrupted"


async def test_recovery_does_not_revive_work_that_the_user_interrupted(session, model, monkeypatch):
    model.script = [["dropping", trio.Event()]]
    await session.send("drop the tables")
    await session.until(e.TextStarted)
    await session.call(ops.INTERRUPT)
    await session.until(e.RunEnded)

    async def crash_once(*_):
        monkeypatch.delattr(model, "resolve")
        raise KeyError("a bug")

    model.resolve = crash_once
    await session.send("something else", delivery="queue")
    assert (await session.until(e.RunEnded)).reason == "crashed"
    await session.wait()
    assert await session.messages(m.SyntheticMessage) == []
    assert (await session.said())[2:] == ["something else", "ok"]
