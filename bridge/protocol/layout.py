"""A space as a flat list of leaves, and values of it as one array for each leaf."""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.errors import LimitError, UsageError
from bridge.protocol import structure
from bridge.protocol.conversion import as_array, as_column, assign_loosely, objects
from bridge.protocol.custom_space import holds_text
from bridge.protocol.entity_list import LENGTH, EntityList
from bridge.protocol.limits import MAX_LEAVES, MAX_NESTING
from bridge.protocol.spaces import NUMERIC_SPACES, Space
from bridge.protocol.tensors import TEXT, Array, Dtype, Shape
from bridge.protocol.values import as_received


@dataclass(frozen=True)
class Leaf:
    """A space that is no Dict or Tuple, and where it sits in the whole."""

    key: str
    space: Space
    dtype: Dtype
    shape: Shape

    def field(self, what: str) -> str:
        """How errors name this leaf of an observation, an action or a state."""
        return f"{what} {self.key!r}" if self.key else what

    @cached_property
    def path(self) -> tuple[str, ...]:
        """The names and positions that the key is made of."""
        return tuple(part.replace("~1", "/").replace("~0", "~") for part in self.key.split("/")[1:])

    @cached_property
    def choices(self) -> tuple[Array, Array] | None:
        """For Discrete and MultiDiscrete, each element's first choice and its number of choices."""
        if isinstance(self.space, spaces.Discrete):
            return np.array([self.space.start], np.int64), np.array([self.space.n], np.int64)
        if isinstance(self.space, spaces.MultiDiscrete):
            return self.space.start.astype(np.int64).ravel(), self.space.nvec.astype(np.int64).ravel()
        return None

    @cached_property
    def last_choices(self) -> Array:
        """Each element's last choice."""
        assert self.choices is not None
        last: Array = self.choices[0] + (self.choices[1] - 1)
        return last

    @cached_property
    def is_binary(self) -> bool:
        """Whether every element is 0 or 1."""
        return isinstance(self.space, spaces.MultiBinary)

    @cached_property
    def mask_size(self) -> int:
        """The number of flags in a row of its mask: one for each choice of each element."""
        return 0 if self.choices is None else sum(self.choices[1].tolist())

    @cached_property
    def mask_offsets(self) -> Array:
        """Where each element's choices begin in a mask."""
        sizes = np.zeros(0, np.int64) if self.choices is None else self.choices[1]
        offsets: Array = np.cumsum(sizes) - sizes
        return offsets

    @cached_property
    def is_irregular(self) -> bool:
        """Whether it is a Sequence, Graph, OneOf or custom space, whose column holds each row's own Python value."""
        return self.dtype.hasobject and not isinstance(self.space, spaces.Text)

    def column(self, values: Any, what: str) -> Array:
        """A value for each row as one array. Neither its shape nor its numbers' dtype is checked yet."""
        field = self.field(what)
        if not self.is_irregular:
            return as_array(values, field, text=self.dtype.hasobject)
        if not isinstance(values, tuple | list) and getattr(values, "ndim", 0) < 1:
            raise UsageError(f"{field} must be a tuple with a value for each row, but is {values!r:.200}")
        return objects([as_received(value, field) for value in values])


@dataclass(frozen=True)
class EntityLeaves:
    """Which of a layout's leaves make up one EntityList."""

    key: str
    max_length: int
    items: range
    """The positions of the padded leaves. The first dimension of each is `max_length`."""
    length: int
    """The position of the leaf that says how many entities are real."""


class Layout:
    """Splits values of a space into leaves and puts them together again."""

    def __init__(self, space: Space) -> None:
        self.space = space
        parts = list(_walk(space, "", 0))
        self.leaves = tuple(_leaf(key, part) for key, part in parts if not isinstance(part, spaces.Dict | spaces.Tuple))
        if not self.leaves:
            raise UsageError(f"the space {space!r} holds no values")
        if len(self.leaves) > MAX_LEAVES:
            raise LimitError(f"a space has {len(self.leaves)} leaves; the limit is {MAX_LEAVES}")
        self.entity_lists = tuple(self._entity_leaves(key, part) for key, part in parts if isinstance(part, EntityList))
        self.maskable = tuple(leaf for leaf in self.leaves if leaf.choices is not None)
        self.has_objects = any(leaf.dtype.hasobject for leaf in self.leaves)
        """Whether a leaf is text or irregular, so that a row has no fixed size."""
        self.row_bytes = sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in self.leaves)
        self._is_one_array = isinstance(space, NUMERIC_SPACES)
        # A Dict of leaves is the usual form of an agent with sensors, and every step puts one together.
        is_flat = len(parts) == 1 + len(self.leaves)
        self._flat_keys = tuple(space.spaces) if isinstance(space, spaces.Dict) and is_flat else ()

    def _entity_leaves(self, key: str, space: EntityList) -> EntityLeaves:
        inside = [index for index, leaf in enumerate(self.leaves) if leaf.key.startswith(f"{key}/")]
        # The length is an EntityList's last part.
        return EntityLeaves(key, space.max_length, range(inside[0], inside[-1]), inside[-1])

    def is_batch(self, value: Any) -> bool:
        """Whether this is the usual batch: one array, with the space's own dtype and shape in each row."""
        leaf = self.leaves[0]
        is_array = self._is_one_array and type(value) is np.ndarray and value.dtype == leaf.dtype
        return is_array and value.ndim > 0 and value.shape[1:] == leaf.shape

    def split(self, value: Any, what: str) -> list[Any]:
        """The leaves of one value, or of a batch of values, unchecked."""
        return [value] if self._is_one_array else list(structure.split(self.space, value, what))

    def columns(self, batch: Any, count: int, what: str) -> list[Array]:
        """The leaves of a batch of `count` values, checked and in the space's dtypes."""
        if self.is_batch(batch) and len(batch) == count:
            return [batch]
        columns = self.split(batch, what)
        for index, leaf in enumerate(self.leaves):
            if not leaf.is_irregular:
                columns[index] = as_column(columns[index], leaf.dtype, (count, *leaf.shape), what, leaf.key)
                continue
            columns[index] = leaf.column(columns[index], what)
            if len(columns[index]) != count:
                raise UsageError(f"{leaf.field(what)} has {len(columns[index])} rows, not {count}")
        for entities in self.entity_lists:
            _check_lengths(entities, columns[entities.length], what)
        return columns

    def stack(self, values: Iterable[Any], what: str) -> Any:
        """Single values as one batch, unchecked. Each is copied before the next is made, as they may share a buffer."""
        if self._is_one_array:
            return [_copied(value, what) for value in values]
        cells: list[list[Any]] = [[] for _ in self.leaves]
        for value in values:
            parts = structure.split(self.space, value, what, pads=True)
            for leaf, column, part in zip(self.leaves, cells, parts, strict=True):
                column.append(as_received(part, leaf.field(what)) if leaf.is_irregular else _copied(part, what))
        return self._join(cells)

    def stack_loosely(self, values: Iterable[Any], count: int, what: str) -> Any:
        """`count` single values as one batch, converted as SyncVectorEnv or DummyVecEnv would convert them."""
        columns = [np.empty((count, *leaf.shape), leaf.dtype) for leaf in self.leaves]
        if self._is_one_array:
            for row, value in enumerate(values):
                assign_loosely(columns[0], row, value, what)
            return columns[0]
        for row, value in enumerate(values):
            parts = structure.split(self.space, value, what, pads=True)
            for leaf, column, part in zip(self.leaves, columns, parts, strict=True):
                if leaf.dtype.hasobject:
                    column[row] = as_received(part, leaf.field(what))
                else:
                    assign_loosely(column, row, part, leaf.field(what))
        return self._join(columns)

    def nest(self, columns: Sequence[Array]) -> Any:
        """Leaves as a batch, shaped as Gymnasium's vector environments shape one."""
        if self._is_one_array:
            return columns[0]
        if self.has_objects:
            # Copies, because the ledger keeps the same objects as each agent's last observation.
            return self._join([copy.deepcopy(tuple(one)) if one.dtype.hasobject else one for one in columns])
        return self._join(columns)

    def unnest(self, batch: Any) -> list[Array]:
        """The columns of a batch that `nest` made."""
        return [objects(leaf) if type(leaf) is tuple else leaf for leaf in self.split(batch, "a batch")]

    def row(self, columns: Sequence[Array], index: int) -> Any:
        """One value of a batch, as a copy."""
        leaves = zip(self.leaves, columns, strict=True)
        return self._join([_cell(leaf, column, index) for leaf, column in leaves])

    def rows(self, columns: Sequence[Array]) -> Array:
        """Every value of a batch, in an array of objects. They may be views of the columns."""
        count = len(columns[0])
        # NumPy would make a scalar of a Box with no shape.
        if self._is_one_array and (columns[0].ndim > 1 or isinstance(self.space, spaces.Discrete)):
            return np.fromiter(columns[0], object, count)
        return objects([self.row(columns, index) for index in range(count)])

    def nest_masks(self, masks: Sequence[Array]) -> Any:
        """Masks as int8, in the shape of the action space, with None for leaves that have none."""
        remaining = iter(masks)
        return self._join([next(remaining).astype(np.int8) if leaf.choices else None for leaf in self.leaves])

    def zeros(self, count: int) -> list[Array]:
        """Columns of `count` rows that stand for nothing: zeros, empty texts, and empty sequences and graphs."""
        return [_zeros(leaf, count) for leaf in self.leaves]

    def _join(self, leaves: Sequence[Any]) -> Any:
        if self._flat_keys:
            return dict(zip(self._flat_keys, leaves, strict=True))
        return structure.join(self.space, iter(leaves))


def _walk(space: Space, key: str, depth: int) -> Iterator[tuple[str, Space]]:
    """A space and all its parts, each with its JSON Pointer."""
    if depth > MAX_NESTING:
        raise LimitError(f"a space nests deeper than the limit of {MAX_NESTING}")
    yield key, space
    if isinstance(space, spaces.Dict):
        for name, part in zip(structure.part_names(space), space.spaces.values(), strict=True):
            yield from _walk(part, f"{key}/{name.replace('~', '~0').replace('/', '~1')}", depth + 1)
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from _walk(part, f"{key}/{index}", depth + 1)


def _leaf(key: str, space: Space) -> Leaf:
    if isinstance(space, NUMERIC_SPACES):
        return Leaf(key, space, np.dtype(space.dtype), tuple(space.shape or ()))
    if not isinstance(space, spaces.Space):
        raise UsageError(f"{space!r:.200} is not a space that can be sent; use one from gymnasium.spaces")
    return Leaf(key, space, TEXT, ())


def _check_lengths(entities: EntityLeaves, lengths: Array, what: str) -> None:
    wrong = lengths[(lengths < 0) | (lengths > entities.max_length)]
    if len(wrong):
        raise UsageError(f"{what} '{entities.key}/{LENGTH}' is {wrong[0]}, and must be from 0 to {entities.max_length}")


def _copied(leaf: Any, what: str) -> Any:
    return as_array(leaf, what).copy() if isinstance(leaf, (np.ndarray, list)) or getattr(leaf, "ndim", 0) > 0 else leaf


def _cell(leaf: Leaf, column: Array, index: int) -> Any:
    if leaf.dtype.hasobject:
        return copy.deepcopy(column[index])
    return column[index] if isinstance(leaf.space, spaces.Discrete) else column[index, ...].copy()


def _zeros(leaf: Leaf, count: int) -> Array:
    if not leaf.dtype.hasobject:
        return np.zeros((count, *leaf.shape), leaf.dtype)
    return objects([_blank(leaf.space)] * count)


def _blank(space: Space) -> Any:
    """The value that stands for nothing in a space whose values are objects."""
    if isinstance(space, spaces.Sequence):
        return _no_items(space.feature_space) if space.stack else ()
    if isinstance(space, spaces.Graph):
        return spaces.GraphInstance(_no_items(space.node_space), None, None)
    if isinstance(space, spaces.OneOf):
        first = Layout(space.spaces[0])
        return np.int64(0), first.row(first.zeros(1), 0)
    return "" if holds_text(space) else None


def _no_items(space: Space) -> Any:
    layout = Layout(space)
    return layout.nest(layout.zeros(0))
