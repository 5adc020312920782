"""Plays jobs on a fleet of simulators, in this process or on a Ray worker."""

import logging
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bridge.errors import BridgeError, InvalidActionError, UsageError
from bridge.evaluation.episode import Episode
from bridge.evaluation.episode_slots import EpisodeSlots
from bridge.evaluation.infinite_observations import blame_infinite_observations
from bridge.evaluation.job_queue import JobQueue
from bridge.evaluation.jobs import Job, JobKey, Order, Report
from bridge.evaluation.lineup import Lineup
from bridge.evaluation.plan import Plan
from bridge.evaluation.planned import PlannedTicks, needs_every_row
from bridge.evaluation.provenance import describe_simulator, known_secrets
from bridge.evaluation.scoreboard import AgentScoreboard, ArenaScoreboard, EndedEpisodes, Scoreboard
from bridge.evaluation.scored_sides import rival_sides, scored_side
from bridge.evaluation.simulator_jobs import SimulatorJobs
from bridge.evaluation.trajectory_recorder import TrajectoryRecorder
from bridge.evaluation.video_writer import EpisodeVideo, check_can_render
from bridge.fleet.fleet import Fleet
from bridge.fleet.selection import Selection
from bridge.fleet.update import Snapshot, Update
from bridge.protocol.events import take_rows
from bridge.protocol.parameters import check_parameters
from bridge.protocol.slot_rows import join_columns
from bridge.protocol.tensors import Array
from bridge.rollout.router import PolicyRouter
from bridge.rollout.sides import teams

log = logging.getLogger("bridge")

# The longest that `play` goes on with no ending.
_TURN_SECONDS = 0.1
# Episodes may end in every tick. They are cheaper to report and to journal together.
_GATHER_SECONDS = 0.02
# Looking for newcomers and measuring progress need not keep up with the reports.
_LOOK_SECONDS = 0.05


class EpisodeRunner:
    """Takes an order, plays for a moment, and reports. Each simulator steps as soon as it has answered.

    With `spare_jobs`, it asks for a second job for each slot, so that it can play on after an ending.
    That suits only a runner that has the schedule to itself, since no other could play those jobs.
    """

    def __init__(
        self, plan: Plan, lineups: Sequence[Lineup], fleet_options: Mapping[str, Any], *, join: bool, spare_jobs: bool
    ) -> None:
        self._plan = plan
        self._join = join
        self._secrets = known_secrets(fleet_options)
        # Under a budget of steps, most spare jobs would be begun only to be stopped.
        self._jobs_a_slot = 2 if spare_jobs and plan.steps is None else 1
        self._queue = JobQueue()
        self._held = 0
        self._finished: list[Iterable[tuple[JobKey, Episode]]] = []
        self._error_after_report: BaseException | None = None
        self._simulators: list[SimulatorJobs] = []
        self._slot_owners: list[SimulatorJobs] = []
        self._report = Report()
        self._refusals: set[str] = set()
        self._next_look = -math.inf
        self._video: EpisodeVideo | None = None
        options = {**fleet_options, "max_episode_steps": plan.max_episode_steps}
        self._fleet = Fleet(autoreset_mode="disabled", needs_all=False, **options)
        try:
            self._prepare(lineups)
        except BaseException:
            self.close()
            raise

    def _prepare(self, lineups: Sequence[Lineup]) -> None:
        fleet = self._fleet
        plan = self._plan
        for scenario in plan.scenarios:
            check_parameters(fleet.spec.parameters, scenario)
        if plan.video:
            check_can_render(fleet.spec)
            self._video = EpisodeVideo(JobKey(0, 0, next(iter(plan.seeds_of(0, 0)))))
        if plan.is_tournament:
            sides = rival_sides(fleet.spec, plan)
        else:
            opponents = () if lineups[0].default is None else lineups[0].named
            sides = [scored_side(fleet.spec, plan.score, opponents)]
        self._report.sides = tuple(side.name for side in sides)
        self._routers = [lineup.router(fleet, sides, plan.max_batch) for lineup in lineups]
        self._may_plan = not (needs_every_row(plan) or any(router.needs_infos for router in self._routers))
        self._behaviors = [behavior.name for behavior in fleet.spec.behaviors]
        self._slots = EpisodeSlots(fleet, sides[0])
        self._recorder = TrajectoryRecorder(fleet, self._slots) if plan.trajectories else None
        self._scoreboard: Scoreboard
        if self._slots.behavior is None:
            summed = [sides[0], *(sides if plan.is_tournament else teams(fleet.spec))]
            self._scoreboard = ArenaScoreboard(self._slots, plan.discount, self._recorder, fleet, summed)
        else:
            self._scoreboard = AgentScoreboard(self._slots, plan.discount, self._recorder)
        # Before hangs are tolerated: a simulator that cannot even start is an error.
        update = fleet.reset(options=plan.reset_options)
        self._admit()
        if self._recorder is not None:
            self._recorder.note(update)

    def _admit(self) -> None:
        """Make room for the simulators that have joined."""
        self._slots.grow()
        self._scoreboard.grow()
        if self._recorder is not None:
            self._recorder.grow()
        for simulator in self._fleet.simulators[len(self._simulators) :]:
            jobs = SimulatorJobs(self._fleet, simulator, self._slots, self._scoreboard, self._queue, self._plan)
            self._simulators.append(jobs)
            self._slot_owners += [jobs] * len(jobs.own_slots)
            self._report.simulators.append(describe_simulator(simulator, self._secrets))

    def _take_newcomers(self) -> None:
        while True:
            try:
                if not self._fleet.add_simulators(wait=False):
                    break
            except UsageError as error:
                # One that is refused goes to the back of the server's queue, so one that fits may be next.
                if str(error) in self._refusals:
                    break
                self._refusals.add(str(error))
                log.warning("A simulator cannot join the evaluation: %s", error)
        if len(self._fleet.simulators) > len(self._simulators):
            self._admit()

    def play(self, order: Order) -> Report:
        """Return soon after an episode ends, or after a moment."""
        if self._error_after_report is not None:
            raise self._error_after_report
        self._take(order)
        try:
            self._play_turn()
        except (BridgeError, KeyboardInterrupt) as error:
            if not self._has_finished_any():
                raise
            # Or the episodes that have finished would be lost.
            self._error_after_report = error
        self._make_episodes()
        report = self._report
        self._report = Report()
        report.room = max(0, self._jobs_a_slot * self._slots.count - self._held)
        return report

    def _play_turn(self) -> None:
        start = time.perf_counter()
        is_time_to_look = start >= self._next_look
        if is_time_to_look:
            self._next_look = start + _LOOK_SECONDS
            if self._join:
                self._take_newcomers()
        while self._held and not self._is_report_due(time.perf_counter() - start):
            self._send()
            # While the simulators work.
            self._make_episodes()
            update = self._receive()
            if update is not None:
                self._take_in(update)
        if is_time_to_look or self._plan.steps is not None:
            lengths = self._scoreboard.lengths().tolist()
            self._report.lengths = {job.key: lengths[slot] for slot, job in self._begun_jobs()}

    def _is_report_due(self, seconds: float) -> bool:
        if not self._has_finished_any():
            return seconds >= _TURN_SECONDS
        return seconds >= _GATHER_SECONDS or self._held <= self._slots.count

    def _has_finished_any(self) -> bool:
        return bool(self._report.episodes or self._finished)

    def _make_episodes(self) -> None:
        for episodes in self._finished:
            self._report.episodes.update(episodes)
        self._finished.clear()

    def _take(self, order: Order) -> None:
        self._queue.add(order.jobs)
        self._held += len(order.jobs)
        if order.limits:
            for job in (*self._queue, *self._slots.jobs.values()):
                job.limit = order.limits.get(job.key, job.limit)

    def _begun_jobs(self) -> list[tuple[int, Job]]:
        """Slots and their jobs, but not those whose reset is on its way: the fleet still has their last episodes."""
        return [(slot, job) for slot, job in self._slots.jobs.items() if not self._slot_owners[slot].is_placing]

    def _send(self) -> None:
        """Give a command to each simulator that waits for one and has something to play."""
        by_lineup: dict[int, list[SimulatorJobs]] = {}
        is_any_left = False
        for simulator in self._simulators:
            if simulator.info.is_busy:
                continue
            if simulator.held:
                by_lineup.setdefault(simulator.lineup, []).append(simulator)
            elif self._queue.by_setup:
                simulator.start_over()
            else:
                is_any_left = True
        for lineup, simulators in by_lineup.items():
            # None stands for all that wait for a command, which is the fleet's quickest case.
            indices = [one.index for one in simulators] if is_any_left or len(by_lineup) > 1 else None
            self._step(simulators, indices, self._routers[lineup])

    def _step(self, simulators: Sequence[SimulatorJobs], indices: list[int] | None, router: PolicyRouter) -> None:
        resets = None
        if self._slots.has_bystanders:
            resets = self._slots.ended_bystanders(indices)
        elif self._queue.by_setup:
            resets = self._refill(simulators)
        requests = self._requests(indices)
        actions = {}
        for some in requests:
            actions[some.behavior.name] = some.behavior.actions.nest(self._act(some, router))
        asking = self._slots.asking(requests)
        self._scoreboard.count_step(requests, asking)
        for simulator in simulators:
            simulator.note_asking(bool(np.count_nonzero(asking[simulator.span])))
            if self._plan.pace is not None:
                simulator.keep_pace(self._plan.pace)
        try:
            self._fleet.send(actions, reset=resets, simulators=indices)
        except InvalidActionError:
            for some in self._requests(indices):
                blame_infinite_observations(some, actions[some.behavior.name])
            raise

    def _refill(self, simulators: Sequence[SimulatorJobs]) -> Selection | None:
        """The slots that take new jobs in this step."""
        parts = [*filter(None, map(SimulatorJobs.refill, simulators))]
        return self._slots.select(*join_columns(parts)) if parts else None

    def _requests(self, simulators: Sequence[int] | None) -> list[Snapshot]:
        found = []
        for name in self._behaviors:
            requests = self._fleet.requests(name, simulators)
            if len(requests.ids):
                found.append(requests)
        return found

    def _act(self, requests: Snapshot, router: PolicyRouter) -> list[Array]:
        if self._recorder is None:
            return router.act(requests, self._slots.row_seeds)
        rows = self._recorder.recorded_rows(requests)
        # A copy, since a policy may change its input.
        recorded = requests.take(rows)
        actions = router.act(requests, self._slots.row_seeds)
        self._recorder.decide(recorded, take_rows(actions, rows))
        return actions

    def _receive(self) -> Update | None:
        """Wait for a simulator. While its ticks can take the planned path, this answers them too."""
        simulator = self._simulators[0]
        may_plan = self._may_plan and simulator.is_full and self._fleet.has_planned_updates
        if not may_plan:
            return self._fleet.recv(1, timeout=_TURN_SECONDS)
        update = self._fleet.recv_planned()
        if isinstance(update, Update):
            return update
        ticks = PlannedTicks(self._fleet, simulator, self._slots, self._routers[simulator.lineup])
        try:
            return ticks.play(update, _GATHER_SECONDS)
        finally:
            self._held -= len(ticks.episodes)
            self._report.episodes.update(ticks.episodes)

    def _take_in(self, update: Update) -> None:
        if self._recorder is not None:
            self._recorder.note(update)
        # This empties a lost simulator's slots first, so that its cut-off episodes are never scored.
        for index in update.lost:
            self._recover(self._simulators[index])
        lineups = set()
        for index in update.simulators:
            simulator = self._simulators[index]
            lineups.add(simulator.lineup)
            if simulator.is_placing:
                simulator.confirm(update)
        for lineup in lineups:
            self._routers[lineup].note(update)
        ended = self._scoreboard.credit(update.events)
        if self._plan.steps is not None:
            ended += self._stop_overdrawn(update)
        if self._video is not None:
            self._add_frame(self._video, update, ended)
        for some in ended:
            self._finish(some)

    def _finish(self, ended: EndedEpisodes) -> None:
        episodes: Iterable[tuple[JobKey, Episode]] = self._simulators[ended.simulator].finish(ended)
        if self._recorder is not None:
            episodes = list(episodes)
            for slot, (_, episode) in zip(ended.slots.tolist(), episodes, strict=True):
                episode.trajectories = self._recorder.take(slot)
        self._held -= len(ended.slots)
        self._finished.append(episodes)

    def _recover(self, simulator: SimulatorJobs) -> None:
        self._report.retried += [job.key for job in simulator.recover()]
        if self._recorder is not None:
            for slot in simulator.own_slots:
                self._recorder.take(slot)

    def _stop_overdrawn(self, update: Update) -> list[EndedEpisodes]:
        """Stop the episodes that ask for a step that the budget does not have."""
        lengths = self._scoreboard.lengths().tolist()
        spent = [slot for slot, job in self._slots.jobs.items() if lengths[slot] >= job.limit]
        if not spent:
            return []
        asking = self._slots.asking(self._requests(update.simulators))
        stopped = {slot: self._scoreboard.partial(slot) for slot in spent if asking[slot]}
        if self._recorder is not None:
            for slot in stopped:
                self._recorder.cut_short(slot)
        self._fleet.park(self._slots.select(np.array(list(stopped), np.intp)))
        owners = self._slot_owners
        return [EndedEpisodes(owners[slot].index, np.array([slot]), [one]) for slot, one in stopped.items()]

    def _add_frame(self, video: EpisodeVideo, update: Update, ended: Sequence[EndedEpisodes]) -> None:
        for slot, job in self._slots.jobs.items():
            simulator = self._slot_owners[slot]
            if job.key == video.key and simulator.index in update.simulators:
                video.add(simulator.pictures(slot), job.retries, simulator.info.spec)
                if any(slot in some.slots for some in ended):
                    self._report.video = video.finish()

    def close(self) -> None:
        """Give up the simulators."""
        self._fleet.close()
        if self._video is not None:
            self._video.discard()
