"""Between attrs classes and JSON.

Fields are snake_case in Python and camelCase on the wire. A field that is None by default is left
out while it is None. Input from outside goes through `parse`, which coerces nothing; what we wrote
ourselves goes through the quicker `restore`.
"""

import functools
import json
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, TypeVar, get_args, get_origin

import attrs
import cattrs
import orjson
from cattrs.cols import homogenous_tuple_structure_factory
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from .text import well_formed

T = TypeVar("T")
JsonObject = dict[str, Any]
Encoded = orjson.Fragment
"""JSON that is already bytes. `dumps` copies it into place."""

DEPTH_MAX = 100
_Hook = Callable[[Any, Any], Any]
_JSON_NAMES: dict[type, str] = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "an array",
    dict: "an object",
    type(None): "null",
}


class Section:
    """A part of the config file, whose keys stay in snake_case."""

    __slots__ = ()
    snake_case: ClassVar[bool] = True


class DecodeError(ValueError):
    """Input of the wrong shape. `path` leads to the value at fault."""

    def __init__(self, problem: str, path: tuple[str | int, ...] = ()) -> None:
        self.problem, self.path = problem, path
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        self.field = "".join(steps).removeprefix(".")
        super().__init__(f"{self.field}: {problem}" if path else problem)


def dumps(value: object) -> bytes:
    """Encode plain data and attrs instances, in any mixture."""
    return trimmed(orjson.dumps(value, default=_OURS.unstructure))


def trimmed(encoded: bytes) -> bytes:
    """Copy orjson's result out of its buffer, which takes 4 KB or about ten times its length."""
    return memoryview(encoded).tobytes()


def canonical(value: object) -> bytes:
    """Encode so that equal values give equal bytes, whatever the order of their keys."""
    return orjson.dumps(value, default=_OURS.unstructure, option=orjson.OPT_SORT_KEYS)


def loads(data: bytes | str, depth_max: int = DEPTH_MAX) -> Any:
    """Decode JSON from outside. Its strings come back well formed."""
    try:
        try:
            value = orjson.loads(data)
        except orjson.JSONDecodeError:
            # orjson refuses half a surrogate pair, which JavaScript writes without complaint.
            mended = json.dumps(json.loads(data), ensure_ascii=False, allow_nan=False)
            value = orjson.loads(well_formed(mended))
    except (ValueError, RecursionError) as error:
        raise DecodeError(f"not valid JSON ({error})") from None
    if _deeper_than(value, depth_max):
        raise DecodeError(f"JSON is nested deeper than the limit of {depth_max} levels")
    return value


def plain(value: object) -> Any:
    """Turn an attrs instance into dicts, tuples and scalars."""
    return _OURS.unstructure(value)


def restore(data: object, shape: type[T]) -> T:
    """Rebuild a value that greenroom itself encoded."""
    return _OURS.structure(data, shape)


def parse(data: object, shape: type[T], converter: cattrs.Converter | None = None) -> T:
    """Check outside data against a shape. Raises DecodeError for the first thing wrong."""
    try:
        return (converter or _THEIRS).structure(data, shape)
    except (cattrs.BaseValidationError, ValueError) as error:
        raise next(_faults(error, ())) from None


def wire_name(shape: object, field_name: str) -> str:
    """Return a field's key in JSON. A class that sets `snake_case` keeps its names as they are."""
    if getattr(shape, "snake_case", False):
        return field_name
    first, *rest = field_name.split("_")
    return first + "".join("ID" if word == "id" else word.title() for word in rest)


def tag_of(shape: type) -> tuple[str, str]:
    """Return the name and value of the one-valued Literal field that marks a union's member."""
    for field in attrs.fields(shape):
        if get_origin(field.type) is Literal and len(get_args(field.type)) == 1:
            return field.name, get_args(field.type)[0]
    raise TypeError(f"{shape.__name__} needs a Literal field to be part of a union")


def is_union(shape: object) -> bool:
    return get_origin(shape) in (typing.Union, types.UnionType)


def strict_converter(
    on_unknown_key: Callable[[str, list[str]], None] | None = None,
) -> cattrs.Converter:
    """Build a converter for `parse`. `on_unknown_key` gets the key and the known ones."""
    converter = cattrs.Converter()

    def for_class(shape: Any) -> _Hook:
        build = _record_reader(shape, converter)
        known = [wire_name(shape, field.name) for field in attrs.fields(get_origin(shape) or shape)]

        def check_keys(data: JsonObject, _: Any) -> Any:
            if on_unknown_key:
                for key in data:
                    if key not in known:
                        on_unknown_key(key, known)
            return build(data, shape)

        return _only(dict, check_keys)

    for scalar in (str, bool):
        converter.register_structure_hook(scalar, _only(scalar, _unchanged))
    converter.register_structure_hook(int, _only(int, _within_64_bits))
    converter.register_structure_hook(float, _number)
    converter.register_structure_hook_func(lambda shape: get_origin(shape) is Literal, _choice)
    converter.register_structure_hook_factory(
        lambda shape: get_origin(shape) in (tuple, list), _sequence_hook
    )
    converter.register_structure_hook_factory(lambda shape: get_origin(shape) is dict, _dict_hook)
    converter.register_structure_hook_factory(_is_record, for_class)
    converter.register_structure_hook_factory(is_union, _union_hook)
    return converter


def _own_converter() -> cattrs.Converter:
    converter = cattrs.Converter(detailed_validation=False)
    converter.register_structure_hook_func(
        lambda shape: shape == JsonObject or get_origin(shape) is Literal, _unchanged
    )
    converter.register_unstructure_hook_func(lambda shape: shape == JsonObject, lambda v: v)
    converter.register_structure_hook_factory(_is_record, _record_reader)
    converter.register_unstructure_hook_factory(_is_record, _record_writer)
    converter.register_structure_hook_factory(is_union, _union_hook)
    return converter


def register_custom(
    shape: type[T], read: Callable[[JsonObject], T], write: Callable[[T], JsonObject]
) -> None:
    """Give a class a wire form that differs from its fields. `Encoded` can stand in for it."""
    _OURS.register_structure_hook(shape, lambda data, _: read(data))
    _OURS.register_unstructure_hook(shape, lambda v: write(v) if isinstance(v, shape) else v)


def _is_record(shape: Any) -> bool:
    return attrs.has(get_origin(shape) or shape)


def _record_reader(shape: type[Any], converter: cattrs.Converter) -> _Hook:
    return make_dict_structure_fn(shape, converter, **_overrides(shape))


def _record_writer(shape: type[Any], converter: cattrs.Converter) -> Callable[[Any], JsonObject]:
    return make_dict_unstructure_fn(shape, converter, **_overrides(shape))


def _overrides(shape: Any) -> dict[str, Any]:
    return {
        field.name: override(
            rename=wire_name(shape, field.name), omit_if_default=field.default is None
        )
        for field in attrs.fields(get_origin(shape) or shape)
    }


def _unchanged(value: T, _: object) -> T:
    return value


def _mismatch(expected: str, value: object) -> DecodeError:
    return DecodeError(f"expected {expected}, got {_JSON_NAMES.get(type(value), 'another type')}")


def _only(kind: type, hook: _Hook) -> _Hook:
    def checked(value: object, shape: Any) -> Any:
        if type(value) is not kind:
            raise _mismatch(_JSON_NAMES[kind], value)
        return hook(value, shape)

    return checked


def _within_64_bits(value: int, _: object) -> int:
    if abs(value) >= 1 << 63:
        raise DecodeError("the number is too large")
    return value


def _number(value: object, _: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise _mismatch("a number", value)
    return value


def _choice(value: object, shape: Any) -> object:
    if not any(value == choice and type(value) is type(choice) for choice in get_args(shape)):
        choices = ", ".join(json.dumps(choice) for choice in get_args(shape))
        raise DecodeError(f"expected one of {choices}, got {value!r:.60}")
    return value


def _sequence_hook(shape: Any, converter: cattrs.Converter) -> _Hook:
    build = homogenous_tuple_structure_factory(tuple[get_args(shape)[0], ...], converter)
    return _only(list, lambda items, _: get_origin(shape)(build(items, shape)))


def _dict_hook(shape: Any, converter: cattrs.Converter) -> _Hook:
    return _only(dict, converter.gen_structure_mapping(shape))


def _json_kind(shape: Any) -> Any:
    origin = get_origin(shape) or shape
    if origin is Literal:
        return get_args(shape)[0].__class__
    return dict if attrs.has(origin) else list if origin is tuple else origin


def _union_hook(union: Any, converter: cattrs.Converter) -> _Hook:
    """Pick a member by the kind of JSON value and then, among several classes, by their tag."""
    members = get_args(union)
    hook_for = functools.cache(converter.get_structure_hook)
    by_kind = {_json_kind(member): member for member in members}
    if float in by_kind:
        by_kind.setdefault(int, float)
    records = [member for member in members if _is_record(member)]
    by_tag = {tag_of(record)[1]: record for record in records} if len(records) > 1 else {}
    tag_name = tag_of(records[0])[0] if by_tag else ""

    def pick(value: Any, _: object) -> Any:
        member = by_kind.get(value.__class__)
        if member is None:
            raise _mismatch(" or ".join(_JSON_NAMES[kind] for kind in by_kind), value)
        if value is None:
            return None
        if by_tag and member in records:
            tag = value.get(tag_name)
            member = by_tag.get(tag) if isinstance(tag, str) else None
            if member is None:
                raise DecodeError(f"expected one of {', '.join(by_tag)}", (tag_name,))
        return hook_for(member)(value, member)

    return pick


def _faults(error: Exception, path: tuple[str | int, ...]) -> Iterator[DecodeError]:
    if isinstance(error, cattrs.ClassValidationError):
        noted, other = error.group_exceptions()
        for inner, note in noted:
            yield from _faults(inner, (*path, wire_name(error.cl, note.name)))
        for inner in other:
            yield from _faults(inner, path)
    elif isinstance(error, cattrs.IterableValidationError):
        for inner, item in error.group_exceptions()[0]:
            yield from _faults(inner, (*path, item.index))
    elif isinstance(error, DecodeError):
        yield DecodeError(error.problem, path + error.path)
    elif isinstance(error, KeyError):
        yield DecodeError("is required", path)
    else:
        yield DecodeError(str(error), path)


def _deeper_than(value: object, depth_max: int) -> bool:
    level: list[Any] = [value]
    for _ in range(depth_max + 1):
        containers = [item for item in level if item.__class__ in (dict, list)]
        if not containers:
            return False
        level = [v for c in containers for v in (c.values() if c.__class__ is dict else c)]
    return True


_OURS = _own_converter()
_THEIRS = strict_converter()
