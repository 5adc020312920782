"""Decides which episodes are played and which count, whatever plays them and however long that takes."""

import math
from collections import deque
from dataclasses import dataclass, field

from bridge.evaluation.episode import Episode
from bridge.evaluation.plan import Plan


@dataclass(order=True)
class Job:
    """An episode to play."""

    seed: int
    scenario: int
    round: int
    limit: float = math.inf
    """The steps after which it can no longer count."""
    retries: int = 0


@dataclass
class Order:
    """What a player is told: new jobs, and new limits by seed."""

    jobs: list[Job]
    limits: dict[int, float]
    is_baseline: bool = False


@dataclass
class Report:
    """What a player answers."""

    room: int = 0
    """How many more jobs it could play at once."""
    episodes: list[Episode] = field(default_factory=list)
    lengths: dict[int, int] = field(default_factory=dict)
    """The steps so far of those under way, by seed."""
    retries: int = 0
    video: bytes | None = None


class _Series:
    """The episodes of one scenario in one round.

    A budget of steps is spent as if they were played one after another. So an episode counts when it and all before
    it fit, and finishing early wins it nothing.
    """

    def __init__(self, plan: Plan, position: int) -> None:
        self.round, self.scenario = divmod(position, len(plan.scenarios))
        self.episodes_left = plan.episodes or math.inf
        self.steps_left = plan.steps or math.inf
        # The number of episodes in a budget of steps is not known, so those series take seeds in turn.
        self._next_seed = int(plan.seed + position * (plan.episodes or 1))
        self._stride = 1 if plan.episodes else len(plan.scenarios) * plan.rounds
        self.open: dict[int, int] = {}
        """The least length of each episode that is handed out and not yet settled, in seed order."""
        self.waiting: dict[int, Episode] = {}
        self.counted: list[Episode] = []
        self.is_closed = False
        self._open_steps = 0

    @property
    def can_give(self) -> bool:
        return not self.is_closed and self.episodes_left > 0 and self._open_steps < self.steps_left

    def give(self) -> Job:
        job = Job(self._next_seed, self.scenario, self.round, self.steps_left - self._open_steps)
        self._next_seed += self._stride
        self.episodes_left -= 1
        self.open[job.seed] = 0
        self.note_length(job.seed, 1)
        return job

    def note_length(self, seed: int, length: int) -> None:
        # Even an episode with no steps costs one, or such episodes would never spend the budget.
        self._open_steps += max(length, 1) - self.open[seed]
        self.open[seed] = max(length, 1)

    def limits(self) -> dict[int, float]:
        found, left = {}, self.steps_left
        for seed, length in self.open.items():
            found[seed] = 0 if self.is_closed else left
            left -= length
        return found

    def finish(self, episode: Episode) -> None:
        self.note_length(episode.seed, episode.length)
        self.waiting[episode.seed] = episode
        while self.open and (seed := next(iter(self.open))) in self.waiting:
            self._settle(self.waiting.pop(seed), self.open.pop(seed))

    def _settle(self, episode: Episode, length: int) -> None:
        self._open_steps -= length
        if self.is_closed:
            return
        self.is_closed = episode.is_partial or length > self.steps_left
        self.steps_left -= length
        if not (self.is_closed and self.counted):
            self.counted.append(episode)


class Schedule:
    """Hands out the jobs of one policy, round by round, and gathers the episodes that count."""

    def __init__(self, plan: Plan, *, is_baseline: bool = False) -> None:
        self.retries = 0
        self.finished = 0
        self.total_return = 0.0
        self.video: bytes | None = None
        self.is_baseline = is_baseline
        self._plan = plan
        self._series = [_Series(plan, position) for position in range(len(plan.scenarios) * plan.rounds)]
        self._unstarted = deque(self._series)
        self._active: list[_Series] = []
        self._owners: dict[int, _Series] = {}
        self._returned: list[Job] = []

    @property
    def is_done(self) -> bool:
        return not (self._unstarted or self._active)

    def order(self, room: int) -> Order:
        jobs, self._returned = self._returned[:room], self._returned[room:]
        while len(jobs) < room and (series := self._giver()):
            jobs.append(job := series.give())
            self._owners[job.seed] = series
        limits = [series.limits() for series in self._active] if self._plan.steps else []
        return Order(jobs, {seed: limit for some in limits for seed, limit in some.items()}, self.is_baseline)

    def _giver(self) -> _Series | None:
        if not any(series.can_give for series in self._active) and self._unstarted:
            self._active.append(self._unstarted.popleft())
        return next((series for series in self._active if series.can_give), None)

    def note(self, report: Report) -> None:
        self.retries += report.retries
        self.video = report.video or self.video
        for seed, length in report.lengths.items():
            self._owners[seed].note_length(seed, length)
        for episode in report.episodes:
            self._owners.pop(episode.seed).finish(episode)
            if not episode.is_partial:
                self.finished += 1
                self.total_return += episode.return_
        self._active = [series for series in self._active if series.open or series.can_give]

    def retry(self, jobs: list[Job]) -> None:
        """Take back the jobs of a player that was lost."""
        for job in jobs:
            job.retries += 1
        self.retries += len(jobs)
        self._returned = sorted(self._returned + jobs)

    def fraction_done(self) -> float:
        if self._plan.steps is None:
            return self.finished / (len(self._series) * (self._plan.episodes or 1))
        spent = sum(min(1, 1 - (one.steps_left - sum(one.open.values())) / self._plan.steps) for one in self._active)
        return (len(self._series) - len(self._unstarted) - len(self._active) + spent) / len(self._series)

    def steps_under_way(self) -> int:
        return sum(series.open[seed] for seed, series in self._owners.items())

    def episodes(self) -> list[Episode]:
        """Those that count, in seed order. A run that stopped early also keeps those that finished out of turn."""
        found = [episode for series in self._series for episode in series.counted]
        early = [one for series in self._series if not series.is_closed for one in series.waiting.values()]
        return sorted(found + [one for one in early if not one.is_partial], key=lambda episode: episode.seed)
