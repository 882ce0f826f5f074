"""A local server's process, as a transport for the SDK.

The SDK's own transport leaves a server's children running if the server exits by itself, misses
its death while one of them holds the pipe, and buffers a line of any length.
"""

import contextlib
import os
import subprocess
import time
from collections.abc import AsyncGenerator
from pathlib import Path

import anyio
import trio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from ....protocol import codec
from ....protocol.mcp import LocalMcpServer
from ....tools.shell.groups import STARTED_VARIABLE, GroupLedger, end_groups
from .secrets import Secrets

MESSAGE_BYTES_MAX = 32 << 20
LOG_BYTES_MAX = 1 << 20

_DEPTH_MAX = 200
_TAIL_LENGTH = 1_500
_LOG_LINE_BYTES_MAX = 1 << 16
_GRACE_S = 0.5
_LAST_OUTPUT_S = 0.2

Incoming = SessionMessage | Exception
Streams = tuple[MemoryObjectReceiveStream[Incoming], MemoryObjectSendStream[SessionMessage]]


class StderrLog:
    """What a server says outside the protocol: in a bounded file, and its end in memory."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        self._path, self._secrets = path, secrets
        self._tail = ""

    def last_words(self) -> str:
        return f"\nIts log, {self._path}, ends:\n{self._tail.strip()}" if self._tail.strip() else ""

    def forget_last_words(self) -> None:
        self._tail = ""

    async def write(self, lines: bytes) -> None:
        """Take whole lines, so that no secret escapes by being split."""
        text = self._secrets.hide(lines.decode(errors="replace"))
        self._tail = (self._tail + text)[-_TAIL_LENGTH:]
        with contextlib.suppress(OSError):  # A full disk is no reason to lose the server.
            await trio.to_thread.run_sync(self._append, text.encode())

    def _append(self, data: bytes) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            if (size := file.seek(0, os.SEEK_END)) + len(data) > LOG_BYTES_MAX:
                file.seek(max(size - LOG_BYTES_MAX // 2, 0))
                data = (file.read() + data)[-LOG_BYTES_MAX // 2 :]
                file.truncate(file.seek(0))
            file.write(data)


@contextlib.asynccontextmanager
async def open_stdio(
    server: LocalMcpServer, directory: Path, log: StderrLog, ledger: GroupLedger
) -> AsyncGenerator[Streams]:
    """Run the server. Its exit cancels the body and raises ConnectionError.

    However this ends, nothing is left of the server's process group. If the daemon is killed,
    the next one finds the group in `ledger`.
    """
    deliver, incoming = anyio.create_memory_object_stream[Incoming]()
    send, outgoing = anyio.create_memory_object_stream[SessionMessage]()
    started = time.time()
    process = await _spawn(server, directory, started)
    stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
    assert stdin and stdout and stderr  # noqa: PT018
    logged = trio.Event()

    async def keep_log() -> None:
        await _copy_lines(stderr, log)
        logged.set()

    async def watch() -> None:
        status = await process.wait()
        with trio.move_on_after(_LAST_OUTPUT_S):  # One of its children may hold the pipe open.
            await logged.wait()
        ending = f"exited with status {status}" if status >= 0 else f"died of signal {-status}"
        raise ConnectionError(f"Its process {ending}.")

    try:
        with deliver, incoming, send, outgoing:
            await ledger.remember(process.pid, started)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_read_messages, stdout, deliver, log)
                nursery.start_soon(_write_messages, outgoing, stdin)
                nursery.start_soon(keep_log)
                nursery.start_soon(watch)
                yield incoming, send
                nursery.cancel_scope.cancel()
    finally:
        with trio.CancelScope(shield=True):  # Else a process would leak. Each wait is bounded.
            await stdin.aclose()
            await _end(process)
            ledger.forget(process.pid)
            await stdout.aclose()
            await stderr.aclose()


async def _spawn(server: LocalMcpServer, directory: Path, started: float) -> trio.Process:
    try:
        return await trio.lowlevel.open_process(
            server.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=directory / os.path.expanduser(server.cwd or "."),  # noqa: ASYNC240
            env=get_default_environment() | server.environment | {STARTED_VARIABLE: repr(started)},
            start_new_session=True,
        )
    except OSError as error:
        raise ConnectionError(
            f"It could not be started: {error.filename}: {error.strerror}. "
            "Check its command and cwd."
        ) from None


async def _end(process: trio.Process) -> None:
    """Let the server, whose input is closed, leave by itself; then end whatever remains."""
    with trio.move_on_after(_GRACE_S):
        await process.wait()
    await trio.to_thread.run_sync(end_groups, [process.pid])
    with trio.move_on_after(_GRACE_S):
        await process.wait()  # Reap it.


async def _read_messages(
    stdout: trio.abc.ReceiveStream, deliver: MemoryObjectSendStream[Incoming], log: StderrLog
) -> None:
    pending = bytearray()
    async for data in stdout:
        pending += data
        if len(pending) > MESSAGE_BYTES_MAX:
            raise ConnectionError(f"It sent a message of over {MESSAGE_BYTES_MAX >> 20} MiB.")
        if b"\n" not in data:
            continue
        *lines, pending = pending.split(b"\n")
        for line in lines:
            try:
                # The SDK's parser refuses half a surrogate pair, and the call would get no answer.
                fields = codec.loads(line.decode("utf-8-sig", "replace"), _DEPTH_MAX)
                message = jsonrpc_message_adapter.validate_python(fields, by_name=False)
            except ValueError:  # Many servers print a banner or their log here.
                await log.write(bytes(line) + b"\n")
            else:
                with contextlib.suppress(anyio.BrokenResourceError):  # The client is closing.
                    await deliver.send(SessionMessage(message))
    await trio.sleep(_GRACE_S)  # Most likely it is exiting, and its status will say more.
    raise ConnectionError("It closed its standard output.")


async def _write_messages(
    outgoing: MemoryObjectReceiveStream[SessionMessage], stdin: trio.abc.SendStream
) -> None:
    async for envelope in outgoing:
        line = envelope.message.model_dump_json(by_alias=True, exclude_unset=True)
        try:
            await stdin.send_all(f"{line}\n".encode())
        except trio.BrokenResourceError:
            await trio.sleep(_GRACE_S)  # As above.
            raise ConnectionError("It closed its standard input.") from None


async def _copy_lines(stderr: trio.abc.ReceiveStream, log: StderrLog) -> None:
    pending = b""
    async for data in stderr:
        pending += data
        end = len(pending) if len(pending) > _LOG_LINE_BYTES_MAX else pending.rfind(b"\n") + 1
        if end:
            await log.write(pending[:end])
            pending = pending[end:]
    if pending:
        await log.write(pending)
