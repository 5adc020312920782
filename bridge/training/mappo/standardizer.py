"""Running normalisation, of observations and of returns."""

import torch
from torch import Tensor, nn

_LEAST_STD = 1e-6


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
