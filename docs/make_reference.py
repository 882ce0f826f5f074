"""Write reference.md from the OpenRPC document: `python docs/make_reference.py`."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from greenroom.protocol.codec import JsonObject
from greenroom.protocol.openrpc import document

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
# Protocol reference

Every operation, event, error and type. [protocol.md](protocol.md) explains how to use them on a
WebSocket, and [http.md](http.md) over HTTP. `rpc.discover` returns the same as an OpenRPC document.

`python docs/make_reference.py` generates this page from `protocol/operations.py`.

`name?` is a key that may be left out, `T[]` is an array, and `= value` gives a default. Times are
Unix milliseconds. With no `location`, an operation works in the daemon's working directory.

[Operations](#operations) · [Calls from the daemon](#calls-from-the-daemon) ·
[Event types](#event-types) · [Errors](#errors) · [Types](#types)
"""
EVENTS = """\
An event is `{id, type, data, durable?, location?}`. Besides the fields below, `data` has
`sessionID` and `timestamp` if the event belongs to a session. A stored event has
`durable: {aggregateID, seq, version}`. `location` comes only on `event.subscribe`.
"""
ERRORS = """\
Any operation can answer with `InvalidRequestError`, `ServiceUnavailableError`, `StorageError` or
`UnknownError`. Its other errors are listed with it. The body is an [Error](#error).
"""


def render() -> str:
    return "\n".join(_blocks(document()))


def _blocks(api: JsonObject) -> Iterator[str]:
    schemas: JsonObject = dict(api["components"]["schemas"])
    events = {name: schemas.pop(name) for name in map(_target, schemas.pop("Event")["anyOf"])}
    yield INTRODUCTION

    yield "## Operations\n"
    yield _table(
        ("Method", "HTTP route", "Does"),
        ((_link(m["name"]), _route(m), m["summary"]) for m in api["methods"]),
    )
    yield from map(_method, api["methods"])

    yield "## Calls from the daemon\n"
    yield from map(_method, api["x-client-methods"])

    yield "## Event types\n"
    yield EVENTS
    yield _table(("Type", "Stored", "Data", "Notes"), (_event(*item) for item in events.items()))

    yield "## Errors\n"
    yield ERRORS
    yield _table(
        ("`_tag`", "JSON-RPC code", "HTTP status", "Means"),
        (
            (f"`{tag}`", str(error["code"]), str(error["status"]), _prose(error))
            for tag, error in api["x-errors"].items()
        ),
    )

    yield "## Types\n"
    for name, schema in schemas.items():
        yield f"### {name}\n"
        yield from [f"{_prose(schema)}\n"] if "description" in schema else []
        yield f"{_fields(schema)}\n"


def _method(method: JsonObject) -> str:
    params = ", ".join(_field(p["name"], p["schema"], p["required"]) for p in method["params"])
    lines = [f"### {method['name']}", "", f"{method['summary']} {_prose(method)}".strip(), ""]
    lines.append(f"- Takes: {params or 'nothing'}")
    if "result" in method:
        events = ", then [events](#event-types)" if method.get("x-streams") else ""
        lines.append(f"- Returns: {_type(method['result']['schema'])}{events}")
    if tags := [tag for error in method.get("errors", ()) for tag in error["x-tags"]]:
        lines.append("- Errors: " + ", ".join(f"`{tag}`" for tag in tags))
    return "\n".join(lines) + "\n"


def _event(name: str, schema: JsonObject) -> tuple[str, ...]:
    stored = "yes" if "durable" in schema["properties"] else "no"
    data = _fields(schema["properties"]["data"], without=("sessionID", "timestamp"))
    return f"`{name}`", stored, data, _prose(schema)


def _fields(schema: JsonObject, without: tuple[str, ...] = ()) -> str:
    return ", ".join(
        _field(name, inner, name in schema["required"])
        for name, inner in schema["properties"].items()
        if name not in without
    )


def _field(name: str, schema: JsonObject, required: bool) -> str:
    default = f" = `{json.dumps(schema['default'])}`" if "default" in schema else ""
    return f"`{name}{'' if required else '?'}`: {_type(schema)}{default}"


def _type(schema: JsonObject) -> str:
    match schema:
        case {"$ref": _}:
            return "[Event](#event-types)" if _target(schema) == "Event" else _link(_target(schema))
        case {"enum": choices}:
            return " or ".join(f"`{json.dumps(choice)}`" for choice in choices)
        case {"anyOf": options}:
            return " or ".join(map(_type, options))
        case {"items": items}:
            return f"({_type(items)})[]" if "anyOf" in items else f"{_type(items)}[]"
        case {"properties": _}:
            return f"{{{_fields(schema)}}}"
        case {"additionalProperties": values}:
            return f"map of {_type(values)}"
        case {"minimum": least, "maximum": most}:
            return f"{least} to {most}"
        case _:
            return schema.get("type", "any")


def _route(method: JsonObject) -> str:
    return f"`{method['x-http']}`" if "x-http" in method else "none"


def _target(reference: JsonObject) -> str:
    return reference["$ref"].rpartition("/")[2]


def _link(heading: str) -> str:
    return f"[{heading}](#{heading.replace('.', '').lower()})"


def _prose(described: JsonObject) -> str:
    return " ".join(described.get("description", "").split())


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ("---",) * len(header), *rows))


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
