"""The blocks of a planned frame: columns that lie one after another, with no message to describe them."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.errors import ProtocolError
from bridge.protocol.layout import Leaf
from bridge.protocol.spec import Capability, SimulatorSpec
from bridge.protocol.tensors import BOOL, UINT8, Array, Bytes, Dtype, Shape, is_numeric

_DTYPE = operator.attrgetter("dtype")


def uses_planned_frames(spec: SimulatorSpec) -> bool:
    """Whether the simulator has the capability, and every leaf of its spaces has a fixed size."""
    if Capability.PLANNED_FRAMES not in spec.capabilities:
        return False
    layouts = [behavior.observations for behavior in spec.behaviors]
    layouts += [behavior.actions for behavior in spec.behaviors]
    if spec.arenas is not None and spec.arenas.states is not None:
        layouts.append(spec.arenas.states)
    return all(is_numeric(leaf.dtype) for layout in layouts for leaf in layout.leaves)


def table_sizes(spec: SimulatorSpec) -> list[int]:
    """How many ids each table has. The arenas are the first table, if there are any, and the behaviors follow."""
    capacities = [behavior.capacity for behavior in spec.behaviors]
    return capacities if spec.arenas is None else [spec.arenas.count, *capacities]


def bit_test(bits: int) -> bytes:
    """A table for `bytes.translate` that gives 1 where a byte has any of these bits, and 0 elsewhere."""
    return bytes(bool(value & bits) for value in range(256))


def flagged(flags: bytes) -> Array:
    """The positions of the bytes that are 1."""
    return np.frombuffer(flags, BOOL).nonzero()[0]


@dataclass(frozen=True)
class Column:
    """The dtype and shape of one row's value. Columns lie in ascending order of `rank`."""

    rank: tuple[int, Any]
    dtype: Dtype
    shape: Shape


def leaf_columns(group: int, leaves: Sequence[Leaf]) -> list[Column]:
    """Leaves go by key, because the two ends may order a Dict space differently."""
    return [Column((group, leaf.key), leaf.dtype, leaf.shape) for leaf in leaves]


class Block:
    """Writes and reads any number of rows of some columns."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._order = sorted(range(len(columns)), key=lambda place: columns[place].rank)
        self._is_in_order = self._order == sorted(self._order)
        self._dtypes = [column.dtype for column in columns]
        self.row_bytes = 0
        bytes_before = [0] * len(columns)
        for place in self._order:
            bytes_before[place] = self.row_bytes
            self.row_bytes += math.prod(columns[place].shape) * columns[place].dtype.itemsize
        self._places = [(one.shape, one.dtype, before) for one, before in zip(columns, bytes_before, strict=True)]
        # On the wire any byte but 0 is true, and NumPy's own flags must be 0 or 1. So flags are read as bytes.
        self._readings = [
            (np.dtype((UINT8 if dtype == BOOL else dtype, shape)), dtype == BOOL, before)
            for shape, dtype, before in self._places
        ]

    def fits(self, arrays: Sequence[Array]) -> bool:
        """Whether the arrays have the columns' dtypes."""
        return list(map(_DTYPE, arrays)) == self._dtypes

    def write(self, arrays: Sequence[Array], parts: list[Any]) -> int:
        """Add an array for each column to the parts of an attachment, without copying it. Returns their size."""
        parts += map(np.ascontiguousarray, arrays if self._is_in_order else map(arrays.__getitem__, self._order))
        return len(arrays[0]) * self.row_bytes

    def read(self, attachment: Bytes, offset: int, count: int) -> list[Array]:
        """A new array for each column, which shares nothing with the frame."""
        if offset + count * self.row_bytes > len(attachment):
            raise wrong_size(attachment, f"at least {offset + count * self.row_bytes:,}")
        arrays = []
        for row, are_flags, before in self._readings:
            view = np.ndarray(count, row, attachment, offset + count * before)
            arrays.append(view.astype(BOOL) if are_flags else view.copy())
        return arrays

    def bind(self, memory: memoryview, count: int) -> list[Array]:
        """An array for each column, which is a view of the memory."""
        return [np.ndarray((count, *shape), dtype, memory, count * before) for shape, dtype, before in self._places]


def wrong_size(attachment: Bytes, wanted: str) -> ProtocolError:
    """The error for a planned frame that is longer or shorter than its first bytes say."""
    return ProtocolError(f"a planned frame has {len(attachment):,} bytes, and its layout takes {wanted}")
