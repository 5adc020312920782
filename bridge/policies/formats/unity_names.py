"""The names in a model that Unity's ML-Agents package loads, and how an observation becomes its inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.policies.inputs import EntitiesInput, Input
from bridge.protocol.tensors import Array, Shape

MASKS = "action_masks"
MEMORY_IN = "recurrent_in"
MEMORY_OUT = "recurrent_out"
MEMORY_SIZE = "memory_size"
CONTINUOUS = "continuous_actions"
CONTINUOUS_SIZE = "continuous_action_output_shape"
DISCRETE = "discrete_actions"
DISCRETE_SIZES = "discrete_action_output_shape"
DETERMINISTIC = "deterministic_"
"""Before an action's name, it is the output that Unity reads if Deterministic Inference is on."""
VERSION_FIELD = "version_number"
VERSION = 3
"""What ML-Agents has written since the package's version 2.0."""


@dataclass(frozen=True)
class Sensor:
    """One input of the model, and the leaf of the observation that it stands for."""

    name: str
    key: str
    shape: Shape
    """The input's, after its rows."""
    moves_channels: bool = False
    """The leaf is an image with its channels last. Unity's come first."""
    scale: float = 1.0
    """The leaf's value for an input of 1."""

    def values(self, leaf: Any) -> Array:
        """The input, from a batch of the leaf."""
        array = np.asarray(leaf, np.float32) / np.float32(self.scale)
        if self.moves_channels:
            array = np.moveaxis(array, 3, 1)
        return array.reshape(len(array), *self.shape)


def sensors_for(inputs: Sequence[Input], *, channels_first: bool = False) -> list[Sensor]:
    """A sensor for each input, in Unity's order. A list must have one leaf in each item."""
    numbers = [re.fullmatch(r"/obs_(\d+)", one.key) for one in inputs]
    # The adapter's keys say which sensor is which. Sorted as text, obs_10 would come before obs_2.
    places = [int(number[1]) for number in numbers if number] if all(numbers) else range(len(inputs))
    pairs = sorted(zip(places, inputs, strict=True), key=lambda pair: pair[0])
    return [_sensor(f"obs_{place}", one, channels_first) for place, one in pairs]


def _sensor(name: str, one: Input, channels_first: bool) -> Sensor:
    if isinstance(one, EntitiesInput):
        item = one.inputs[0]
        return Sensor(name, one.items_key + item.key, (one.limit, int(np.prod(item.shape))))
    if len(one.shape) != 3:
        return Sensor(name, one.key, one.shape if len(one.shape) == 2 else (int(np.prod(one.shape)),))
    shape = one.shape if channels_first else (one.shape[2], *one.shape[:2])
    return Sensor(name, one.key, shape, not channels_first, scale=255 if one.dtype == np.uint8 else 1)
