"""Watching the processes that commands start."""

import psutil
import trio


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def eventually(condition):
    """Return what `condition` does, once that is true. Another process sends us no event."""
    with trio.fail_after(20):
        while not (value := condition()):  # noqa: ASYNC110
            await trio.sleep(0.005)
    return value


async def written_pid(path):
    """Wait for a command to do `echo $! > path`."""
    return int(await eventually(lambda: path.exists() and path.read_text()))
