"""Calls one behavior's callbacks, checks what they return, and writes its events."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bridge.client.behavior import Behavior, completion_column
from bridge.client.describe import supplies
from bridge.client.population import and_not
from bridge.errors import UsageError
from bridge.protocol.commands import Actions, Targets
from bridge.protocol.episodes import Index
from bridge.protocol.events import Batch, Event, combine, take_rows
from bridge.protocol.info import Info, info_from_batch, info_from_rows
from bridge.protocol.layout import as_column
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import BOOL, FLOAT64, Array, all_true, any_ending, any_true
from bridge.protocol.validity import has_nan

_ALL = slice(None)


def info_columns(given: Mapping[str, Any] | Sequence[Mapping[str, Any]], count: int) -> Info:
    """An info callback's result as columns. It is a dict of arrays, or a dict for each row."""
    return info_from_batch(given, count) if isinstance(given, Mapping) else info_from_rows(given)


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
        self._has_info = supplies(behavior, "info")
        self._has_deciding = supplies(behavior, "deciding")
        self._has_reward = supplies(behavior, "reward")
        self._has_completion = supplies(behavior, "completion")
        # Its final row cannot wait for its next decision: its arena ended, or it was truncated with no action.
        self._cut_short = np.zeros(self.spec.capacity, np.bool_)
        self.played: list[Array] | None = None
        """During a demonstration, each slot's latest action, which its rows report."""

    def members(self, arenas: Array) -> Array:
        """The slots of these arenas' seats, arena by arena."""
        return np.asarray(arenas[:, None] * self.seats + np.arange(self.seats)).ravel()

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
        ids = episodes.every_id[: len(columns[0])] if actions.ids is None else actions.ids
        if not episodes.steady:
            # One may have left since it asked.
            asking = episodes.asking[ids]
            if not all_true(asking):
                ids = ids[asking]
                columns = take_rows(columns, asking.nonzero()[0])
            # A truncated agent that gets an action carries it out before its final row.
            if any_true(self._cut_short):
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

    def _advanced(self) -> tuple[Array, Index]:
        """The agents that time has passed for."""
        episodes = self.episodes
        if episodes.steady:
            return episodes.every_id, _ALL
        ids = and_not(episodes.live, self.population.fresh).nonzero()[0]
        return ids, _ALL if len(ids) == episodes.capacity else ids

    def collect_outcomes(self, events: list[Event]) -> None:
        """Ask for rewards and completions after an advance."""
        population = self.population
        # Every callback may add or remove agents. The test is repeated here to save a call in each step.
        if population.changes:
            population.flush(self.index, events)
        ids, index = self._advanced()
        if not len(ids):
            return
        if self._has_reward:
            rewards = as_column(self.behavior.reward_batch(ids), FLOAT64, ids.shape, "the reward")
            population.earn(index, rewards)
        population.has_outcome[index] = True
        if population.changes:
            population.flush(self.index, events)
            ids, index = self._advanced()
        if self._has_completion and len(ids):
            population.completions[index] = completion_column(self.behavior.completion_batch(ids), len(ids))
            if population.changes:
                population.flush(self.index, events)

    def report(self, events: list[Event], *, only_final: bool, copy: bool) -> None:
        """Add a batch of the agents whose episodes end and, unless `only_final`, of those that decide."""
        episodes = self.episodes
        population = self.population
        if population.changes:
            population.flush(self.index, events)
        all_are_running = episodes.steady or (all_true(episodes.live) and not any_ending(episodes.imposed))
        if all_are_running and not (only_final or self._has_deciding):
            self._add_batch(events, episodes.every_id, population.completions.copy(), copy)
        else:
            ids, completions = self._choose_rows(only_final)
            self._add_batch(events, ids, completions, copy)

    def report_first(self, events: list[Event]) -> None:
        """Add a batch of only the agents that have had no row, when no time has passed for the others."""
        self.flush(events)
        ids = self.episodes.unseen.nonzero()[0]
        if self._has_deciding and len(ids):
            ids = ids[self._deciding(ids)]
        self._add_batch(events, ids, np.zeros(len(ids), np.uint8), copy=True)

    def _add_batch(self, events: list[Event], ids: Array, completions: Array, copy: bool) -> None:
        episodes = self.episodes
        population = self.population
        if not len(ids):
            return
        index: Index = _ALL if len(ids) == episodes.capacity else ids
        rewards = population.pay(index)
        events.append(self._observe(ids, rewards, completions, copy))
        ended = completions.astype(BOOL) if any_ending(completions) else None
        episodes.record(index, ended, None)
        if ended is not None:
            # So that `last_completion` also shows what a limit or the arena imposed.
            population.completions[index] = completions
        if population.changes:
            population.flush(self.index, events)

    def _deciding(self, ids: Array) -> Array:
        return as_column(self.behavior.deciding_batch(ids), BOOL, ids.shape, "deciding")

    def _choose_rows(self, only_final: bool) -> tuple[Array, Array]:
        """The agents that have a row now, and their completions."""
        episodes = self.episodes
        completions = self.population.completions
        is_ending = completions.astype(BOOL)
        has_imposed = any_ending(episodes.imposed)
        if has_imposed:
            # Unless it is cut short, a truncated agent's last action runs until it would next decide.
            is_imposed = episodes.imposed.astype(BOOL)
            is_ending |= is_imposed & self._cut_short
            completions = combine(completions, episodes.imposed)
        wanted = and_not(episodes.live, is_ending)
        if only_final:
            # The next decision of a truncated agent is its final row.
            wanted = wanted & is_imposed if has_imposed else np.zeros_like(wanted)
        if self._has_deciding:
            candidates = wanted.nonzero()[0]
            if len(candidates):
                wanted[candidates] = self._deciding(candidates)
        ids = (wanted | (is_ending & episodes.live)).nonzero()[0]
        return ids, completions[ids]

    def _observe(self, ids: Array, rewards: Array, completions: Array, copy: bool) -> Batch:
        spec = self.spec
        behavior = self.behavior
        count = len(ids)
        observations = spec.observations.columns(behavior.observe_batch(ids), count, "the observation")
        if copy:
            observations = [column.copy() for column in observations]
        batch = Batch(self.index, None if count == spec.capacity else ids, observations, rewards, completions)
        if spec.has_masks:
            masks = spec.actions.split(behavior.mask_batch(ids), "the mask")
            batch.masks = [
                as_column(mask, BOOL, (count, leaf.mask_size), "the mask", leaf.key).copy()
                for leaf, mask in zip(spec.actions.leaves, masks, strict=True)
                if leaf.choices
            ]
        if self._has_info:
            batch.info = info_columns(behavior.info_batch(ids), count)
        if self.played is not None:
            batch.actions = take_rows(self.played, ids)
        return batch
