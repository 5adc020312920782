"""Decides which episodes are played and which count, whatever plays them and however long that takes."""

import itertools
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from bridge.evaluation.episode import Episode
from bridge.evaluation.jobs import Job, JobKey, Order, Report
from bridge.evaluation.plan import Plan
from bridge.evaluation.series import EpisodeSeries, Series, StepSeries


@dataclass
class Tally:
    """How far one lineup has come."""

    series: list[Series] = field(repr=False)
    finished: int = 0
    total_return: float = 0.0
    retries: int = 0

    @property
    def is_done(self) -> bool:
        """Whether its budget is spent."""
        return all(series.is_done for series in self.series)

    def episodes(self) -> list[Episode]:
        """Those that count, in seed order."""
        found = itertools.chain.from_iterable(series.episodes() for series in self.series)
        return sorted(found, key=lambda episode: (episode.seed, episode.scenario))


class Schedule:
    """Hands out jobs, lineup by lineup and round by round, and gathers the episodes that count."""

    def __init__(self, plan: Plan, lineups: int = 1) -> None:
        places = [(round, scenario) for round in range(plan.rounds) for scenario in range(len(plan.scenarios))]
        kind = EpisodeSeries if plan.steps is None else StepSeries
        self.tallies = [Tally([kind(plan, lineup, *place) for place in places]) for lineup in range(lineups)]
        """One for each lineup."""
        self.finished = 0
        """The finished episodes of all lineups."""
        self.retries = 0
        self._plan = plan
        self._unstarted = deque(series for tally in self.tallies for series in tally.series)
        self._series_count = len(self._unstarted)
        self._active: list[Series] = []
        self._owners: dict[JobKey, Series] = {}
        self._lengths: dict[JobKey, int] = {}
        self._returned: list[Job] = []
        self._played_before: dict[JobKey, Episode] = {}

    @property
    def is_done(self) -> bool:
        """Whether every budget is spent, and no job is out."""
        return not (self._unstarted or self._active)

    def current_lineup(self) -> int:
        """The first lineup whose budget is not spent, or else the last."""
        if self._active:
            return self._active[0].lineup
        return self._unstarted[0].lineup if self._unstarted else len(self.tallies) - 1

    def restore(self, played: Mapping[JobKey, Episode]) -> None:
        """Take an earlier run's episodes in place of playing them. Call this before the first order."""
        self._played_before = dict(played)
        for series in self._unstarted:
            self._skip_played(series)
        self._unstarted = deque(series for series in self._unstarted if not series.is_done)

    def _skip_played(self, series: Series) -> None:
        while series.can_give and series.next_key in self._played_before:
            assert series.next_key is not None
            episode = self._played_before.pop(series.next_key)
            if isinstance(series, StepSeries) and episode.is_partial and episode.length < series.spare_steps:
                # It was stopped for the sake of earlier episodes that are not played yet, so it may fit after all.
                return
            key = series.give(1)[0].key
            self._count_retries(key, episode.retries)
            self._finish(series, {key: episode})

    def order(self, room: int) -> Order:
        """Up to `room` jobs, and the latest limits."""
        order = Order(self._returned[:room])
        del self._returned[:room]
        while len(order.jobs) < room:
            series = self._giver()
            if series is None:
                break
            jobs = series.give(1 if self._played_before else room - len(order.jobs))
            order.jobs += jobs
            for job in jobs:
                self._owners[job.key] = series
            if self._played_before:
                self._skip_played(series)
        for series in self._active:
            if isinstance(series, StepSeries):
                order.limits.update(series.limits())
        return order

    def _giver(self) -> Series | None:
        for series in self._active:
            if series.can_give:
                return series
        if not self._unstarted:
            return None
        self._active.append(self._unstarted.popleft())
        return self._active[-1]

    def note(self, report: Report) -> None:
        """Take in what a runner has played."""
        for key in report.retried:
            self._count_retries(key, 1)
        self._lengths.update(report.lengths)
        for key, length in report.lengths.items():
            series = self._owners[key]
            if isinstance(series, StepSeries):
                series.note_length(key, length)
        for key in self._lengths.keys() & report.episodes.keys():
            del self._lengths[key]
        for series, keys in itertools.groupby(report.episodes, self._owners.pop):
            self._finish(series, {key: report.episodes[key] for key in keys})
        self._active = [series for series in self._active if not series.is_done]

    def _finish(self, series: Series, episodes: Mapping[JobKey, Episode]) -> None:
        series.finish(episodes)
        returns = [episode.return_ for episode in episodes.values() if episode.ending != "partial"]
        self.finished += len(returns)
        tally = self.tallies[series.lineup]
        tally.finished += len(returns)
        tally.total_return += sum(returns)

    def _count_retries(self, key: JobKey, count: int) -> None:
        self.retries += count
        self.tallies[key.lineup].retries += count

    def retry(self, jobs: list[Job]) -> None:
        """Take back the jobs of a runner that was lost."""
        for job in jobs:
            job.retries += 1
            self._count_retries(job.key, 1)
        self._returned = sorted(self._returned + jobs)

    def fraction_done(self) -> float:
        """From 0 to 1, over all lineups."""
        if self._plan.steps is None:
            return self.finished / (self._series_count * (self._plan.episode_count or 1))
        done = self._series_count - len(self._unstarted) - len(self._active)
        spare = [series.spare_steps for series in self._active if isinstance(series, StepSeries)]
        begun = sum(min(1, 1 - steps / self._plan.steps) for steps in spare)
        return (done + begun) / self._series_count

    def steps_under_way(self) -> int:
        """The steps of the episodes that have not finished, as last reported."""
        return sum(self._lengths.values())
