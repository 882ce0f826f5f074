"""What the three fake protocols share: their refusals, and the script parts for any of them."""

import hashlib
import json
import re

import attrs


class Refused(Exception):
    """A request that the real service would answer with an error."""


@attrs.frozen
class Search:
    """A web search that the provider runs itself. Chat has none, and leaves it out."""

    query: str
    url: str = "https://example.com/"


def require(condition, message):
    if not condition:
        raise Refused(message)


def require_keys(value, required, optional=""):
    """Both lists of keys are separated by spaces."""
    require(isinstance(value, dict), f"{value!r:.60} is not an object")
    missing = set(required.split()) - value.keys()
    require(not missing, f"{sorted(missing)}: Field required")
    unknown = value.keys() - {*required.split(), *optional.split()}
    require(not unknown, f"{sorted(unknown)}: Extra inputs are not permitted")


def require_word(value, chars_max, what):
    pattern = f"[a-zA-Z0-9_-]{{1,{chars_max}}}"
    require(re.fullmatch(pattern, value), f"{what} {value!r} should match {pattern}")


def require_tools(tools, schema_key, name_chars_max):
    names = [tool["name"] for tool in tools]
    require(len(set(names)) == len(names), "tools: Tool names must be unique")
    for tool in tools:
        require_word(tool["name"], name_chars_max, "tool name")
        schema = tool[schema_key]
        require(schema.get("type") == "object", f"{schema_key}.type: should be 'object'")
        require(not schema.keys() & {"oneOf", "anyOf", "allOf"}, f"{schema_key}: no unions on top")


def require_arguments(text):
    require(isinstance(text, str), "arguments: expected a string")
    require(isinstance(json.loads(text), dict), "arguments: expected a JSON object")


def require_data_url(url):
    require(re.match("data:image/(png|jpeg|gif|webp);base64,.", url), "Invalid image URL")


def digest(*values):
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def fragments(text):
    """Arguments come in several deltas."""
    size = max(len(text) // 3, 1)
    return [text[start : start + size] for start in range(0, len(text), size)]


def sse(data, named=True):
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()
