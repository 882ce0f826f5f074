"""Times what every step pays to learn that config and context have not changed."""

import tempfile
import time
from pathlib import Path

import trio

from greenroom.actors.location import context
from greenroom.actors.location.actor import Locations
from greenroom.actors.runtime import Runtime
from greenroom.protocol.home import Home
from greenroom.tools.permissions.policy import Policy

STEPS = 1000
DEFINITION = "---\ndescription: Does one thing well\n---\nDo it."


def make_project(folder, skills, agents, instruction_lines):
    files = {"greenroom.json": "{}", "AGENTS.md": "Écris bien.\n" * instruction_lines}
    files |= {f".greenroom/skills/s{n}/SKILL.md": DEFINITION for n in range(skills)}
    files |= {f".greenroom/agents/a{n}.md": DEFINITION for n in range(agents)}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


async def checks_ms(project, home):
    times, snapshot = [], None
    async with trio.open_nursery() as nursery:
        locations = Locations(nursery, home, Runtime(), None, lambda _: (), print)
        for _ in range(STEPS):
            started = time.perf_counter()
            setup = await locations.setup(str(project))
            agent, visited = setup.agent(None), frozenset({project / "src/app"})
            scope = context.Scope(setup, agent, Policy(setup.place, agent.rules), visited, 0)
            readings = context.read_context(scope)
            snapshot = snapshot or context.baseline(readings, {}).snapshot
            assert context.update(readings, snapshot) is None
            times.append(time.perf_counter() - started)
        nursery.cancel_scope.cancel()
    return [seconds * 1000 for seconds in times[1:]]  # The first one loaded everything.


async def measure(skills, agents, instruction_lines):
    with tempfile.TemporaryDirectory(prefix="greenroom-bench-") as folder:
        root = Path(folder).resolve()  # noqa: ASYNC240
        make_project(root / "project", skills, agents, instruction_lines)
        return await checks_ms(root / "project", Home.at(root / "home"))
