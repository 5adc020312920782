"""Calls a simulator's arena callbacks, checks what they return, and writes the arenas' events."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bridge.client.behavior import completion_column
from bridge.client.behavior_runner import BehaviorRunner, info_columns
from bridge.client.describe import supplies
from bridge.client.simulator import Simulator
from bridge.protocol.commands import Chosen
from bridge.protocol.episodes import Episodes
from bridge.protocol.events import AgentsAdded, ArenaBatch, Event, combine
from bridge.protocol.layout import as_column
from bridge.protocol.spec import ArenaSpec
from bridge.protocol.tensors import FLOAT64, Array


class ArenaRunner:
    """A simulator's arenas, during a tick."""

    def __init__(self, simulator: Simulator, spec: ArenaSpec, runners: Sequence[BehaviorRunner]) -> None:
        self.episodes = Episodes(spec.count)
        self.runners = [runner for runner in runners if runner.seats]
        self._simulator = simulator
        self._just_ended = np.zeros(spec.count, np.bool_)
        self._spec = spec
        self._has_team_rewards = supplies(simulator, "team_rewards")
        self._has_info = supplies(simulator, "arena_info")

    def abandon(self, arenas: Array) -> None:
        self.episodes.end(arenas)
        for runner in self.runners:
            runner.episodes.end(runner.members(arenas))

    def prepare(self, chosen: Chosen, options: Mapping[str, Any]) -> None:
        """Fill every seat, and let the user set the arenas up."""
        for runner in self.runners:
            members, population = runner.members(chosen.ids), runner.population
            population.reset_is_coming[members] = True
            population.change(AgentsAdded(0, members[~population.occupied[members]]))
        self._simulator.reset_arena_batch(chosen.ids, chosen.seed_list(), options)
        self.episodes.begin(chosen.ids)

    def judge(self, events: list[Event]) -> None:
        """Add the rows of the arenas that an advance has moved. They go before their members' events."""
        episodes, simulator = self.episodes, self._simulator
        if not len(ids := (episodes.live > episodes.unseen).nonzero()[0]):
            return
        rewards = np.zeros((len(ids), len(self._spec.teams)))
        if self._has_team_rewards:
            rewards[:] = as_column(simulator.team_rewards_batch(ids), FLOAT64, rewards.shape, "the team rewards")
        own = completion_column(simulator.arena_completion_batch(ids), len(ids))
        completions = combine(own, episodes.imposed[ids])
        events.append(self._batch(ids, rewards, completions))
        if (ended := completions.astype(np.bool_)).any():
            episodes.end(ids[ended])
            self._just_ended[ids[ended]] = True
            for runner in self.runners:
                runner.end_with_arenas(ids[ended], completions[ended])

    def hold_latecomers(self, events: list[Event]) -> None:
        """Agents that join an arena that is over wait for its reset."""
        for runner in self.runners:
            runner.flush(events)
            episodes = runner.episodes
            if not episodes.steady and len(ids := (episodes.unseen > episodes.imposed)[: runner.seated].nonzero()[0]):
                episodes.end(ids[~self.episodes.live[ids // runner.seats]])

    def take_ended(self) -> Array:
        """The arenas that have ended since the last call."""
        ids = self._just_ended.nonzero()[0]
        self._just_ended[ids] = False
        return ids

    def report_first(self, events: list[Event]) -> None:
        if len(ids := self.episodes.unseen.nonzero()[0]):
            rewards = np.zeros((len(ids), len(self._spec.teams)))
            events.append(self._batch(ids, rewards, np.zeros(len(ids), np.uint8)))
            self.episodes.record(ids, None, None)

    def _batch(self, ids: Array, rewards: Array, completions: Array) -> ArenaBatch:
        batch, simulator = ArenaBatch(ids, [], rewards, completions), self._simulator
        if (layout := self._spec.states) is not None:
            states = layout.columns(simulator.arena_state_batch(ids), len(ids), "the state")
            batch.states = [column.copy() for column in states]
        if self._has_info:
            batch.info = info_columns(simulator.arena_info_batch(ids), len(ids))
        return batch
