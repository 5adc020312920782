"""Random actions that are valid: inside their bounds, and allowed by their masks."""

import copy
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from bridge.protocol.layout import Layout, Leaf
from bridge.protocol.tensors import TEXT, Array

# Engines write "unbounded" as the largest float, and no policy would send values that large.
_WIDEST_BOUND = 1e6


def random_actions(layout: Layout, count: int, masks: Sequence[Array], random: np.random.Generator) -> list[Array]:
    """A column for each leaf. `masks` is empty, or has one for each leaf that has choices."""
    remaining = iter(masks)
    return [
        _choose(leaf, count, next(remaining, True), random) if leaf.choices else _draw(leaf, count, random)
        for leaf in layout.leaves
    ]


def _choose(leaf: Leaf, count: int, mask: Array | bool, random: np.random.Generator) -> Array:
    assert leaf.choices is not None
    starts, sizes = leaf.choices
    if mask is True:
        picks = random.integers(sizes, size=(count, len(sizes)))
    else:
        scores = np.where(mask, random.random((count, leaf.mask_size)), -1)
        picks = np.stack([part.argmax(axis=1) for part in np.split(scores, leaf.mask_offsets[1:], axis=1)], axis=1)
    return np.asarray(starts + picks, leaf.dtype).reshape(count, *leaf.shape)


def _draw(leaf: Leaf, count: int, random: np.random.Generator) -> Array:
    space = leaf.space
    shape = (count, *leaf.shape)
    if leaf.is_irregular:
        # A copy, because sampling reseeds the space.
        sampled = copy.deepcopy(space)
        sampled.seed(int(random.integers(2**63)))
        return leaf.column([sampled.sample() for _ in range(count)], "the action")
    if isinstance(space, spaces.Text):
        lengths = random.integers(space.min_length, space.max_length, count, endpoint=True)
        return np.array(["".join(random.choice(space.character_list, length)) for length in lengths], TEXT)
    if not isinstance(space, spaces.Box):
        return random.integers(2, size=shape).astype(leaf.dtype)
    low = space.low.astype(np.float64)
    high = space.high.astype(np.float64)
    low = np.where(low < -_WIDEST_BOUND, np.minimum(high, 1) - 2, low)
    high = np.where(high > _WIDEST_BOUND, np.maximum(low, -1) + 2, high)
    values = (
        random.uniform(low, high, shape) if leaf.dtype.kind == "f" else np.floor(random.uniform(low, high + 1, shape))
    )
    return np.asarray(np.clip(values.astype(leaf.dtype), space.low, space.high))
