"""From a request to the operation and parameters that a JSON-RPC client would have sent."""

import re
from typing import Any
from urllib.parse import unquote

import attrs
from starlette.requests import Request
from starlette.routing import compile_path

from ....protocol import codec
from ....protocol.codec import JsonObject
from ....protocol.errors import InvalidRequestError, MethodNotFoundError, ParseError
from ....protocol.operations import OPERATIONS, Operation
from ....protocol.params import InLocation
from ....protocol.rpc import read_params
from ....protocol.schema import schema_of

_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,30}")
_BOOLEANS = {"true": True, "false": False}


@attrs.frozen
class _Route:
    verb: str
    pattern: re.Pattern[str]
    operation: Operation[Any, Any]
    kinds: dict[str, str | None]
    """The JSON type of each parameter, since a query has only text."""


def read_call(request: Request, body: bytes, depth_max: int) -> tuple[Operation[Any, Any], Any]:
    """Gather the parameters from the query, the body and the path. A later source wins."""
    route, in_path = _find(request.method, request.scope["path"])
    asked = {key: text for key, text in request.query_params.items() if text}
    params: JsonObject = {key: _typed(text, route.kinds.get(key)) for key, text in asked.items()}

    in_header = unquote(request.headers.get("x-opencode-directory", "").encode("latin-1"))
    directory = asked.get("location[directory]") or in_header
    if directory and issubclass(route.operation.params, InLocation):
        params["location"] = {"directory": directory}
    if route.operation.streams and (seen := request.headers.get("last-event-id")):
        params["after"] = _typed(seen, "integer")
    params |= _fields(body, depth_max) | in_path
    return route.operation, read_params(route.operation, params)


def _find(verb: str, path: str) -> tuple[_Route, dict[str, str]]:
    for route in _ROUTES:
        if route.verb == verb and (found := route.pattern.fullmatch(path)):
            return route, found.groupdict()
    verbs = sorted({route.verb for route in _ROUTES if route.pattern.fullmatch(path)})
    advice = f"Use {' or '.join(verbs)}." if verbs else "GET /api/discover lists the routes."
    raise MethodNotFoundError(f"There is no route {verb:.20} {path:.200}. {advice}")


def _typed(text: str, kind: str | None) -> object:
    """Text that is not of its kind stays text, for the codec to refuse by name."""
    if kind == "integer" and _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    return _BOOLEANS.get(text.lower(), text) if kind == "boolean" else text


def _fields(body: bytes, depth_max: int) -> JsonObject:
    try:
        fields = codec.loads(body or b"{}", depth_max)
    except codec.DecodeError as error:
        raise ParseError(f"The body is refused: {error}.") from None
    if fields.__class__ is not dict:
        raise InvalidRequestError("The body must be a JSON object.")
    return fields


def _route(operation: Operation[Any, Any], declared: str) -> _Route:
    verb, template = declared.split()
    pattern, *_ = compile_path(template.replace("{path}", "{path:path}"))  # It may hold slashes.
    properties = schema_of(operation.params)["properties"]
    kinds = {name: schema.get("type") for name, schema in properties.items()}
    return _Route(verb, pattern, operation, kinds)


# Fewest parameters first, so that /api/session/active is not taken for a session's id.
_ROUTES = sorted(
    (_route(operation, operation.route) for operation in OPERATIONS.values() if operation.route),
    key=lambda route: route.pattern.groups,
)
