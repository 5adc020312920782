"""Plays jobs on a fleet of simulators, in this process or on a Ray worker."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.evaluation.cast import Cast
from bridge.evaluation.episode_slots import NO_LANE, EpisodeSlots
from bridge.evaluation.plan import Plan
from bridge.evaluation.schedule import Job, Order, Report
from bridge.evaluation.scoreboard import Scoreboard
from bridge.evaluation.sides import Side, find_side, known_sides, scored_side
from bridge.evaluation.simulator_jobs import SimulatorJobs
from bridge.evaluation.video_writer import VideoWriter, check_filmable
from bridge.fleet.fleet import Fleet
from bridge.fleet.selection import Selection
from bridge.fleet.update import Snapshot
from bridge.policies.actor import Policy
from bridge.protocol.parameters import check_parameters

log = logging.getLogger("bridge")

_TURN_SECONDS = 0.1


@dataclass
class Lineup:
    """The policies of an evaluation."""

    policy: Policy | None
    """For everyone that `named` leaves."""
    named: Mapping[str, Policy] = field(default_factory=dict)
    baseline: Policy | None = None


class EpisodeRunner:
    """Takes an order, plays for a moment, and reports. Each simulator steps as soon as it has answered."""

    def __init__(self, plan: Plan, lineup: Lineup, fleet_options: Mapping[str, Any], *, join: bool) -> None:
        self._plan, self._join = plan, join
        self._queue: list[Job] = []
        self._stations: list[SimulatorJobs] = []
        self._film: VideoWriter | None = None
        self._filmed_job = (-1, -1)
        self._refusals: set[str] = set()
        self._fleet = Fleet(autoreset_mode="disabled", max_episode_steps=plan.max_episode_steps, **fleet_options)
        try:
            self._prepare(lineup)
        except BaseException:
            self.close()
            raise

    def _prepare(self, lineup: Lineup) -> None:
        spec, plan = self._fleet.spec, self._plan
        for scenario in plan.scenarios:
            check_parameters(spec.parameters, scenario)
        if plan.video:
            check_filmable(spec)
        self._scored = scored_side(spec, plan.score, lineup.named if lineup.policy is not None else ())
        parts: list[tuple[Side | None, Policy]] = [] if lineup.policy is None else [(None, lineup.policy)]
        named = {find_side(spec, name): policy for name, policy in lineup.named.items()}
        parts += [(side, named[side]) for side in known_sides(spec) if side in named]
        self._casts = [Cast(parts, plan.max_batch)]
        if lineup.baseline is not None:
            self._casts.append(Cast([*parts, (self._scored, lineup.baseline)], plan.max_batch))
        self._lanes = EpisodeSlots(self._fleet, self._scored)
        self._board = Scoreboard(self._lanes, plan)
        self._admit()
        self._fleet.reset()

    def scored_name(self) -> str:
        return self._scored.name

    def _admit(self) -> None:
        self._lanes.refresh()
        self._board.grow()
        for member in self._fleet.members[len(self._stations) :]:
            for cast in self._casts:
                cast.admit(member.spec)
            self._stations.append(SimulatorJobs(self._fleet, member, self._lanes, self._board, self._queue, self._plan))

    def _take_newcomers(self) -> None:
        try:
            while self._fleet.add_simulators(wait=False):
                pass
        except UsageError as error:
            if str(error) not in self._refusals:
                log.warning("A simulator cannot join the evaluation: %s", error)
            self._refusals.add(str(error))
        if len(self._fleet.members) > len(self._stations):
            self._admit()

    def play(self, order: Order) -> Report:
        """Return when an episode ends, or after a moment."""
        board, report, deadline = self._board, Report(), time.monotonic() + _TURN_SECONDS
        self._queue += order.jobs
        if order.limits:
            for job in (*self._queue, *board.jobs.values()):
                job.limit = order.limits.get(job.seed, job.limit)
            board.limits[list(board.jobs)] = [job.limit for job in board.jobs.values()]
        if self._join:
            self._take_newcomers()
        while self._held() and not report.episodes and time.monotonic() < deadline:
            self._send(self._casts[order.is_baseline])
            self._receive(report, films=self._plan.video and not order.is_baseline)
        report.lengths = {job.seed: int(board.steps[lane]) for lane, job in board.jobs.items()}
        report.room = max(0, self._lanes.count - self._held())
        return report

    def _held(self) -> int:
        return len(self._queue) + len(self._board.jobs) + sum(station.unplaced_jobs for station in self._stations)

    def _send(self, cast: Cast) -> None:
        idle = [station for station in self._stations if not station.member.is_busy]
        stepping = [station for station in idle if station.is_playing]
        for station in idle:
            if self._queue and station not in stepping:
                station.start_over()
        if stepping:
            self._step(stepping, cast)

    def _step(self, stations: Sequence[SimulatorJobs], cast: Cast) -> None:
        board, simulators = self._board, [station.member.index for station in stations]
        resets = self._refill(stations, simulators)
        requests, actions = self._requests(simulators), {}
        for some in requests:
            board.note_observations(some)
            board.note_actions(some, columns := cast.act(some, board.row_seeds))
            actions[some.behavior.name] = some.behavior.actions.nest(columns)
        board.count_step(asking := board.asking(requests))
        for station in stations:
            station.note_asking(bool(np.count_nonzero(asking[station.span])))
            if self._plan.pace is not None:
                station.keep_pace(self._plan.pace)
        self._fleet.send(actions, reset=resets, simulators=simulators)

    def _requests(self, simulators: Sequence[int]) -> list[Snapshot]:
        found = [self._fleet.requests(behavior.name, simulators) for behavior in self._fleet.spec.behaviors]
        return [requests for requests in found if len(requests)]

    def _refill(self, stations: Sequence[SimulatorJobs], simulators: Sequence[int]) -> Selection | None:
        """What this step resets: lanes that take new jobs, or else whatever has ended outside the lanes."""
        if self._lanes.has_bystanders:
            ended, lane_of = self._fleet.ended(simulators), self._lanes.lane_of
            agents = {name: ids for name, ids in ended.agents.items() if lane_of[name][ids[0]] == NO_LANE}
            return Selection(agents, ended.arenas if self._lanes.behavior else ())
        begun = [station.refill() for station in stations]
        if not (lanes := [lane for some, _ in begun for lane in some]):
            return None
        # Whoever is there now must not act, nor be counted as the new episode.
        self._fleet.park(self._lanes.select(lanes))
        return self._lanes.select(lanes, [seed for _, seeds in begun for seed in seeds])

    def _receive(self, report: Report, *, films: bool) -> None:
        update = self._fleet.recv(1, timeout=_TURN_SECONDS)
        is_alone = all(member.is_lost for member in self._fleet.members)
        for station in self._stations:
            # This empties a lost simulator's lanes first, so that its cut-off episodes are never scored.
            report.retries += station.recover()
            station.member.is_needed = is_alone
        for index in update.simulators:
            self._stations[index].confirm(update)
        ending = self._board.credit(update.events)
        if self._plan.steps is not None:
            ending += self._stop_overdrawn(update.simulators)
        if films:
            report.video = self._shoot(update.simulators, ending)
        report.episodes += [self._station_of(lane).close(lane) for lane in ending]

    def _stop_overdrawn(self, simulators: Sequence[int]) -> list[int]:
        """Stop the episodes that ask for a step that the budget does not have."""
        board = self._board
        if not np.count_nonzero(is_spent := board.running & (board.steps >= board.limits)):
            return []
        lanes: list[int] = np.flatnonzero(is_spent & (board.asking(self._requests(simulators)) > 0)).tolist()
        self._fleet.park(self._lanes.select(lanes))
        return lanes

    def _station_of(self, lane: int) -> SimulatorJobs:
        return next(station for station in self._stations if lane < station.span.stop)

    def _shoot(self, simulators: Sequence[int], ending: Sequence[int]) -> bytes | None:
        """Add a frame of the first episode. Returns the video when that ends."""
        for lane, job in self._board.jobs.items():
            if job.seed == self._plan.seed and (station := self._station_of(lane)).member.index in simulators:
                if self._film is None or self._filmed_job != (job.seed, job.retries):
                    self._discard_film()
                    self._film, self._filmed_job = (
                        VideoWriter(station.member.spec.step_duration),
                        (job.seed, job.retries),
                    )
                for picture in station.pictures(lane):
                    self._film.add(picture)
                return self._film.finish() if lane in ending else None
        return None

    def _discard_film(self) -> None:
        if self._film is not None:
            self._film.discard()

    def close(self) -> None:
        self._fleet.close()
        self._discard_film()
