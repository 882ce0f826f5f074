"""Tools that a client lends over its socket."""

import pytest

from greenroom.actors.providers.scripted import Use
from greenroom.protocol import events as e
from greenroom.protocol import operations as ops
from support.wire import open_wire

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


async def lend(wire, session, name="weather", schema=SCHEMA):
    params = {"sessionID": session.id, "name": name, "description": "", "inputSchema": schema}
    return await wire.call("tool.register", **params)


async def called(wire, session, model):
    await lend(wire, session)
    model.script = [Use("weather", {"city": "Oslo"})]
    await session.send("go")
    return await wire.receive()


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ('"result": {"text": "rain"}', "rain"),
        ('"error": {"code": 1, "message": "no such city"}', "no such city"),
        ('"result": 7', "malformed"),
    ],
)
async def test_the_lenders_answer_reaches_the_model(daemon, session, model, answer, told):
    async with open_wire(daemon.info) as wire:
        call = await called(wire, session, model)
        assert (call["method"], call["params"]["input"]) == ("tool.call", {"city": "Oslo"})
        await wire.socket.send_message(f'{{"jsonrpc": "2.0", "id": "{call["id"]}", {answer}}}')
        await session.wait()
    assert told in model.requests[-1].messages[-1].parts[0].result[0].text


async def test_a_lender_that_goes_away_fails_its_call_and_takes_its_tool(daemon, session, model):
    async with open_wire(daemon.info) as wire:
        await called(wire, session, model)
    assert "gone away" in (await session.until(e.ToolFailed)).error.message
    assert (await session.wait()).reason == "completed"
    assert "weather" not in [tool.name for tool in model.requests[-1].tools]


async def test_the_lender_hears_of_an_interrupt(daemon, session, model):
    async with open_wire(daemon.info) as wire:
        call = await called(wire, session, model)
        await session.call(ops.INTERRUPT)
        notice = await wire.receive()
    assert (notice["method"], notice["params"]) == ("tool.cancel", {"id": call["id"]})


async def test_a_tool_that_is_taken_or_that_a_provider_would_refuse_is_not_lent(daemon, session):
    async with open_wire(daemon.info) as first, open_wire(daemon.info) as second:
        await lend(first, session)
        replies = [
            await lend(second, session),
            await lend(second, session, "bash"),
            await lend(second, session, "a/b"),
            await lend(second, session, "other", {"type": "array"}),
        ]
    assert [reply["error"]["code"] for reply in replies] == [-32009, -32009, -32602, -32602]
