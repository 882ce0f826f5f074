"""Makes screenshot.svg: the real UI, daemon and tools in mid-run, with a scripted model.

Run it as `python docs/make_screenshot.py`.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

import trio

from greenroom.actors.client.client import connect
from greenroom.actors.daemon import open_daemon
from greenroom.actors.providers.scripted import ScriptedModel, Stop, Think, Use
from greenroom.bin.commands import demo
from greenroom.protocol import operations as ops
from greenroom.protocol import params as p
from greenroom.protocol.home import Home
from greenroom.protocol.values import Rule, Tokens

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS.parent / "tests"))

from support.tui import open_ui  # noqa: E402 (it needs the path above)

FILES = {
    "stats.py": demo.FILES["stats.py"],
    "check.py": """\
from stats import median

if (got := median([4, 1, 3, 2])) != 2.5:
    raise SystemExit(f"median([4, 1, 3, 2]) is {got}, not 2.5")
print("All checks pass.")
""",
}
PLAN = [
    {"content": "Fix the median of an even count", "status": "completed"},
    {"content": "Run the checks again", "status": "in_progress"},
]


def script():
    return ScriptedModel(
        Use("bash", {"command": "python3 -B check.py"}),
        Use("read", {"path": "stats.py"}),
        [
            Think("With four numbers, index 2 is only the upper of the two middle values."),
            "For an even count, `median` must return the **mean** of the two middle values.",
            Use("edit", demo.FIX),
            Use("todowrite", {"todos": PLAN}),
            Stop("tool-calls", Tokens(input=5800, output=200)),
        ],
        ["Now I'll run the checks again", trio.Event()],
    )


async def screenshot(home, project):
    async with open_daemon(home, port=0, models=script()), connect(home, start=False) as client:
        session = await client.create(project, title="Fix the median")
        await client.call(ops.PERMISSION_SET, p.SetRules(session.id, (Rule("bash", "*", "allow"),)))
        async with open_ui(home, project, session.id, size=(100, 37)) as ui:
            await ui.sees("scripted/model")
            ui.send("check.py fails. Please fix it.")
            await ui.sees("checks again", "1 of 2 done")
            ui.send("An empty list should raise ValueError.")
            ui.send("Then note the fix in the changelog.", "tab")
            await ui.sees("at the next step", "when the run is done", "Enter steers")
            return await ui.inside(ui.app.export_screenshot)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        user = Path(scratch).resolve()
        os.environ["HOME"] = str(user)  # So that the project shows as ~/stats.
        (user / "stats").mkdir()
        for name, text in FILES.items():
            (user / "stats" / name).write_text(text)
        svg = trio.run(screenshot, Home.at(user / ".greenroom"), user / "stats")
    # An image in a page may not fetch a font, so it uses the reader's own.
    svg = re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code, monospace", "Menlo, DejaVu Sans Mono, Consolas, monospace")
    (DOCS / "screenshot.svg").write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    main()
