"""Adds up the rewards and steps of the episode in each lane."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bridge.evaluation.episode import Episode
from bridge.evaluation.episode_slots import EpisodeSlots
from bridge.evaluation.plan import Plan
from bridge.evaluation.schedule import Job
from bridge.evaluation.trajectories import Tracker
from bridge.fleet.update import Snapshot
from bridge.protocol.info import info_of_row
from bridge.protocol.ledger.ledger import AnyRows
from bridge.protocol.rows import AgentRows, ArenaRows
from bridge.protocol.tensors import Array


class Scoreboard:
    """Columns with a row for each lane, and a last row that is never running, which NO_LANE points to."""

    def __init__(self, lanes: EpisodeSlots, plan: Plan) -> None:
        self.jobs: dict[int, Job] = {}
        self.running = np.zeros(1, np.bool_)
        self.steps = np.zeros(1, np.int64)
        self.limits = np.zeros(1)
        self._agent_steps = np.zeros(1, np.int64)
        self._seeds = np.zeros(1, np.uint64)
        self._returns = np.zeros((1, 1 + len(lanes.teams)))
        self._discounted = np.zeros(1)
        self._weights = np.zeros(1)
        self._lanes = lanes
        self._discount = plan.discount
        self._tracker = Tracker(lanes) if plan.trajectories else None
        self._infos: dict[int, dict[str, Any]] = {}
        self._endings: dict[int, tuple[bool, float, dict[str, Any]]] = {}

    def grow(self) -> None:
        for name in ("running", "steps", "limits", "_agent_steps", "_seeds", "_returns", "_discounted", "_weights"):
            column = getattr(self, name)
            more = np.zeros((self._lanes.count + 1 - len(column), *column.shape[1:]), column.dtype)
            setattr(self, name, np.concatenate([column, more]))

    def begin(self, lane: int, job: Job) -> None:
        self.jobs[lane], self.running[lane], self.limits[lane], self._seeds[lane] = job, True, job.limit, job.seed
        self.steps[lane] = self._agent_steps[lane] = self._returns[lane] = self._discounted[lane] = 0
        self._weights[lane], self._infos[lane] = 1, {}

    def vacate(self, lane: int) -> Job:
        self.running[lane] = False
        if self._tracker is not None:
            self._tracker.take(lane)
        return self.jobs.pop(lane)

    def asking(self, requests: Sequence[Snapshot]) -> Array:
        """For each lane, how many agents of its episode ask."""
        counts = np.zeros(len(self.running), np.int64)
        for some in requests:
            np.add.at(counts, self._lanes.lane_of[some.behavior.name][some.ids], 1)
        return counts * self.running

    def count_step(self, asking: Array) -> None:
        stepping = asking > 0
        # The first action's reward is not discounted.
        self._weights[stepping & (self.steps > 0)] *= self._discount
        self.steps += stepping
        self._agent_steps += asking

    def note_observations(self, requests: Snapshot) -> None:
        if self._tracker is not None:
            self._tracker.note_observations(requests, self.running)

    def note_actions(self, requests: Snapshot, actions: list[Array]) -> None:
        if self._tracker is not None:
            self._tracker.note_actions(requests, actions, self.running)

    def row_seeds(self, requests: Snapshot) -> Array:
        """A seed for each request, from its episode's seed, its place and its step."""
        name, ids = requests.behavior.name, requests.ids
        seeds, places = self._seeds[self._lanes.lane_of[name][ids]], self._lanes.place_of[name][ids].astype(np.uint64)
        # Any large odd factors keep the three apart; a generator scrambles its seed itself.
        mixed = seeds * np.uint64(0x9E3779B97F4A7C15) + places * np.uint64(0xC2B2AE3D27D4EB4F)
        return np.asarray(mixed + requests.steps.astype(np.uint64))

    def credit(self, events: Sequence[AnyRows]) -> list[int]:
        """Add up one update's rows. Returns the lanes whose episodes ended, to be `close`d."""
        for rows in events:
            if isinstance(rows, AgentRows):
                self._credit_agents(rows)
            elif self._lanes.behavior is None:
                self._credit_arenas(rows)
        return list(self._endings)

    def _credit_agents(self, rows: AgentRows) -> None:
        name = rows.behavior.name
        lanes = self._lanes.lane_of[name][rows.ids]
        counts = self.running[lanes]
        if self._endings and self._lanes.behavior is None:
            # An arena's final row comes before its members' final rows.
            counts |= np.isin(lanes, list(self._endings)) & rows.ended
        shares = self._lanes.shares[name][rows.ids]
        self._add(lanes, shares * (rows.rewards * counts)[:, None])
        if self._tracker is not None:
            self._tracker.note_rows(rows, counts)
        if rows.totals is not None:
            for row in np.flatnonzero(counts & rows.ended & shares[:, 0]).tolist():
                if self._lanes.behavior is None:
                    info = info_of_row(rows.info_columns, row)
                    self._infos[int(lanes[row])].update({key: info[key] for key in info if key != "end_reason"})
                else:
                    self._end(rows, row)

    def _credit_arenas(self, rows: ArenaRows) -> None:
        counts = self.running[rows.ids]
        for rewards, shares in zip(rows.team_rewards.T, self._lanes.team_shares, strict=True):
            self._add(rows.ids, shares * (rewards * counts)[:, None])
        for row in np.flatnonzero(counts & rows.ended).tolist():
            self._end(rows, row)

    def _add(self, lanes: Array, rewards: Array) -> None:
        # One by one, so that a sum's bits do not depend on what else is in the batch.
        np.add.at(self._returns, lanes, rewards)
        np.add.at(self._discounted, lanes, rewards[:, 0] * self._weights[lanes])

    def _end(self, rows: AnyRows, row: int) -> None:
        assert rows.totals is not None
        self.running[lane := int(rows.ids[row])] = False
        self._endings[lane] = rows.terminated[row], rows.totals.seconds[row], info_of_row(rows.info_columns, row)

    def close(self, lane: int, seconds_so_far: float) -> Episode:
        """Empty a lane. Its episode is partial unless it has ended."""
        terminated, seconds, info = self._endings.pop(lane, (None, seconds_so_far, {}))
        trajectories = self._tracker.take(lane) if self._tracker else {}
        job, (score, *team_returns) = self.vacate(lane), self._returns[lane].tolist()
        return Episode(
            seed=job.seed,
            return_=score,
            discounted_return=float(self._discounted[lane]),
            length=int(self.steps[lane]),
            agent_steps=int(self._agent_steps[lane]),
            seconds=float(seconds),
            ending="partial" if terminated is None else "terminated" if terminated else "truncated",
            end_reason=info.pop("end_reason", None),
            team_returns={team.name: total for team, total in zip(self._lanes.teams, team_returns, strict=True)},
            info={**self._infos.pop(lane), **info},
            scenario=job.scenario,
            round=job.round,
            retries=job.retries,
            trajectories=trajectories,
        )
