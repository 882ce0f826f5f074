"""The public API, against a real daemon."""

import attrs
import pytest
import trio

import greenroom
from greenroom import Refusal, RunError, Use, errors
from greenroom import events as e
from greenroom import operations as ops
from greenroom import params as p
from greenroom.actors.daemon import open_daemon
from greenroom.protocol.model import ProviderError

TOUCH = Use("bash", {"command": "touch made"})
QUESTION = Use("question", {"questions": [{"question": "Tea?", "header": "Tea", "options": []}]})


@pytest.fixture
async def handle(client, project):
    return await client.create(project)


async def results(session):
    """What the model was told of each call."""
    states = [call.state for m in await session.messages() for call in getattr(m, "calls", ())]
    return [s.error.message if s.status == "error" else s.content[0].text for s in states]


async def until(session, kind):
    async with session.events(live=True) as events:
        async for event in events:
            if isinstance(event.body, kind):
                return


def test_every_public_name_can_be_imported():
    assert all(getattr(greenroom, name) for name in greenroom.__all__)
    assert not hasattr(greenroom, "nothing")


async def test_ask_returns_the_last_steps_text(handle, model):
    model.script = [["Looking.", Use("glob", {"pattern": "*"})], ["It is ", "empty."]]
    seen = []
    assert await handle.ask("What is here?", on_event=seen.append) == "It is empty."
    assert isinstance(seen[0].body, e.PromptAdmitted)
    assert seen[-1].body == e.RunEnded("completed")


async def test_asks_at_once_each_get_their_own_answer(handle, model):
    model.fallback = lambda request: f"re {request.messages[-1].parts[0].text}"
    answers = {}

    async def ask(text):
        answers[text] = await handle.ask(text)

    async with trio.open_nursery() as nursery:
        for text in "abcde":
            nursery.start_soon(ask, text)
    assert answers == {text: f"re {text}" for text in "abcde"}


async def test_a_steer_goes_before_a_queued_prompt(handle, model):
    go = trio.Event()
    model.script = [["working", go]]
    await handle.steer("first")
    await until(handle, e.TextDelta)
    await handle.queue("queued")
    await handle.steer("steered")
    go.set()
    assert (await handle.wait()).reason == "completed"
    prompts = [m.text for m in await handle.messages() if m.type == "user"]
    assert prompts == ["first", "steered", "queued"]


async def test_an_answer_is_decoded_by_its_schema(handle, model):
    @attrs.frozen
    class Count:
        files: int

    model.script = ['{"files": 3}']
    assert await handle.ask("Count.", schema=Count) == Count(3)


async def test_by_default_the_model_is_told_that_nobody_is_there(handle, model, project):
    model.script = [TOUCH, QUESTION]
    assert await handle.ask("go") == "ok"
    refused, unanswered = await results(handle)
    assert "nobody is here" in refused
    assert "Nobody is here" in unanswered
    assert not (project / "made").exists()


async def test_allowing_saves_no_rule(handle, model, project):
    model.script = [TOUCH, "ok", Use("bash", {"command": "touch other"})]
    await handle.ask("go", permissions="allow")
    await handle.ask("again")
    assert [path.name for path in project.iterdir()] == ["made"]


async def test_callbacks_answer_a_subagents_asks(handle, model):
    task = Use("task", {"agent": "general", "description": "d", "prompt": "p"})
    model.script = [task, TOUCH]
    asked = []

    async def decide(ask):
        asked.append(ask)
        return Refusal("not today")

    await handle.ask("go", permissions=decide)
    assert [ask.resources for ask in asked] == [("touch made",)]
    assert "not today" in (await results(handle.client.session(asked[0].session_id)))[0]


async def test_an_ask_answers_nothing_for_the_work_ahead_of_it(handle, model):
    model.script = [TOUCH, "first", Use("bash", {"command": "touch mine"}), "second"]
    await handle.steer("earlier")
    await until(handle, e.PermissionAsked)
    decided = []

    async def allow(ask):
        decided.append(ask.metadata["command"])
        return "once"

    async def answer_elsewhere(event):
        if isinstance(event.body, e.PromptAdmitted):
            snapshot = await handle.client.call(ops.SNAPSHOT, p.InSession(handle.id))
            ask = snapshot.data.permissions[0]
            reply = p.ReplyPermission(handle.id, ask.id, "reject", "no")
            await handle.client.call(ops.PERMISSION_REPLY, reply)

    assert await handle.ask("later", permissions=allow, on_event=answer_elsewhere) == "second"
    assert decided == ["touch mine"]


async def test_a_rejection_raises_a_run_error(handle, model):
    async def reject(_):
        return "reject"

    model.script = [TOUCH]
    with pytest.raises(RunError) as raised:
        await handle.ask("go", permissions=reject)
    assert raised.value.reason == "declined"


async def test_a_failed_run_raises_its_cause(handle, model):
    model.script = [ProviderError("auth", "The key is wrong.")]
    with pytest.raises(RunError, match="The key is wrong") as raised:
        await handle.ask("go")
    assert raised.value.error.type == "auth"


@pytest.mark.parametrize("operation", [ops.INTERRUPT, ops.DELETE], ids=lambda op: op.name)
async def test_an_ask_does_not_outlast_its_run(handle, model, operation):
    async def end_it(event):
        if isinstance(event.body, e.TextDelta):
            await handle.client.call(operation, p.InSession(handle.id))

    model.script = [["working", trio.Event()]]
    with pytest.raises(RunError) as raised:
        await handle.ask("go", on_event=end_it)
    assert raised.value.reason == "interrupted"


async def test_a_callbacks_own_error_comes_out_bare(handle, model):
    async def broken(_):
        raise KeyError("mine")

    model.script = [TOUCH]
    with pytest.raises(KeyError, match="mine"):
        await handle.ask("go", permissions=broken)


async def test_the_daemons_refusal_leaves_connect_as_itself(home, daemon):
    with pytest.raises(errors.SessionNotFoundError):
        async with greenroom.connect(home) as client:
            await client.session("ses_none").ask("hi")


async def test_a_request_past_the_frame_limit_gets_an_error_and_the_client_goes_on(home, project):
    home.config_file.write_text('{"limits": {"frame_bytes": 100000}}')
    async with open_daemon(home, port=0), greenroom.connect(home) as client:
        session = await client.create(project)
        with pytest.raises(errors.InvalidRequestError, match="limit"):
            await session.steer("x" * 200_000)
        assert await session.messages() == []


async def test_a_lent_tool_checks_its_arguments_and_reports_failures(handle, model):
    @greenroom.tool
    def divide(a: int, b: int = 2) -> dict[str, float]:
        """Divide."""
        return {"quotient": a / b}

    await handle.lend(divide)
    model.script = [[Use("divide", input) for input in ({"a": 3}, {"a": 1, "b": 0}, {"a": "3"})]]
    await handle.ask("go")
    worked, raised, mistyped = await results(handle)
    assert worked == '{"quotient":1.5}'
    assert "division by zero" in raised
    assert "a: expected a whole number" in mistyped


async def test_an_interrupt_cancels_a_lent_tool(handle, model):
    started, ended = trio.Event(), trio.Event()

    @greenroom.tool
    async def hang() -> None:
        """Never return."""
        started.set()
        try:
            await trio.sleep_forever()
        finally:
            ended.set()

    await handle.lend(hang)
    model.script = [Use("hang")]
    await handle.steer("go")
    await started.wait()
    await handle.interrupt()
    with trio.fail_after(10):
        await ended.wait()


async def test_a_plain_function_one_file_and_a_folders_name_will_do(daemon, home, project, model):
    (project / "notes.txt").write_text("remember the milk")
    model.script = [TOUCH]
    async with greenroom.connect(str(home.data)) as client:
        handle = await client.create(project)
        await handle.ask("go", files=str(project / "notes.txt"), permissions=lambda _: "once")
    assert "remember the milk" in repr(model.requests[0].messages)
    assert (project / "made").exists()


async def test_a_slip_is_named_before_anything_is_sent(handle):
    with pytest.raises(ValueError, match="not 'always'"):
        await handle.ask("go", permissions="always")
    with pytest.raises(TypeError, match=r"@greenroom\.tool"):
        await handle.lend(print)
    assert await handle.messages() == []
    assert "connect" in dir(greenroom)
