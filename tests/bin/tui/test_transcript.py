"""What a run looks like."""

import trio
from textual import events

from greenroom.actors.providers.scripted import Stop, Think, Use
from greenroom.protocol import operations as ops
from greenroom.protocol import params as p
from greenroom.protocol.model import ProviderError
from greenroom.protocol.values import Prompt, Tokens
from support.tui import open_ui


async def test_an_answer_streams_as_markdown_below_its_folded_reasoning(ui, model):
    go_on = trio.Event()
    thought = Think("Short thought. " + "More. " * 30 + "The very end.")
    usage = Stop(tokens=Tokens(input=49_000, output=1000))
    model.script = [[thought, "# Plan\n\n- **one**", go_on, "\n- `two`", usage]]
    ui.send("go")
    await ui.sees("Short thought.", "Plan", "• one", without=["very end", "#", "**", "two"])
    go_on.set()
    await ui.sees("• two", "build · scripted/model", "25% of 200k", "$0.00")
    ui.press("ctrl+o")
    await ui.sees("The very end.")


async def test_cards_show_the_plan_a_diff_and_live_output(ui, model, project):
    (project / "a.py").write_text("x = 1\n")
    todos = [
        {"content": "Change x", "status": "completed"},
        {"content": "Check it", "status": "in_progress"},
    ]
    model.script = [
        [Use("read", {"path": "a.py"}), Use("todowrite", {"todos": todos})],
        Use("edit", {"path": "a.py", "oldString": "1", "newString": "2"}),
        Use("bash", {"command": "seq 101 120; sleep 100"}),
    ]
    ui.send("/allow")
    await ui.sees("auto-allow")
    ui.send("go")
    await ui.sees("1 + x = 2", "15 more lines", "│ 120", "▸ Check it", "1 of 2 done")


async def test_retries_errors_and_compactions_are_plain_to_see(ui, model):
    busy = ProviderError("rate_limit", "Too many requests", retryable=True, retry_after_s=0)
    model.script = [["Dropped", busy], "Kept. " * 10, ProviderError("auth", "The key is wrong")]
    ui.send("one")
    await ui.sees("Attempt 1 failed: Too many requests", "Kept.", without=["Dropped", "interrupts"])
    ui.send("two")
    screen = await ui.sees("✗ The key is wrong", without=["interrupts"])
    assert screen.count("The key is wrong") == 1
    ui.send("/compact")
    await ui.sees("Compacted")


async def test_escapes_and_markup_stay_text(ui, model):
    model.script = [
        Use("bash", {"command": r"printf '\033[31mred [link=x]y[/link]'"}),
        "\x1b]0;title\x07 [bold]b[/bold] <!-- c --> &#27;[2J",
    ]
    ui.send("/allow")
    await ui.sees("auto-allow")
    ui.send("[/oops] go")
    screen = await ui.sees(
        "greenroom  [/oops] go",
        r"\x1b[31mred [link=x]y[/link]",
        r"\x1b]0;title\x07 [bold]b[/bold] <!-- c -->",
    )
    assert "\x1b" not in screen


async def test_a_long_prompt_is_folded_and_a_wide_table_loses_nothing(ui, model):
    model.script = [f"|path|\n|-|\n|{'deep/' * 20}end.py|"]
    ui.app.post_message(events.Paste("\n".join(f"row {number}." for number in range(50))))
    await ui.sees("row 49.")
    ui.press("enter")
    await ui.sees("row 19.", "30 more lines", "end.py", without=["row 49."])
    await ui.click("30 more lines")
    await ui.sees("row 21.", without=["30 more lines"])


async def test_a_long_session_opens_at_its_end_and_scrolls_to_its_start(client, home, project):
    session = await client.create(project, title="Long")
    for number in range(250):
        prompt = Prompt(f"prompt {number}.")
        await client.call(ops.PROMPT, p.SendPrompt(session.id, prompt, resume=number == 249))
    await session.wait()
    async with open_ui(home, project, session.id) as ui:
        await ui.sees("prompt 249.", "  ok")
        ui.press("ctrl+home")
        await ui.sees("prompt 0.", "more below")
        ui.press("ctrl+end")
        await ui.sees("prompt 249.", without=["more below"])
