"""What an evaluation is asked to do."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from bridge.errors import UsageError
from bridge.fleet.selection import check_seeds
from bridge.protocol.values import encode_named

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
    seeds: tuple[int, ...] | None = None
    """In ascending order."""
    paired: bool = False
    reset_options: dict[str, Any] = field(default_factory=dict)
    draw_key: str | None = None
    draw_return: float | None = None
    is_tournament: bool = False
    teams: tuple[str, ...] | None = None
    """In a tournament, the names of the two sides, if they are not the game's own two."""

    def __post_init__(self) -> None:
        self._check_budget()
        self._check_outcomes()
        if not 0 <= self.discount <= 1:
            raise UsageError(f"discount must be from 0 to 1, not {self.discount}")
        if self.pace is not None and not self.pace > 0:
            raise UsageError(f"pace must be above 0 (1 is real time), not {self.pace}")
        if self.teams is not None and len(self.teams) != 2:
            raise UsageError(f"teams must name two sides, not {list(self.teams)!r:.200}")
        encode_named(self.reset_options)
        _check_count(len(self.scenarios) * self.rounds)

    def _check_budget(self) -> None:
        if sum(budget is not None for budget in (self.episodes, self.steps, self.seeds)) != 1:
            raise UsageError("give exactly one budget: episodes, steps or seeds")
        for name in ("episodes", "steps", "max_episode_steps", "rounds", "max_batch"):
            count = getattr(self, name)
            if count is not None and not (isinstance(count, int | np.integer) and count > 0):
                raise UsageError(f"{name} must be a whole number above 0, not {count!r}")
        if self.seed is None:
            raise UsageError("an evaluation needs a seed, so that a lost episode can be run again")
        check_seeds([self.seed])
        if self.seeds is not None and (self.seed != 0 or self.rounds != 1):
            raise UsageError("seeds names every episode to play, so it goes with neither seed nor rounds")

    def _check_outcomes(self) -> None:
        if self.win_key is not None and self.win_return is not None:
            raise UsageError("a win is decided by an info key or by a return, not by both")
        if self.draw_key is not None and self.draw_return is not None:
            raise UsageError("a draw is decided by an info key or by a return, not by both")
        for verb, value in (("wins", self.win_return), ("draws", self.draw_return)):
            if value is not None and not math.isfinite(value):
                raise UsageError(f"the return that {verb} must be finite, not {value}")
        if self.win_return is not None and self.draw_return is not None and self.draw_return >= self.win_return:
            raise UsageError(
                f"the return that draws, {self.draw_return:g}, must be below the one that wins, {self.win_return:g}"
            )
        if self.draw_key is not None and not self.has_outcomes:
            raise UsageError("a draw key does not tell wins from losses; give a win key or a win return as well")

    @property
    def has_outcomes(self) -> bool:
        """Whether episodes are judged as wins, draws and losses."""
        rules = (self.win_key, self.win_return, self.draw_return)
        return self.is_tournament or any(rule is not None for rule in rules)

    @property
    def shares_seeds(self) -> bool:
        """Whether every scenario is played on the same seeds."""
        return self.paired or self.seeds is not None

    @property
    def episode_count(self) -> int | None:
        """The episodes for each scenario in each round; None for a budget of steps."""
        return self.episodes if self.seeds is None else len(self.seeds)

    def seeds_of(self, round: int, scenario: int) -> Iterable[int]:
        """The seeds of one scenario in one round, in order. They have no end under a budget of steps."""
        if self.seeds is not None:
            return self.seeds
        blocks_in_round = 1 if self.paired else len(self.scenarios)
        block = round * blocks_in_round + (0 if self.paired else scenario)
        if self.episodes is None:
            # The number of episodes in a budget of steps is not known, so the blocks take seeds in turn.
            return itertools.count(int(self.seed) + block, blocks_in_round * int(self.rounds))
        first = int(self.seed) + block * int(self.episodes)
        return range(first, first + int(self.episodes))


def sorted_seeds(seeds: Iterable[int] | None) -> tuple[int, ...] | None:
    """Chosen seeds, checked, as a plan holds them."""
    if seeds is None:
        return None
    listed = list(seeds) if isinstance(seeds, Iterable) else []
    if not listed or any(seed is None for seed in listed):
        raise UsageError(f"seeds must be a list of one or more whole numbers, not {seeds!r:.200}")
    ordered = sorted(check_seeds(listed).tolist())
    commonest, count = Counter(ordered).most_common(1)[0]
    if count > 1:
        raise UsageError(f"the seed {commonest} is given twice, and would only repeat its episode")
    return tuple(ordered)


def expand(scenarios: Scenarios | None) -> tuple[dict[str, Any], ...]:
    """A list of scenarios as it is, or every combination of a mapping's values."""
    if scenarios is None:
        return ({},)
    if not isinstance(scenarios, Mapping):
        if not all(isinstance(one, Mapping) for one in scenarios):
            raise UsageError(f"scenarios must be a dict of lists or a list of dicts, not {scenarios!r:.200}")
        return tuple(dict(one) for one in scenarios)
    lists = [_as_list(values) for values in scenarios.values()]
    _check_count(math.prod(map(len, lists)))
    return tuple(dict(zip(scenarios, values, strict=True)) for values in itertools.product(*lists))


def _as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_SCENARIO_ROUNDS:
        raise UsageError(f"scenarios times rounds must be from 1 to {MAX_SCENARIO_ROUNDS:,}, not {count:,}")
