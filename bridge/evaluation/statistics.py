"""Means and rates with 95% intervals."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean over episodes. With fewer than two, there is no deviation and no interval."""

    mean: float
    std: float | None = None
    """The sample standard deviation of the episodes."""
    interval: tuple[float, float] | None = None
    """The 95% confidence interval of the mean: Student's t for returns, Wilson's for a win rate."""


def estimate_mean(groups: Sequence[Sequence[float]]) -> Estimate:
    """The mean in which every group weighs the same. Groups of one size give the plain formulas."""
    mean, count = _mean_of_means(groups), _effective_count(groups)
    if count < 2:
        return Estimate(mean)
    squares = _mean_of_means([[(value - mean) ** 2 for value in group] for group in groups])
    std = math.sqrt(squares * count / (count - 1))
    reach = t_quantile(int(count) - 1) * std / math.sqrt(count)
    return Estimate(mean, std, (mean - reach, mean + reach))


def estimate_rate(groups: Sequence[Sequence[bool]]) -> Estimate:
    """Wilson's interval, which stays honest at 0 and 1."""
    rate, count = _mean_of_means(groups), _effective_count(groups)
    pull = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) ** 2 / count
    centre, reach = rate + pull / 2, math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
    return Estimate(rate, None, (low if rate > 0 else 0.0, high if rate < 1 else 1.0))


def _mean_of_means(groups: Sequence[Sequence[float]]) -> float:
    if len({len(group) for group in groups}) == 1:
        # Rounded once, so that a rate that is exactly at a gate's threshold meets it.
        return math.fsum(value for group in groups for value in group) / sum(map(len, groups))
    return math.fsum(math.fsum(group) / len(group) for group in groups) / len(groups) if groups else math.nan


def _effective_count(groups: Sequence[Sequence[float]]) -> float:
    """How many equally weighted values would give a mean as precise (Kish's effective sample size)."""
    return round(len(groups) ** 2 / math.fsum(1 / len(group) for group in groups), 6) if groups else 0


@functools.lru_cache(maxsize=256)
def t_quantile(degrees: int) -> float:
    """The t for which Student's distribution has 95% of its mass between -t and t."""
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        low, high = (angle, high) if _central_mass(angle, degrees) < CONFIDENCE else (low, angle)
    return math.sqrt(degrees) * math.tan(low)


def _central_mass(angle: float, degrees: int) -> float:
    """For whole degrees of freedom this is a finite series in the angle atan(t / sqrt(degrees))."""
    sin, cos, is_odd = math.sin(angle), math.cos(angle), degrees % 2
    steps = np.arange(2 + is_odd, degrees, 2)
    series = 1 + float(np.cumprod((steps - 1) / steps * cos**2).sum())
    return (angle + (sin * cos * series if degrees > 1 else 0)) * 2 / math.pi if is_odd else sin * series
