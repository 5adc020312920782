"""Columns in a form that NumPy can compare, also where they hold irregular values."""

from collections.abc import Sequence

from bridge.protocol.conversion import objects
from bridge.protocol.tensors import Array
from bridge.protocol.values import encode_value


def comparable(columns: Sequence[Array]) -> list[Array]:
    """The same columns, with each object replaced by its bytes on the wire. `==` fails on objects that hold arrays."""
    return [
        objects([encode_value(value).SerializeToString() for value in column]) if column.dtype.hasobject else column
        for column in columns
    ]
