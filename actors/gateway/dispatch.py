"""From an operation to the function that performs it, for every transport."""

import logging
from collections.abc import Mapping
from typing import Any, TypeVar

from ...protocol.errors import GreenroomError, UnknownError
from ...protocol.operations import Operation
from .handlers import asks, daemon, history, locations, prompts, sessions, work
from .handlers.caller import Caller, Handler

P = TypeVar("P")
R = TypeVar("R")
logger = logging.getLogger(__name__)

HANDLERS: Mapping[Operation[Any, Any], Handler] = {
    value.operation: value
    for module in (asks, daemon, history, locations, prompts, sessions, work)
    for value in vars(module).values()
    if isinstance(value, Handler)
}


async def perform(caller: Caller, operation: Operation[P, R], params: P) -> R:
    """Return an operation's result. Every failure comes as a GreenroomError."""
    try:
        return await HANDLERS[operation].run(caller, params)
    except GreenroomError:
        raise
    except Exception as error:  # A bug in one request must cost only that request.
        logger.exception("%s crashed", operation.name)
        complaint = f"{operation.name} failed with {error!r}. `greenroom logs` has the traceback."
        raise UnknownError(complaint) from None
