"""One client: a reader, a writer, and a child task for each request and subscription."""

import contextlib
from typing import TYPE_CHECKING, NoReturn, assert_never

import trio

from ...protocol import operations as ops
from ...protocol import rpc
from ...protocol.errors import (
    ConflictError,
    GreenroomError,
    InvalidRequestError,
    ServiceUnavailableError,
)
from ..feed import Allowance
from .dispatch import perform
from .handlers.caller import Caller
from .loans import Loans
from .outbox import Outbox
from .subscriptions import subscribe

if TYPE_CHECKING:
    from ..kernel import Kernel

IN_FLIGHT_MAX = 4000  # Fewer than a mailbox holds.
SUBSCRIPTIONS_MAX = 1000
INTERRUPT_PATIENCE_S = 0.05


async def serve_connection(kernel: "Kernel", peer: rpc.Peer) -> None:
    """Serve until the peer raises. What has reached a session by then goes on without it."""
    outbox = Outbox(kernel.limits.backlog_bytes)
    with Loans(kernel, outbox) as loans:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(outbox.write, peer.send_message, name="writer")
            await _Connection(kernel, nursery, outbox, loans).read(peer)


class _Connection:
    def __init__(
        self, kernel: "Kernel", nursery: trio.Nursery, outbox: Outbox, loans: Loans
    ) -> None:
        self._kernel, self._nursery, self._outbox, self._loans = kernel, nursery, outbox, loans
        self._last_in_line: dict[str, trio.Event] = {}
        self._subscriptions: dict[rpc.Id, trio.CancelScope] = {}
        self._allowance = Allowance(kernel.limits.backlog_bytes)
        self._in_flight = self._in_flight_bytes = 0

    async def read(self, peer: rpc.Peer) -> NoReturn:
        while True:
            frame = await peer.get_message()
            match message := rpc.read_frame(frame, self._kernel.limits.json_depth):
                case rpc.Call():
                    self._start(message, len(frame))
                case rpc.Response():
                    self._loans.settle(message)
                case rpc.Refusal(id, error):
                    self._outbox.post(rpc.error_frame(id, error))
                case _:
                    assert_never(message)

    def _start(self, call: rpc.Call, size: int) -> None:
        if call.operation is ops.UNSUBSCRIBE:
            if scope := self._subscriptions.get(call.params.subscription):
                scope.cancel()
            return self._answer(call, None)
        too_large = self._in_flight_bytes > self._kernel.limits.backlog_bytes
        if too_large or self._in_flight >= IN_FLIGHT_MAX:
            complaint = "Too many requests await an answer. Send this again once some have one."
            return self._answer(call, ServiceUnavailableError(complaint))
        if call.operation.streams and call.id is not None:
            if call.id in self._subscriptions:
                return self._answer(call, ConflictError("A subscription has this id. Use another."))
            if len(self._subscriptions) >= SUBSCRIPTIONS_MAX:
                complaint = f"A connection can have {SUBSCRIPTIONS_MAX} subscriptions. Cancel some."
                return self._answer(call, InvalidRequestError(complaint))
            self._subscriptions[call.id] = trio.CancelScope()
        # Tasks start in any order, so each waits for the one before it in its session's line.
        line, done = _line_of(call), trio.Event()
        ahead = self._last_in_line.get(line)
        if line:
            self._last_in_line[line] = done
        self._in_flight, self._in_flight_bytes = self._in_flight + 1, self._in_flight_bytes + size
        return self._nursery.start_soon(
            self._serve, call, size, ahead, done, name=call.operation.name
        )

    async def _serve(
        self, call: rpc.Call, size: int, ahead: trio.Event | None, done: trio.Event
    ) -> None:
        caller = Caller(self._kernel, step_aside=done.set)
        try:
            if ahead is not None and not ahead.is_set():
                await self._wait_in_line(call, caller, ahead)
            if call.operation.streams:
                await self._stream(call, caller)
            elif call.operation is ops.TOOL_REGISTER:
                self._answer(call, await self._loans.register(call.params))
            elif call.operation is ops.MCP_REGISTER:
                self._answer(call, self._loans.register_servers(call.params, self._nursery))
            else:
                self._answer(call, await perform(caller, call.operation, call.params))
        except GreenroomError as refusal:
            self._answer(call, refusal)
        finally:
            done.set()
            if self._last_in_line.get(_line_of(call)) is done:
                del self._last_in_line[_line_of(call)]
            self._in_flight -= 1
            self._in_flight_bytes -= size

    async def _wait_in_line(self, call: rpc.Call, caller: Caller, ahead: trio.Event) -> None:
        if call.operation is ops.INTERRUPT:
            with trio.move_on_after(INTERRUPT_PATIENCE_S):
                return await ahead.wait()
            # A slow request must not keep a run going. The interrupt is made again in its turn.
            with contextlib.suppress(GreenroomError):
                await perform(caller, call.operation, call.params)
        return await ahead.wait()

    async def _stream(self, call: rpc.Call, caller: Caller) -> None:
        if call.id is None:
            return
        try:
            async with subscribe(self._kernel, call.params, self._allowance) as next_events:
                self._answer(call, None)
                caller.step_aside()
                with self._subscriptions[call.id]:
                    try:
                        while True:
                            for frame in rpc.events_frames(call.id, await next_events()):
                                await self._outbox.room()
                                self._outbox.post(frame)
                    except GreenroomError as cause:
                        self._outbox.post(rpc.ended_frame(call.id, cause))
        finally:
            del self._subscriptions[call.id]

    def _answer(self, call: rpc.Call, answer: object) -> None:
        if call.id is None:
            return
        if isinstance(answer, GreenroomError):
            self._outbox.post(rpc.error_frame(call.id, answer))
        else:
            self._outbox.post(rpc.result_frame(call.id, answer))


def _line_of(call: rpc.Call) -> str:
    """Return the id of the session that a request is for, if any."""
    key = "id" if call.operation is ops.CREATE else "session_id"
    return getattr(call.params, key, None) or ""
