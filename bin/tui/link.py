"""The trio client, for use from Textual's asyncio loop.

The client has a thread of its own. Each thing asked of it is a child of that thread's nursery, and
is cancelled when the asyncio task that waits for it is.
"""

import asyncio
import contextlib
import contextvars
import math
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from typing import TypeVar

import trio

from ...actors.client.client import Client, connect
from ...protocol.events import Event
from ...protocol.home import Home
from ...protocol.operations import Operation

P = TypeVar("P")
R = TypeVar("R")

EVENTS_IN_FLIGHT_MAX = 200
"""Past this the follower waits for the UI, and the backlog stays within the client's own bound."""


class Link:
    def __init__(self, client: Client, nursery: trio.Nursery) -> None:
        self._client, self._nursery = client, nursery
        self._token = trio.lowlevel.current_trio_token()

    @property
    def connected(self) -> bool:
        return self._client.connected

    async def call(self, operation: Operation[P, R], params: P) -> R:
        return await self._in_trio(lambda: self._client.call(operation, params))

    async def follow(self, session_id: str, after: int, deliver: Callable[[Event], None]) -> None:
        """Deliver a session's events on the caller's loop, until the session is deleted."""
        loop, context, following = asyncio.get_running_loop(), contextvars.copy_context(), True

        def hand_over(event: Event, room: trio.Semaphore) -> None:
            if following:
                self._soon(room.release)
                deliver(event)

        async def pump() -> None:
            room = trio.Semaphore(EVENTS_IN_FLIGHT_MAX)
            async with self._client.follow(session_id, after, live=True) as events:
                async for event in events:
                    await room.acquire()
                    loop.call_soon_threadsafe(hand_over, event, room, context=context)

        try:
            await self._in_trio(pump)
        finally:
            following = False

    def close(self) -> None:
        self._soon(self._nursery.cancel_scope.cancel)

    async def _in_trio(self, work: Callable[[], Awaitable[R]]) -> R:
        outcome, scope = Future[R](), trio.CancelScope()

        async def run() -> None:
            # The waiter may have been cancelled by the time that there is an outcome.
            with scope, contextlib.suppress(InvalidStateError):
                try:
                    outcome.set_result(await work())
                except Exception as error:  # It is raised again where the outcome is awaited.
                    outcome.set_exception(error)

        self._token.run_sync_soon(self._nursery.start_soon, run)
        try:
            return await asyncio.wrap_future(outcome)
        finally:
            self._soon(scope.cancel)

    def _soon(self, action: Callable[[], None]) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(action)


@contextlib.contextmanager
def open_link(home: Home, *, start: bool = True) -> Generator[Link]:
    """Block until connected, or raise why not. The thread ends with the `with` block."""
    opened = Future[Link]()

    async def serve() -> None:
        async with (
            connect(home, start=start, patience_s=math.inf) as client,
            trio.open_nursery() as nursery,
        ):
            opened.set_result(Link(client, nursery))
            await trio.sleep_forever()

    def report_failure(served: Future[None]) -> None:
        if not opened.done():
            opened.set_exception(served.exception())

    with ThreadPoolExecutor(1, "client") as thread:
        served = thread.submit(trio.run, serve)
        served.add_done_callback(report_failure)
        try:
            yield opened.result()
        finally:
            # After Ctrl+C during the wait, the link may have yet to open.
            opened.add_done_callback(lambda _: opened.exception() or opened.result().close())
    served.result()
