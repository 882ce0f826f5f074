"""Checks config data against the classes of `protocol.config`, and builds them.

The wire codec compiles a reader for each class, which pays off over many messages. Config is read
once, on the way to the first answer, so this walks the classes instead.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar, get_args, get_origin

import attrs

from ...protocol import config
from ...protocol.catalog import RequestOptions
from ...protocol.codec import DecodeError, JsonObject, is_union, tag_of
from ...protocol.mcp import LocalMcpServer, RemoteMcpServer
from ...protocol.values import ModelRef, Rule
from .documents import KeyPath

T = TypeVar("T")
OnUnknown = Callable[[KeyPath, object, Sequence[str]], None]
"""Gets a key's path, its value and the keys known there. It raises, or the key is dropped."""

_KINDS: dict[object, str] = {
    str: "a string",
    int: "a whole number",
    float: "a decimal number",
    bool: "true or false",
    list: "an array",
    dict: "an object",
}
_ACTIONS = (
    *("read", "edit", "glob", "grep", "bash", "job", "external_directory", "webfetch"),
    *("websearch", "question", "todowrite", "skill", "task", "tool"),
)
_OTHER_NAMES = {"write": "edit", "patch": "edit", "apply_patch": "edit", "shell": "bash"}
_NUMBER_MAX = 1 << 53
_COUNT_RANGE = (1, _NUMBER_MAX)
_RANGES = {
    "buffer": (0, _NUMBER_MAX),
    "tokens": (0, _NUMBER_MAX),
    "subagent_depth": (0, 100),
    "json_depth": (10, 200),
    "http_port": (0, 65_535),
}


def build(data: object, shape: type[T], on_unknown: OnUnknown, at: KeyPath = ()) -> T:
    """Raises DecodeError. Null fields, and unknown ones let pass, are removed from `data`."""
    return _build(data, shape, on_unknown, at)


def refuse_unknown(at: KeyPath, _value: object, known: Sequence[str]) -> None:
    nearest = nearest_key(str(at[-1]), known, cutoff=0.5)
    hint = f'did you mean "{nearest}"?' if nearest else f"the keys here are {', '.join(known)}"
    raise DecodeError(f"unknown key; {hint}", at)


def nearest_key(key: str, known: Sequence[str], cutoff: float) -> str | None:
    import difflib  # Only a faulty file needs it.

    return next(iter(difflib.get_close_matches(key.lower(), known, 1, cutoff)), None)


def _build(value: Any, shape: Any, on_unknown: OnUnknown, at: KeyPath) -> Any:
    if shape is Any:
        return value
    shape = _member_for(value, shape, at)
    origin, arguments = get_origin(shape), get_args(shape)
    if origin is tuple:
        return tuple(_build(v, arguments[0], on_unknown, (*at, i)) for i, v in enumerate(value))
    if origin is dict:
        return {k: _build(v, arguments[1], on_unknown, (*at, k)) for k, v in value.items()}
    if origin is Literal and value not in arguments:
        raise DecodeError(f"expected one of {', '.join(arguments)}", at)
    if shape is str and "\0" in value:
        raise DecodeError("must not hold a NUL character", at)
    if shape in (int, float):
        low, high = _RANGES.get(str(at[-1]), _COUNT_RANGE) if shape is int else (0, _NUMBER_MAX)
        if not low <= value <= high:
            raise DecodeError(f"must be at {f'least {low}' if value < low else f'most {high}'}", at)
    return _record(value, shape, on_unknown, at) if isinstance(value, dict) else value  # pyright: ignore[reportUnknownArgumentType]


def _member_for(value: Any, shape: Any, at: KeyPath) -> Any:
    """Pick the one type in `shape` that can hold a value of this kind."""
    members = get_args(shape) if is_union(shape) else (shape,)
    kind = float if value.__class__ is int and float in members else value.__class__
    fitting = [member for member in members if _kind_of(member) is kind and kind in _KINDS]
    if not fitting:
        kinds = dict.fromkeys(_KINDS[k] for member in members if (k := _kind_of(member)) in _KINDS)
        raise DecodeError(f"expected {' or '.join(kinds)}, got {_KINDS.get(kind, 'null')}", at)
    if len(fitting) == 1:
        return fitting[0]
    by_tag = {tag_of(member)[1]: member for member in fitting}
    if value.get("type") not in list(by_tag):
        raise DecodeError(f"expected one of {', '.join(by_tag)}", (*at, "type"))
    return by_tag[value["type"]]


def _kind_of(shape: Any) -> object:
    origin = get_origin(shape)
    if origin is None:
        return dict if hasattr(shape, "__attrs_attrs__") else shape
    return list if origin is tuple else str if origin is Literal else origin


def _record(data: JsonObject, shape: Any, on_unknown: OnUnknown, at: KeyPath) -> Any:
    fields = attrs.fields_dict(shape)
    values: dict[str, Any] = {}
    for key, value in list(data.items()):
        if key not in fields:
            # A rule that lost a field would mean something else, whoever's file it is in.
            (refuse_unknown if shape is Rule else on_unknown)((*at, key), value, list(fields))
        if key not in fields or value is None:
            del data[key]
        else:
            values[key] = _build(value, fields[key].type, on_unknown, (*at, key))
    for name, field in fields.items():
        if field.default is attrs.NOTHING and name not in values:
            raise DecodeError("is required", (*at, name))
    record = shape(**values)
    if fault := _fault_in(record):
        raise DecodeError(fault[1], (*at, fault[0]))
    return record


def _fault_in(record: object) -> tuple[str, str] | None:
    """Return the field that has the right type but makes no sense, and why."""
    match record:
        case (
            config.Config(model=str(name))
            | config.AgentConfig(model=str(name))
            | config.CommandConfig(model=str(name))
        ):
            try:
                ModelRef.parse(name)
            except ValueError:
                return "model", "write it as provider/model"
        case Rule() if not (record.action and record.resource):
            return "resource" if record.action else "action", 'is empty; write "*" for all'
        case Rule(effect="ask" | "deny") if meant := _action_meant(record.action):
            return "action", f'would match nothing; did you mean "{meant}"?'
        case Rule(effect="ask" | "deny") if record.resource != record.resource.strip():
            return "resource", "has a stray space at its start or end"
        case LocalMcpServer(command=()):
            return "command", "needs at least the program to run"
        case (
            config.ApiConfig(url=str(url))
            | RemoteMcpServer(url=url)
            | config.WebSearchConfig(url=str(url))
        ) if not url.lower().startswith(("http://", "https://")):
            return "url", "must start with http:// or https://"
        case config.WebSearchConfig(provider="searxng", url=None):
            return "url", "is required for searxng"
        case config.ReferenceConfig() if bool(record.path) == bool(record.repository):
            return "path", "a reference takes either a path or a repository"
        case config.ReferenceConfig(branch=str(branch)) if not re.fullmatch(r"\w[^\s:]*", branch):
            return "branch", "is not the name of a branch"
        case RequestOptions(headers=headers) | RemoteMcpServer(headers=headers):
            # An HTTP library would refuse these later, quoting the value.
            if not all(
                text.isascii() and text.isprintable() for text in (*headers.values(), *headers)
            ):
                return "headers", "must be printable ASCII, on one line"
        case _:
            pass
    return None


def _action_meant(action: str) -> str | None:
    """Return the built-in action that this is a slip for. A slip would leave it unrestricted."""
    name = action.strip().lower()
    if action in _ACTIONS or "*" in action or "?" in action:
        return None
    if name in _ACTIONS or name in _OTHER_NAMES:
        return _OTHER_NAMES.get(name, name)
    # Every MCP tool has an underscore, and `web_search` could be one.
    return None if "_" in name else nearest_key(name, _ACTIONS, cutoff=0.8)
