"""What every encoder of a part of an observation has."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from bridge.policies.inputs import Input
from bridge.protocol.tensors import Array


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
