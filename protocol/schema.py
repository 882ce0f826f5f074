"""JSON Schema for the shapes that the codec reads and writes."""

from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

import attrs

from .codec import JsonObject, is_union, wire_name

_SCALARS: dict[object, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
}


def schema_of(shape: Any, refer: Callable[[Any], JsonObject] | None = None) -> JsonObject:
    """Describe a type. Classes are written out in place, unless `refer` makes references."""
    origin, arguments = get_origin(shape), get_args(shape)
    if shape is Any:
        return {}
    if shape in _SCALARS:
        return {"type": _SCALARS[shape]}
    if origin is Literal:
        return {"type": _SCALARS[type(arguments[0])], "enum": list(arguments)}
    if origin in (tuple, list):
        return {"type": "array", "items": schema_of(arguments[0], refer)}
    if origin is dict:
        values = schema_of(arguments[1], refer)
        return {"type": "object", **({"additionalProperties": values} if values else {})}
    if is_union(shape):
        # None stands for a key that is left out, so it is no alternative of its own.
        options = [schema_of(member, refer) for member in arguments if member is not type(None)]
        return options[0] if len(options) == 1 else {"anyOf": options}
    if attrs.has(origin or shape):
        return refer(shape) if refer else record_schema(shape)
    raise TypeError(f"{shape!r} has no JSON form")


def record_schema(shape: Any, refer: Callable[[Any], JsonObject] | None = None) -> JsonObject:
    """Describe an attrs class. A field's metadata holds further keywords, such as `description`."""
    record = get_origin(shape) or shape
    properties: JsonObject = {}
    required: list[str] = []
    for field in attrs.fields(record):
        name = wire_name(record, field.name)
        properties[name] = {**schema_of(_bound(field.type, shape), refer), **field.metadata}
        if field.default is attrs.NOTHING:
            required.append(name)
    return {"type": "object", "properties": properties, "required": required}


def _bound(annotation: Any, shape: Any) -> Any:
    """Put a generic class's one argument in place of its type variable."""
    if not get_args(shape):
        return annotation
    if annotation in get_origin(shape).__parameters__:
        return get_args(shape)[0]
    return annotation[get_args(shape)] if getattr(annotation, "__parameters__", ()) else annotation
