"""`python probe.py FILE serve …` is the daemon, with a task that notes in FILE how late it wakes.

The file holds two numbers that the benchmark reads and resets: the longest stall of the event
loop, and the longest if only the time that the process had a core is counted.
"""

import mmap
import sys
import time

import trio

TICK_S = 0.004
FILE_BYTES = 16


def open_stalls(path):
    with open(path, "r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), FILE_BYTES)).cast("d")


async def _tick(stalls):
    while True:
        wall, cpu = time.perf_counter(), time.process_time()
        await trio.sleep(TICK_S)
        late = time.perf_counter() - wall - TICK_S
        stalls[0] = max(stalls[0], late)
        stalls[1] = max(stalls[1], min(late, time.process_time() - cpu))


async def _with_ticks(stalls, serve, *arguments):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_tick, stalls)
        await serve(*arguments)
        nursery.cancel_scope.cancel()


if __name__ == "__main__":
    from functools import partial

    from greenroom.bin.main import main

    trio.run = partial(trio.run, _with_ticks, open_stalls(sys.argv.pop(1)))
    main()
