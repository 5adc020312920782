"""Finds ROS message types, and reads and writes their fields by paths such as `linear.x` or `position.0`.

Errors here name only the field. Callers add the place in the file.
"""

import importlib
import math
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from bridge.errors import UsageError
from bridge.protocol.limits import MAX_NESTING
from bridge.protocol.tensors import Array

FieldPath: TypeAlias = tuple[str, ...]
Values: TypeAlias = dict[FieldPath, Any]
"""Single numbers, flags and texts, each under its whole path."""

_TYPE_NAME = re.compile(r"([a-z]\w*)/(?:(msg|srv)/)?([A-Z]\w*)", re.ASCII)
# How a message class spells its fields' types: "double[3]", "sequence<double>" and "sequence<double, 3>".
_FIXED_ARRAY = re.compile(r"(.+)\[(\d+)\]")
_SEQUENCE = re.compile(r"sequence<(.+?)(?:, (\d+))?>")
_INTEGER = re.compile(r"u?int\d+")
# YAML's aliases let a small file stand for billions.
_MAX_VALUES = 100_000


def find_type(name: str, kind: str) -> Any:
    """The class of a message ("msg") or a service ("srv"), from a name such as geometry_msgs/msg/Twist."""
    found = _TYPE_NAME.fullmatch(name)
    if found is None or found[2] not in (None, kind):
        raise UsageError(f"the type must be written PACKAGE/{kind}/Name, not {name!r:.200}")
    try:
        return getattr(importlib.import_module(f"{found[1]}.{kind}"), found[3])
    except (ImportError, AttributeError) as error:
        raise UsageError(f"cannot find the type {name}: {error}. Source the workspace that has it") from None


def full_name(message_type: Any) -> str:
    """As ROS lists it."""
    package, kind, *_ = message_type.__module__.split(".")
    return f"{package}/{kind}/{message_type.__name__}"


def read_numbers(message: Any, path: str) -> Array:
    """All the numbers in a field, in order, with one dimension. The field may be an array or a message."""
    value = message
    for part in path.split("."):
        if _is_message(value):
            _field_type(type(value), part)
            value = getattr(value, part)
        elif part.isdecimal() and hasattr(value, "__len__") and int(part) < len(value):
            value = value[int(part)]
        else:
            raise UsageError(f"the field {path!r} has no {part!r}, in {value!r:.80}")
    return _numbers(value, path)


def _numbers(value: Any, path: str) -> Array:
    if _is_message(value):
        value = [getattr(value, name) for name in value.get_fields_and_field_types()]
    if isinstance(value, list) and value:
        return np.concatenate([_numbers(item, path) for item in value])
    numbers = np.ravel(value)
    if numbers.dtype.kind not in "biuf":
        raise UsageError(f"the field {path!r} must hold only numbers, but has {value!r:.80}")
    return numbers


def _is_message(value: Any) -> bool:
    return hasattr(value, "get_fields_and_field_types")


def _field_type(message_type: Any, name: str) -> str:
    types: dict[str, str] = message_type.get_fields_and_field_types()
    if name not in types:
        raise UsageError(f"{message_type.__name__} has no field {name!r:.80}; it has {', '.join(types) or 'none'}")
    return types[name]


def flatten(given: Mapping[str, Any]) -> Values:
    """Values as a file gives them: nested, with dotted keys, or both."""
    values: Values = {}
    _flatten_into(values, (), given)
    return values


def _flatten_into(values: Values, path: FieldPath, given: Any) -> None:
    if len(path) > MAX_NESTING or len(values) > _MAX_VALUES:
        raise UsageError(f"there may be at most {_MAX_VALUES:,} values, nested at most {MAX_NESTING} deep")
    if not (given and isinstance(given, Mapping | list)):
        if path:
            values[path] = given
        return
    for key, part in given.items() if isinstance(given, Mapping) else enumerate(given):
        _flatten_into(values, (*path, *str(key).split(".")), part)


def build_message(message_type: Any, values: Values, place: FieldPath = ()) -> Any:
    """A message with these values. Each is checked, since ROS aborts the process on one of the wrong type."""
    message = message_type()
    for name, inner in _by_first_part(values, place).items():
        setattr(message, name, _build_field(_field_type(message_type, name), inner, (*place, name)))
    return message


def _by_first_part(values: Values, place: FieldPath) -> dict[str, Values]:
    groups: dict[str, Values] = {}
    for path, value in values.items():
        if path:
            groups.setdefault(path[0], {})[path[1:]] = value
        elif value not in ([], {}):
            raise UsageError(f"{'.'.join(place)!r} has several parts, so it cannot be {value!r:.80}")
    return groups


def _build_field(kind: str, values: Values, place: FieldPath) -> Any:
    fixed = _FIXED_ARRAY.fullmatch(kind)
    if fixed is not None:
        return _build_list(fixed[1], values, place, int(fixed[2]), int(fixed[2]))
    sequence = _SEQUENCE.fullmatch(kind)
    if sequence is not None:
        return _build_list(sequence[1], values, place, 0, int(sequence[2] or _MAX_VALUES))
    if "/" in kind:
        return build_message(find_type(kind, "msg"), values, place)
    if list(values) != [()]:
        raise UsageError(f"{'.'.join(place)!r} is one {kind}, which has no parts")
    return _build_single(kind, values[()], place)


def _build_list(kind: str, values: Values, place: FieldPath, least: int, most: int) -> list[Any]:
    items = _by_first_part(values, place)
    positions = [str(position) for position in range(len(items))]
    if set(items) != set(positions):
        raise UsageError(f"the items of {'.'.join(place)!r} must count from 0 with no gap, not {list(items)!r:.200}")
    if not least <= len(items) <= most:
        raise UsageError(f"{'.'.join(place)!r} must have {least} to {most} items, not {len(items)}")
    return [_build_field(kind, items[position], (*place, position)) for position in positions]


def _build_single(kind: str, value: Any, place: FieldPath) -> Any:
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf
    if kind in ("float", "double") and is_number and abs(value) <= float(np.finfo(np.float32).max):
        return float(value)
    # A policy's number is rounded. One from the file must be whole.
    if _INTEGER.fullmatch(kind) and is_number and type(value) is not float:
        limits = np.iinfo(kind)
        if limits.min <= round(value) <= limits.max:
            return round(value)
    if (kind == "boolean" and isinstance(value, bool)) or ("string" in kind and isinstance(value, str)):
        return value
    raise UsageError(f"{'.'.join(place)!r} has the type {kind}, so it cannot be {value!s:.80}")
