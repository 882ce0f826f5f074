"""The kernel inside the caller's task, and the examples in the docs."""

import runpy
import sys
from pathlib import Path
from typing import Annotated, Literal

import pytest
import trio

import greenroom
from greenroom import ContextSource, Use, errors
from greenroom import events as e

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"


@greenroom.tool
def convert(amount: Annotated[float, "In euros"], to: Literal["USD", "GBP"] = "USD") -> str:
    """Convert money."""
    return f"{amount * 2:g} {to}"


def test_a_function_describes_itself_to_the_model_and_stays_callable():
    schema = convert.spec.schema
    assert (convert.spec.name, convert.spec.description) == ("convert", "Convert money.")
    assert schema["required"] == ["amount"]
    assert schema["properties"]["amount"] == {"type": "number", "description": "In euros"}
    assert schema["properties"]["to"]["enum"] == ["USD", "GBP"]
    assert convert(1) == "2 USD"


def test_a_parameter_with_no_type_is_refused_by_name():
    with pytest.raises(TypeError, match="'city'"):
        greenroom.tool(lambda city: city)


async def test_the_model_gets_the_callers_tools_and_context(project, model):
    model.script = [Use("convert", {"amount": 4})]
    rate = ContextSource("bank/rate", lambda _: "The rate is two.")
    async with greenroom.embed(tools=[convert], sources=[rate], model=model) as client:
        session = await client.create(project)
        await session.ask("Convert 4.")
        assert (await session.messages())[1].calls[0].state.content[0].text == "8 USD"
    assert "The rate is two." in repr(model.requests[0].system)


async def test_a_tool_cannot_take_a_built_in_ones_name():
    @greenroom.tool
    def read() -> str:
        return "mine"

    with pytest.raises(errors.ConflictError, match="'read'"):
        async with greenroom.embed(tools=[read]):
            pass


async def test_an_error_in_the_block_comes_out_bare_and_ends_the_run(home, project, model):
    model.script = [["working", trio.Event()]]

    def fail(event):
        if isinstance(event.body, e.TextDelta):
            raise KeyError(event.session_id)

    with pytest.raises(KeyError) as raised:
        async with greenroom.embed(home, model=model) as client:
            await (await client.create(project)).ask("go", on_event=fail)
    async with greenroom.embed(home, model=model) as client:
        assert (await client.session(raised.value.args[0]).wait()).reason == "interrupted"


def test_the_embedded_example(project, monkeypatch, capsys):
    monkeypatch.chdir(project)
    runpy.run_path(str(EXAMPLES / "embedded.py"))
    assert capsys.readouterr().out == "Order(item='nuts', amount=97)\n"


async def test_the_client_example(daemon, home, project, model, monkeypatch, capsys):
    monkeypatch.chdir(project)
    monkeypatch.setenv("GREENROOM_HOME", str(home.data))
    monkeypatch.setattr(sys, "argv", ["client.py", "What is ticket 7?"])
    model.script = [Use("ticket", {"number": 7}), "A row goes missing."]
    await trio.to_thread.run_sync(runpy.run_path, str(EXAMPLES / "client.py"))
    assert capsys.readouterr() == ("A row goes missing.\n", "calling ticket\n")
    assert "Ticket 7: the export" in repr(model.requests[1].messages)
