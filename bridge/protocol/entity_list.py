"""A space for lists of entities, which keeps a fixed shape by padding."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import iterate

from bridge.errors import UsageError
from bridge.protocol.conversion import as_column
from bridge.protocol.tensors import Array

ITEMS = "items"
LENGTH = "length"


class EntityList(spaces.Dict):
    """Up to `max_length` items of one fixed-shape space, such as the enemies in sight.

    It is a Dict, so it travels and batches as a Box does, and any tool that takes a Dict takes it.
    "items" has a first dimension of `max_length`, and "length" says how many of those are real. The rest are
    padding, which means nothing. A `Simulator`'s `observe` may give a plain list, which is then padded.

    Args:
        item_space: A Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of those.
        max_length: The most items at once. A longer list is an error, and is never cut.
    """

    def __init__(self, item_space: spaces.Space[Any], max_length: int) -> None:
        if not isinstance(max_length, int | np.integer) or max_length < 1:
            raise UsageError(f"an EntityList's max_length must be a whole number above 0, not {max_length!r}")
        self.item_space = item_space
        self.max_length = int(max_length)
        items = _repeated(item_space, self.max_length)
        # Pairs keep their order, which the columns follow.
        super().__init__([(ITEMS, items), (LENGTH, spaces.Discrete(self.max_length + 1))])

    def __repr__(self) -> str:
        return f"EntityList({self.item_space!r}, max_length={self.max_length})"

    def pad(self, items: Sequence[Any] | Array, what: str = "the list") -> dict[str, Any]:
        """A list of items as a value of this space. The padding is the item's value that is nearest to 0."""
        if not isinstance(items, list | tuple) and getattr(items, "ndim", 0) < 1:
            raise UsageError(f"{what} must be a list of entities, but is {items!r:.200}")
        if len(items) > self.max_length:
            raise UsageError(f"{what} has {len(items)} entities, and its max_length is {self.max_length}")
        return {ITEMS: _padded(self[ITEMS], items, what), LENGTH: np.int64(len(items))}

    def unpad(self, value: Mapping[str, Any]) -> list[Any]:
        """The real items of one value of this space."""
        return list(itertools.islice(iterate(self[ITEMS], value[ITEMS]), int(value[LENGTH])))


def _repeated(space: spaces.Space[Any], count: int) -> spaces.Space[Any]:
    """Unlike Gymnasium's `batch_space`, this keeps choices as choices, and the order of a Dict's keys."""
    if isinstance(space, spaces.Dict) and not isinstance(space, EntityList):
        return spaces.Dict([(key, _repeated(part, count)) for key, part in space.spaces.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_repeated(part, count) for part in space.spaces])
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise UsageError(
            f"an EntityList's items must have a fixed shape, and {space!r:.200} has none; use a Sequence space"
        )
    shape = (count, *(space.shape or ()))
    dtype: Any = np.dtype(space.dtype).type
    if isinstance(space, spaces.Box):
        return spaces.Box(np.full(shape, space.low), np.full(shape, space.high), shape, dtype)
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary(shape)
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return spaces.MultiDiscrete(np.full(shape, sizes), dtype, start=np.full(shape, space.start))


def _padded(space: spaces.Space[Any], items: Any, what: str) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _padded(part, _parts(items, key, what), what) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_padded(part, _parts(items, index, what), what) for index, part in enumerate(space.spaces))
    padded = np.zeros(space.shape or (), space.dtype)
    if isinstance(space, spaces.Box):
        padded = np.minimum(np.maximum(padded, space.low), space.high)
    elif isinstance(space, spaces.MultiDiscrete):
        padded = np.minimum(np.maximum(padded, space.start), space.start + (space.nvec - 1))
    if len(items):
        padded[: len(items)] = as_column(items, padded.dtype, (len(items), *padded.shape[1:]), what)
    return padded


def _parts(items: Any, key: Any, what: str) -> list[Any]:
    try:
        return [item[key] for item in items]
    except (LookupError, TypeError):
        raise UsageError(f"each entity of {what} must have the part {key!r}, but they are {items!r:.200}") from None
