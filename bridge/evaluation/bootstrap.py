"""The median and the interquartile mean, with bootstrap intervals. Groups and seeds are as in `statistics`."""

import math
from dataclasses import dataclass

import numpy as np

from bridge.evaluation.statistics import CONFIDENCE, Groups, GroupSeeds
from bridge.protocol.tensors import Array

RESAMPLES = 1000

# Resamples are drawn in batches of about this many numbers, which bounds the memory.
_BATCH_ELEMENTS = 2**16
# A sum of weights that is exactly one half on paper may miss it by a rounding error.
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Statistic:
    """A figure over episodes."""

    value: float
    interval: tuple[float, float] | None = None
    """The 95% percentile bootstrap interval; None with fewer than two seeds."""


def median(groups: Groups) -> float:
    """The median alone, which costs no resampling."""
    values, weights, _ = _in_order(groups)
    return float(_middles(values, weights[None])[0, 0])


def estimate_middle(groups: Groups, seeds: GroupSeeds | None = None) -> tuple[Statistic, Statistic]:
    """The median, and the mean of what is left without the lowest and the highest quarter."""
    if not groups:
        return Statistic(math.nan), Statistic(math.nan)
    values, weights, order = _in_order(groups)
    found = _middles(values, weights[None])[0].tolist()
    samples = np.arange(len(values))
    if seeds is not None:
        samples = np.unique(np.concatenate(seeds)[order], return_inverse=True)[1]
    if samples.max() == 0:
        return Statistic(found[0]), Statistic(found[1])
    tail = (1 - CONFIDENCE) / 2
    low, high = np.quantile(_resample(values, weights, samples), [tail, 1 - tail], axis=0).tolist()
    return Statistic(found[0], (low[0], high[0])), Statistic(found[1], (low[1], high[1]))


def _in_order(groups: Groups) -> tuple[Array, Array, Array]:
    """All values in ascending order, their weights, and where each came from."""
    values = np.concatenate(groups).astype(np.float64)
    sizes = np.array([len(group) for group in groups])
    weights = np.repeat(sizes.max() / sizes, sizes)
    order = np.argsort(values, kind="stable")
    return values[order], weights[order], order


def _resample(values: Array, weights: Array, samples: Array) -> Array:
    """The two figures for each resample. Drawing a sample twice doubles its values' weights, so nothing is sorted."""
    # A fixed seed, so that the same episodes give the same report.
    random = np.random.default_rng(0)
    count = int(samples.max()) + 1
    batch = max(_BATCH_ELEMENTS // len(values), 1)
    found = []
    for done in range(0, RESAMPLES, batch):
        rows = min(batch, RESAMPLES - done)
        draws = random.integers(count, size=(rows, count)) + count * np.arange(rows)[:, None]
        times_drawn = np.bincount(draws.ravel(), minlength=rows * count).reshape(rows, count)
        found.append(_middles(values, times_drawn.take(samples, axis=1) * weights))
    return np.concatenate(found)


def _middles(values: Array, weights: Array) -> Array:
    """For each row of weights, the median and the interquartile mean of the ascending values."""
    reached = np.cumsum(weights, axis=1)
    totals = reached[:, -1:].copy()
    below = np.argmax(reached >= totals / 2 * (1 - _TOLERANCE), axis=1)
    above = np.argmax(reached > totals / 2 * (1 + _TOLERANCE), axis=1)
    medians = (values[below] + values[above]) / 2
    # A quarter is rounded down to whole episodes, as SciPy's trim_mean does.
    cut = totals * (len(values) // 4) / len(values)
    np.clip(reached, cut, totals - cut, out=reached)
    kept = np.diff(reached, axis=1, prepend=cut)
    # Measured from the median, so that equal values give exactly that value.
    means = medians + (kept * (values - medians[:, None])).sum(axis=1) / (totals - 2 * cut)[:, 0]
    return np.stack([medians, means], axis=1)
