"""Calls a simulator's arena callbacks, checks what they return, and writes the arenas' events."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bridge.client.behavior import completion_column
from bridge.client.behavior_runner import BehaviorRunner, info_columns
from bridge.client.describe import supplies
from bridge.client.simulator import Simulator
from bridge.protocol.commands import Chosen
from bridge.protocol.conversion import as_column
from bridge.protocol.episodes import Episodes
from bridge.protocol.events import AgentsAdded, ArenaBatch, Event, combine
from bridge.protocol.spec import ArenaSpec
from bridge.protocol.tensors import FLOAT64, Array, all_true, any_ending, any_true, but_not


class ArenaRunner:
    """A simulator's arenas, during a tick."""

    def __init__(self, simulator: Simulator, spec: ArenaSpec, runners: Sequence[BehaviorRunner]) -> None:
        self.episodes = Episodes(spec.count)
        self.runners = [runner for runner in runners if runner.seats]
        self._simulator = simulator
        self._just_ended = np.zeros(spec.count, np.bool_)
        self._spec = spec
        self._teams = len(spec.teams)
        self._has_team_rewards = supplies(simulator, "team_rewards")
        self._has_info = supplies(simulator, "arena_info")

    def abandon(self, arenas: Array) -> None:
        """Drop the episodes of these arenas and their members, with no final rows."""
        self.episodes.end(arenas)
        for runner in self.runners:
            runner.episodes.end(runner.members(arenas))

    def prepare(self, chosen: Chosen, options: Mapping[str, Any]) -> None:
        """Fill every seat, and let the user set the arenas up."""
        for runner in self.runners:
            members = runner.members(chosen.ids)
            population = runner.population
            population.reset_is_coming[members] = True
            if not all_true(population.occupied):
                population.change(AgentsAdded(0, members[~population.occupied[members]]))
        self._simulator.reset_arena_batch(chosen.ids, chosen.seed_list(), options)
        self.episodes.begin(chosen.ids)

    def collect_outcomes(self, events: list[Event]) -> None:
        """Add the rows of the arenas that an advance has moved. They go before their members' events."""
        episodes = self.episodes
        simulator = self._simulator
        ids = episodes.every_id if episodes.steady else but_not(episodes.live, episodes.unseen).nonzero()[0]
        if not len(ids):
            return
        shape = (len(ids), self._teams)
        if self._has_team_rewards:
            rewards = as_column(simulator.team_rewards_batch(ids), FLOAT64, shape, "the team rewards").copy()
        else:
            rewards = np.zeros(shape)
        completions = completion_column(simulator.arena_completion_batch(ids), len(ids)).copy()
        if not episodes.steady and any_ending(episodes.imposed):
            completions = combine(completions, episodes.imposed[ids])
        events.append(self._batch(ids, rewards, completions))
        if any_ending(completions):
            is_ending = completions.astype(np.bool_)
            ended = ids[is_ending]
            episodes.end(ended)
            self._just_ended[ended] = True
            for runner in self.runners:
                runner.end_with_arenas(ended, completions[is_ending])

    def hold_latecomers(self, events: list[Event]) -> None:
        """Agents that join an arena that is over wait for its reset."""
        for runner in self.runners:
            if runner.population.changes:
                runner.flush(events)
            episodes = runner.episodes
            if episodes.steady or not any_true(episodes.unseen):
                continue
            # One with an imposed completion was there when the arena ended, and is owed a final row.
            newcomers = but_not(episodes.unseen, episodes.imposed)[: runner.seated].nonzero()[0]
            if len(newcomers):
                is_in_time = self.episodes.live[newcomers // runner.seats]
                episodes.end(newcomers[~is_in_time])

    def forget_ended(self) -> None:
        """At the start of a tick, since only its own endings are restarted."""
        self._just_ended.fill(False)

    def take_ended(self) -> Array:
        """The arenas that have ended since the last call."""
        ids = self._just_ended.nonzero()[0]
        self._just_ended[ids] = False
        return ids

    def report_first(self, events: list[Event]) -> None:
        """Add the first row of each arena that has had none."""
        if self.episodes.steady:
            return
        ids = self.episodes.unseen.nonzero()[0]
        if len(ids):
            rewards = np.zeros((len(ids), self._teams))
            events.append(self._batch(ids, rewards, np.zeros(len(ids), np.uint8)))
            self.episodes.record(ids, None, None)

    def _batch(self, ids: Array, rewards: Array, completions: Array) -> ArenaBatch:
        simulator = self._simulator
        batch = ArenaBatch(ids, [], rewards, completions)
        layout = self._spec.states
        if layout is not None:
            states = layout.columns(simulator.arena_state_batch(ids), len(ids), "the state")
            # The array may be the user's own, which a reset in this tick would change.
            batch.states = [column.copy() for column in states]
        if self._has_info:
            batch.info = info_columns(simulator.arena_info_batch(ids), len(ids))
        return batch
