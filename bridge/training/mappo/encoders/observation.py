"""Chooses an encoder for each part of an observation, and joins their features."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from bridge.policies.inputs import EntitiesInput, ImageInput, Input, inputs_for
from bridge.protocol.layout import Layout
from bridge.protocol.tensors import Array
from bridge.training.mappo.encoders.entities import EntitiesEncoder
from bridge.training.mappo.encoders.flat import flat_encoder
from bridge.training.mappo.encoders.image import ImageEncoder, is_image
from bridge.training.mappo.encoders.part import PartEncoder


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
            if is_image(leaf):
                self._parts.append(ImageEncoder(leaf, column, normalize))
            else:
                self._parts.append(flat_encoder(blank, leaf, column, normalize))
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
