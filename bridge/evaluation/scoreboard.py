"""Turns rows into the figures of each slot's episode. It adds up only what the fleet does not."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from bridge.evaluation.episode import Episode
from bridge.evaluation.episode_slots import EpisodeSlots
from bridge.evaluation.trajectory_recorder import TrajectoryRecorder
from bridge.fleet.fleet import Fleet
from bridge.fleet.update import Snapshot
from bridge.protocol.events import Completion
from bridge.protocol.rows import AgentRows, AnyRows, ArenaRows, Result, results_of
from bridge.protocol.tensors import Array
from bridge.rollout.sides import Side
from bridge.rollout.tables import grown

_ENDINGS: dict[int, Literal["terminated", "truncated"]] = {
    Completion.TERMINATED: "terminated",
    Completion.TRUNCATED: "truncated",
    Completion.TERMINATED_AT_LIMIT: "terminated",
}


class EndedEpisodes(NamedTuple):
    """Episodes that have ended in one simulator."""

    simulator: int
    slots: Array
    episodes: Iterable[Episode]
    """One for each slot. They may be made only as they are read, which can wait until the simulator is at work."""


class Scoreboard(abc.ABC):
    """What both kinds of slot share. The reward that follows action t, from 0, has the weight `discount ** t`."""

    def __init__(self, slots: EpisodeSlots, discount: float, recorder: TrajectoryRecorder | None) -> None:
        self._slots = slots
        self._discount = discount
        self._recorder = recorder
        self._discounted = np.zeros(0)
        self._weights = np.zeros(0)

    def grow(self) -> None:
        """Take in the simulators that have joined."""
        self._discounted = grown(self._discounted, self._slots.count + 1)
        self._weights = grown(self._weights, self._slots.count + 1)

    def begin(self, slots: Array) -> None:
        """Start from nothing in these slots."""
        if self._discount != 1:
            self._discounted[slots] = 0
            self._weights[slots] = 1

    @abc.abstractmethod
    def count_step(self, requests: Sequence[Snapshot], asking: Array) -> None:
        """Note that these requests are answered. `asking` counts them by slot."""

    @abc.abstractmethod
    def credit(self, events: Sequence[AnyRows]) -> list[EndedEpisodes]:
        """Add up one update's rows. Returns the episodes that they end."""

    @abc.abstractmethod
    def lengths(self) -> Array:
        """The env steps so far in each slot."""

    @abc.abstractmethod
    def partial(self, slot: int) -> Episode:
        """A slot's episode as it stands."""


class AgentScoreboard(Scoreboard):
    """For agents on their own. The fleet has their totals, so with no discount a tick with no ending costs nothing."""

    def count_step(self, requests: Sequence[Snapshot], asking: Array) -> None:
        """Weigh the rewards to come."""
        if self._discount == 1:
            return
        for some in requests:
            if some.behavior.name == self._slots.behavior:
                self._weights[some.ids[some.steps > 0]] *= self._discount

    def credit(self, events: Sequence[AnyRows]) -> list[EndedEpisodes]:
        """Add up one update's rows. Returns the episodes that they end."""
        ended = []
        for rows in events:
            if rows.totals is None and self._discount == 1:
                continue
            if not isinstance(rows, AgentRows) or rows.behavior.name != self._slots.behavior:
                continue
            counts = self._slots.running[rows.ids]
            if self._discount != 1:
                self._discounted[rows.ids] += rows.rewards * counts * self._weights[rows.ids]
            if rows.totals is None:
                continue
            final = np.logical_and(counts, rows.completions).nonzero()[0]
            if self._recorder is not None:
                self._recorder.note_endings(rows, final)
            slots = rows.ids[final]
            # Later rows of these slots are not their jobs'.
            self._slots.running[slots] = False
            discounted = None if self._discount == 1 else self._discounted[slots]
            if len(slots):
                episodes = _episodes_of(rows, final, self._slots.seeds[slots], discounted)
                ended.append(EndedEpisodes(rows.simulator, slots, episodes))
        return ended

    def lengths(self) -> Array:
        """The actions so far in each slot."""
        return self._slots.states().steps

    def partial(self, slot: int) -> Episode:
        """A slot's episode as it stands."""
        states = self._slots.states()
        total = float(states.returns[slot])
        discounted = total if self._discount == 1 else float(self._discounted[slot])
        steps = int(states.steps[slot])
        seed = self._slots.jobs[slot].key.seed
        return Episode(seed, total, discounted, steps, steps, float(states.seconds[slot]), "partial")


def episode_of(seed: int, result: Result) -> Episode:
    """That of an agent on its own, with no discount."""
    _, completion, steps, seconds, total, info = result
    return Episode(seed, total, total, steps, steps, seconds, _ENDINGS[completion], info=info)


def _episodes_of(rows: AgentRows, final: Array, seeds: Array, discounted: Array | None) -> Iterator[Episode]:
    """From the final rows of agents on their own."""
    assert rows.totals is not None
    results = results_of(final, rows.completions, rows.totals, rows.own_info_columns)
    for position, episode in enumerate(map(episode_of, seeds.tolist(), results)):
        if discounted is not None:
            episode.discounted_return = discounted.item(position)
        if rows.end_reasons is not None:
            episode.end_reason = rows.end_reasons[final[position]]
        yield episode


class ArenaScoreboard(Scoreboard):
    """For arenas. A side's return is its members' own rewards and their team's once, which the fleet does not sum.

    The fleet's count of an arena's steps will not do either: it goes on after all members have died.
    """

    def __init__(
        self,
        slots: EpisodeSlots,
        discount: float,
        recorder: TrajectoryRecorder | None,
        fleet: Fleet,
        sides: Sequence[Side],
    ) -> None:
        """`sides` are the scored one, and then those whose returns are an episode's `team_returns`."""
        super().__init__(slots, discount, recorder)
        assert fleet.spec.arenas is not None
        self._fleet = fleet
        self._sides = sides
        teams = fleet.spec.arenas.teams
        # For each team, the sides that its reward goes to.
        self._team_shares = np.array(
            [[any(seat.team == team for seat in one.seats) for one in sides] for team in teams]
        )
        self._returns = np.zeros((0, len(sides)))
        self._steps = np.zeros(0, np.int64)
        self._agent_steps = np.zeros(0, np.int64)
        self._agent_infos: dict[int, dict[str, Any]] = {}

    def grow(self) -> None:
        """Take in the simulators that have joined."""
        super().grow()
        self._returns = grown(self._returns, self._slots.count + 1)
        self._steps = grown(self._steps, self._slots.count + 1)
        self._agent_steps = grown(self._agent_steps, self._slots.count + 1)
        self._shares = {behavior.name: self._shares_of(behavior.name) for behavior in self._fleet.spec.behaviors}

    def _shares_of(self, behavior: str) -> Array:
        """For each agent, the sides that its own reward goes to."""
        simulators = self._fleet.simulators
        columns = [np.concatenate([side.slots(one.spec, behavior) for one in simulators]) for side in self._sides]
        return np.stack(columns, axis=1)

    def begin(self, slots: Array) -> None:
        """Start from nothing in these slots."""
        super().begin(slots)
        self._returns[slots] = 0
        self._steps[slots] = 0
        self._agent_steps[slots] = 0
        for slot in slots.tolist():
            self._agent_infos[slot] = {}

    def count_step(self, requests: Sequence[Snapshot], asking: Array) -> None:
        """An arena takes a step when any member does."""
        stepping = asking > 0
        if self._discount != 1:
            self._weights[stepping & (self._steps > 0)] *= self._discount
        self._steps += stepping
        self._agent_steps += asking

    def credit(self, events: Sequence[AnyRows]) -> list[EndedEpisodes]:
        """Add up one update's rows. Returns the episodes that they end."""
        final_rows: dict[int, tuple[ArenaRows, int]] = {}
        for rows in events:
            if isinstance(rows, AgentRows):
                self._credit_agents(rows, list(final_rows))
            else:
                self._credit_arenas(rows, final_rows)
        return [
            EndedEpisodes(rows.simulator, np.array([slot]), [self._finished(slot, rows, row)])
            for slot, (rows, row) in final_rows.items()
        ]

    def _credit_agents(self, rows: AgentRows, just_ended: Sequence[int]) -> None:
        slots = self._slots.slot_of[rows.behavior.name][rows.ids]
        counts = self._slots.running[slots]
        if just_ended:
            # An arena's final row comes before its members' final rows.
            counts |= np.isin(slots, just_ended) & rows.ended
        shares = self._shares[rows.behavior.name][rows.ids]
        self._add(slots, shares * (rows.rewards * counts)[:, None])
        if rows.totals is None:
            return
        final = (counts & rows.ended).nonzero()[0]
        if self._recorder is not None:
            self._recorder.note_endings(rows, final)
        if rows.info_columns:
            for row in final[shares[final, 0]].tolist():
                self._agent_infos[int(slots[row])].update(rows.own_info(row))

    def _credit_arenas(self, rows: ArenaRows, final_rows: dict[int, tuple[ArenaRows, int]]) -> None:
        counts = self._slots.running[rows.ids]
        for rewards, shares in zip(rows.team_rewards.T, self._team_shares, strict=True):
            self._add(rows.ids, shares * (rewards * counts)[:, None])
        if rows.totals is not None:
            for row in (counts & rows.ended).nonzero()[0].tolist():
                slot = int(rows.ids[row])
                self._slots.running[slot] = False
                final_rows[slot] = (rows, row)

    def _add(self, slots: Array, rewards: Array) -> None:
        # One by one, so that a sum's bits do not depend on what else is in the batch.
        np.add.at(self._returns, slots, rewards)
        if self._discount != 1:
            np.add.at(self._discounted, slots, rewards[:, 0] * self._weights[slots])

    def lengths(self) -> Array:
        """The env steps so far in each slot."""
        return self._steps

    def partial(self, slot: int) -> Episode:
        """A slot's episode as it stands."""
        episode = self._episode(slot, self._slots.states().seconds[slot])
        episode.info = self._agent_infos[slot]
        return episode

    def _finished(self, slot: int, rows: ArenaRows, row: int) -> Episode:
        assert rows.totals is not None
        episode = self._episode(slot, rows.totals.seconds[row])
        episode.ending = _ENDINGS[rows.completions[row]]
        episode.end_reason = rows.end_reason(row)
        episode.info = self._agent_infos[slot] | rows.own_info(row)
        return episode

    def _episode(self, slot: int, seconds: float) -> Episode:
        total, *team_returns = self._returns[slot].tolist()
        return Episode(
            seed=self._slots.jobs[slot].key.seed,
            return_=total,
            discounted_return=total if self._discount == 1 else float(self._discounted[slot]),
            length=int(self._steps[slot]),
            agent_steps=int(self._agent_steps[slot]),
            seconds=float(seconds),
            ending="partial",
            team_returns={side.name: one for side, one in zip(self._sides[1:], team_returns, strict=True)},
        )
