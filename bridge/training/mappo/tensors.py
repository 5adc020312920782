"""Moves columns to torch, and trained layers back to the plain arrays of the weights format."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from bridge.policies.layers import Layer
from bridge.protocol.tensors import Array

# Images stay small, masks stay flags and choices stay exact. Torch cannot index the wider unsigned types.
_KEPT_DTYPES = tuple(np.dtype(kind) for kind in (np.float32, np.uint8, np.bool_, np.int64))


def to_tensor(array: Array, device: torch.device) -> Tensor:
    """An array as a tensor, which may share its memory."""
    if array.dtype not in _KEPT_DTYPES:
        with np.errstate(over="ignore"):
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
    elif not array.flags.writeable:
        array = array.copy()
    return torch.from_numpy(array).to(device)


def to_tensors(columns: Sequence[Array], device: torch.device) -> list[Tensor]:
    """Each column as a tensor."""
    return [to_tensor(column, device) for column in columns]


def to_array(tensor: Tensor) -> Array:
    """A copy, which later training does not change."""
    return tensor.detach().cpu().numpy().copy()


def linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    """A layer with orthogonal weights of this size, and no bias to begin with."""
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


class Dense(nn.Module):
    """Layers of these widths, each followed by the activation, "tanh" or "relu"."""

    def __init__(self, inputs: int, widths: Sequence[int], activation: str) -> None:
        super().__init__()
        self.width = widths[-1]
        self._linears = [linear(*sizes, gain=2**0.5) for sizes in zip([inputs, *widths], widths, strict=False)]
        self.layers = nn.ModuleList(self._linears)
        self._activation = activation
        self._activate = {"tanh": torch.tanh, "relu": torch.relu}[activation]

    def forward(self, values: Tensor) -> Tensor:
        """The last layer's output."""
        for layer in self._linears:
            values = self._activate(nn.functional.linear(values, layer.weight, layer.bias))
        return values

    def export(self) -> list[Layer]:
        """The same layers, with no torch."""
        return [Layer(to_array(layer.weight), to_array(layer.bias), self._activation) for layer in self._linears]
