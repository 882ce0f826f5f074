"""Starts actors on demand, contains their crashes, and retires them when idle."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Generic, TypeVar, cast

import attrs
import trio

from ...protocol.errors import GreenroomError, ServiceUnavailableError
from .mailbox import Mailbox

M = TypeVar("M")
log = logging.getLogger(__name__)

CRASH_WINDOW_S = 60
CRASHES_MAX = 5  # More than a session needs to give up a run that keeps crashing it.
BACKOFF_S = 0.05
BACKOFF_MAX_S = 5
PARKED_S = 600  # The cause may pass, so parking is not for ever.
MAILBOX_CAPACITY = 4096  # Above what one connection may have in flight.


def restart_delay_s(crashes_s: Sequence[float], expected: bool) -> float | None:
    """Return the wait before restarting an actor with these recent crashes, or None to park it.

    An expected fault, such as a full disk, is not the actor's, so it never leads to parking.
    """
    if len(crashes_s) >= CRASHES_MAX and not expected:
        return None
    return min(BACKOFF_S * 2 ** (len(crashes_s) - 1), BACKOFF_MAX_S)


@attrs.frozen
class Crash:
    kind: str
    key: str
    error: Exception
    parked: bool


@attrs.define
class Child(Generic[M]):
    mailbox: Mailbox[M]
    restarts: int = 0
    gone: trio.Event = attrs.Factory(trio.Event)


class Supervisor(Generic[M]):
    """One actor for each key. `actor` retires by returning, which it does with no mail waiting.

    An actor that raises is started afresh with an empty mailbox, and its callers get an error.
    """

    def __init__(
        self,
        kind: str,
        nursery: trio.Nursery,
        actor: Callable[[str, Mailbox[M]], Awaitable[None]],
        on_crash: Callable[[Crash], None],
    ) -> None:
        self._kind, self._nursery, self._actor, self._on_crash = kind, nursery, actor, on_crash
        self._children: dict[str, Child[M]] = {}

    def __iter__(self) -> Iterator[Child[M]]:
        return iter(self._children.values())

    def post(self, key: str, message: M) -> None:
        self.start(key).post(message)

    def start(self, key: str) -> Mailbox[M]:
        if self._nursery.cancel_scope.cancel_called:
            raise ServiceUnavailableError(f"Every {self._kind} is stopping. Try again soon.")
        if key not in self._children:
            child = self._children[key] = Child(self._new_mailbox(key))
            self._nursery.start_soon(self._supervise, key, child, name=child.mailbox.name)
        return self._children[key].mailbox

    async def stop(self) -> None:
        """Cancel every actor, start no more, and return once all have ended."""
        self._nursery.cancel_scope.cancel()
        for child in list(self):
            await child.gone.wait()

    def _new_mailbox(self, key: str) -> Mailbox[M]:
        return Mailbox(f"{self._kind} {key}", MAILBOX_CAPACITY)

    async def _supervise(self, key: str, child: Child[M]) -> None:
        crashes_s: list[float] = []
        try:
            while error := await self._run_once(key, child.mailbox):
                now_s = trio.current_time()
                crashes_s = [*(at for at in crashes_s if now_s - at < CRASH_WINDOW_S), now_s]
                delay_s = restart_delay_s(crashes_s, isinstance(error, GreenroomError))
                self._on_crash(Crash(self._kind, key, error, parked=delay_s is None))
                if delay_s is None:
                    await self._park(child, error)
                    crashes_s = []
                child.mailbox, child.restarts = self._new_mailbox(key), child.restarts + 1
                await trio.sleep(delay_s or 0)
        finally:
            del self._children[key]
            child.mailbox.close(ServiceUnavailableError(f"{child.mailbox.name} has stopped."))
            child.gone.set()

    async def _run_once(self, key: str, mailbox: Mailbox[M]) -> Exception | None:
        """Run the actor until it retires, or return what it died of."""
        fault = None
        try:
            await self._actor(key, mailbox)
            while len(mailbox):  # Mail came while it was shutting down.
                await self._actor(key, mailbox)
        except* Exception as errors:  # Whatever it is, it must cost only this actor.
            log.exception("%s crashed", mailbox.name)
            fault = first_leaf(errors)
            crashed = ServiceUnavailableError(f"{mailbox.name} crashed ({fault!r}). Try again.")
            mailbox.close(fault if isinstance(fault, GreenroomError) else crashed)
        return fault

    async def _park(self, child: Child[M], error: Exception) -> None:
        """Refuse mail for a while, since starting again would only repeat the crash."""
        name = child.mailbox.name
        child.mailbox = Mailbox(f"{name}, which is parked after crashing with {error!r},", 0)
        child.mailbox.close(error)
        await trio.sleep(PARKED_S)


def first_leaf(error: Exception) -> Exception:
    """Look through the groups that nurseries wrap an exception in."""
    while isinstance(error, ExceptionGroup):
        error = cast(ExceptionGroup[Exception], error).exceptions[0]
    return error
