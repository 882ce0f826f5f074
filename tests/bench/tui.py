"""Times the terminal UI as a user meets it: a process on a pseudo-terminal, and a real daemon."""

import statistics
import tempfile
import time
from pathlib import Path

import trio

from greenroom.actors.client.client import connect
from greenroom.actors.daemon import open_daemon
from greenroom.actors.providers.scripted import ScriptedModel
from greenroom.protocol.home import Home
from greenroom.protocol.model import Limit
from support.terminal import open_terminal, shown

MESSAGES = 5000
DELTAS_PER_S = 1000
KEYS = 200
TIMEOUT_S = 300
STARTS_DRAWING = "\x1b[?1049h"  # The switch to the alternate screen.
ANSWER = (
    "The `median` of an even count is the **mean** of the two middle values, so the function has "
    "to look at both of them.\n\n```python\ndef median(numbers):\n    ordered = sorted(numbers)\n"
    "    return ordered[len(ordered) // 2]\n```\n\n- one thing to check\n- and another\n\n"
)


def measure():
    """Return the figures by name. Times are in milliseconds.

    `open_ms` runs from the UI's first drawing to the last of 5,000 messages on the screen.
    `key_ms` is the median from a key to its letter on the screen, while Markdown streams into that
    session. `deltas_per_s` is the rate that the stream really had.
    """
    with tempfile.TemporaryDirectory(prefix="greenroom-bench-") as scratch:
        folder = Path(scratch).resolve()
        (folder / "project").mkdir()
        return trio.run(_measure, Home.at(folder / "home"), folder / "project")


class _PacedModel(ScriptedModel):
    """Its `endless` reply keeps to the clock, however long each delta takes to handle."""

    deltas = 0

    def endless(self, _):
        words, start = ANSWER.split(" "), trio.current_time()
        while True:
            self.deltas += 1
            yield words[self.deltas % len(words)] + " "
            yield max(start + self.deltas / DELTAS_PER_S - trio.current_time(), 0.0)


async def _measure(home, project):
    model = _PacedModel(fallback=ANSWER, limit=Limit(10**9, 8000))  # Nothing is compacted.
    with trio.fail_after(TIMEOUT_S):
        async with open_daemon(home, port=0, models=model), connect(home, start=False) as client:
            session = await client.create(project)
            for number in range(MESSAGES // 2):
                model.script = ["Finis"] if number == MESSAGES // 2 - 1 else []
                await session.steer(f"Question {number}")
                await session.wait()
                model.requests.clear()

            async with open_terminal(home, "attach", session.id) as terminal:
                began = await shown(terminal, STARTS_DRAWING)
                open_s = await shown(terminal, "Finis") - began
                model.script = [model.endless]
                await session.steer("Stream")
                started = time.perf_counter()
                waits_s = [await _echo_s(terminal, chr(0x4E00 + key)) for key in range(KEYS)]
                rate = model.deltas / (time.perf_counter() - started)
    return {
        "open_ms": open_s * 1000,
        "key_ms": statistics.median(waits_s) * 1000,
        "key_p95_ms": statistics.quantiles(waits_s, n=20)[-1] * 1000,
        "deltas_per_s": rate,
    }


async def _echo_s(terminal, letter):
    with trio.move_on_after(0.04):  # A fast typist's pause, in which the terminal reads on.
        while True:
            await terminal.receive_some()
    pressed = time.perf_counter()
    await terminal.send_all(letter.encode())
    return await shown(terminal, letter) - pressed


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{name:14}{value:8.1f}")
