"""How a network's outputs become an action: one kind for each kind of leaf."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from bridge.errors import UsageError
from bridge.policies.keys import leaf_at
from bridge.policies.noise import uniform
from bridge.protocol.layout import Layout, Leaf
from bridge.protocol.tensors import Array, Shape


@dataclass(frozen=True)
class NumbersAction:
    """A Box leaf of the action. Its outputs are the means of Gaussians."""

    shape: Shape
    bounds: tuple[Array, Array] | None = None
    """The flat low and high to clamp to."""
    std: Array | None = None
    """The flat deviations, without which it cannot sample."""
    whole: bool = False
    """The Box holds integers."""
    key: str = ""

    @property
    def width(self) -> int:
        """The number of outputs that it takes."""
        return math.prod(self.shape)

    def noise(self, first: Array, second: Array) -> Array:
        """What to add to the outputs to sample, from two uniform numbers for each: the Box-Muller transform."""
        assert self.std is not None
        noise: Array = self.std * np.sqrt(-2 * np.log(first)) * np.cos(2 * np.pi * second)
        return noise

    def decode(self, outputs: Array, mask: Array | None) -> Array:
        """Flat actions."""
        values = outputs if self.bounds is None else outputs.clip(*self.bounds)
        return np.floor(values + 0.5).astype(np.int64) if self.whole else values

    def outline(self) -> str:
        """What must be the same in a simulator's action."""
        return f"{self.width} {'integers' if self.whole else 'numbers'}"


@dataclass(frozen=True)
class ChoicesAction:
    """A Discrete or MultiDiscrete leaf of the action. Its outputs are logits, element after element."""

    shape: Shape
    sizes: Array
    starts: Array
    masked: bool = False
    """It was trained with masks."""
    key: str = ""

    @property
    def width(self) -> int:
        """The number of outputs that it takes."""
        return int(self.sizes.sum())

    def noise(self, first: Array, second: Array) -> Array:
        """What to add to the outputs to sample: with Gumbel noise, the largest logit follows their softmax."""
        noise: Array = -np.log(-np.log(first))
        return noise

    def decode(self, outputs: Array, mask: Array | None) -> Array:
        """For each element, the allowed choice with the largest output."""
        if mask is not None:
            if np.shape(mask) != outputs.shape:
                raise UsageError(f"the masks have shape {np.shape(mask)}, but the policy needs {outputs.shape}")
            outputs = np.where(mask, outputs, -np.inf)
        elements = np.split(outputs, self.sizes.cumsum()[:-1], axis=1)
        choices: Array = np.stack([logits.argmax(axis=1) for logits in elements], axis=1) + self.starts
        return choices

    def outline(self) -> str:
        """What must be the same in a simulator's action."""
        return f"choices among {self.sizes.tolist()} from {self.starts.tolist()}"


@dataclass(frozen=True)
class FlagsAction:
    """A MultiBinary leaf of the action. Its outputs are a logit for each flag."""

    shape: Shape
    key: str = ""

    @property
    def width(self) -> int:
        """The number of outputs that it takes."""
        return math.prod(self.shape)

    def noise(self, first: Array, second: Array) -> Array:
        """What to add to the outputs to sample: with logistic noise, a logit is positive as often as its sigmoid."""
        noise: Array = np.log(first) - np.log1p(-first)
        return noise

    def decode(self, outputs: Array, mask: Array | None) -> Array:
        """Flat actions."""
        return (outputs > 0).astype(np.int8)

    def outline(self) -> str:
        """What must be the same in a simulator's action."""
        return f"{self.width} flags"


Action: TypeAlias = NumbersAction | ChoicesAction | FlagsAction


def spans(actions: Sequence[Action]) -> list[slice]:
    """The outputs that each action takes."""
    found = []
    start = 0
    for action in actions:
        found.append(slice(start, start + action.width))
        start += action.width
    return found


def decode(actions: Sequence[Action], outputs: Array, masks: Any) -> list[Array]:
    """A batch of outputs as one array for each action. `masks` is None, or has the action space's structure."""
    columns = []
    for action, span in zip(actions, spans(actions), strict=True):
        is_masked = masks is not None and isinstance(action, ChoicesAction)
        mask = leaf_at(masks, action.key, "mask") if is_masked else None
        columns.append(action.decode(outputs[:, span], mask).reshape(len(outputs), *action.shape))
    return columns


def sampling_noise(actions: Sequence[Action], seeds: Array) -> Array:
    """What to add to a batch of outputs, so that decoding them draws from the policy's distribution."""
    width = sum(action.width for action in actions)
    first, second = np.split(uniform(seeds, 2 * width), 2, axis=1)
    pairs = zip(actions, spans(actions), strict=True)
    return np.concatenate([action.noise(first[:, span], second[:, span]) for action, span in pairs], axis=1)


def actions_for(layout: Layout, *, masked: bool) -> list[Action]:
    """An action for each leaf of a space, with no clamping and no deviations."""
    if layout.has_objects:
        raise UsageError(
            f"a network cannot write the Text or the irregular part of the action space {layout.space!r:.300}"
        )
    return [_action_for_leaf(leaf, masked) for leaf in layout.leaves]


def action_for(layout: Layout, *, masked: bool) -> Action:
    """The same for a space that is one array, of floats if it is a Box."""
    if layout.leaves[0].key or layout.has_objects:
        raise UsageError(
            f"the action must be one Box, Discrete, MultiDiscrete or MultiBinary, not {layout.space!r:.300}"
        )
    (action,) = actions_for(layout, masked=masked)
    if isinstance(action, NumbersAction) and action.whole:
        raise UsageError(f"a Box action must hold floats, and {layout.space!r:.300} does not; use MultiDiscrete")
    return action


def _action_for_leaf(leaf: Leaf, masked: bool) -> Action:
    if leaf.choices is not None:
        starts, sizes = leaf.choices
        return ChoicesAction(leaf.shape, sizes, starts, masked, key=leaf.key)
    if isinstance(leaf.space, spaces.MultiBinary):
        return FlagsAction(leaf.shape, key=leaf.key)
    return NumbersAction(leaf.shape, whole=leaf.dtype.kind != "f", key=leaf.key)
