"""A space as a flat list of leaves, and values of it as one array for each leaf."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.errors import LimitError, UsageError
from bridge.protocol.limits import MAX_LEAVES, MAX_NESTING
from bridge.protocol.spaces import Space
from bridge.protocol.tensors import TEXT, Array, Dtype, Shape

_NUMERIC_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


@dataclass(frozen=True)
class Leaf:
    """A space that has no parts, and where it sits in the whole."""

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
        assert self.choices is not None
        last: Array = self.choices[0] + (self.choices[1] - 1)
        return last

    @cached_property
    def is_binary(self) -> bool:
        return isinstance(self.space, spaces.MultiBinary)

    @cached_property
    def mask_size(self) -> int:
        return 0 if self.choices is None else sum(self.choices[1].tolist())

    @cached_property
    def mask_offsets(self) -> Array:
        """Where each element's choices begin in a mask."""
        sizes = np.zeros(0, np.int64) if self.choices is None else self.choices[1]
        offsets: Array = np.cumsum(sizes) - sizes
        return offsets


class Layout:
    """Splits values of a space into leaves and puts them together again."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.leaves = tuple(_leaves(space, "", 0))
        if not self.leaves:
            raise UsageError(f"the space {space!r} holds no values")
        if len(self.leaves) > MAX_LEAVES:
            raise LimitError(f"a space has {len(self.leaves)} leaves; the limit is {MAX_LEAVES}")
        self.maskable = tuple(leaf for leaf in self.leaves if leaf.choices is not None)
        self.has_text = any(leaf.dtype == TEXT for leaf in self.leaves)
        self.row_bytes = sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in self.leaves)
        self._is_one_array = isinstance(space, _NUMERIC_SPACES)

    def is_batch(self, value: Any) -> bool:
        """Whether this is the usual batch: one array, with the space's own dtype and shape in each row."""
        leaf = self.leaves[0]
        is_array = self._is_one_array and type(value) is np.ndarray and value.dtype is leaf.dtype
        return is_array and value.ndim > 0 and value.shape[1:] == leaf.shape

    def split(self, value: Any, what: str) -> list[Any]:
        """The leaves of one value, or of a batch of values, unchecked."""
        return [value] if self._is_one_array else list(_split(self.space, value, what))

    def columns(self, batch: Any, count: int, what: str) -> list[Array]:
        """The leaves of a batch of `count` values, checked and in the space's dtypes."""
        if self.is_batch(batch) and len(batch) == count:
            return [batch]
        columns = self.split(batch, what)
        for index, leaf in enumerate(self.leaves):
            columns[index] = as_column(columns[index], leaf.dtype, (count, *leaf.shape), what, leaf.key)
        return columns

    def stack(self, values: Iterable[Any], what: str) -> Any:
        """Single values as one batch, unchecked. Each is copied before the next is made, as they may share a buffer."""
        if self._is_one_array:
            return [_copied(value, what) for value in values]
        rows = [[_copied(leaf, what) for leaf in self.split(value, what)] for value in values]
        return self._join(list(zip(*rows, strict=True)))

    def nest(self, columns: Sequence[Array]) -> Any:
        """Leaves as a batch, shaped as Gymnasium's vector environments shape one."""
        if self._is_one_array:
            return columns[0]
        return self._join([tuple(column) if column.dtype == TEXT else column for column in columns])

    def row(self, columns: Sequence[Array], index: int) -> Any:
        """One value of a batch, as a copy."""
        leaves = zip(self.leaves, columns, strict=True)
        return self._join([_cell(leaf, column, index) for leaf, column in leaves])

    def nest_masks(self, masks: Sequence[Array]) -> Any:
        """Masks as int8, in the shape of the action space, with None for leaves that have none."""
        remaining = iter(masks)
        return self._join([next(remaining).astype(np.int8) if leaf.choices else None for leaf in self.leaves])

    def zeros(self, count: int) -> list[Array]:
        return [
            np.full(count, "", TEXT) if leaf.dtype == TEXT else np.zeros((count, *leaf.shape), leaf.dtype)
            for leaf in self.leaves
        ]

    def _join(self, leaves: Sequence[Any]) -> Any:
        return _join(self.space, iter(leaves))


def as_column(values: Any, dtype: Dtype, shape: Shape, what: str, key: str = "") -> Array:
    """Values as an array of this dtype and shape, or an error if converting would change them."""
    if type(values) is np.ndarray and values.dtype is dtype and values.shape == shape and dtype is not TEXT:
        return values
    field = f"{what} {key!r}" if key else what
    array = as_array(values, field, text=dtype == TEXT)
    if array.shape != shape:
        raise UsageError(f"{field} has shape {array.shape}, not {shape} (the first number counts the rows)")
    return convert(array, dtype, field)


def as_array(values: Any, field: str, *, text: bool = False) -> Array:
    try:
        array = np.asarray(values, TEXT if text else None)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{field} is not one regular array: {error}") from None
    if not (all(isinstance(item, str) for item in array.flat) if text else array.dtype.kind in "biuf"):
        raise UsageError(f"{field} must hold {'text' if text else 'numbers'}, but is {values!r:.200}")
    return array


def convert(array: Array, dtype: Dtype, field: str) -> Array:
    """Floats may be rounded to a narrower float; any other change of value is an error."""
    if array.dtype == dtype:
        return array
    with np.errstate(invalid="ignore", over="ignore"):
        converted = array.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(converted, array):
        place = tuple(np.argwhere(converted != array)[0])
        raise UsageError(f"{field} holds {array[place]} in row {place[0]}, which is not a {dtype}")
    return converted


def _copied(leaf: Any, what: str) -> Any:
    return as_array(leaf, what).copy() if isinstance(leaf, (np.ndarray, list)) or getattr(leaf, "ndim", 0) > 0 else leaf


def _cell(leaf: Leaf, column: Array, index: int) -> Any:
    is_scalar = isinstance(leaf.space, spaces.Discrete | spaces.Text)
    return column[index] if is_scalar else column[index, ...].copy()


def _leaves(space: Space, key: str, depth: int) -> Iterator[Leaf]:
    if depth > MAX_NESTING:
        raise LimitError(f"a space nests deeper than the limit of {MAX_NESTING}")
    if isinstance(space, spaces.Dict):
        for name, part in space.spaces.items():
            if not isinstance(name, str):
                raise UsageError(f"the keys of a Dict space must be text, and {name!r} is not")
            yield from _leaves(part, f"{key}/{name.replace('~', '~0').replace('/', '~1')}", depth + 1)
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from _leaves(part, f"{key}/{index}", depth + 1)
    elif isinstance(space, spaces.Text):
        yield Leaf(key, space, TEXT, ())
    elif isinstance(space, _NUMERIC_SPACES):
        yield Leaf(key, space, np.dtype(space.dtype), tuple(space.shape or ()))
    else:
        raise UsageError(
            f"{space!r} is not a space that can be sent; "
            "use Box, Discrete, MultiDiscrete, MultiBinary, Text, Tuple or Dict from gymnasium.spaces"
        )


def _split(space: Space, value: Any, what: str) -> Iterator[Any]:
    if isinstance(space, spaces.Dict):
        for name, part in space.spaces.items():
            if not hasattr(value, "keys") or name not in value:
                raise UsageError(f"{what} must be a dict with the key {name!r}, but is {value!r:.200}")
            yield from _split(part, value[name], what)
    elif isinstance(space, spaces.Tuple):
        if not isinstance(value, tuple | list | np.ndarray) or len(value) != len(space.spaces):
            raise UsageError(f"{what} must be a tuple of {len(space.spaces)}, but is {value!r:.200}")
        for part, item in zip(space.spaces, value, strict=True):
            yield from _split(part, item, what)
    else:
        yield value


def _join(space: Space, leaves: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _join(part, leaves) for name, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_join(part, leaves) for part in space.spaces)
    return next(leaves)
