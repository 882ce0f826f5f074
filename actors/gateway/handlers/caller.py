"""What a handler is, and what it is given."""

import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import attrs

from ....protocol import codec
from ....protocol.operations import Operation
from ....protocol.state import SessionState
from ....protocol.values import LocationRef
from ....store import queries
from ....store.database import Work
from ....tools.place import Place
from ...location.setup import Setup

if TYPE_CHECKING:
    from ...kernel import Kernel

P = TypeVar("P")
R = TypeVar("R")


@attrs.frozen
class Caller:
    """`step_aside` lets the caller's next request to the same session go ahead."""

    kernel: "Kernel"
    step_aside: Callable[[], None] = lambda: None

    def state(self, session_id: str) -> SessionState:
        return self.kernel.store.peek(lambda db: queries.state(db, session_id))

    async def read(self, query: Work[R]) -> R:
        """Make a result that may be long, and encode it too, off the event loop."""
        return cast(
            R, codec.Encoded(await self.kernel.store.read(lambda db: codec.dumps(query(db))))
        )

    def place(self, location: LocationRef | None) -> Place:
        return Place.find(location.directory if location else os.getcwd(), self.kernel.home)

    async def setup(self, location: LocationRef | None) -> Setup:
        return await self.kernel.locations.setup(
            str(self.place(location).directory), for_step=False
        )


@attrs.frozen
class Handler:
    operation: Operation[Any, Any]
    run: Callable[[Caller, Any], Awaitable[Any]]


def handles(operation: Operation[P, R]) -> Callable[[Callable[[Caller, P], Awaitable[R]]], Handler]:
    """Declare a handler. The type checker holds it to the operation's parameters and result."""
    return lambda run: Handler(operation, run)
