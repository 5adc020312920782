"""Plain Python data to and from Value messages."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bridge.errors import LimitError, UsageError
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.limits import MAX_NESTING
from bridge.protocol.tensors import Budget, Bytes, TensorReader, is_numeric, write_inline


def encode_value(value: object, depth: int = 0) -> pb.Value:
    """Encode None, a bool, a number, a text, an array, or lists and dictionaries of those."""
    if depth > MAX_NESTING:
        raise UsageError(f"a value nests deeper than the limit of {MAX_NESTING}")
    if isinstance(value, pb.Value):
        return value
    if isinstance(value, np.ndarray) and is_numeric(value.dtype):
        message = pb.Value()
        write_inline(message.tensor, value)
        return message
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return pb.Value(fields=pb.ValueMap(fields=encode_named(value, depth + 1)))
    if isinstance(value, list | tuple):
        return pb.Value(items=pb.ValueList(items=[encode_value(item, depth + 1) for item in value]))
    return _encode_scalar(value)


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
        return pb.Value(text=value)
    raise UsageError(f"a {type(value).__name__} cannot be sent; use numbers, text, arrays, lists and dicts")


def encode_named(values: Mapping[Any, Any], depth: int = 0) -> list[pb.NamedValue]:
    return [pb.NamedValue(name=str(name), value=encode_value(item, depth)) for name, item in values.items()]


def decode_value(message: pb.Value, attachment: Bytes, budget: Budget, depth: int = 0) -> Any:
    if depth > MAX_NESTING:
        raise LimitError(f"a value nests deeper than the limit of {MAX_NESTING}")
    kind = message.WhichOneof("kind")
    if kind == "tensor":
        reader = TensorReader(message.tensor, "a value")
        budget.spend(reader.nbytes, "a value")
        return reader.read(attachment)
    if kind == "items":
        return [decode_value(item, attachment, budget, depth + 1) for item in message.items.items]
    if kind == "fields":
        return decode_named(message.fields.fields, attachment, budget, depth + 1)
    return None if kind is None else getattr(message, kind)


def decode_named(fields: Iterable[pb.NamedValue], attachment: Bytes, budget: Budget, depth: int = 0) -> dict[str, Any]:
    return {field.name: decode_value(field.value, attachment, budget, depth) for field in fields}
