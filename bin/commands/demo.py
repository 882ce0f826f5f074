"""`greenroom demo`: the real daemon and tools at work on a small bug, with a scripted model."""

import os
import shlex
import sys
import tempfile
from pathlib import Path

import click
import trio

from ...actors.client.client import Client, connect
from ...actors.client.errors import RunError
from ...actors.client.ungrouped import ungrouped
from ...actors.daemon import open_daemon
from ...actors.providers.scripted import ScriptedModel, ScriptPart, Use
from ...protocol import events as e
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.home import Home
from ...protocol.text import headline
from ...protocol.values import Delivery, Prompt, Rule, TextContent
from ..activity import Narrator
from ..output import DIM, print_patch, say

FILES = {
    "stats.py": """\
def median(numbers):
    ordered = sorted(numbers)
    return ordered[len(ordered) // 2]
""",
    "check.py": """\
from stats import median

for numbers, expected in [([3, 1, 2], 2), ([4, 1, 3, 2], 2.5)]:
    if (got := median(numbers)) != expected:
        raise SystemExit(f"FAILED: median({numbers}) is {got}, not {expected}")
print("All checks pass.")
""",
}
FIX = {
    "path": "stats.py",
    "oldString": "    return ordered[len(ordered) // 2]\n",
    "newString": """\
    middle = len(ordered) // 2
    if len(ordered) % 2:
        return ordered[middle]
    return (ordered[middle - 1] + ordered[middle]) / 2
""",
}
_CHANGELOG = {"path": "CHANGELOG.md", "content": "- Fix the median of an even count of numbers.\n"}
_PROMPT = "check.py fails. Please fix it."
_STEER = "Don't import statistics; keep it plain Python."
_QUEUED = "Then note the fix in a changelog."
_PYTHON = Path(sys.executable)
_CHECK = f"{shlex.quote(_PYTHON.name)} -B check.py"
_WORD_PAUSE_S = 0.04
_RESULT_LINES_MAX = 4


@click.command()
@click.option("--fast", is_flag=True, help="Leave out the pauses between words.")
def demo(fast: bool) -> None:
    """Watch greenroom fix a small program, with a steer and a queued prompt arriving mid-run.

    The model's replies are a fixed script, so this needs no key and no network. The daemon, the
    database and the tools are real. All of it happens in a scratch folder, which is then removed.
    """
    say("The model in this demo is scripted: its replies are fixed, and no provider is called.")
    say("The daemon, its database and the tools are real, and work in a scratch folder.\n")
    with tempfile.TemporaryDirectory(prefix="greenroom-demo-") as scratch:
        project = Path(scratch).resolve() / "project"
        project.mkdir()
        for name, text in FILES.items():
            (project / name).write_text(text)
        pause_s = 0 if fast or not sys.stdout.isatty() else _WORD_PAUSE_S
        trio.run(_demo, Home.at(project.parent / "home"), project, pause_s)
    say('\nWith a real model: set a key such as ANTHROPIC_API_KEY, then `greenroom run "…"`.')


async def _demo(home: Home, project: Path, pause_s: float) -> None:
    interjected = trio.Event()
    with ungrouped():
        async with (
            open_daemon(home, port=0, models=_script(interjected, pause_s)),
            connect(home, start=False) as client,
        ):
            session_id = await _play(client, project, interjected)
            say("\nWhat the session changed (`greenroom diff`):")
            for file in (await client.call(ops.DIFF, p.InSession(session_id))).data:
                print_patch(file.patch)


def _script(interjected: trio.Event, pause_s: float) -> ScriptedModel:
    def words(text: str) -> list[ScriptPart]:
        return [part for word in text.split() for part in (f"{word} ", pause_s)]

    check = Use("bash", {"command": _CHECK})
    return ScriptedModel(
        [*words("I'll run the check first."), check],
        [*words("Now the code behind it."), Use("read", {"path": "stats.py"}), interjected],
        [*words("Plain Python, then. An even count needs two middle values."), Use("edit", FIX)],
        [*words("Running the check again."), check],
        words("median now averages the two middle values when the count is even."),
        [*words("On to the changelog."), Use("write", _CHANGELOG)],
        words("CHANGELOG.md has the entry."),
    )


async def _play(client: Client, project: Path, interjected: trio.Event) -> str:
    session = await client.create(project)
    await client.call(ops.PERMISSION_SET, p.SetRules(session.id, (Rule("bash", "*", "allow"),)))
    env = {"PATH": os.pathsep.join((str(_PYTHON.parent), os.defpath))}

    async def send(text: str, delivery: Delivery) -> None:
        await client.call(
            ops.PROMPT, p.SendPrompt(session.id, Prompt(text), None, delivery, env=env)
        )

    say(f"» {_PROMPT}", "cyan")
    narrator = Narrator()
    async with session.events(live=True) as events:
        await send(_PROMPT, "steer")
        async for event in events:
            narrator.show(event)
            match event.body:
                case e.ToolSuccess(content=(TextContent(text), *_)):
                    for line in text.strip().split("\n")[:_RESULT_LINES_MAX]:
                        narrator.note(f"    {line}", DIM)
                case e.ToolCalled(tool="read"):
                    await send(_QUEUED, "queue")
                    await send(_STEER, "steer")
                case e.PromptAdmitted(prompt=prompt, delivery=delivery) if prompt.text != _PROMPT:
                    narrator.note(
                        f"+ into the inbox, to {delivery}: {headline(prompt.text)}", "yellow"
                    )
                    if delivery == "steer":
                        interjected.set()
                case e.RunEnded("completed"):
                    break
                case e.RunEnded(reason, error):
                    raise RunError(reason, error)
                case _:
                    pass
    return session.id
