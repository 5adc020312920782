"""Numbers and choices, which need no layers of their own."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from bridge.policies.inputs import ChoicesInput, NumbersInput
from bridge.protocol.layout import Leaf
from bridge.training.mappo.encoders.part import PartEncoder
from bridge.training.mappo.standardizer import Standardizer
from bridge.training.mappo.tensors import to_array

CLIP = 10.0
"""Normalised numbers are clipped to this many deviations, so an infinite reading is just a large one."""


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


def flat_encoder(
    blank: NumbersInput | ChoicesInput, leaf: Leaf, column: int, normalize: bool
) -> NumbersEncoder | ChoicesEncoder:
    """The encoder for a leaf that is at this place among the columns."""
    if isinstance(blank, ChoicesInput):
        return ChoicesEncoder(blank, column)
    # Normalising would turn a flag that is seldom set into a huge number.
    return NumbersEncoder(blank, column, normalize and not leaf.is_binary)
