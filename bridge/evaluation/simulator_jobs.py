"""One simulator in an evaluation: which jobs it begins, and how."""

import itertools
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bridge.advice import advice
from bridge.errors import SimulatorLostError
from bridge.evaluation.episode import Episode
from bridge.evaluation.episode_slots import EpisodeSlots
from bridge.evaluation.job_queue import JobQueue
from bridge.evaluation.jobs import Job, JobKey
from bridge.evaluation.plan import Plan
from bridge.evaluation.redaction import hide_secret_values
from bridge.evaluation.scoreboard import EndedEpisodes, Scoreboard
from bridge.fleet.fleet import Fleet
from bridge.fleet.simulator_info import SimulatorInfo
from bridge.fleet.update import Update
from bridge.protocol.parameters import ParameterValue, check_parameters
from bridge.protocol.spec import Capability
from bridge.protocol.tensors import Array, any_true, but_not
from bridge.rollout.quiet_ticks import QuietTicks

log = logging.getLogger("bridge")

_ASSUMED_STEP_SECONDS = 1 / 30
# Each hang costs a whole deadline, so hangs get fewer retries than crashes.
_RETRIES_AFTER_HANGS = 2
_NO_SLOTS = np.zeros(0, np.intp)


class _Origin(NamedTuple):
    """What an episode says of the simulator that played it."""

    parameters: dict[str, ParameterValue]
    labels: dict[str, str]
    peer: str


class SimulatorJobs:
    """Plays one lineup in one scenario at a time, since parameters and bystanders are the whole simulator's.

    When it is empty it resets everything, which seeds the world too. If one slot can be reset without touching the
    others, a free slot takes the next job at once; otherwise all wait for the last.
    """

    def __init__(
        self,
        fleet: Fleet,
        simulator: SimulatorInfo,
        slots: EpisodeSlots,
        scoreboard: Scoreboard,
        queue: JobQueue,
        plan: Plan,
    ) -> None:
        self.info = simulator
        self.index = simulator.index
        self.own_slots = slots.of(simulator)
        self.span = slice(self.own_slots.start, self.own_slots.stop)
        self.lineup = 0
        self.held = 0
        """How many jobs it has."""
        self.is_placing = False
        """Whether some of them may have no agent yet, so that `confirm` must see the next update."""
        self._fleet = fleet
        self._slots = slots
        self._scoreboard = scoreboard
        self._queue = queue
        self._plan = plan
        # A reset within a step carries no options.
        self._can_refill = Capability.PARTIAL_RESET in simulator.spec.capabilities and not plan.reset_options
        swept = {name for scenario in plan.scenarios for name in scenario}
        self._usual_parameters = {name: value for name, value in simulator.parameters.items() if name in swept}
        # The lineup and the scenario that it is set up for.
        self._playing = (0, 0)
        self._starting = _NO_SLOTS
        self._was_reset = False
        # The job whose seed the world has, while no agent has appeared to play it.
        self._unplaced: Job | None = None
        self._last_tries = 0
        self._quiet: QuietTicks | None = None
        self._next_step_time = 0.0
        fleet.tolerate_hangs(self.index, True)

    def start_over(self) -> None:
        """Reset everything, for the first job in the queue and others like it."""
        self._playing = next(iter(self._queue.by_setup))
        self.lineup, scenario = self._playing
        values = check_parameters(self.info.spec.parameters, self._usual_parameters | self._plan.scenarios[scenario])
        if not values.items() <= self.info.parameters.items():
            self._fleet.set_parameters(values, self.index)
            if self.info.is_busy:
                # It was lost while it took them.
                return
        parameters = hide_secret_values(self.info.parameters) | values
        self._origin = _Origin(parameters, hide_secret_values(self.info.labels), self.info.peer)
        slots, seeds = self.begin(np.array(self.own_slots, np.intp))
        selection = self._slots.select_with_bystanders(self.info, slots, seeds)
        self._fleet.send_reset(self.index, selection, self._plan.reset_options)
        self._was_reset = True

    def refill(self) -> tuple[Array, Array] | None:
        """Give jobs to free slots. Returns the slots that the next step must reset, and their seeds."""
        if not self._can_refill or self.held == len(self.own_slots) or self._unplaced is not None:
            return None
        if self._playing not in self._queue.by_setup:
            return None
        states = self._slots.states(self.index)
        is_free = but_not(states.present, self._slots.running[self.span])
        slots, seeds = self.begin(states.ids[is_free])
        # Whoever is there now must not act, nor be counted as the new episode.
        is_occupied = states.live[is_free][: len(slots)]
        if any_true(is_occupied):
            self._fleet.park(self._slots.select(slots[is_occupied]))
        return (slots, seeds) if len(slots) else None

    def begin(self, free: Array) -> tuple[Array, Array]:
        """Give the next jobs to these slots. Returns those that got one, and their seeds."""
        jobs = self._queue.take(self._playing, len(free))
        slots = free[: len(jobs)]
        self._slots.begin(slots, jobs)
        self._count(jobs, 1)
        self._scoreboard.begin(slots)
        self._starting = slots
        self.is_placing = bool(jobs)
        return slots, self._slots.seeds[slots]

    def _count(self, jobs: Sequence[Job], change: int) -> None:
        """Note that jobs come (1) or go (-1). While one is on its last try, a hang ends the run."""
        self.held += change * len(jobs)
        for job in jobs:
            if job.retries >= _RETRIES_AFTER_HANGS:
                self._last_tries += change
                self._fleet.tolerate_hangs(self.index, self._last_tries == 0)

    def confirm(self, update: Update) -> None:
        """After a tick: see which of the jobs just begun have an agent, and leave the spare slots idle."""
        appeared = self._first_rows(update)
        if self._unplaced is not None or not appeared.issuperset(self._starting.tolist()):
            self._place(appeared)
        if self._was_reset and self.held - (self._unplaced is not None) < len(self.own_slots):
            states = self._slots.states(self.index)
            spare = states.ids[states.live & ~self._slots.running[self.span]]
            self._fleet.park(self._slots.select(spare))
        self._starting = _NO_SLOTS
        self._was_reset = False
        self.is_placing = self._unplaced is not None

    def _first_rows(self, update: Update) -> set[int]:
        """The slots whose agents have shown themselves in this update. An arena is always there."""
        if self._slots.behavior is None:
            return set(self._starting.tolist())
        found = set()
        for rows in update.agents(self._slots.behavior):
            if rows.simulator == self.index:
                found.update(rows.ids[rows.first].tolist())
        return found

    def _place(self, appeared: set[int]) -> None:
        """Deal with jobs whose agents have had no row: some are only waiting to decide, and some are not there."""
        states = self._slots.states(self.index)
        filled = states.ids[states.present | np.isin(states.ids, list(appeared))]
        unbegun = self._slots.vacate(np.setdiff1d(self._starting, filled))
        if self._was_reset and len(unbegun) == len(self._starting):
            # The world has this job's seed, so it goes to the first agent that appears in any slot.
            self._unplaced = unbegun.pop(0)
        self._give_back(unbegun)
        if self._unplaced is not None and len(filled):
            self._slots.begin(filled[:1], [self._unplaced])
            self._scoreboard.begin(filled[:1])
            self._unplaced = None
        # An episode that is dropped before its first row must still end, or its job would wait for ever.
        self._fleet.require_endings(self._slots.select(states.ids[self._slots.running[self.span]]))

    def _give_back(self, jobs: list[Job]) -> None:
        if jobs:
            self._count(jobs, -1)
            self._queue.put_back(jobs)

    def note_asking(self, is_anyone_asking: bool) -> None:
        """Call this for each step, so that a world in which nobody ever decides is not a hang."""
        if is_anyone_asking:
            self._quiet = None
            return
        self._quiet = self._quiet or QuietTicks(self._fleet, resetting=True)
        self._quiet.count(f"the scored agents of {self.info.name}")

    def keep_pace(self, pace: float) -> None:
        """Sleep until the next step is due."""
        now = time.perf_counter()
        interval = (self.info.spec.step_duration or _ASSUMED_STEP_SECONDS) / pace
        self._next_step_time = max(self._next_step_time + interval, now)
        time.sleep(self._next_step_time - now)

    def recover(self) -> list[Job]:
        """The simulator was lost: put its jobs back in the queue, and return them."""
        running = np.flatnonzero(self._slots.running[self.span]) + self.own_slots.start
        jobs = self._slots.vacate(running)
        if self._unplaced is not None:
            jobs.append(self._unplaced)
        self._unplaced = None
        self._starting = _NO_SLOTS
        self._was_reset = False
        self.is_placing = False
        self._quiet = None
        self._give_back(jobs)
        for job in jobs:
            job.retries += 1
            if job.retries > self._fleet.max_restarts:
                raise SimulatorLostError(
                    f"the episode with seed {job.key.seed} was lost with its simulator {job.retries} times, which is "
                    f"past {advice('`max_restarts`', 'the limit')}. It may be what makes the simulator crash"
                )
        if jobs:
            log.warning("These seeds will be run again: %.200s", sorted(job.key.seed for job in jobs))
        return jobs

    def finish(self, ended: EndedEpisodes) -> Iterator[tuple[JobKey, Episode]]:
        """Free these slots. The episodes may be read later, whatever the simulator plays by then."""
        jobs = self._slots.vacate(ended.slots)
        self._count(jobs, -1)
        # An episode that ends is progress, even if it never asked for a decision.
        self._quiet = None
        return self.with_origin(jobs, ended.episodes)

    def with_origin(self, jobs: Sequence[Job], episodes: Iterable[Episode]) -> Iterator[tuple[JobKey, Episode]]:
        """Add to each episode what its job says, and what the simulator is now, however late it is read."""
        return _with_origin(jobs, episodes, self._origin)

    def pictures(self, slot: int) -> list[Any]:
        """This slot's picture, or the world's; none if the simulator was lost."""
        pictures = self._fleet.render("rgb_array", self.index)
        if len(pictures) == len(self.own_slots):
            return [pictures[slot - self.own_slots.start]]
        return pictures[:1]

    # For the planned path

    @property
    def is_full(self) -> bool:
        """Whether every slot has a job, and none of those is on its last try."""
        return self.held == len(self.own_slots) and self._unplaced is None and not self._last_tries

    def next_seeds(self) -> Array:
        """Those of the jobs that may follow in a slot at once, up to the first that is on its last try."""
        waiting = self._queue.by_setup.get(self._playing, ()) if self._can_refill else ()
        usual = itertools.takewhile(lambda job: job.retries < _RETRIES_AFTER_HANGS, waiting)
        return np.array([job.key.seed for job in usual], np.int64)

    def catch_up(self, ended: list[int], followed: int) -> list[Job]:
        """Episodes ended in these slots, in this order, and the next jobs began in the first `followed` of them.

        Returns the jobs that ended.
        """
        begun = self._queue.take(self._playing, followed) if followed else []
        jobs = self._slots.replace(ended[:followed], begun)
        jobs += self._slots.vacate(np.array(ended[followed:], np.intp))
        # None of these jobs is on its last try, so `_count` has nothing more to do.
        self.held -= len(ended) - followed
        self._starting = _NO_SLOTS
        self.is_placing = False
        self._quiet = None
        return jobs


def _with_origin(jobs: Sequence[Job], episodes: Iterable[Episode], origin: _Origin) -> Iterator[tuple[JobKey, Episode]]:
    parameters, labels, peer = origin
    for job, episode in zip(jobs, episodes, strict=True):
        episode.scenario = job.key.scenario
        episode.round = job.round
        episode.retries = job.retries
        episode.parameters |= parameters
        episode.labels |= labels
        episode.simulator = peer
        yield job.key, episode
