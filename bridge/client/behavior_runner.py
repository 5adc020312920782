"""Calls one behavior's callbacks, checks what they return, and writes its events."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bridge.client.behavior import Behavior, completion_column
from bridge.client.describe import supplies
from bridge.errors import UsageError
from bridge.protocol.commands import Actions, Targets
from bridge.protocol.conversion import as_column
from bridge.protocol.episodes import EVERY_SLOT, Index
from bridge.protocol.events import Batch, Event, combine, take_rows
from bridge.protocol.info import Info, info_from_batch, info_from_rows
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import BOOL, FLOAT64, Array, all_true, any_ending, any_true, but_not
from bridge.protocol.validity import has_nan


def info_columns(given: Mapping[str, Any] | Sequence[Mapping[str, Any]], count: int) -> Info:
    """An info callback's result as columns. It is a dict of arrays, or a dict for each row."""
    return info_from_batch(given, count) if isinstance(given, (dict, Mapping)) else info_from_rows(given)


class BehaviorRunner:
    """The agents of one behavior, during a tick."""

    def __init__(self, behavior: Behavior, index: int, spec: SimulatorSpec) -> None:
        self.behavior = behavior
        self.index = index
        self.spec = spec.behaviors[index]
        self.population = behavior._population
        self.episodes = self.population.episodes
        self.seats = len(spec.seats(self.spec.name))
        """How many seats the behavior has in each arena."""
        self.seated = self.seats * spec.arenas.count if spec.arenas else 0
        """The slots below this are in arenas, and the others are agents on their own."""
        self._members = np.arange(self.seated).reshape(-1, self.seats or 1)
        self.has_info = supplies(behavior, "info")
        self._has_deciding = supplies(behavior, "deciding")
        self._reports_rewards = behavior.reports_rewards
        self._has_reward = supplies(behavior, "reward")
        self._has_completion = supplies(behavior, "completion")
        # Its final row cannot wait for its next decision: its arena ended, or it was truncated with no action.
        self._cut_short = np.zeros(self.spec.capacity, np.bool_)
        self.played: list[Array] | None = None
        """During a demonstration, each slot's latest action, which its rows report."""

    def members(self, arenas: Array) -> Array:
        """The slots of these arenas' seats, arena by arena."""
        return self._members.take(arenas, 0).ravel() if self.seats else arenas[:0]

    def flush(self, events: list[Event]) -> None:
        """Add the arrivals, departures and restarts that the user has asked for."""
        if self.population.changes:
            self.population.flush(self.index, events)

    def truncate(self, ids: Array) -> None:
        """End each in this tick, or at its next decision if it now gets an action."""
        self.episodes.impose(ids)
        self._cut_short[ids] = True

    def end_with_arenas(self, arenas: Array, completions: Array) -> None:
        """End the members of these arenas in this tick, each with its arena's completion."""
        members = self.members(arenas)
        self.episodes.impose(members, completions.repeat(self.seats))
        self._cut_short[members] = True

    def act(self, actions: Actions) -> None:
        """Give the actions to the agents that still ask, and close every request."""
        episodes = self.episodes
        columns = actions.columns
        ids = actions.ids
        if ids is None:
            count = len(columns[0])
            ids = episodes.every_id if count == episodes.capacity else episodes.every_id[:count]
        if not episodes.steady:
            # One may have left since it asked.
            asking = episodes.asking[ids]
            if not all_true(asking):
                ids = ids[asking]
                columns = take_rows(columns, asking.nonzero()[0])
            # A truncated agent that gets an action carries it out before its final row.
            if self._has_deciding and any_true(self._cut_short):
                self._cut_short[ids] = False
        episodes.answer()
        if len(ids):
            self.behavior.act_batch(ids, self.spec.actions.nest(columns))

    def ask_player(self, reset: Targets) -> Actions | None:
        """The player's actions for the open requests that `reset` does not cancel."""
        layout = self.spec.actions
        asking = self.episodes.asking & self.population.occupied
        if self.index in reset.agents:
            asking[reset.agents[self.index].ids] = False
        if reset.arenas is not None:
            asking[self.members(reset.arenas.ids)] = False
        self.played = self.played or layout.zeros(self.spec.capacity)
        ids = asking.nonzero()[0]
        if not len(ids):
            return None
        columns = layout.columns(self.behavior.player_action_batch(ids), len(ids), "the player's action")
        if any(map(has_nan, columns)):
            raise UsageError(f"the player's action for the behavior {self.spec.name!r} holds NaN")
        for kept, column in zip(self.played, columns, strict=True):
            kept[ids] = column
        return Actions(self.index, ids, take_rows(self.played, ids))

    def _advanced(self) -> Array:
        """The agents that time has passed for."""
        episodes = self.episodes
        return episodes.every_id if episodes.steady else but_not(episodes.live, self.population.fresh).nonzero()[0]

    def collect_outcomes(self, events: list[Event], ids: Array | None) -> None:
        """Ask for rewards and completions after an advance. `ids` are the live agents before it, if known."""
        population = self.population
        # Every callback may add or remove agents. The test is repeated here to save a call in each step.
        if population.changes:
            population.flush(self.index, events)
            ids = None
        if ids is None:
            ids = self._advanced()
        count = len(ids)
        if not count:
            return
        index = EVERY_SLOT if count == self.spec.capacity else ids
        if self._has_reward:
            population.earn(index, as_column(self.behavior.reward_batch(ids), FLOAT64, (count,), "the reward"))
        population.has_outcome[index] = True
        if population.changes:
            population.flush(self.index, events)
            index = ids = self._advanced()
            count = len(ids)
        if self._has_completion and count:
            population.completions[index] = completion_column(self.behavior.completion_batch(ids), count)
            if population.changes:
                population.flush(self.index, events)

    def report(self, events: list[Event], *, only_final: bool, copy: bool) -> None:
        """Add a batch of the agents whose episodes end and, unless `only_final`, of those that decide."""
        episodes = self.episodes
        population = self.population
        if population.changes:
            population.flush(self.index, events)
        ids = episodes.every_id
        completions = population.completions.copy()
        if not episodes.steady and any_ending(episodes.imposed):
            completions = combine(completions, episodes.imposed)
        if self._has_deciding:
            ids = self._deciding_or_ending(completions, only_final)
        elif only_final:
            ids = np.logical_and(completions, episodes.live).nonzero()[0]
        elif not (episodes.steady or all_true(episodes.live)):
            ids = episodes.live.nonzero()[0]
        if len(ids):
            self._add_batch(events, ids, completions if len(ids) == episodes.capacity else completions[ids], copy)
        if self._reports_rewards and not only_final:
            self._report_rewards(events)

    def _report_rewards(self, events: list[Event]) -> None:
        """Add rows that ask for nothing, for the agents that have earned something between two decisions."""
        episodes = self.episodes
        # The server takes any row of a truncated agent for its final one.
        is_waiting = episodes.live & ~episodes.asking & (episodes.imposed == 0)
        ids = np.flatnonzero(is_waiting & (self.population.owed != 0))
        if len(ids):
            self._add_batch(events, ids, np.zeros(len(ids), np.uint8), copy=True, deciding=np.zeros(len(ids), BOOL))

    def report_first(self, events: list[Event]) -> None:
        """Add a batch of only the agents that have had no row, when no time has passed for the others."""
        self.flush(events)
        ids = self.episodes.unseen.nonzero()[0]
        if self._has_deciding and len(ids):
            ids = ids[self._deciding(ids)]
        if len(ids):
            self._add_batch(events, ids, np.zeros(len(ids), np.uint8), copy=True)

    def _deciding(self, ids: Array) -> Array:
        return as_column(self.behavior.deciding_batch(ids), BOOL, ids.shape, "deciding")

    def _deciding_or_ending(self, completions: Array, only_final: bool) -> Array:
        """The agents that have a row now, in a behavior whose agents do not always decide."""
        episodes = self.episodes
        # Unless it is cut short, a truncated agent's last action runs until it would next decide.
        is_ending = self.population.completions.astype(BOOL) | (completions.astype(BOOL) & self._cut_short)
        wanted = but_not(episodes.live, is_ending)
        if only_final:
            # The next decision of a truncated agent is its final row.
            wanted &= completions.astype(BOOL)
        candidates = wanted.nonzero()[0]
        if len(candidates):
            wanted[candidates] = self._deciding(candidates)
        has_row: Array = wanted | (is_ending & episodes.live)
        return has_row.nonzero()[0]

    def _add_batch(
        self, events: list[Event], ids: Array, completions: Array, copy: bool, deciding: Array | None = None
    ) -> None:
        batch = self.make_batch(ids, completions, copy)
        batch.deciding = deciding
        self.record(batch, events)

    def make_batch(self, ids: Array, completions: Array, copy: bool) -> Batch:
        """Ask for these agents' rows, and pay them what they are owed."""
        spec = self.spec
        count = len(ids)
        is_whole = count == spec.capacity
        rewards = self.population.pay(EVERY_SLOT if is_whole else ids)
        observations = spec.observations.columns(self.behavior.observe_batch(ids), count, "the observation")
        if copy:
            observations = list(map(np.ndarray.copy, observations))
        masks = self.masks(ids) if spec.has_masks else []
        info = info_columns(self.behavior.info_batch(ids), count) if self.has_info else {}
        played = [] if self.played is None else take_rows(self.played, ids)
        sent_ids = None if is_whole else ids
        return Batch(self.index, sent_ids, observations, rewards, completions, None, masks, info, played)

    def record(self, batch: Batch, events: list[Event]) -> None:
        """Add a batch to the tick, and note which of its agents now ask and which have ended."""
        population = self.population
        events.append(batch)
        index: Index = EVERY_SLOT if batch.ids is None else batch.ids
        ended = None
        if any_ending(batch.completions):
            ended = batch.completions.astype(BOOL)
            # So that `last_completion` also shows what a limit or the arena imposed.
            population.completions[index] = batch.completions
        if batch.ids is None and batch.deciding is None:
            self.episodes.record_all(ended)
        else:
            self.episodes.record(index, ended, batch.deciding)
        if population.changes:
            population.flush(self.index, events)

    def masks(self, ids: Array) -> list[Array]:
        """These agents' masks, checked, for each leaf that has one."""
        layout = self.spec.actions
        masks = layout.split(self.behavior.mask_batch(ids), "the mask")
        return [
            as_column(mask, BOOL, (len(ids), leaf.mask_size), "the mask", leaf.key).copy()
            for leaf, mask in zip(layout.leaves, masks, strict=True)
            if leaf.choices
        ]
