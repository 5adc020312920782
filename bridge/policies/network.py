"""A policy as plain arrays: how an observation becomes numbers, dense layers, and how outputs become an action."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from bridge.errors import UsageError
from bridge.policies.actor import Policy, misfit
from bridge.protocol.layout import Layout, Leaf, as_array
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array, Dtype, Shape

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda values: values,
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
}


@dataclass(frozen=True)
class NumbersInput:
    """A Box or MultiBinary leaf of the observation. `mean` and `std` are flat."""

    key: str
    shape: Shape
    dtype: Dtype
    mean: Array
    std: Array
    clip: float | None = None

    @property
    def width(self) -> int:
        return len(self.mean)

    def encode(self, rows: Array) -> Array:
        scaled: Array = (rows - self.mean) / self.std
        return scaled if self.clip is None else scaled.clip(-self.clip, self.clip)


@dataclass(frozen=True)
class ChoicesInput:
    """A Discrete or MultiDiscrete leaf of the observation, which is one-hot encoded."""

    key: str
    shape: Shape
    dtype: Dtype
    sizes: Array
    starts: Array

    @property
    def width(self) -> int:
        return int(self.sizes.sum())

    @property
    def one_hot_plan(self) -> tuple[Array, Array]:
        """For each number that it makes, the element that it looks at and the value that turns it on."""
        elements = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return elements, np.arange(self.width) + (self.starts - (self.sizes.cumsum() - self.sizes))[elements]

    def encode(self, rows: Array) -> Array:
        elements, values = self.one_hot_plan
        return np.asarray(rows[:, elements] == values, np.float64)


@dataclass(frozen=True)
class NumbersAction:
    """A Box action. `bounds` is the flat low and high to clamp to."""

    shape: Shape
    bounds: tuple[Array, Array] | None = None

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def decode(self, outputs: Array, masks: Array | None) -> Array:
        return outputs if self.bounds is None else outputs.clip(*self.bounds)


@dataclass(frozen=True)
class ChoicesAction:
    """A Discrete or MultiDiscrete action: for each element, the allowed choice with the largest output."""

    shape: Shape
    sizes: Array
    starts: Array
    masked: bool = False
    """It was trained with masks."""

    @property
    def width(self) -> int:
        return int(self.sizes.sum())

    def decode(self, outputs: Array, masks: Array | None) -> Array:
        if masks is not None:
            if np.shape(masks) != outputs.shape:
                raise UsageError(f"the masks have shape {np.shape(masks)}, but the policy needs {outputs.shape}")
            outputs = np.where(masks, outputs, -np.inf)
        parts = np.split(outputs, self.sizes.cumsum()[:-1], axis=1)
        choices: Array = np.stack([part.argmax(axis=1) for part in parts], axis=1) + self.starts
        return choices


@dataclass(frozen=True)
class FlagsAction:
    """A MultiBinary action."""

    shape: Shape

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def decode(self, outputs: Array, masks: Array | None) -> Array:
        return (outputs > 0).astype(np.int8)


Input: TypeAlias = NumbersInput | ChoicesInput
Action: TypeAlias = NumbersAction | ChoicesAction | FlagsAction


@dataclass(frozen=True)
class Layer:
    weights: Array
    """[outputs, inputs]."""
    biases: Array
    activation: str = "identity"


@dataclass(frozen=True)
class Network:
    """A linear policy or a multilayer perceptron, run in float64. It is what a weights file holds."""

    inputs: Sequence[Input]
    layers: Sequence[Layer]
    action: Action

    def __call__(self, observations: Any, masks: Array | None = None) -> Array:
        values = encode(self.inputs, observations)
        for layer in self.layers:
            # One product for each row, so that a row's bits do not depend on the batch's size.
            values = ACTIVATIONS[layer.activation](np.matmul(layer.weights, values[..., None])[..., 0] + layer.biases)
        return decode(self.action, values, masks)

    def bind(self, behavior: BehaviorSpec) -> Policy:
        """This policy, if the behavior's spaces fit it. The observation may have leaves that it does not read."""
        offered = {leaf.key: _outline(_input_for(leaf)) for leaf in behavior.observations.leaves}
        read = {one.key: _outline(one) for one in self.inputs}
        wanted = action_for(behavior.actions, masked=behavior.has_masks)
        if not read.items() <= offered.items() or _outline(wanted) != _outline(self.action):
            has = f"maps {read!r:.400} to {_outline(self.action):.200}"
            needs = f"has the observations {offered!r:.400} and an action of {_outline(wanted):.200}"
            raise misfit("the weights file", behavior, has, needs)
        return replace(self, action=replace(self.action, shape=wanted.shape))


def _outline(part: Input | Action) -> str:
    if isinstance(part, ChoicesInput | ChoicesAction):
        return f"choices among {part.sizes.tolist()} from {part.starts.tolist()}"
    return f"{part.width} {'flags' if isinstance(part, FlagsAction) else 'numbers'}"


def encode(inputs: Sequence[Input], observations: Any) -> Array:
    """A batch of observations as a row of numbers for each."""
    parts = [one.encode(_flat_leaf(observations, one)) for one in inputs]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def decode(action: Action, outputs: Array, masks: Array | None) -> Array:
    """A batch of outputs as a batch of actions."""
    return action.decode(outputs, masks).reshape(len(outputs), *action.shape)


def key_path(key: str) -> list[str]:
    """The names in a JSON Pointer."""
    return [name.replace("~1", "/").replace("~0", "~") for name in key.split("/")[1:]]


def _flat_leaf(observations: Any, wanted: Input) -> Array:
    field = f"the observation {wanted.key!r}" if wanted.key else "the observation"
    for name in key_path(wanted.key):
        parts = {str(i): one for i, one in enumerate(observations)} if isinstance(observations, tuple) else observations
        if not isinstance(parts, Mapping) or name not in parts:
            raise UsageError(f"the policy needs {field}, which these observations lack")
        observations = parts[name]
    array, size = as_array(observations, field), math.prod(wanted.shape)
    if not array.ndim or math.prod(array.shape[1:]) != size:
        raise UsageError(f"{field} has shape {array.shape}, but the policy needs a batch with {size} values a row")
    return array.reshape(len(array), size)


def inputs_for(layout: Layout) -> list[Input]:
    """Inputs that take every leaf of an observation, with no normalisation."""
    if layout.has_text:
        raise UsageError(f"a network cannot read the Text in the observation space {layout.space!r:.300}")
    return [_input_for(leaf) for leaf in layout.leaves]


def _input_for(leaf: Leaf) -> Input:
    if leaf.choices is not None:
        return ChoicesInput(leaf.key, leaf.shape, leaf.dtype, sizes=leaf.choices[1], starts=leaf.choices[0])
    size = math.prod(leaf.shape)
    return NumbersInput(leaf.key, leaf.shape, leaf.dtype, np.zeros(size), np.ones(size))


def action_for(layout: Layout, *, masked: bool) -> Action:
    """The action for a space, with no clamping."""
    leaf = layout.leaves[0]
    if leaf.key or layout.has_text:
        raise UsageError(
            f"the action must be one Box, Discrete, MultiDiscrete or MultiBinary, not {layout.space!r:.300}"
        )
    if leaf.choices is not None:
        return ChoicesAction(leaf.shape, sizes=leaf.choices[1], starts=leaf.choices[0], masked=masked)
    if isinstance(leaf.space, spaces.MultiBinary):
        return FlagsAction(leaf.shape)
    if leaf.dtype.kind != "f":
        raise UsageError(f"a Box action must hold floats, and {leaf.space!r:.300} does not; use MultiDiscrete")
    return NumbersAction(leaf.shape)
