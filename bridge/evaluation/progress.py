"""How far an evaluation or a tournament has come."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeAlias

from bridge.evaluation.wording import number


@dataclass(frozen=True)
class Progress:
    """What `on_progress` is given. In an evaluation, the counts are of the policy now playing."""

    fraction: float
    """From 0 to 1, over the policy and the baseline."""
    episodes: int
    mean_return: float | None
    steps_under_way: int
    retries: int
    is_baseline: bool

    def __str__(self) -> str:
        whose = " of the baseline" if self.is_baseline else ""
        parts = [f"{self.fraction:.0%}", f"{self.episodes:,} episodes{whose}"]
        if self.mean_return is not None:
            parts.append(f"mean return {number(self.mean_return)}")
        if self.steps_under_way:
            parts.append(f"{self.steps_under_way:,} steps under way")
        if self.retries:
            parts.append(f"{self.retries} retries")
        return ", ".join(parts)


ProgressDisplay: TypeAlias = AbstractContextManager[Callable[[Progress], None] | None]
"""Gives the function to call with each `Progress`. It is left before the results are printed, so a bar can end."""
