"""Plain Python data to and from Value messages. No class of the user's is ever built from the wire."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import GraphInstance

from bridge.errors import LimitError, ProtocolError, UsageError
from bridge.protocol.conversion import objects
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.limits import MAX_NESTING
from bridge.protocol.tensors import (
    Array,
    Budget,
    Bytes,
    TensorReader,
    decode_dtype,
    encode_dtype,
    is_numeric,
    write_inline,
)

# A GraphInstance is also a tuple, so it comes first.
_CONTAINERS: dict[type, pb.Container] = {
    list: pb.CONTAINER_UNSPECIFIED,
    GraphInstance: pb.CONTAINER_GRAPH,
    tuple: pb.CONTAINER_TUPLE,
    set: pb.CONTAINER_SET,
    frozenset: pb.CONTAINER_FROZEN_SET,
}


def encode_value(value: Any, depth: int = 0) -> pb.Value:
    """Encode None, a bool, a number, a text, bytes, an array, or lists, tuples, sets and dicts of those."""
    if depth > MAX_NESTING:
        raise UsageError(f"a value nests deeper than the limit of {MAX_NESTING}")
    if isinstance(value, pb.Value):
        return value
    if isinstance(value, np.ndarray):
        return _encode_array(value, depth)
    if isinstance(value, np.generic) and not isinstance(value, str | bytes):
        return _encode_numpy_scalar(value, depth)
    if isinstance(value, Mapping):
        return pb.Value(fields=pb.ValueMap(fields=encode_named(value, depth + 1)))
    for kind, container in _CONTAINERS.items():
        if isinstance(value, kind):
            return _encode_items(value, container, depth)
    return _encode_scalar(value)


def _encode_items(items: Any, container: pb.Container, depth: int) -> pb.Value:
    return pb.Value(items=pb.ValueList(items=[encode_value(item, depth + 1) for item in items], container=container))


def _encode_array(array: Array, depth: int) -> pb.Value:
    native = array.dtype.newbyteorder("=") if array.dtype.kind in "iuf" else array.dtype
    if is_numeric(native):
        message = pb.Value()
        write_inline(message.tensor, array.astype(native, copy=False))
        return message
    if array.dtype.kind == "U" and array.ndim:
        return _encode_items(array.tolist(), pb.CONTAINER_TEXT_ARRAY, depth)
    if array.dtype.kind == "O" and array.ndim == 1:
        return _encode_items(array, pb.CONTAINER_OBJECT_ARRAY, depth)
    return _encode_as_python(array, depth)


def _encode_numpy_scalar(scalar: np.generic, depth: int) -> pb.Value:
    if not is_numeric(scalar.dtype):
        return _encode_as_python(scalar, depth)
    message = _encode_scalar(scalar.item())
    message.dtype = encode_dtype(scalar.dtype)
    return message


def _encode_as_python(value: Array | np.generic, depth: int) -> pb.Value:
    message = encode_value(value.tolist(), depth + 1)
    problem = f"NumPy data of dtype {value.dtype} with {value.ndim} dimensions is sent as Python's own lists and values"
    warnings.warn(problem, stacklevel=1)
    return message


def _encode_scalar(value: object) -> pb.Value:
    if value is None:
        return pb.Value()
    if isinstance(value, bool):
        return pb.Value(flag=value)
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise UsageError(f"the integer {value} does not fit in 64 bits")
        return pb.Value(integer=value)
    if isinstance(value, float):
        return pb.Value(number=value)
    if isinstance(value, str):
        try:
            return pb.Value(text=value)
        except UnicodeError:
            raise UsageError(f"the text {value!r:.200} is not valid Unicode; send it as bytes") from None
    if isinstance(value, bytes | bytearray):
        return pb.Value(binary=bytes(value))
    raise UsageError(
        f"a {type(value).__name__} cannot be sent; use numbers, text, bytes, arrays, lists, tuples, sets and dicts"
    )


def encode_key(key: Any, depth: int = 0) -> pb.Value | None:
    """A dict's key, or None if it goes by its name alone: it is text, or it is of a type that cannot be sent."""
    if isinstance(key, str):
        return None
    try:
        return encode_value(key, depth)
    except UsageError as error:
        warnings.warn(f"the key {key!r:.200} is sent as the text {str(key)!r:.200}: {error}", stacklevel=1)
        return None


def key_name(key: Any) -> str:
    """A dict's key as text."""
    # `str` would spell a member of a string enum by its class and name, and that is not equal to the key.
    return str.__str__(key) if isinstance(key, str) else str(key)


def encode_named(values: Mapping[Any, Any], depth: int = 0) -> list[pb.NamedValue]:
    """The entries of a dict. An error names the entry that cannot be sent."""
    entries = []
    for key, item in values.items():
        try:
            value = encode_value(item, depth)
        except UsageError as error:
            raise UsageError(f"in {key!r:.80}, {error}") from None
        entries.append(pb.NamedValue(name=key_name(key), key=encode_key(key, depth), value=value))
    return entries


def decode_value(message: pb.Value, attachment: Bytes, budget: Budget, depth: int = 0) -> Any:
    """The data that a message holds, sharing no memory with it."""
    if depth > MAX_NESTING:
        raise LimitError(f"a value nests deeper than the limit of {MAX_NESTING}")
    kind = message.WhichOneof("kind")
    if kind == "tensor":
        reader = TensorReader(message.tensor, "a value")
        budget.spend(reader.nbytes, "a value")
        return reader.read(attachment)
    if kind == "items":
        items = [decode_value(item, attachment, budget, depth + 1) for item in message.items.items]
        return _contain(items, message.items.container, budget)
    if kind == "fields":
        return decode_named(message.fields.fields, attachment, budget, depth + 1)
    value = None if kind is None else getattr(message, kind)
    return _numpy_scalar(value, message.dtype) if message.dtype else value


def _contain(items: list[Any], container: int, budget: Budget) -> Any:
    try:
        match container:
            case pb.CONTAINER_TUPLE:
                return tuple(items)
            case pb.CONTAINER_SET:
                return set(items)
            case pb.CONTAINER_FROZEN_SET:
                return frozenset(items)
            case pb.CONTAINER_GRAPH:
                return GraphInstance(*items)
            case pb.CONTAINER_OBJECT_ARRAY:
                return objects(items)
            case pb.CONTAINER_TEXT_ARRAY:
                return _text_array(items, budget)
    except (TypeError, ValueError) as error:
        raise ProtocolError(f"a value's items do not make a {pb.Container.Name(container)}: {error}") from None
    return items


def _text_array(items: list[Any], budget: Budget) -> Array:
    texts = np.array(items, object)
    # NumPy gives every string the room of the longest, at four bytes a character.
    budget.spend(4 * texts.size * max(map(str.__len__, texts.ravel()), default=0), "an array of texts")
    return texts.astype(str)


def _numpy_scalar(value: Any, code: int) -> Any:
    dtype = decode_dtype(code, "a value")
    if is_numeric(dtype) and isinstance(value, int | float):
        with np.errstate(all="ignore"):
            scalar = np.array(value).astype(dtype)[()]
        if scalar.item() == value or (math.isnan(scalar) and math.isnan(value)):
            return scalar
    raise ProtocolError(f"the value {value!r:.80} is not a {dtype}")


def decode_key(message: pb.Value, attachment: Bytes, budget: Budget, depth: int = 0) -> Any:
    """A value that can be a dict's key."""
    key = decode_value(message, attachment, budget, depth)
    try:
        hash(key)
    except TypeError:
        raise ProtocolError(f"{key!r:.200} cannot be a key") from None
    return key


def decode_named(fields: Iterable[pb.NamedValue], attachment: Bytes, budget: Budget, depth: int = 0) -> dict[Any, Any]:
    """A dict, from its entries."""
    values = {}
    for field in fields:
        key = decode_key(field.key, attachment, budget, depth) if field.HasField("key") else field.name
        values[key] = decode_value(field.value, attachment, budget, depth)
    return values


def as_received(value: Any, field: str) -> Any:
    """A copy of a value as the other end would get it, or an error that names what cannot be sent."""
    try:
        return decode_value(encode_value(value), b"", Budget(math.inf))
    except UsageError as error:
        raise UsageError(f"in {field}, {error}") from None


def check_options(options: Mapping[Any, Any], untyped_readers: Iterable[str]) -> None:
    """Refuse reset options that cannot travel, and warn of what each reader without TYPED_VALUES will change."""
    entries = encode_named(options)
    for reader in untyped_readers:
        for entry in entries:
            alone = pb.Value(fields=pb.ValueMap(fields=[entry]))
            check_for_untyped_reader(alone, f"the option {entry.name!r:.80}", reader)


def check_for_untyped_reader(message: pb.Value, field: str, reader: str) -> None:
    """For a reader without TYPED_VALUES: refuse bytes, which it would read as None, and warn of what it changes."""
    for part in _parts(message):
        if part.HasField("binary"):
            raise UsageError(f"{field} holds bytes, which {reader} cannot read")
    for part in _parts(message):
        if part.items.container:
            container = pb.Container.Name(part.items.container).removeprefix("CONTAINER_").lower().replace("_", " ")
            warnings.warn(f"{reader} reads each {container} in {field} as a list", stacklevel=1)
        if any(entry.HasField("key") for entry in part.fields.fields):
            warnings.warn(f"{reader} reads every key in {field} as text", stacklevel=1)


def _parts(message: pb.Value) -> Iterator[pb.Value]:
    yield message
    for item in message.items.items:
        yield from _parts(item)
    for entry in message.fields.fields:
        yield from _parts(entry.value)
