"""Means and rates with 95% intervals.

Values come in groups, one for each scenario, and every group weighs the same. `seeds`, in the same shape, is given
when some values share a seed: those share its luck too, so they count as one sample.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

CONFIDENCE = 0.95

Groups: TypeAlias = Sequence[Sequence[float]]
GroupSeeds: TypeAlias = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Estimate:
    """A mean over episodes. With fewer than two, there is no deviation and no interval."""

    mean: float
    std: float | None = None
    """The sample standard deviation of the episodes."""
    interval: tuple[float, float] | None = None
    """The 95% confidence interval of the mean: Student's t for returns, Wilson's for a win rate."""


def estimate_mean(groups: Groups, seeds: GroupSeeds | None = None) -> Estimate:
    """The mean, with Student's interval. Groups of one size give the plain formulas."""
    mean = _mean_of_means(groups)
    count = _effective_count(groups)
    if count < 2:
        return Estimate(mean)
    squares = _mean_of_means([[(value - mean) ** 2 for value in group] for group in groups])
    std = math.sqrt(squares * count / (count - 1))
    if seeds is None:
        reach = t_quantile(int(count) - 1) * std / math.sqrt(count)
        return Estimate(mean, std, (mean - reach, mean + reach))
    return Estimate(mean, std, _interval_over_seeds(groups, seeds, mean))


def _interval_over_seeds(groups: Groups, seeds: GroupSeeds, mean: float) -> tuple[float, float] | None:
    """When every group has every seed, this is Student's interval over the means of the seeds."""
    pulls: dict[int, float] = defaultdict(float)
    for group, group_seeds in zip(groups, seeds, strict=True):
        for value, seed in zip(group, group_seeds, strict=True):
            pulls[seed] += (value - mean) / (len(group) * len(groups))
    count = len(pulls)
    if count < 2:
        return None
    variance = math.fsum(pull**2 for pull in pulls.values()) * count / (count - 1)
    reach = t_quantile(count - 1) * math.sqrt(variance)
    return mean - reach, mean + reach


def estimate_rate(groups: Groups, seeds: GroupSeeds | None = None) -> Estimate:
    """The share that is true, with Wilson's interval, which stays honest at 0 and 1."""
    rate = _mean_of_means(groups)
    count = _effective_count(groups)
    if seeds is not None:
        # The worst case, in which a seed ends alike in every group.
        count = min(count, len({seed for group in seeds for seed in group}))
    pull = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) ** 2 / count
    centre = rate + pull / 2
    reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low = (centre - reach) / (1 + pull) if rate > 0 else 0.0
    high = (centre + reach) / (1 + pull) if rate < 1 else 1.0
    return Estimate(rate, None, (low, high))


def _mean_of_means(groups: Groups) -> float:
    if not groups:
        return math.nan
    if len({len(group) for group in groups}) == 1:
        # Rounded once, so that a rate that is exactly at a gate's threshold meets it.
        return math.fsum(value for group in groups for value in group) / sum(map(len, groups))
    return math.fsum(math.fsum(group) / len(group) for group in groups) / len(groups)


def _effective_count(groups: Groups) -> float:
    """How many equally weighted values would give a mean as precise (Kish's effective sample size)."""
    if not groups:
        return 0
    return round(len(groups) ** 2 / math.fsum(1 / len(group) for group in groups), 6)


@functools.lru_cache(maxsize=256)
def t_quantile(degrees: int) -> float:
    """The t for which Student's distribution has 95% of its mass between -t and t."""
    low = 0.0
    high = math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        if _central_mass(angle, degrees) < CONFIDENCE:
            low = angle
        else:
            high = angle
    return math.sqrt(degrees) * math.tan(low)


def _central_mass(angle: float, degrees: int) -> float:
    """For whole degrees of freedom this is a finite series in the angle atan(t / sqrt(degrees))."""
    sin = math.sin(angle)
    cos = math.cos(angle)
    is_odd = degrees % 2
    steps = np.arange(2 + is_odd, degrees, 2)
    series = 1 + float(np.cumprod((steps - 1) / steps * cos**2).sum())
    if not is_odd:
        return sin * series
    return (angle + (sin * cos * series if degrees > 1 else 0)) * 2 / math.pi
