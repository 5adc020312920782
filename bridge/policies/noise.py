"""Random numbers for a batch, in which each row's depend only on that row's seed."""

import numpy as np

from bridge.protocol.tensors import Array


def uniform(seeds: Array, count: int) -> Array:
    """For each seed, `count` numbers strictly between 0 and 1.

    This is the generator SplitMix64. NumPy's own would have to be made anew for each row.
    """
    positions = np.arange(1, count + 1, dtype=np.uint64)
    bits = np.asarray(seeds, np.uint64)[:, None] + positions * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits = bits ^ (bits >> np.uint64(31))
    numbers: Array = ((bits >> np.uint64(12)) + 0.5) / 2**52
    return numbers
