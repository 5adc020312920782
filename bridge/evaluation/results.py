"""What an evaluation found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bridge.evaluation.episode import Episode
from bridge.evaluation.plan import Plan
from bridge.evaluation.statistics import Estimate, estimate_mean, estimate_rate


class Summary:
    """Statistics over episodes. Each scenario weighs the same, however many episodes it has.

    Only finished episodes count. If none finished, the figures are those of the partial ones.
    """

    def __init__(self, episodes: Sequence[Episode], parameters: dict[str, Any] | None = None) -> None:
        finished = [episode for episode in episodes if not episode.is_partial]
        self.episodes = finished or list(episodes)
        """In seed order."""
        self.parameters = parameters or {}
        """For a scenario, the values that make it."""
        self.is_partial = bool({one.scenario for one in episodes} - {one.scenario for one in finished})
        """Whether the budget of steps ran out before a scenario had a finished episode."""

    def _by_scenario(self, value: Callable[[Episode], Any]) -> list[list[Any]]:
        groups: dict[int, list[Any]] = {}
        for episode in self.episodes:
            if (found := value(episode)) is not None:
                groups.setdefault(episode.scenario, []).append(found)
        return list(groups.values())

    @cached_property
    def returns(self) -> Estimate:
        """The mean return, with its `std` and 95% `interval`."""
        return estimate_mean(self._by_scenario(lambda episode: episode.return_))

    @cached_property
    def discounted_returns(self) -> Estimate:
        return estimate_mean(self._by_scenario(lambda episode: episode.discounted_return))

    @cached_property
    def lengths(self) -> Estimate:
        return estimate_mean(self._by_scenario(lambda episode: episode.length))

    @cached_property
    def wins(self) -> Estimate | None:
        """The win rate with its 95% `interval`; None if no episode has an outcome."""
        groups = self._by_scenario(lambda episode: episode.outcome and episode.outcome == "win")
        return estimate_rate(groups) if groups else None

    @property
    def mean_return(self) -> float:
        """NaN if there are no episodes."""
        return self.returns.mean

    @property
    def win_rate(self) -> float | None:
        return None if self.wins is None else self.wins.mean

    @property
    def env_steps(self) -> int:
        return sum(episode.length for episode in self.episodes)

    @property
    def agent_steps(self) -> int:
        return sum(episode.agent_steps for episode in self.episodes)

    def __repr__(self) -> str:
        partial = ", partial" if self.is_partial else ""
        return (
            f"<{type(self).__name__}: mean return {self.mean_return:.6g} over {len(self.episodes)} episodes{partial}>"
        )


@dataclass
class Comparison:
    """A policy against a baseline, episode by episode on the same seeds."""

    pairs: list[tuple[Episode, Episode]] = field(repr=False)
    """The policy's episode and the baseline's, for each seed on which both finished."""
    difference: Estimate
    """The policy's return minus the baseline's."""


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
        scenarios, rounds = (
            _sort_into(episodes, "scenario", len(plan.scenarios)),
            _sort_into(episodes, "round", plan.rounds),
        )
        self.scenarios = [Summary(*pair) for pair in zip(scenarios, plan.scenarios, strict=True)]
        self.rounds = [Summary(some) for some in rounds]

    @cached_property
    def comparison(self) -> Comparison | None:
        """None without a baseline."""
        if self.baseline is None:
            return None
        others = {one.seed: one for one in self.baseline.episodes if not one.is_partial}
        pairs = [(one, others[one.seed]) for one in self.episodes if one.seed in others and not one.is_partial]
        gains = {own.seed: own.return_ - other.return_ for own, other in pairs}
        return Comparison(pairs, estimate_mean(self._by_scenario(lambda episode: gains.get(episode.seed))))


def _sort_into(episodes: Sequence[Episode], position: str, count: int) -> list[list[Episode]]:
    groups: list[list[Episode]] = [[] for _ in range(count)]
    for episode in episodes:
        groups[getattr(episode, position)].append(episode)
    return groups
