"""Timing in turns, and printing the figures. The other bridges' environments import this too."""

import functools
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

ROOT = Path(__file__).resolve().parent.parent

Timer: TypeAlias = Callable[[float], float]
"""Takes steps for about this many seconds, and returns the median one in microseconds."""

Rounds: TypeAlias = Mapping[str, Sequence[float]]
"""For each thing that was timed, its figure in each round."""

_WARM_UP_STEPS = 3


def median_step(step: Callable[[], object], seconds: float) -> float:
    """The median call, in microseconds."""
    for _ in range(_WARM_UP_STEPS):
        step()
    moments = [time.perf_counter()]
    while moments[-1] - moments[0] < seconds:
        step()
        moments.append(time.perf_counter())
    return float(np.median(np.diff(moments))) * 1e6


def timer_of(step: Callable[[], object]) -> Timer:
    """A timer for a function that takes one step."""
    return functools.partial(median_step, step)


def in_turns(timers: Mapping[str, Timer], rounds: int, seconds: float) -> Rounds:
    """Run each timer once in each round, so that a machine whose speed drifts treats them alike."""
    figures: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            figures[name].append(timer(seconds))
    return figures


def paired_ratio(rounds: Rounds, name: str, base: str) -> float | None:
    """The middle of the rounds' own ratios, or None if either was not timed."""
    if name not in rounds or base not in rounds:
        return None
    return statistics.median(np.divide(rounds[name], rounds[base]))


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table."""
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    lines.insert(1, "|---" * len(head) + "|")
    return "\n".join(lines)
