"""The statistics by which ARS normalises observations."""

import numpy as np

from bridge.protocol.tensors import Array

_MIN_STD = 1e-7


class Moments:
    """The running mean and standard deviation of observations."""

    def __init__(self, size: int) -> None:
        self.count = 0
        self.mean = np.zeros(size)
        self.squares = np.zeros(size)

    def add(self, rows: Array) -> None:
        """Take more rows into account."""
        if not len(rows):
            return
        rows = rows.reshape(len(rows), -1).astype(np.float64)
        shift = rows.mean(axis=0) - self.mean
        total = self.count + len(rows)
        self.squares = self.squares + rows.var(axis=0) * len(rows) + shift**2 * self.count * len(rows) / total
        self.mean = self.mean + shift * len(rows) / total
        self.count = total

    @property
    def std(self) -> Array:
        """It is 1 for a value that has never varied, which dividing then leaves alone."""
        std = np.sqrt(self.squares / max(self.count, 1))
        return np.where(std < _MIN_STD, 1.0, std)
