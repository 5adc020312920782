"""What an evaluation is asked to do."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from bridge.errors import UsageError
from bridge.fleet.selection import check_seeds

MAX_SCENARIO_ROUNDS = 10_000

Scenarios: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Plan:
    """The arguments of `bridge.evaluate` that decide what is played and how it is scored."""

    episodes: int | None = None
    steps: int | None = None
    seed: int = 0
    discount: float = 1.0
    max_episode_steps: int | None = None
    scenarios: tuple[dict[str, Any], ...] = ({},)
    rounds: int = 1
    score: str | None = None
    win_key: str | None = None
    win_return: float | None = None
    pace: float | None = None
    max_batch: int | None = None
    trajectories: bool = False
    video: bool = False

    def __post_init__(self) -> None:
        if (self.episodes is None) == (self.steps is None):
            raise UsageError("give exactly one budget: episodes or steps")
        for name in ("episodes", "steps", "max_episode_steps", "rounds", "max_batch"):
            if (count := getattr(self, name)) is not None and not (isinstance(count, int | np.integer) and count > 0):
                raise UsageError(f"{name} must be a whole number above 0, not {count!r}")
        if self.seed is None:
            raise UsageError("an evaluation needs a seed, so that a lost episode can be run again")
        check_seeds([self.seed])
        if not 0 <= self.discount <= 1:
            raise UsageError(f"discount must be from 0 to 1, not {self.discount}")
        if self.pace is not None and not self.pace > 0:
            raise UsageError(f"pace must be above 0 (1 is real time), not {self.pace}")
        if self.win_key is not None and self.win_return is not None:
            raise UsageError("a win is decided by an info key or by a return, not by both")
        if self.win_return is not None and not math.isfinite(self.win_return):
            raise UsageError(f"the return that wins must be finite, not {self.win_return}")
        _check_count(len(self.scenarios) * self.rounds)


def expand(scenarios: Scenarios | None) -> tuple[dict[str, Any], ...]:
    """A list of scenarios as it is, or every combination of a mapping's values."""
    if not isinstance(scenarios, Mapping):
        if not all(isinstance(one, Mapping) for one in scenarios or ()):
            raise UsageError(f"scenarios must be a dict of lists or a list of dicts, not {scenarios!r:.200}")
        return ({},) if scenarios is None else tuple(dict(one) for one in scenarios)
    lists = [
        list(one) if isinstance(one, Iterable) and not isinstance(one, str) else [one] for one in scenarios.values()
    ]
    _check_count(math.prod(map(len, lists)))
    return tuple(dict(zip(scenarios, values, strict=True)) for values in itertools.product(*lists))


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_SCENARIO_ROUNDS:
        raise UsageError(f"scenarios times rounds must be from 1 to {MAX_SCENARIO_ROUNDS:,}, not {count:,}")
