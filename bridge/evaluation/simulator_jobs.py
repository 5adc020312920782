"""One simulator in an evaluation: which jobs it begins, and how."""

import bisect
import logging
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from bridge.errors import SimulatorLostError
from bridge.evaluation.episode import Episode
from bridge.evaluation.episode_slots import EpisodeSlots
from bridge.evaluation.plan import Plan
from bridge.evaluation.schedule import Job
from bridge.evaluation.scoreboard import Scoreboard
from bridge.fleet.fleet import Fleet
from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.selection import Selection
from bridge.fleet.update import Update
from bridge.protocol.episodes import Episodes
from bridge.protocol.parameters import check_parameters
from bridge.protocol.spec import Capability
from bridge.rollout.stepping import QuietTicks

log = logging.getLogger("bridge")

_ASSUMED_STEP_SECONDS = 1 / 30
# Each hang costs a whole deadline, so hangs get fewer retries than crashes.
_RETRIES_AFTER_HANGS = 2


class SimulatorJobs:
    """Plays one scenario at a time, since parameters are for the whole simulator.

    When it is empty it resets everything, which seeds the world too. If one lane can be reset without touching the
    others, a free lane takes the next job at once; otherwise all wait for the last.
    """

    def __init__(
        self,
        fleet: Fleet,
        member: SimulatorHandle,
        lanes: EpisodeSlots,
        board: Scoreboard,
        queue: list[Job],
        plan: Plan,
    ) -> None:
        self.member = member
        self.first, self.count = lanes.position(member)
        self.span = slice(self.first, self.first + self.count)
        self._fleet, self._lanes, self._board, self._queue, self._plan = fleet, lanes, board, queue, plan
        swept = {name for scenario in plan.scenarios for name in scenario}
        self._usual = {name: value for name, value in member.parameters.items() if name in swept}
        self._scenario = 0
        self._restarts = member.restarts
        self._starting: list[int] = []
        self._last_tries: set[int] = set()
        self._was_reset = False
        self._unplaced: Job | None = None
        self._quiet: QuietTicks | None = None
        self._due = 0.0

    @property
    def _episodes(self) -> Episodes:
        ledger = self.member.ledger
        if self._lanes.behavior is None and ledger.arenas is not None:
            return ledger.arenas.episodes
        return ledger.agents[self.member.spec.behavior_index(self._lanes.behavior)].episodes

    @property
    def is_playing(self) -> bool:
        return self._unplaced is not None or bool(np.count_nonzero(self._board.running[self.span]))

    @property
    def unplaced_jobs(self) -> int:
        return int(self._unplaced is not None)

    def start_over(self) -> None:
        """Reset everything, for the first job in the queue and others of its scenario."""
        self._scenario = self._queue[0].scenario
        values = check_parameters(self.member.spec.parameters, self._usual | self._plan.scenarios[self._scenario])
        if not values.items() <= self.member.parameters.items():
            self._fleet.set_parameters(values, self.member.index)
        lanes, seeds = self._begin(range(self.first, self.first + self.count))
        own, others = self._lanes.select(lanes, seeds), self._lanes.bystanders(self.member, seeds[0])
        agents = {**own.agents, **{name: ids for name, (ids, _) in others.items()}}
        all_seeds = {**own.seeds, **{name: more for name, (_, more) in others.items()}}
        self._fleet.send_reset(self.member.index, Selection(agents, own.arenas, all_seeds, own.arena_seeds))
        self._was_reset = True

    def refill(self) -> tuple[list[int], list[int]]:
        """Give jobs to free lanes. Returns the lanes that the next step must reset, and their seeds."""
        is_separable = Capability.PARTIAL_RESET in self.member.spec.capabilities and not self._lanes.has_bystanders
        if not (self._queue and is_separable) or self._unplaced:
            return [], []
        return self._begin(
            (np.flatnonzero(self._episodes.present > self._board.running[self.span]) + self.first).tolist()
        )

    def _begin(self, free: Sequence[int]) -> tuple[list[int], list[int]]:
        jobs = [job for job in self._queue if job.scenario == self._scenario][: len(free)] if free else []
        self._starting, seeds = list(free[: len(jobs)]), [job.seed for job in jobs]
        for lane, job in zip(self._starting, jobs, strict=True):
            self._board.begin(lane, job)
        self._last_tries |= {job.seed for job in jobs if job.retries >= _RETRIES_AFTER_HANGS}
        self.member.may_hang = not self._last_tries
        taken = set(seeds)
        self._queue[:] = [job for job in self._queue if job.seed not in taken]
        return list(self._starting), seeds

    def note_asking(self, is_anyone_asking: bool) -> None:
        """Call this for each step, so that a world in which nobody ever decides is not a hang."""
        if is_anyone_asking:
            self._quiet = None
        else:
            self._quiet = self._quiet or QuietTicks(self._fleet, resetting=True)
            self._quiet.count(f"the scored agents of {self.member.name}")

    def keep_pace(self, pace: float) -> None:
        now, interval = time.monotonic(), (self.member.spec.step_duration or _ASSUMED_STEP_SECONDS) / pace
        self._due = max(self._due + interval, now)
        time.sleep(self._due - now)

    def recover(self) -> int:
        """If the simulator was lost, put its jobs back in the queue. Returns how many."""
        if self._restarts == self.member.restarts:
            return 0
        self._restarts, self._last_tries, self.member.may_hang = self.member.restarts, set(), False
        lanes = np.flatnonzero(self._board.running[self.span]) + self.first
        jobs = [self._board.vacate(lane) for lane in lanes.tolist()] + ([self._unplaced] if self._unplaced else [])
        self._starting, self._unplaced, self._was_reset, self._quiet = [], None, False, None
        for job in jobs:
            job.retries += 1
            if job.retries > self._fleet.server.pool.max_restarts:
                raise SimulatorLostError(
                    f"the episode with seed {job.seed} was lost with its simulator {job.retries} times, which is past "
                    "max_restarts. It may be what makes the simulator crash"
                )
            bisect.insort(self._queue, job)
        if jobs:
            log.warning("These seeds will be run again: %.200s", sorted(job.seed for job in jobs))
        return len(jobs)

    def confirm(self, update: Update) -> None:
        """After a tick: see which of the jobs just begun have an agent, and leave the spare lanes idle."""
        if not (self._starting or self._unplaced):
            return
        is_there = self._episodes.present.copy()
        for rows in update.agents(self._lanes.behavior) if self._lanes.behavior else ():
            if rows.simulator == self.member.index:
                is_there[rows.ids[rows.first] - self.first] = True
        unbegun = [self._board.vacate(lane) for lane in self._starting if not is_there[lane - self.first]]
        if self._was_reset and len(unbegun) == len(self._starting):
            # The world has this job's seed, so it goes to the first agent that appears in any slot.
            self._unplaced = unbegun.pop(0)
        for job in unbegun:
            bisect.insort(self._queue, job)
        if self._unplaced and is_there.any():
            self._board.begin(self.first + int(is_there.argmax()), self._unplaced)
            self._unplaced = None
        if self._was_reset and (spare := np.flatnonzero(self._episodes.live > self._board.running[self.span])).size:
            self._fleet.park(self._lanes.select((spare + self.first).tolist()))
        if self._lanes.behavior is not None:
            table = self.member.ledger.agents[self.member.spec.behavior_index(self._lanes.behavior)]
            table.owes_ending |= self._board.running[self.span]
        self._starting, self._was_reset = [], False

    def close(self, lane: int) -> Episode:
        episode = self._board.close(lane, self._episodes.seconds[lane - self.first])
        self._last_tries.discard(episode.seed)
        self.member.may_hang = not self._last_tries
        episode.parameters, episode.simulator = dict(self.member.parameters), self.member.connection.name
        episode.labels = {name: value for name, value in self.member.connection.labels.items() if name != "fleet"}
        return episode

    def pictures(self, lane: int) -> list[Any]:
        """This lane's picture, or the world's; none if the simulator was lost."""
        pictures = self._fleet.render("rgb_array", self.member.index)
        return [pictures[lane - self.first]] if len(pictures) == self.count else pictures[:1]
