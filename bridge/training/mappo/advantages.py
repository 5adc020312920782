"""Generalised advantage estimation (Schulman et al., 2016) over transitions of many agents, in any order."""

import numpy as np

from bridge.protocol.tensors import Array


def advantages(errors: Array, decays: Array, following: Array) -> Array:
    """For each transition, its own error plus the decayed advantage of the same agent's next one.

    Args:
        errors: The temporal-difference errors, a row for each transition.
        decays: What the next transition's advantage is multiplied by: the discount times lambda.
        following: The row of the same life's next transition, or -1 if that is not among these.
    """
    has_next = following >= 0
    preceding = np.full(len(following), -1)
    preceding[following[has_next]] = np.flatnonzero(has_next)

    # All lives are walked back together from their last rows, so the loop is over time and not over agents.
    result = errors.copy()
    later = np.flatnonzero(~has_next)
    while len(later):
        later = later[preceding[later] >= 0]
        earlier = preceding[later]
        result[earlier] += decays[earlier] * result[later]
        later = earlier
    return result


def sequences(following: Array, length: int) -> Array:
    """Cut each life into runs of consecutive transitions. Each row lists one run's rows, and ends in -1 if short."""
    is_first = np.ones(len(following), np.bool_)
    is_first[following[following >= 0]] = False
    # With this, what follows "no row" is "no row".
    following = np.append(following, -1)

    blocks = []
    rows = np.flatnonzero(is_first)
    while len(rows):
        block = np.full((len(rows), min(length, len(is_first))), -1)
        for place in range(block.shape[1]):
            block[:, place] = rows
            rows = following[rows]
        blocks.append(block)
        rows = rows[rows >= 0]
    runs = np.concatenate(blocks)
    return runs[:, (runs >= 0).any(axis=0)]
