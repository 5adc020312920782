"""Images, through a small convolutional network."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces
from torch import Tensor, nn

from bridge.policies.inputs import ImageInput, image_size
from bridge.policies.layers import Convolution
from bridge.protocol.layout import Leaf
from bridge.training.mappo.encoders.part import PartEncoder
from bridge.training.mappo.standardizer import Standardizer
from bridge.training.mappo.tensors import Dense, to_array

_IMAGE_FEATURES = 128
_WIDEST_PIXEL_RANGE = 65535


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


def is_image(leaf: Leaf) -> bool:
    """Whether a leaf is better read by convolutions than as a row of numbers."""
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
