"""Turns any observation of numbers into one row of features. Each encoder mirrors an input of the weights format."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from bridge.policies.inputs import (
    ChoicesInput,
    EntitiesInput,
    ImageInput,
    Input,
    NumbersInput,
    image_size,
    inputs_for,
)
from bridge.policies.layers import Convolution
from bridge.protocol.layout import Layout, Leaf
from bridge.protocol.tensors import Array
from bridge.training.mappo.tensors import Dense, to_array

CLIP = 10.0
"""Normalised numbers are clipped to this many deviations, so an infinite reading is just a large one."""

_LEAST_STD = 1e-6
_IMAGE_FEATURES = 128
_ITEM_WIDTHS = (32, 32)
_WIDEST_PIXEL_RANGE = 65535


class Standardizer(nn.Module):
    """The mean and deviation of each column over all the rows that it was shown."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    std: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(size))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.zeros(size))
        self.register_buffer("std", torch.ones(size))

    def forward(self, rows: Tensor) -> Tensor:
        """Rows in deviations from the mean."""
        return (rows - self.mean) / self.std

    def add(self, rows: Tensor) -> None:
        """Take more rows into account. Values that are not finite, or whose squares are not, are left out."""
        is_usable = rows.abs() < 1e15
        count = is_usable.sum(0)
        shifts = torch.where(is_usable, rows - self.mean, 0)
        shift = shifts.sum(0) / count.clamp(min=1)
        variance = torch.where(is_usable, shifts - shift, 0).square().sum(0) / count.clamp(min=1)
        self.count += count
        share = count / self.count.clamp(min=1)
        self.mean += share * shift
        self.variance.copy_(self.variance.lerp(variance, share) + share * (1 - share) * shift.square())
        std = self.variance.sqrt()
        # In a column that has never varied, the deviation is only rounding.
        self.std.copy_(torch.where(std > _LEAST_STD * (1 + self.mean.abs()), std, 1))


class PartEncoder(nn.Module):
    """Reads one part of an observation from the list of all its columns, and makes `width` features a row."""

    width: int

    def adapt(self, columns: Sequence[Tensor]) -> None:
        """Bring the normalisation up to date with these observations."""

    def export(self) -> Input:
        """The same encoder, with no torch."""
        raise NotImplementedError

    def factors(self) -> Array:
        """What the exported encoder's features must be multiplied by to equal this one's."""
        return np.ones(self.width)


class NumbersEncoder(PartEncoder):
    """A Box or MultiBinary, flattened."""

    def __init__(self, blank: NumbersInput, column: int, normalize: bool) -> None:
        super().__init__()
        self.width = blank.width
        self.standardizer = Standardizer(blank.width) if normalize else None
        self._blank = blank
        self._column = column

    def forward(self, columns: Sequence[Tensor]) -> Tensor:
        """The features."""
        if self.standardizer is None:
            return self._rows(columns)
        return self.standardizer.forward(self._rows(columns)).clamp(-CLIP, CLIP)

    def adapt(self, columns: Sequence[Tensor]) -> None:
        """Bring the normalisation up to date with these observations."""
        if self.standardizer is not None:
            self.standardizer.add(self._rows(columns))

    def export(self) -> NumbersInput:
        """The same encoder, with no torch."""
        if self.standardizer is None:
            return self._blank
        return replace(
            self._blank, mean=to_array(self.standardizer.mean), std=to_array(self.standardizer.std), clip=CLIP
        )

    def _rows(self, columns: Sequence[Tensor]) -> Tensor:
        column = columns[self._column]
        return column.reshape(len(column), self.width).float()


class ChoicesEncoder(PartEncoder):
    """A Discrete or MultiDiscrete, one-hot."""

    elements: Tensor
    values: Tensor

    def __init__(self, blank: ChoicesInput, column: int) -> None:
        super().__init__()
        self.width = blank.width
        elements, values = blank.one_hot_plan
        self.register_buffer("elements", torch.tensor(elements), persistent=False)
        self.register_buffer("values", torch.tensor(values), persistent=False)
        self._blank = blank
        self._column = column

    def forward(self, columns: Sequence[Tensor]) -> Tensor:
        """The features."""
        column = columns[self._column]
        return (column.reshape(len(column), len(self._blank.sizes))[:, self.elements] == self.values).float()

    def export(self) -> ChoicesInput:
        """The same encoder, with no torch."""
        return self._blank


class ImageEncoder(PartEncoder):
    """An image, which convolutions halve until it is small."""

    width = _IMAGE_FEATURES

    def __init__(self, leaf: Leaf, column: int, normalize: bool) -> None:
        super().__init__()
        assert isinstance(leaf.space, spaces.Box)
        self._leaf = leaf
        self._column = column
        self._channels_first = _has_channels_first(leaf)
        channels, height, width = image_size(leaf.shape, self._channels_first)

        self.standardizer = Standardizer(channels)
        low = float(leaf.space.low.min())
        span = float(leaf.space.high.max()) - low
        has_range = 0 < span <= _WIDEST_PIXEL_RANGE
        self._adapts = normalize and not has_range
        if has_range:
            self.standardizer.mean.fill_(low)
            self.standardizer.std.fill_(span)

        self._convolutions: list[nn.Conv2d] = []
        while not self._convolutions or max(height, width) > 6:
            kernel, stride, padding = _convolution_for(max(height, width), is_first=not self._convolutions)
            convolution = nn.Conv2d(channels, 32 if self._convolutions else 16, kernel, stride, padding)
            nn.init.orthogonal_(convolution.weight, 2**0.5)
            self._convolutions.append(convolution)
            channels = convolution.out_channels
            height = (height + 2 * padding - kernel) // stride + 1
            width = (width + 2 * padding - kernel) // stride + 1
        self.convolutions = nn.ModuleList(self._convolutions)
        self.dense = Dense(channels * height * width, [self.width], "relu")

    def forward(self, columns: Sequence[Tensor]) -> Tensor:
        """The features."""
        images = self.standardizer.forward(self._channels_last(columns[self._column])).permute(0, 3, 1, 2)
        for convolution in self._convolutions:
            images = convolution(images).relu()
        return self.dense.forward(images.flatten(1))

    def adapt(self, columns: Sequence[Tensor]) -> None:
        """Pixels with no stated range are normalised by channel. A few images are enough for that."""
        if self._adapts:
            images = columns[self._column]
            self.standardizer.add(self._channels_last(images[:: len(images) // 64 + 1]).flatten(0, 2))

    def export(self) -> ImageInput:
        """The same encoder, with no torch."""
        convolutions = []
        for one in self._convolutions:
            assert one.bias is not None
            convolutions.append(
                Convolution(to_array(one.weight), to_array(one.bias), one.stride[0], int(one.padding[0]))
            )
        leaf = self._leaf
        mean = to_array(self.standardizer.mean)
        std = to_array(self.standardizer.std)
        return ImageInput(
            leaf.key, leaf.shape, leaf.dtype, self._channels_first, mean, std, convolutions, self.dense.export()
        )

    def _channels_last(self, images: Tensor) -> Tensor:
        if images.ndim == 3:
            return images[..., None].float()
        return (images.permute(0, 2, 3, 1) if self._channels_first else images).float()


def _has_channels_first(leaf: Leaf) -> bool:
    return len(leaf.shape) == 3 and leaf.shape[0] < leaf.shape[2]


def _is_image(leaf: Leaf) -> bool:
    if not isinstance(leaf.space, spaces.Box) or len(leaf.shape) not in (2, 3):
        return False
    # A small table of floats is more likely a few vectors than a picture.
    least = 16 if len(leaf.shape) == 2 and leaf.dtype != np.uint8 else 4
    return min(image_size(leaf.shape, _has_channels_first(leaf))[1:]) >= least


def _convolution_for(size: int, *, is_first: bool) -> tuple[int, int, int]:
    """The kernel, stride and padding for an image whose longer side is `size`."""
    if is_first and size >= 48:
        return 8, 4, 2
    if is_first and size <= 12:
        return 3, 1, 1
    return 3, 2, 1


def pool(items: Tensor, is_real: Tensor) -> Tensor:
    """For each row of `is_real`, the mean, the maximum and the scaled sum of its items, which are not negative.

    `items` has a row for each true flag, so padding costs nothing and cannot leak in. An empty list gives zeros.
    """
    padded = items.new_zeros(*is_real.shape, items.shape[1])
    padded[is_real] = items
    total = padded.sum(1)
    mean = total / is_real.sum(1, keepdim=True).clamp(min=1)
    return torch.cat([mean, padded.amax(1), total / is_real.shape[1]], dim=1)


class EntitiesEncoder(PartEncoder):
    """A list of entities. Each goes through the same layers, and pooling forgets their order."""

    width = 3 * _ITEM_WIDTHS[-1]

    def __init__(self, blank: EntitiesInput, layout: Layout, normalize: bool) -> None:
        super().__init__()
        self._blank = blank
        self._leaves = next(one for one in layout.entity_lists if one.key == blank.key)
        item_leaves = [layout.leaves[column] for column in self._leaves.items]
        self._parts = [
            _flat_encoder(one, leaf, place, normalize)
            for place, (one, leaf) in enumerate(zip(blank.inputs, item_leaves, strict=True))
        ]
        self.parts = nn.ModuleList(self._parts)
        self.dense = Dense(sum(part.width for part in self._parts), _ITEM_WIDTHS, "relu")

    def forward(self, columns: Sequence[Tensor]) -> Tensor:
        """The features."""
        items, is_real = self._real_items(columns)
        return pool(self.dense.forward(torch.cat([part(items) for part in self._parts], dim=1)), is_real)

    def adapt(self, columns: Sequence[Tensor]) -> None:
        """Bring the normalisation up to date with the real items of these observations."""
        items, _ = self._real_items(columns)
        for part in self._parts:
            part.adapt(items)

    def export(self) -> EntitiesInput:
        """The same encoder, with no torch."""
        inputs = [part.export() for part in self._parts]
        return replace(self._blank, inputs=inputs, layers=self.dense.export(), pools=("mean", "max", "sum"))

    def factors(self) -> Array:
        """The format's sum is not scaled."""
        return np.repeat([1, 1, 1 / self._leaves.max_length], _ITEM_WIDTHS[-1])

    def _real_items(self, columns: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
        lengths = columns[self._leaves.length]
        is_real = torch.arange(self._leaves.max_length, device=lengths.device) < lengths[:, None]
        return [columns[column][is_real] for column in self._leaves.items], is_real


def _flat_encoder(
    blank: NumbersInput | ChoicesInput, leaf: Leaf, column: int, normalize: bool
) -> NumbersEncoder | ChoicesEncoder:
    if isinstance(blank, ChoicesInput):
        return ChoicesEncoder(blank, column)
    # Normalising would turn a flag that is seldom set into a huge number.
    return NumbersEncoder(blank, column, normalize and not leaf.is_binary)


class Encoder(nn.Module):
    """A whole observation or state: the features of its parts, side by side."""

    def __init__(self, layout: Layout, normalize: bool) -> None:
        super().__init__()
        columns = {leaf.key: column for column, leaf in enumerate(layout.leaves)}
        self._parts: list[PartEncoder] = []
        for blank in inputs_for(layout):
            if isinstance(blank, EntitiesInput):
                self._parts.append(EntitiesEncoder(blank, layout, normalize))
                continue
            assert not isinstance(blank, ImageInput)
            column = columns[blank.key]
            leaf = layout.leaves[column]
            if _is_image(leaf):
                self._parts.append(ImageEncoder(leaf, column, normalize))
            else:
                self._parts.append(_flat_encoder(blank, leaf, column, normalize))
        self.parts = nn.ModuleList(self._parts)
        self.width = sum(part.width for part in self._parts)

    def forward(self, columns: Sequence[Tensor]) -> Tensor:
        """The features."""
        features: list[Tensor] = [part.forward(columns) for part in self._parts]
        return features[0] if len(features) == 1 else torch.cat(features, dim=1)

    def adapt(self, columns: Sequence[Tensor]) -> None:
        """Bring the normalisation up to date with these observations."""
        for part in self._parts:
            part.adapt(columns)

    def export(self) -> tuple[list[Input], Array]:
        """The same encoder with no torch, and what its features must be multiplied by."""
        return [part.export() for part in self._parts], np.concatenate([part.factors() for part in self._parts])
