"""The table of operations as an OpenRPC document, which is the answer of `rpc.discover`."""

import inspect
from collections import defaultdict
from typing import Any, get_origin

import attrs

from . import codec, errors
from .codec import JsonObject
from .events import BODIES, ActorCrashed, Body, Connected, Event, Notice
from .operations import OPERATIONS, Operation
from .params import CallLentTool, InSession
from .results import LentToolResult
from .schema import record_schema, schema_of
from .values import LocationRef
from .version import VERSION

_MAY_LACK_A_SESSION = (Connected, Notice, ActorCrashed)


def document() -> JsonObject:
    """What OpenRPC has no word for is under `x-` keys: routes, error bodies, the daemon's calls."""
    shapes = _Shapes()
    # Parameters go first, so that a class which travels both ways gets a sender's freedom.
    params = {name: shapes.accepted(operation.params) for name, operation in OPERATIONS.items()}
    lent_result = shapes.accepted(LentToolResult)
    methods = [
        _method(operation, params[name], shapes.written(operation.result))
        for name, operation in OPERATIONS.items()
    ]
    return {
        "openrpc": "1.3.2",
        "info": {"title": "greenroom", "version": VERSION},
        "methods": methods,
        "x-client-methods": _client_methods(shapes, lent_result),
        "x-errors": {
            tag: {"code": error.code, "status": error.status, **_description(error)}
            for tag, error in errors.ERRORS.items()
        },
        "components": {"schemas": dict(sorted(shapes.named.items())) | shapes.events},
    }


class _Shapes:
    """Describes types, and keeps one named schema for each class that it meets."""

    def __init__(self) -> None:
        self.named: dict[str, JsonObject] = {"Error": _error_schema()}
        self.events: dict[str, JsonObject] = {}

    def accepted(self, shape: Any) -> JsonObject:
        """Describe a class that clients send. They may leave out any field with a default."""
        schema = record_schema(shape, lambda inner: self._refer(inner, self.accepted))
        for field in attrs.fields(shape):
            if isinstance(field.default, str | int):  # The others are all empty.
                schema["properties"][codec.wire_name(shape, field.name)]["default"] = field.default
        return schema | _description(shape)

    def written(self, shape: Any) -> JsonObject:
        """Describe a type that the daemon sends."""
        return schema_of(shape, lambda inner: self._refer(inner, self.record))

    def record(self, shape: Any) -> JsonObject:
        """Describe a class that the daemon sends. It leaves out only the fields that are None."""
        if shape is Event:
            self.events = {kind: self._envelope(body) for kind, body in BODIES.items()}
            return {"anyOf": [_reference(kind) for kind in BODIES]}
        record = get_origin(shape) or shape
        fields = (field for field in attrs.fields(record) if field.default is not None)
        required = [codec.wire_name(record, field.name) for field in fields]
        return record_schema(shape, self.written) | {"required": required} | _description(record)

    def _refer(self, shape: Any, describe: Any) -> JsonObject:
        if get_origin(shape):
            return describe(shape)  # A wrapper such as `{data}` needs no name.
        name = shape.__name__
        if name not in self.named:
            self.named[name] = {}  # A class may contain itself.
            self.named[name] = describe(shape)
        return _reference(name)

    def _envelope(self, body: type[Body]) -> JsonObject:
        data = self.record(body)
        stamp = {"timestamp": schema_of(int), "sessionID": schema_of(str)}
        data["properties"] = stamp | data["properties"]
        if body not in _MAY_LACK_A_SESSION:
            data["required"] = list(dict.fromkeys([*stamp, *data["required"]]))
        data.pop("description", None)
        properties = {
            "id": schema_of(str),
            "type": {"type": "string", "enum": [body.type]},
            "data": data,
            "location": self.written(LocationRef),
        }
        if body.durable:
            # Optional even so: a subagent's ask has no place in the log of its ancestors.
            properties["durable"] = _object(
                aggregateID=schema_of(str),
                seq=schema_of(int),
                version={"type": "integer", "enum": [body.version]},
            )
        return _object(**properties) | {"required": ["id", "type", "data"]} | _description(body)


def _method(operation: Operation[Any, Any], params: JsonObject, result: JsonObject) -> JsonObject:
    return {
        **_call(operation.name, operation.summary, params),
        "result": {"name": "result", "schema": result},
        "errors": _errors(operation),
        **({"x-http": operation.route} if operation.route else {}),
        **({"x-streams": True} if operation.streams else {}),
    }


def _call(name: str, summary: str, params: JsonObject) -> JsonObject:
    descriptors = [
        {"name": key, "required": key in params["required"], "schema": schema}
        for key, schema in params["properties"].items()
    ]
    return {
        "name": name,
        "summary": summary,
        **({"description": params["description"]} if "description" in params else {}),
        "paramStructure": "by-name",
        "params": sorted(descriptors, key=lambda descriptor: not descriptor["required"]),
    }


def _errors(operation: Operation[Any, Any]) -> list[JsonObject]:
    """OpenRPC allows each code once, so the errors that share one are listed together."""
    in_session = issubclass(operation.params, InSession)
    tags = defaultdict[int, list[str]](list)
    for error in (errors.SessionNotFoundError,) * in_session + operation.raises:
        tags[error.code].append(error.__name__)
    return [
        {"code": code, "message": " or ".join(names), "x-tags": names}
        for code, names in tags.items()
    ]


def _client_methods(shapes: _Shapes, lent_result: JsonObject) -> list[JsonObject]:
    """What the daemon sends unasked on a WebSocket. One with no result is a notification."""
    subscription = schema_of(int | str)
    return [
        _call(
            "events",
            "The next events of a subscription, in order.",
            _object(subscription=subscription, events=shapes.written(tuple[Event, ...])),
        ),
        _call(
            "subscription.ended",
            "The daemon has ended a subscription.",
            _object(subscription=subscription, reason=schema_of(str), error=_reference("Error")),
        ),
        _call(
            "tool.cancel",
            "The `tool.call` with this id was interrupted, and needs no answer.",
            _object(id=schema_of(str)),
        ),
        _call("tool.call", "The model calls a tool that you lent.", shapes.record(CallLentTool))
        | {"result": {"name": "result", "schema": lent_result}},
    ]


def _error_schema() -> JsonObject:
    return _object(_tag=schema_of(str), message=schema_of(str)) | {
        "additionalProperties": True,
        "description": "Further fields name what is at fault, such as `field` or `sessionID`.",
    }


def _object(**properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _reference(name: str) -> JsonObject:
    return {"$ref": f"#/components/schemas/{name}"}


def _description(documented: type) -> JsonObject:
    text = documented.__doc__
    return {"description": inspect.cleandoc(text)} if text else {}
