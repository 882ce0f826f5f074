"""Holding a final answer to a JSON Schema. Both functions import a slow library: use a thread."""

from typing import Any

from ...protocol import codec
from ...protocol.codec import JsonObject
from ...protocol.errors import InvalidRequestError


def check_schema(schema: JsonObject) -> None:
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except (SchemaError, TypeError) as error:
        complaint = f"format: not a valid JSON Schema ({getattr(error, 'message', error)})"
        raise InvalidRequestError(complaint, field="format") from None


def misfit(answer: str, schema: JsonObject) -> str | None:
    """Return what is wrong with an answer, if anything."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # With a registry of our own, a `$ref` is never fetched from the network.
    kind: Any = validators.validator_for(schema, Draft202012Validator)
    try:
        error = next(kind(schema, registry=Registry[Any]()).iter_errors(codec.loads(answer)), None)
    except codec.DecodeError as unreadable:
        return f"it is {unreadable}"
    except (Unresolvable, RecursionError):
        return "a reference in the schema cannot be followed"
    return error and f"at {error.json_path}, {error.message:.500}"
