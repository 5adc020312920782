"""How an observation becomes numbers: one kind of input for each kind of leaf."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from bridge.errors import UsageError
from bridge.policies.keys import leaf_at
from bridge.policies.layers import Convolution, Layer, apply_layers
from bridge.protocol.conversion import as_array
from bridge.protocol.entity_list import ITEMS, LENGTH
from bridge.protocol.layout import EntityLeaves, Layout, Leaf
from bridge.protocol.tensors import Array, Dtype, Shape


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
        """How many numbers it makes."""
        return len(self.mean)

    def encode(self, leaf: Any) -> Array:
        """A batch of the leaf as a row of numbers for each."""
        scaled: Array = np.subtract(_flat_rows(leaf, self), self.mean, dtype=np.float64) / self.std
        return scaled if self.clip is None else scaled.clip(-self.clip, self.clip)

    def fits(self, offered: "Input") -> bool:
        """Whether it can read the leaf for which `offered_inputs` gave `offered`."""
        return offered.outline() == self.outline()

    def outline(self) -> str:
        """What it reads, in a few words."""
        return f"{self.width} numbers"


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
        """How many numbers it makes."""
        return int(self.sizes.sum())

    @property
    def one_hot_plan(self) -> tuple[Array, Array]:
        """For each number that it makes, the element that it looks at and the value that turns it on."""
        elements = np.repeat(np.arange(len(self.sizes)), self.sizes)
        offsets = self.sizes.cumsum() - self.sizes
        values = np.arange(self.width) - offsets[elements] + self.starts[elements]
        return elements, values

    def encode(self, leaf: Any) -> Array:
        """A batch of the leaf as a row of numbers for each."""
        elements, values = self.one_hot_plan
        return np.asarray(_flat_rows(leaf, self)[:, elements] == values, np.float64)

    def fits(self, offered: "Input") -> bool:
        """Whether it can read the leaf for which `offered_inputs` gave `offered`."""
        return offered.outline() == self.outline()

    def outline(self) -> str:
        """What it reads, in a few words."""
        return f"choices among {self.sizes.tolist()} from {self.starts.tolist()}"


@dataclass(frozen=True)
class ImageInput:
    """A Box leaf that goes through convolutions and then dense layers. `mean` and `std` are for each channel."""

    key: str
    shape: Shape
    """[height, width], [height, width, channels], or [channels, height, width] if `channels_first`."""
    dtype: Dtype
    channels_first: bool
    mean: Array
    std: Array
    convolutions: Sequence[Convolution]
    layers: Sequence[Layer] = ()

    @property
    def chw(self) -> tuple[int, int, int]:
        """The image's channels, height and width."""
        return image_size(self.shape, self.channels_first)

    @property
    def width(self) -> int:
        """How many numbers it makes."""
        if self.layers:
            return self.layers[-1].width
        size = self.chw
        for convolution in self.convolutions:
            size = convolution.output_shape(size)
        return math.prod(size)

    def encode(self, leaf: Any) -> Array:
        """A batch of the leaf as a row of numbers for each."""
        pixels = as_array(leaf, _field(self.key))
        if pixels.shape[1:] != self.shape:
            raise UsageError(
                f"{_field(self.key)} has shape {pixels.shape}, but the policy needs a batch of images of {self.shape}"
            )
        if len(self.shape) == 2:
            pixels = pixels[:, None]
        elif not self.channels_first:
            pixels = pixels.transpose(0, 3, 1, 2)
        images = np.subtract(pixels, self.mean[:, None, None], dtype=np.float64) / self.std[:, None, None]
        for convolution in self.convolutions:
            images = convolution(images)
        return apply_layers(self.layers, images.reshape(len(images), math.prod(images.shape[1:])))

    def fits(self, offered: "Input") -> bool:
        """Whether it can read the leaf for which `offered_inputs` gave `offered`."""
        return isinstance(offered, NumbersInput) and offered.shape == self.shape

    def outline(self) -> str:
        """What it reads, in a few words."""
        return f"an image of shape {self.shape}"


POOLS: dict[str, Callable[[Array, Array, Array], Array]] = {
    "sum": lambda items, starts, lengths: np.add.reduceat(items, starts),
    "mean": lambda items, starts, lengths: np.add.reduceat(items, starts) / lengths[:, None],
    "max": lambda items, starts, lengths: np.maximum.reduceat(items, starts),
}
"""Each makes one row of every list, given all the items, and each list's start and length. No list may be empty."""


@dataclass(frozen=True)
class EntitiesInput:
    """An EntityList. Each item goes through the same layers, and the results are pooled, so their order is lost."""

    key: str
    limit: int
    """The longest list that it was trained for. It can read a longer one."""
    inputs: Sequence[NumbersInput | ChoicesInput]
    """They read one item, and their keys point into it."""
    layers: Sequence[Layer] = ()
    pools: Sequence[str] = ("mean", "max")

    @property
    def items_key(self) -> str:
        """Where the padded items are in the observation."""
        return f"{self.key}/{ITEMS}"

    @property
    def length_key(self) -> str:
        """Where the number of real items is in the observation."""
        return f"{self.key}/{LENGTH}"

    @property
    def item_width(self) -> int:
        """How many numbers the layers make of one item."""
        return self.layers[-1].width if self.layers else sum(one.width for one in self.inputs)

    @property
    def width(self) -> int:
        """How many numbers it makes."""
        return len(self.pools) * self.item_width

    def encode(self, leaf: Any) -> Array:
        """A batch of the leaf as a row of numbers for each. An empty list makes zeros."""
        lengths = as_array(leaf_at(leaf, f"/{LENGTH}", "observation"), _field(self.length_key))
        pooled = np.zeros((len(lengths), self.width))
        is_filled = lengths > 0
        if not is_filled.any():
            return pooled
        parts = []
        for one in self.inputs:
            column = as_array(leaf_at(leaf, f"/{ITEMS}{one.key}", "observation"), _field(self.items_key + one.key))
            is_real = np.arange(column.shape[1]) < lengths[:, None]
            parts.append(one.encode(column[is_real]))
        items = apply_layers(self.layers, np.concatenate(parts, axis=1))
        lengths = lengths[is_filled].astype(np.int64)
        starts = lengths.cumsum() - lengths
        pooled[is_filled] = np.concatenate([POOLS[name](items, starts, lengths) for name in self.pools], axis=1)
        return pooled

    def fits(self, offered: "Input") -> bool:
        """Whether it can read the leaf for which `offered_inputs` gave `offered`."""
        return isinstance(offered, EntitiesInput) and all_fit(self.inputs, offered.inputs)

    def outline(self) -> str:
        """What it reads, in a few words."""
        return f"a list of {outlines(self.inputs)}"


LeafInput: TypeAlias = NumbersInput | ChoicesInput
Input: TypeAlias = LeafInput | ImageInput | EntitiesInput


def image_size(shape: Shape, channels_first: bool) -> tuple[int, int, int]:
    """The channels, height and width of an image of this shape."""
    if len(shape) == 2:
        return 1, shape[0], shape[1]
    if channels_first:
        return shape[0], shape[1], shape[2]
    return shape[2], shape[0], shape[1]


def encode(inputs: Sequence[Input], observations: Any) -> Array:
    """A batch of observations as a row of numbers for each."""
    parts = [one.encode(leaf_at(observations, one.key, "observation")) for one in inputs]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def all_fit(inputs: Sequence[Input], offered: Sequence[Input]) -> bool:
    """Whether each input can read the offered leaf that has its key. Other leaves may go unread."""
    by_key = {one.key: one for one in offered}
    return all(one.key in by_key and one.fits(by_key[one.key]) for one in inputs)


def outlines(inputs: Sequence[Input]) -> dict[str, str]:
    """What each input reads, by key."""
    return {one.key: one.outline() for one in inputs}


def inputs_for(layout: Layout) -> list[Input]:
    """Inputs that take all of an observation, with no normalisation and no layers. A list is one input."""
    inputs: dict[int, Input] = dict(enumerate(leaf_inputs(layout)))
    for entities in layout.entity_lists:
        for index in entities.items:
            del inputs[index]
        inputs[entities.length] = _input_for_list(layout, entities)
    return list(inputs.values())


def leaf_inputs(layout: Layout) -> list[LeafInput]:
    """The same with an input for every leaf, so that a list is read as its padded arrays."""
    if layout.has_objects:
        raise UsageError(
            f"a network cannot read the Text or the irregular part of the observation space {layout.space!r:.300}; "
            "declare a Sequence as an EntityList"
        )
    return [_input_for_leaf(leaf) for leaf in layout.leaves]


def offered_inputs(layout: Layout) -> list[Input]:
    """Every input that could read a part of an observation: a list both as one, and as its padded arrays."""
    leaves = [_input_for_leaf(leaf) for leaf in layout.leaves if not leaf.dtype.hasobject]
    return [*leaves, *(_input_for_list(layout, entities) for entities in layout.entity_lists)]


def _input_for_leaf(leaf: Leaf) -> LeafInput:
    return _blank_input(leaf.key, leaf.shape, leaf)


def _input_for_list(layout: Layout, entities: EntityLeaves) -> EntitiesInput:
    leaves = [layout.leaves[index] for index in entities.items]
    prefix = f"{entities.key}/{ITEMS}"
    inputs = [_blank_input(leaf.key.removeprefix(prefix), leaf.shape[1:], leaf) for leaf in leaves]
    return EntitiesInput(entities.key, entities.max_length, inputs)


def _blank_input(key: str, shape: Shape, leaf: Leaf) -> LeafInput:
    """For the leaf's first values of this shape: all of it, or one item of a list."""
    size = math.prod(shape)
    if leaf.choices is None:
        return NumbersInput(key, shape, leaf.dtype, np.zeros(size), np.ones(size))
    starts, sizes = leaf.choices
    return ChoicesInput(key, shape, leaf.dtype, sizes[:size], starts[:size])


def _field(key: str) -> str:
    return f"the observation {key!r}" if key else "the observation"


def _flat_rows(leaf: Any, reader: LeafInput) -> Array:
    array = as_array(leaf, _field(reader.key))
    size = math.prod(reader.shape)
    if not array.ndim or math.prod(array.shape[1:]) != size:
        raise UsageError(
            f"{_field(reader.key)} has shape {array.shape}, but the policy needs a batch with {size} values a row"
        )
    return array.reshape(len(array), size)
