"""The layers of a network, as plain arrays in torch's layout.

Each makes one product for each row, so that a row's bits do not depend on the size of its batch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bridge.protocol.tensors import Array

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda values: values,
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
}


@dataclass(frozen=True)
class Layer:
    """A dense layer. `weights` is [outputs, inputs]."""

    weights: Array
    biases: Array
    activation: str = "identity"

    @property
    def width(self) -> int:
        """The number of outputs."""
        return len(self.weights)

    def __call__(self, values: Array) -> Array:
        """Apply the layer to the last axis."""
        return ACTIVATIONS[self.activation](_affine(self.weights, self.biases, values))


@dataclass(frozen=True)
class Convolution:
    """A convolution with zero padding. `weights` is [outputs, input channels, height, width]."""

    weights: Array
    biases: Array
    stride: int = 1
    padding: int = 0
    activation: str = "relu"

    def output_shape(self, shape: tuple[int, int, int]) -> tuple[int, int, int]:
        """The channels, height and width that it makes of an image with these."""
        _, height, width = shape
        channels, _, kernel_height, kernel_width = self.weights.shape
        rows = (height + 2 * self.padding - kernel_height) // self.stride + 1
        columns = (width + 2 * self.padding - kernel_width) // self.stride + 1
        return channels, rows, columns

    def __call__(self, images: Array) -> Array:
        """Apply the layer to [rows, channels, height, width]."""
        border = (self.padding, self.padding)
        padded = np.pad(images, [(0, 0), (0, 0), border, border])
        windows = sliding_window_view(padded, self.weights.shape[2:], axis=(2, 3))
        windows = windows[:, :, :: self.stride, :: self.stride]
        channels, height, width = self.output_shape(images.shape[1:])
        kernels = self.weights.reshape(channels, -1).astype(np.float64)
        sums = np.empty((len(images), channels, height, width))
        # Image by image, because the windows overlap, and a copy of them all would be many times the batch's size.
        for row, image in enumerate(windows):
            patches = image.transpose(0, 3, 4, 1, 2).reshape(-1, height * width)
            sums[row] = (kernels @ patches).reshape(channels, height, width)
        return ACTIVATIONS[self.activation](sums + self.biases[:, None, None])


@dataclass(frozen=True)
class Gru:
    """A gated recurrent unit. Each array has the rows of the reset gate, the update gate and the candidate."""

    input_weights: Array
    state_weights: Array
    input_biases: Array
    state_biases: Array

    @property
    def width(self) -> int:
        """The size of the state, which is also the output."""
        return len(self.state_weights) // 3

    def __call__(self, values: Array, state: Array) -> Array:
        """The next state."""
        from_input = np.split(_affine(self.input_weights, self.input_biases, values), 3, axis=1)
        from_state = np.split(_affine(self.state_weights, self.state_biases, state), 3, axis=1)
        reset = _sigmoid(from_input[0] + from_state[0])
        update = _sigmoid(from_input[1] + from_state[1])
        candidate = np.tanh(from_input[2] + reset * from_state[2])
        following: Array = candidate + update * (state - candidate)
        return following


def apply_layers(layers: Sequence[Layer], values: Array) -> Array:
    """Apply dense layers, one after another."""
    for layer in layers:
        values = layer(values)
    return values


def _affine(weights: Array, biases: Array, values: Array) -> Array:
    sums: Array = np.matmul(weights, values[..., None])[..., 0] + biases
    return sums


def _sigmoid(values: Array) -> Array:
    # The usual form, with exp, overflows.
    return 0.5 + 0.5 * np.tanh(0.5 * values)
