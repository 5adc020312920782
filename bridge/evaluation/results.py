"""What an evaluation found."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np

from bridge.evaluation.bootstrap import Statistic, estimate_middle, median
from bridge.evaluation.episode import Episode, Outcome
from bridge.evaluation.plan import Plan
from bridge.evaluation.statistics import Estimate, Groups, GroupSeeds, estimate_mean, estimate_rate

# Engines write the largest float for "never". Its square would overflow, so it counts as infinite.
_LARGEST_INFO = 1e150


@dataclass(frozen=True)
class InfoSummary:
    """One numeric key of the final infos. True counts as 1, and false as 0."""

    count: int
    """The episodes in which it is a finite number. The figures are over these."""
    not_finite: int
    """The episodes in which it is NaN or infinite."""
    estimate: Estimate
    """The `mean`, with its `std` and 95% `interval`, which for a flag is Wilson's."""
    median: float
    min: float
    max: float


class Summary:
    """Statistics over episodes. Each scenario weighs the same, however many episodes it has.

    Only finished episodes count. If none finished, the figures are those of the partial ones.
    """

    def __init__(self, episodes: Sequence[Episode], parameters: dict[str, Any] | None = None) -> None:
        finished = [episode for episode in episodes if episode.ending != "partial"]
        self.episodes = finished or list(episodes)
        """In seed order."""
        self.parameters = parameters or {}
        """For a scenario, the values that make it."""
        self.is_partial = bool({one.scenario for one in episodes} - {one.scenario for one in finished})
        """Whether the budget of steps ran out before a scenario had a finished episode."""

    def _sample(self, value: Callable[[Episode], float]) -> tuple[Groups, GroupSeeds | None]:
        return _by_scenario((episode, value(episode)) for episode in self.episodes)

    @cached_property
    def returns(self) -> Estimate:
        """The mean return, with its `std` and 95% `interval`."""
        return estimate_mean(*self._sample(lambda episode: episode.return_))

    @cached_property
    def discounted_returns(self) -> Estimate:
        """The same for the discounted return."""
        return estimate_mean(*self._sample(lambda episode: episode.discounted_return))

    @cached_property
    def lengths(self) -> Estimate:
        """The same for the length in env steps."""
        return estimate_mean(*self._sample(lambda episode: episode.length))

    @cached_property
    def _middle(self) -> tuple[Statistic, Statistic]:
        return estimate_middle(*self._sample(lambda episode: episode.return_))

    @property
    def median(self) -> Statistic:
        """The median return: its `value`, and a 95% bootstrap `interval`."""
        return self._middle[0]

    @property
    def iqm(self) -> Statistic:
        """The interquartile mean of the returns, which leaves out the lowest and the highest quarter."""
        return self._middle[1]

    @cached_property
    def outcomes(self) -> dict[Outcome, int] | None:
        """How many episodes are a "win", a "draw" and a "loss"; None if none has an outcome."""
        counts = Counter(episode.outcome for episode in self.episodes if episode.outcome)
        return {outcome: counts[outcome] for outcome in get_args(Outcome)} if counts else None

    def _rate(self, outcome: Outcome) -> Estimate | None:
        if self.outcomes is None:
            return None
        return estimate_rate(*_by_scenario((one, one.outcome == outcome) for one in self.episodes if one.outcome))

    @cached_property
    def wins(self) -> Estimate | None:
        """The win rate with its 95% `interval`; None if no episode has an outcome."""
        return self._rate("win")

    @cached_property
    def draws(self) -> Estimate | None:
        """The same for the share of draws."""
        return self._rate("draw")

    @cached_property
    def losses(self) -> Estimate | None:
        """The same for the share of losses."""
        return self._rate("loss")

    @cached_property
    def _info_values(self) -> dict[str, list[tuple[Episode, float]]]:
        found = defaultdict(list)
        for episode in self.episodes:
            for key, value in _numbers_in(episode.info):
                found[key].append((episode, value))
        return dict(found)

    @property
    def info_keys(self) -> list[str]:
        """The keys that hold a number or a flag in some final info, commonest first. Dots join nested keys."""
        return sorted(self._info_values, key=lambda key: (-len(self._info_values[key]), key))

    def info(self, key: str) -> InfoSummary | None:
        """A summary of one key of the final infos; None if it is not among `info_keys`."""
        if key not in self._info_values:
            return None
        finite = [(episode, value) for episode, value in self._info_values[key] if abs(value) <= _LARGEST_INFO]
        not_finite = len(self._info_values[key]) - len(finite)
        if not finite:
            return InfoSummary(0, not_finite, Estimate(np.nan), np.nan, np.nan, np.nan)
        groups, seeds = _by_scenario(finite)
        values = [float(value) for _, value in finite]
        estimate = estimate_mean(groups, seeds)
        if all(isinstance(value, bool) for _, value in finite):
            # Student's interval has no width when a flag was never set, and a confident gate would pass.
            estimate = replace(estimate, interval=estimate_rate(groups, seeds).interval)
        return InfoSummary(len(finite), not_finite, estimate, float(median(groups)), min(values), max(values))

    @property
    def mean_return(self) -> float:
        """NaN if there are no episodes."""
        return self.returns.mean

    @property
    def win_rate(self) -> float | None:
        """From 0 to 1; None if no episode has an outcome."""
        return None if self.wins is None else self.wins.mean

    @property
    def env_steps(self) -> int:
        """The sum of the episodes' lengths."""
        return sum(episode.length for episode in self.episodes)

    @property
    def agent_steps(self) -> int:
        """The actions of all agents in these episodes."""
        return sum(episode.agent_steps for episode in self.episodes)

    def __repr__(self) -> str:
        partial = ", partial" if self.is_partial else ""
        return (
            f"<{type(self).__name__}: mean return {self.mean_return:.6g} over {len(self.episodes)} episodes{partial}>"
        )


@dataclass
class Comparison:
    """A policy against a baseline, or a scenario against another, episode by episode on the same seeds."""

    pairs: list[tuple[Episode, Episode]] = field(repr=False)
    """The one's episode and the other's, for each seed on which both finished."""
    difference: Estimate
    """The one's return minus the other's."""


class Evaluation(Summary):
    """The result of `bridge.evaluate`: a summary of everything, and one for each scenario and each round."""

    def __init__(
        self,
        episodes: Sequence[Episode],
        plan: Plan,
        *,
        scored: str = "",
        retries: int = 0,
        is_complete: bool = True,
        wall_seconds: float = 0.0,
        video: bytes | None = None,
        baseline: "Evaluation | None" = None,
        provenance: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(episodes)
        self.plan = plan
        self.scored = scored
        """The team, behavior or seats whose return this is."""
        self.retries = retries
        """How many times an episode was lost with a simulator and begun again."""
        self.is_complete = is_complete
        """False if Ctrl-C or a failure stopped the run before its budget was spent."""
        self.wall_seconds = wall_seconds
        self.video = video
        """The first episode as an MP4, if that was asked for."""
        self.baseline = baseline
        self.provenance = provenance
        """What was played: `envbridge_version`, `policies`, `launch`, `options` and `simulators`, as plain data."""
        by_scenario = _sort_into(episodes, "scenario", len(plan.scenarios))
        self.scenarios = [Summary(*pair) for pair in zip(by_scenario, plan.scenarios, strict=True)]
        self.rounds = [Summary(some) for some in _sort_into(episodes, "round", plan.rounds)]

    @cached_property
    def comparison(self) -> Comparison | None:
        """The policy against the baseline; None without one."""
        if self.baseline is None:
            return None
        return _compare(self, self.baseline, lambda episode: (episode.scenario, episode.seed))

    @cached_property
    def paired_differences(self) -> dict[int, Comparison]:
        """Each later scenario against the first, by its position. Empty unless they were played on the same seeds."""
        if not self.plan.shares_seeds:
            return {}
        first, *others = self.scenarios
        return {index: _compare(one, first, lambda episode: episode.seed) for index, one in enumerate(others, 1)}


def _compare(own: Summary, other: Summary, pairing: Callable[[Episode], Any]) -> Comparison:
    theirs = {pairing(episode): episode for episode in other.episodes if not episode.is_partial}
    paired = [episode for episode in own.episodes if pairing(episode) in theirs and not episode.is_partial]
    pairs = [(episode, theirs[pairing(episode)]) for episode in paired]
    gains = _by_scenario((episode, episode.return_ - rival.return_) for episode, rival in pairs)
    return Comparison(pairs, estimate_mean(*gains))


def _by_scenario(values: Iterable[tuple[Episode, float]]) -> tuple[Groups, GroupSeeds | None]:
    """Episodes' values in a group for each scenario, and their seeds if any is in two groups."""
    groups = defaultdict(list)
    seeds = defaultdict(list)
    for episode, value in values:
        groups[episode.scenario].append(value)
        seeds[episode.scenario].append(episode.seed)
    is_shared = len(seeds) > 1 and len(set().union(*seeds.values())) < sum(map(len, seeds.values()))
    return list(groups.values()), list(seeds.values()) if is_shared else None


def _numbers_in(info: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in info.items():
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if isinstance(value, int | float):
            yield f"{prefix}{key}", value if isinstance(value, bool) else float(value)
        elif isinstance(value, Mapping):
            yield from _numbers_in(value, f"{prefix}{key}.")


def _sort_into(episodes: Sequence[Episode], position: str, count: int) -> list[list[Episode]]:
    groups: list[list[Episode]] = [[] for _ in range(count)]
    for episode in episodes:
        groups[getattr(episode, position)].append(episode)
    return groups
