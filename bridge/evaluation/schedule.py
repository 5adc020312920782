"""Decides which episodes are played and which count, whatever plays them and however long that takes."""

import itertools
import math
from collections import OrderedDict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from bridge.evaluation.episode import Episode
from bridge.evaluation.jobs import Job, JobKey, Order, Report
from bridge.evaluation.plan import Plan


class _Series:
    """The episodes of one lineup in one scenario and one round.

    A budget of steps is spent as if they were played one after another. So an episode counts when it and all before
    it fit, and finishing early wins it nothing.
    """

    def __init__(self, plan: Plan, lineup: int, round: int, scenario: int) -> None:
        self.lineup = lineup
        self.counted: list[Episode] = []
        self.open: OrderedDict[JobKey, int] = OrderedDict()
        """The least length of each episode that is handed out and not yet settled, in seed order."""
        self.waiting: dict[JobKey, Episode] = {}
        """Those of them that have finished, and wait for an earlier one."""
        self.is_closed = False
        """An episode did not fit in the budget of steps, so no later one can."""
        self.steps_left = plan.steps or math.inf
        """What the settled episodes have left."""
        self.spare_steps = self.steps_left
        """The most that the open episodes will leave of that."""
        self._round = round
        self._keys = (JobKey(lineup, scenario, seed) for seed in plan.seeds_of(round, scenario))
        self.next_key = next(self._keys, None)

    @property
    def can_give(self) -> bool:
        return self.next_key is not None and self.spare_steps > 0 and not self.is_closed

    @property
    def is_done(self) -> bool:
        return not (self.open or self.can_give)

    def give(self, most: int) -> list[Job]:
        """At least one job. Only if `can_give`."""
        assert self.next_key is not None
        keys = [self.next_key, *itertools.islice(self._keys, int(min(most, self.spare_steps)) - 1)]
        self.next_key = next(self._keys, None)
        # Even an episode with no steps costs one, or such episodes would never spend the budget.
        jobs = [Job(key, self._round, self.spare_steps - earlier) for earlier, key in enumerate(keys)]
        self.open.update(dict.fromkeys(keys, 1))
        self.spare_steps -= len(keys)
        return jobs

    def note_length(self, key: JobKey, length: int) -> None:
        cost = max(length, 1)
        self.spare_steps -= cost - self.open[key]
        self.open[key] = cost

    def limits(self) -> dict[JobKey, float]:
        found = {}
        left = self.steps_left
        for key, length in self.open.items():
            found[key] = 0 if self.is_closed else left
            left -= length
        return found

    def finish(self, key: JobKey, episode: Episode) -> None:
        if self.steps_left == math.inf:
            # With no budget of steps, every episode counts.
            del self.open[key]
            self.counted.append(episode)
            return
        self.note_length(key, episode.length)
        self.waiting[key] = episode
        while self.open and next(iter(self.open)) in self.waiting:
            earliest, cost = self.open.popitem(last=False)
            self._settle(self.waiting.pop(earliest), cost)

    def _settle(self, episode: Episode, cost: int) -> None:
        if self.is_closed:
            return
        self.is_closed = episode.is_partial or cost > self.steps_left
        self.steps_left -= cost
        # If not even the first episode fits, what was played of it is the result.
        if not (self.is_closed and self.counted):
            self.counted.append(episode)


@dataclass
class Tally:
    """How far one lineup has come."""

    series: list[_Series] = field(repr=False)
    finished: int = 0
    total_return: float = 0.0
    retries: int = 0

    @property
    def is_done(self) -> bool:
        """Whether its budget is spent."""
        return all(series.is_done for series in self.series)

    def episodes(self) -> list[Episode]:
        """Those that count, in seed order. A run that stopped early also keeps those that finished out of turn."""
        found = []
        for series in self.series:
            found += series.counted
            if not series.is_closed:
                found += [episode for episode in series.waiting.values() if not episode.is_partial]
        return sorted(found, key=lambda episode: (episode.seed, episode.scenario))


class Schedule:
    """Hands out jobs, lineup by lineup and round by round, and gathers the episodes that count."""

    def __init__(self, plan: Plan, lineups: int = 1) -> None:
        places = [(round, scenario) for round in range(plan.rounds) for scenario in range(len(plan.scenarios))]
        self.tallies = [Tally([_Series(plan, lineup, *place) for place in places]) for lineup in range(lineups)]
        """One for each lineup."""
        self.finished = 0
        """The finished episodes of all lineups."""
        self.retries = 0
        self._plan = plan
        self._unstarted = deque(series for tally in self.tallies for series in tally.series)
        self._series_count = len(self._unstarted)
        self._active: list[_Series] = []
        self._owners: dict[JobKey, _Series] = {}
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

    def _skip_played(self, series: _Series) -> None:
        while series.can_give and series.next_key in self._played_before:
            assert series.next_key is not None
            episode = self._played_before.pop(series.next_key)
            if episode.is_partial and episode.length < series.spare_steps:
                # It was stopped for the sake of earlier episodes that are not played yet, so it may fit after all.
                return
            key = series.give(1)[0].key
            self._count_retries(key, episode.retries)
            self._finish(series, key, episode)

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
        if self._plan.steps is not None:
            for series in self._active:
                order.limits.update(series.limits())
        return order

    def _giver(self) -> _Series | None:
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
        if self._plan.steps is not None:
            for key, length in report.lengths.items():
                self._owners[key].note_length(key, length)
        for key, episode in report.episodes.items():
            self._lengths.pop(key, None)
            self._finish(self._owners.pop(key), key, episode)
        self._active = [series for series in self._active if not series.is_done]

    def _finish(self, series: _Series, key: JobKey, episode: Episode) -> None:
        series.finish(key, episode)
        if episode.ending != "partial":
            self.finished += 1
            tally = self.tallies[key.lineup]
            tally.finished += 1
            tally.total_return += episode.return_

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
        begun = sum(min(1, 1 - series.spare_steps / self._plan.steps) for series in self._active)
        return (done + begun) / self._series_count

    def steps_under_way(self) -> int:
        """The steps of the episodes that have not finished, as last reported."""
        return sum(self._lengths.values())
