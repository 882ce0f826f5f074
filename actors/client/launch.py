"""Finding the daemon of a home folder, and starting one.

A daemon holds the home folder's lock for as long as it lives, and removes `server.json` when it
stops in order. So the two tell running, stopped and crashed apart, whatever reuses a pid or a port.
"""

import fcntl
import os
import subprocess
import sys
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

import trio

from ...protocol import codec
from ...protocol.home import Home, ServerInfo
from .errors import DaemonUnreachableError

START_TIMEOUT_S = 30  # Far more than it takes, so that a busy machine is no failure.
POLL_S = 0.01


def find_daemon(home: Home) -> ServerInfo | None:
    """Return the running daemon's address, if there is one."""
    try:
        info = codec.parse(codec.loads(home.server_file.read_bytes()), ServerInfo)
    except (FileNotFoundError, NotADirectoryError, codec.DecodeError):
        return None
    return info if is_held(home) else None


def is_held(home: Home) -> bool:
    with _try_lock(home.lock_file, fcntl.LOCK_SH) as free:
        return not free


def has_crashed(home: Home) -> bool:
    """Say whether the last daemon died, as opposed to running still or having been stopped."""
    # The second look is for a daemon that stopped in order between the first and the lock.
    return home.server_file.exists() and not is_held(home) and home.server_file.exists()


async def start_daemon(home: Home) -> ServerInfo:
    """Return once a daemon listens. Of several callers at once, only one starts it."""
    for folder in (home.data, home.logs):
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise DaemonUnreachableError(
                f"Cannot make the folder {folder} ({error.strerror}). "
                "Set GREENROOM_HOME to one that you can write to."
            ) from None
    with trio.move_on_after(START_TIMEOUT_S):
        while not (info := find_daemon(home)):
            with _try_lock(home.data / "start.lock", fcntl.LOCK_EX) as our_turn:
                if our_turn and _clear_if_free(home):
                    await _spawn(home)
                    continue
            await trio.sleep(POLL_S)
        return info
    raise DaemonUnreachableError(
        f"The daemon was not ready after {START_TIMEOUT_S} s. Its log is {home.log_file}."
    )


def _clear_if_free(home: Home) -> bool:
    with _try_lock(home.lock_file, fcntl.LOCK_SH) as free:
        if free:
            home.server_file.unlink(missing_ok=True)
        return free


async def _spawn(home: Home) -> None:
    output_file = home.logs / "start.log"
    daemon = _detach(home, output_file)
    while not find_daemon(home):
        if daemon.poll() is not None:
            if is_held(home):
                return  # Someone ran `greenroom serve` just now, and theirs won.
            lines = output_file.read_text(errors="replace").strip().splitlines()
            cause = lines[-1] if lines else f"it exited with status {daemon.returncode}"
            raise DaemonUnreachableError(
                f"The daemon could not start: {cause.removeprefix('greenroom: ')}"
            )
        await trio.sleep(POLL_S)


def _detach(home: Home, output_file: Path) -> "subprocess.Popen[bytes]":
    env = dict(os.environ)
    if home == Home.at(home.data):
        env["GREENROOM_HOME"] = str(home.data.absolute())
    output_file.touch(mode=0o600)
    with output_file.open("wb") as output:
        # -P and the neutral folder keep a project's own `json.py` from being imported.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "greenroom.bin.main", "serve"],
            cwd="/",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


@contextmanager
def _try_lock(path: Path, kind: int) -> Generator[bool]:
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            taken = False
        else:
            taken = True
        yield taken
    finally:
        os.close(descriptor)
