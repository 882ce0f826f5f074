"""Overwrites a file in place, for the few that no copy can stand in for.

That takes several system calls. This file makes them as a program of its own, which finishes even
if the daemon is killed.
"""

import os
import signal
import sys


def overwrite(path: str, content: bytes) -> None:
    """Raises OSError. If the cause is a lack of room, the file is as it was."""
    import subprocess  # Here, since it would double the time that the program takes to start.

    program = [sys.executable, "-IS", __file__, path, str(len(content))]
    status = subprocess.run(program, input=content, start_new_session=True, check=False).returncode
    if status:
        raise OSError(status, os.strerror(status) if status > 0 else "The writer was killed")


def _write(descriptor: int, content: bytes) -> None:
    size = os.fstat(descriptor).st_size
    try:  # The part that needs room goes first, so that a full disk costs no old byte.
        _write_at(descriptor, content[size:], size)
    except OSError:
        os.ftruncate(descriptor, size)
        raise
    _write_at(descriptor, content[:size], 0)
    os.ftruncate(descriptor, len(content))
    os.fsync(descriptor)


def _write_at(descriptor: int, content: bytes, offset: int) -> None:
    written = 0
    while written < len(content):
        written += os.pwrite(descriptor, content[written:], offset + written)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A service manager sends it to all of us.
    received = sys.stdin.buffer.read()
    if len(received) == int(sys.argv[2]):  # Else the daemon died while it was sending.
        try:
            _write(os.open(sys.argv[1], os.O_WRONLY | os.O_NOFOLLOW), received)
        except OSError as error:
            sys.exit(error.errno)
