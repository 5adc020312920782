"""The episodes of one lineup in one scenario and one round, under a budget of episodes or of steps."""

import abc
import itertools
from collections import OrderedDict
from collections.abc import Mapping

from bridge.evaluation.episode import Episode
from bridge.evaluation.jobs import Job, JobKey
from bridge.evaluation.plan import Plan


class Series(abc.ABC):
    """Hands out jobs in seed order, and keeps the episodes that count."""

    def __init__(self, plan: Plan, lineup: int, round: int, scenario: int) -> None:
        self.lineup = lineup
        self._round = round
        self._keys = map(JobKey, itertools.repeat(lineup), itertools.repeat(scenario), plan.seeds_of(round, scenario))
        self.next_key = next(self._keys, None)
        self._counted: list[Episode] = []

    def _take_keys(self, most: int) -> list[JobKey]:
        assert self.next_key is not None
        keys = [self.next_key, *itertools.islice(self._keys, most - 1)]
        self.next_key = next(self._keys, None)
        return keys

    @property
    @abc.abstractmethod
    def can_give(self) -> bool:
        """Whether the budget has room for another job."""

    @property
    @abc.abstractmethod
    def is_done(self) -> bool:
        """Whether the budget is spent, and no job is out."""

    @abc.abstractmethod
    def give(self, most: int) -> list[Job]:
        """At least one job. Only if `can_give`."""

    @abc.abstractmethod
    def finish(self, episodes: Mapping[JobKey, Episode]) -> None:
        """Take the results of jobs that it gave."""

    def episodes(self) -> list[Episode]:
        """Those that count so far."""
        return self._counted


class EpisodeSeries(Series):
    """Under a budget of episodes, every one counts."""

    _given = 0

    @property
    def can_give(self) -> bool:
        """Whether a seed is left."""
        return self.next_key is not None

    @property
    def is_done(self) -> bool:
        """Whether every seed is played."""
        return self.next_key is None and len(self._counted) == self._given

    def give(self, most: int) -> list[Job]:
        """At least one job. Only if `can_give`."""
        keys = self._take_keys(most)
        self._given += len(keys)
        return list(map(Job, keys, itertools.repeat(self._round)))

    def finish(self, episodes: Mapping[JobKey, Episode]) -> None:
        """Take the results of jobs that it gave."""
        self._counted += episodes.values()


class StepSeries(Series):
    """A budget of steps is spent as if the episodes were played one after another.

    So an episode counts when it and all before it fit, and finishing early wins it nothing.
    """

    def __init__(self, plan: Plan, lineup: int, round: int, scenario: int) -> None:
        super().__init__(plan, lineup, round, scenario)
        assert plan.steps is not None
        # The least length of each episode that is handed out and not yet settled, in seed order.
        self._open: OrderedDict[JobKey, int] = OrderedDict()
        # Those of them that have finished, and wait for an earlier one.
        self._waiting: dict[JobKey, Episode] = {}
        # An episode did not fit, so no later one can.
        self._is_closed = False
        # What the settled episodes have left.
        self._steps_left = int(plan.steps)
        self.spare_steps = self._steps_left
        """The most that the open episodes will leave of the budget."""

    @property
    def can_give(self) -> bool:
        """Whether another episode may fit."""
        return self.spare_steps > 0 and not self._is_closed

    @property
    def is_done(self) -> bool:
        """Whether no other episode can fit, and no job is out."""
        return not (self._open or self.can_give)

    def give(self, most: int) -> list[Job]:
        """At least one job. Only if `can_give`."""
        keys = self._take_keys(min(most, self.spare_steps))
        # Even an episode with no steps costs one, or such episodes would never spend the budget.
        jobs = [Job(key, self._round, self.spare_steps - earlier) for earlier, key in enumerate(keys)]
        self._open.update(dict.fromkeys(keys, 1))
        self.spare_steps -= len(keys)
        return jobs

    def note_length(self, key: JobKey, length: int) -> None:
        """An open episode has come this far."""
        cost = max(length, 1)
        self.spare_steps -= cost - self._open[key]
        self._open[key] = cost

    def limits(self) -> dict[JobKey, float]:
        """For each open episode, the steps after which it can no longer count."""
        found: dict[JobKey, float] = {}
        left = self._steps_left
        for key, length in self._open.items():
            found[key] = 0 if self._is_closed else left
            left -= length
        return found

    def finish(self, episodes: Mapping[JobKey, Episode]) -> None:
        """Take the results of jobs that it gave."""
        for key, episode in episodes.items():
            self.note_length(key, episode.length)
        self._waiting.update(episodes)
        while self._open and next(iter(self._open)) in self._waiting:
            earliest, cost = self._open.popitem(last=False)
            self._settle(self._waiting.pop(earliest), cost)

    def _settle(self, episode: Episode, cost: int) -> None:
        if self._is_closed:
            return
        self._is_closed = episode.is_partial or cost > self._steps_left
        self._steps_left -= cost
        # If not even the first episode fits, what was played of it is the result.
        if not (self._is_closed and self._counted):
            self._counted.append(episode)

    def episodes(self) -> list[Episode]:
        """Those that count. A run that stopped early also keeps those that finished out of turn."""
        if self._is_closed:
            return self._counted
        return self._counted + [episode for episode in self._waiting.values() if not episode.is_partial]
