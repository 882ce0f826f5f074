"""Which of a server's tools can be offered: one bad schema would fail every request."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from referencing.jsonschema import DRAFT202012

from ....protocol import codec
from ....protocol.codec import JsonObject
from ....protocol.text import headline

_SCHEMA_BYTES_MAX = 100_000
_DEPTH_MAX = 40
_DESCRIPTION_LENGTH_MAX = 4_000
_REFUSED_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "enum", "not")
_PARAMETER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def vet_tools(listed: Sequence[Any]) -> tuple[list[JsonObject], list[str]]:
    """Return the tools that can be sent, in MCP's own shape, and a notice for each other one."""
    tools: list[JsonObject] = []
    notices: list[str] = []
    for tool in listed:
        match tool:
            case {"name": str(name)}:
                try:
                    schema = sendable_schema(tool.get("inputSchema") or {})
                except ValueError as error:
                    notices.append(f"The tool {headline(name)} is left out: {error}.")
                    continue
                about = str(tool.get("description") or tool.get("title") or name)
                about = about[:_DESCRIPTION_LENGTH_MAX]
                tools.append({"name": name, "description": about, "inputSchema": schema})
            case _:
                notices.append("A tool with no name is left out.")
    return tools, notices


def sendable_schema(given: object) -> JsonObject:
    """Spell out what providers will not take as implied, or raise ValueError with the cause."""
    if not isinstance(given, dict):
        raise ValueError("its schema is not an object")
    try:
        encoded = codec.dumps(given)  # pyright: ignore[reportUnknownArgumentType]
        schema: JsonObject = {"type": "object", "properties": {}} | codec.loads(encoded, _DEPTH_MAX)
    except (TypeError, ValueError):
        raise ValueError("its schema is nested too deeply, or holds too large a number") from None
    if len(encoded) > _SCHEMA_BYTES_MAX:
        raise ValueError(f"its schema is larger than {_SCHEMA_BYTES_MAX:,} bytes")
    schema.pop("$schema", None)
    try:
        # Formats go unchecked, since a `pattern` is JavaScript's kind and not Python's.
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(formats=()))
    except SchemaError as error:
        raise ValueError(f"its schema is not valid at {headline(error.json_path)}") from None
    if schema["type"] != "object":
        raise ValueError("its input is not an object")
    if keyword := next((key for key in _REFUSED_AT_THE_TOP if key in schema), None):
        raise ValueError(f"providers refuse {keyword} at the top of a schema")
    for name in schema["properties"]:
        if not _PARAMETER_NAME.fullmatch(name):
            raise ValueError(f"providers refuse the parameter name {headline(name)!r}")
    for part in _parts(schema):
        if "$ref" in part and not _resolves(part["$ref"], schema):
            raise ValueError(f"its schema refers to {headline(part['$ref'])}, which is not in it")
        if "array" in part.get("type", ()):
            part.setdefault("items", {})
    return schema


def _parts(schema: Any) -> Iterator[JsonObject]:
    if not isinstance(schema, bool):
        yield schema
        for part in DRAFT202012.subresources_of(schema):
            yield from _parts(part)


def _resolves(reference: str, schema: JsonObject) -> bool:
    document, *steps = unquote(reference).split("/")
    part: Any = schema
    try:
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            part = part[int(key) if type(part) is list else key]
    except (LookupError, TypeError, ValueError):
        return False
    return document == "#"
