"""The planned path through an evaluation, for ticks in which every slot of the only simulator has a job.

The fleet has each episode's totals, so such a tick needs only actions, and a seed for each slot that ended.
Which job is in which slot is worked out afterwards, for many ticks at once.
tests/evaluation/test_planned_ticks.py holds this equal to the general path.
"""

from time import perf_counter

import numpy as np

from bridge.errors import InvalidActionError
from bridge.evaluation.episode import Episode
from bridge.evaluation.episode_slots import EpisodeSlots
from bridge.evaluation.infinite_observations import blame_infinite_observations
from bridge.evaluation.jobs import JobKey
from bridge.evaluation.plan import Plan
from bridge.evaluation.scoreboard import episode_of
from bridge.evaluation.simulator_jobs import SimulatorJobs
from bridge.fleet.fleet import Fleet
from bridge.fleet.update import PlannedUpdate, Update
from bridge.protocol.rows import Result
from bridge.rollout.router import PolicyRouter


def needs_every_row(plan: Plan) -> bool:
    """Whether something must be done in every tick, which rules the planned path out."""
    return plan.discount != 1 or plan.steps is not None or plan.pace is not None or plan.trajectories or plan.video


class PlannedTicks:
    """One unbroken run of such ticks."""

    def __init__(self, fleet: Fleet, simulator: SimulatorJobs, slots: EpisodeSlots, router: PolicyRouter) -> None:
        self.episodes: dict[JobKey, Episode] = {}
        """After `play`, also if it raised: those that ended."""
        self._fleet = fleet
        self._simulator = simulator
        self._slots = slots
        self._router = router
        self._results: list[Result] = []
        # How many of the results are known to be followed by a new episode. The rest are the last tick's.
        self._followed = 0

    def play(self, first: PlannedUpdate, seconds: float) -> Update | None:
        """Answer this tick and those after it. Returns what the fleet gave in place of one, if it did."""
        try:
            update = self._answer(first, perf_counter() + seconds)
        finally:
            ended = [result[0] for result in self._results]
            self._catch_up(ended)
        free = ended[self._followed :]
        if update is not None and free:
            # Their resets were sent, and the general path must see whether they began.
            self._simulator.begin(np.array(free))
        return update

    def _answer(self, update: PlannedUpdate | Update, until: float) -> Update | None:
        results = self._results
        next_seeds = self._simulator.next_seeds()
        row_seeds = self._slots.row_seeds
        while isinstance(update, PlannedUpdate):
            requests = update.requests
            self._followed = len(results)
            results += update.results
            # A simulator in which every episode has ended starts over, which seeds its world too.
            if len(results) > len(next_seeds) or not len(requests.ids) or perf_counter() > until:
                return None
            seeds = next_seeds[self._followed : len(results)]
            self._slots.seeds[update.ended] = seeds
            actions = requests.behavior.actions.nest(self._router.act(requests, row_seeds))
            try:
                update = self._fleet.step_planned(actions, seeds)
            except InvalidActionError:
                blame_infinite_observations(self._fleet.requests(), actions)
                raise
        return update

    def _catch_up(self, ended: list[int]) -> None:
        jobs = self._simulator.catch_up(ended, self._followed)
        episodes = map(episode_of, [job.key.seed for job in jobs], self._results)
        self.episodes.update(self._simulator.with_origin(jobs, episodes))
