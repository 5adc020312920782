"""Lists of entities, whatever their order and padding."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from bridge.policies.inputs import EntitiesInput
from bridge.protocol.layout import Layout
from bridge.protocol.tensors import Array
from bridge.training.mappo.encoders.flat import flat_encoder
from bridge.training.mappo.encoders.part import PartEncoder
from bridge.training.mappo.tensors import Dense

_ITEM_WIDTHS = (32, 32)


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
            flat_encoder(one, leaf, place, normalize)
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
