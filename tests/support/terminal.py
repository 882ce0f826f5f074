"""Runs `greenroom` as a process on a pseudo-terminal."""

import fcntl
import os
import struct
import subprocess
import sys
import termios
import time
from contextlib import asynccontextmanager

import trio

ROWS, COLUMNS = 40, 120


@asynccontextmanager
async def open_terminal(home, *arguments, **env):
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
    env |= {"GREENROOM_HOME": str(home.data), "TERM": "xterm-256color", "COLORTERM": "truecolor"}
    process = await trio.lowlevel.open_process(
        [sys.executable, "-m", "greenroom.bin.main", *arguments],
        stdin=theirs,
        stdout=theirs,
        stderr=subprocess.STDOUT,
        env={**os.environ, **env, "LINES": str(ROWS), "COLUMNS": str(COLUMNS)},
    )
    os.close(theirs)
    async with trio.lowlevel.FdStream(ours) as terminal:
        try:
            yield terminal
        finally:
            process.kill()
            await process.wait()


async def shown(terminal, text):
    """Return the time at which the UI wrote this text."""
    wanted, output = text.encode(), b""
    while wanted not in output:
        output = output[-len(wanted) :] + await terminal.receive_some()
    return time.perf_counter()
