"""JSON-RPC 2.0 frames, as the daemon reads and writes them."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import attrs

from . import codec
from .codec import JsonObject
from .errors import (
    GreenroomError,
    InvalidRequestError,
    MalformedRequestError,
    MethodNotFoundError,
    ParseError,
)
from .operations import OPERATIONS, Operation

Id = int | str
BATCH_BYTES = 1 << 18  # Many WebSocket libraries refuse a frame over 1 MiB by default.


class Peer(Protocol):
    """The other end of a connection, on whatever carries its frames."""

    async def get_message(self) -> str | bytes: ...

    async def send_message(self, message: str, /) -> None: ...


@attrs.frozen
class Call:
    """A request or, with no `id`, a notification, which gets no answer."""

    id: Id | None
    operation: Operation[Any, Any]
    params: Any


@attrs.frozen
class Response:
    """A client's answer to a request of the daemon's."""

    id: Id
    result: object
    error: object


@attrs.frozen
class Refusal:
    id: Id | None
    error: GreenroomError


def read_frame(frame: str | bytes, depth_max: int) -> Call | Response | Refusal:
    try:
        message = codec.loads(frame, depth_max)
    except codec.DecodeError as error:
        return Refusal(None, ParseError(f"The frame is {error}."))
    if message.__class__ is not dict:
        return Refusal(None, MalformedRequestError("Send one JSON object in each frame."))
    return _read_message(message)


def _read_message(message: JsonObject) -> Call | Response | Refusal:
    id, method = message.get("id"), message.get("method")
    if id is not None and type(id) not in (int, str):
        return Refusal(None, MalformedRequestError("`id` must be a string or a whole number."))
    if id is not None and method is None and ("result" in message or "error" in message):
        return Response(id, message.get("result"), message.get("error"))
    if message.get("jsonrpc") != "2.0" or not isinstance(method, str):
        complaint = 'A request needs `"jsonrpc": "2.0"` and a `method` that is a string.'
        return Refusal(id, MalformedRequestError(complaint))
    if not (operation := OPERATIONS.get(method)):
        complaint = f"There is no method {method!r:.100}. `rpc.discover` lists those there are."
        return Refusal(id, MethodNotFoundError(complaint))
    try:
        return Call(id, operation, read_params(operation, message.get("params")))
    except InvalidRequestError as error:
        return Refusal(id, error)


def read_params(operation: Operation[Any, Any], params: object) -> Any:
    try:
        return codec.parse({} if params is None else params, operation.params)
    except codec.DecodeError as error:
        complaint = str(error) if error.path else f"params: {error}"
        raise InvalidRequestError(complaint, field=error.field) from None


def result_frame(id: Id, result: object) -> bytes:
    return codec.dumps({"jsonrpc": "2.0", "id": id, "result": result})


def error_frame(id: Id | None, error: GreenroomError) -> bytes:
    body = {"code": error.code, "message": error.message, "data": error.body()}
    return codec.dumps({"jsonrpc": "2.0", "id": id, "error": body})


def request_frame(id: Id, method: str, params: object) -> bytes:
    return codec.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})


def events_frames(subscription: Id, events: Sequence[bytes]) -> Iterator[bytes]:
    """Wrap events that are already encoded, in as few frames of a modest size as will do."""
    start = size = 0
    for end, event in enumerate(events, 1):
        size += len(event)
        if size > BATCH_BYTES or end == len(events):
            batch = codec.Encoded(b"[%b]" % b",".join(events[start:end]))
            yield _notification("events", {"subscription": subscription, "events": batch})
            start, size = end, 0


def ended_frame(subscription: Id, cause: GreenroomError) -> bytes:
    params = {"subscription": subscription, "reason": cause.message, "error": cause.body()}
    return _notification("subscription.ended", params)


def cancel_frame(id: Id) -> bytes:
    return _notification("tool.cancel", {"id": id})


def _notification(method: str, params: JsonObject) -> bytes:
    return codec.dumps({"jsonrpc": "2.0", "method": method, "params": params})
