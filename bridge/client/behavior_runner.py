"""Calls one behavior's callbacks, checks what they return, and writes its events."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bridge.client.behavior import Behavior, completion_column
from bridge.client.describe import supplies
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
        self.seated = self.seats * spec.arenas.count if spec.arenas else 0
        self._has_info = supplies(behavior, "info")
        self._has_deciding = supplies(behavior, "deciding")
        self._has_reward = supplies(behavior, "reward")
        self._has_completion = supplies(behavior, "completion")
        # Its final row cannot wait for its next decision: its arena ended, or it was truncated with no action.
        self._cut_short = np.zeros(self.spec.capacity, np.bool_)
        self.played: list[Array] | None = None
        """During a demonstration, each slot's latest action, which its rows report."""

    def members(self, arenas: Array) -> Array:
        return np.asarray(arenas[:, None] * self.seats + np.arange(self.seats)).ravel()

    def flush(self, events: list[Event]) -> None:
        if self.population.changes:
            self.population.flush(self.index, events)

    def truncate(self, ids: Array) -> None:
        """End each in this tick, or at its next decision if it now gets an action."""
        self.episodes.impose(ids)
        self._cut_short[ids] = True

    def end_with_arenas(self, arenas: Array, completions: Array) -> None:
        members = self.members(arenas)
        self.episodes.impose(members, completions.repeat(self.seats))
        self._cut_short[members] = True

    def act(self, actions: Actions) -> None:
        episodes, columns = self.episodes, actions.columns
        ids = episodes.every_id[: len(columns[0])] if actions.ids is None else actions.ids
        if not episodes.steady:
            # One may have left since it asked.
            if not all_true(asking := episodes.asking[ids]):
                ids, columns = ids[asking], take_rows(columns, asking.nonzero()[0])
            if any_true(self._cut_short):
                self._cut_short[ids] = False
        episodes.answer()
        if len(ids):
            self.behavior.act_batch(ids, self.spec.actions.nest(columns))

    def ask_player(self, reset: Targets) -> Actions | None:
        """The player's actions for the open requests that `reset` does not cancel."""
        layout, asking = self.spec.actions, self.episodes.asking & self.population.occupied
        if self.index in reset.agents:
            asking[reset.agents[self.index].ids] = False
        if reset.arenas is not None:
            asking[self.members(reset.arenas.ids)] = False
        self.played = self.played or layout.zeros(self.spec.capacity)
        if not len(ids := asking.nonzero()[0]):
            return None
        columns = layout.columns(self.behavior.player_action_batch(ids), len(ids), "the player's action")
        if any(map(has_nan, columns)):
            raise UsageError(f"the player's action for the behavior {self.spec.name!r} holds NaN")
        for kept, column in zip(self.played, columns, strict=True):
            kept[ids] = column
        return Actions(self.index, ids, take_rows(self.played, ids))

    def _judged(self) -> tuple[Array, Index]:
        """The agents that time has passed for."""
        episodes = self.episodes
        if episodes.steady:
            return episodes.every_id, _ALL
        ids = (episodes.live > self.population.fresh).nonzero()[0]
        return ids, _ALL if len(ids) == episodes.capacity else ids

    def judge(self, events: list[Event]) -> None:
        """Ask for rewards and completions after an advance."""
        population = self.population
        if population.changes:
            population.flush(self.index, events)
        ids, index = self._judged()
        if not len(ids):
            return
        if self._has_reward:
            population.earn(index, as_column(self.behavior.reward_batch(ids), FLOAT64, ids.shape, "the reward"))
        population.judged[index] = True
        if population.changes:
            population.flush(self.index, events)
            ids, index = self._judged()
        if self._has_completion and len(ids):
            population.completions[index] = completion_column(self.behavior.completion_batch(ids), len(ids))
            if population.changes:
                population.flush(self.index, events)

    def report(self, events: list[Event], *, only_final: bool, copy: bool) -> None:
        """Add a batch of the agents whose episodes end and, unless `only_final`, of those that decide."""
        episodes, population = self.episodes, self.population
        if population.changes:
            population.flush(self.index, events)
        is_whole = episodes.steady or (all_true(episodes.live) and not any_ending(episodes.imposed))
        if is_whole and not (only_final or self._has_deciding):
            self._add_batch(events, episodes.every_id, population.completions.copy(), copy)
        else:
            self._add_batch(events, *self._reporting(only_final), copy)

    def report_first(self, events: list[Event]) -> None:
        """Add a batch of only the agents that have had no row, when no time has passed for the others."""
        self.flush(events)
        ids = self.episodes.unseen.nonzero()[0]
        if self._has_deciding and len(ids):
            ids = ids[as_column(self.behavior.deciding_batch(ids), BOOL, ids.shape, "deciding")]
        self._add_batch(events, ids, np.zeros(len(ids), np.uint8), True)

    def _add_batch(self, events: list[Event], ids: Array, completions: Array, copy: bool) -> None:
        episodes, population = self.episodes, self.population
        if not len(ids):
            return
        index: Index = _ALL if len(ids) == episodes.capacity else ids
        events.append(self._observe(ids, population.pay(index), completions, copy))
        ended = completions.astype(BOOL) if any_ending(completions) else None
        episodes.record(index, ended, None)
        if ended is not None:
            population.completions[index] = completions
        if population.changes:
            population.flush(self.index, events)

    def _reporting(self, only_final: bool) -> tuple[Array, Array]:
        episodes, completions = self.episodes, self.population.completions
        is_ending = completions.astype(BOOL)
        if has_imposed := any_ending(episodes.imposed):
            # Otherwise a truncated agent's last action runs until it would next decide.
            is_imposed = episodes.imposed.astype(BOOL)
            is_ending |= is_imposed & self._cut_short
            completions = combine(completions, episodes.imposed)
        wanted = episodes.live > is_ending
        if only_final:
            wanted = wanted & is_imposed if has_imposed else np.zeros_like(wanted)
        if self._has_deciding and len(ids := wanted.nonzero()[0]):
            wanted[ids] = as_column(self.behavior.deciding_batch(ids), BOOL, ids.shape, "deciding")
        ids = (wanted | (is_ending & episodes.live)).nonzero()[0]
        return ids, completions[ids]

    def _observe(self, ids: Array, rewards: Array, completions: Array, copy: bool) -> Batch:
        spec, behavior, count = self.spec, self.behavior, len(ids)
        observations = spec.observations.columns(behavior.observe_batch(ids), count, "the observation")
        if copy:
            observations = [column.copy() for column in observations]
        batch = Batch(self.index, None if count == spec.capacity else ids, observations, rewards, completions)
        if spec.has_masks:
            given = zip(spec.actions.leaves, spec.actions.split(behavior.mask_batch(ids), "the mask"), strict=True)
            batch.masks = [
                as_column(mask, BOOL, (count, leaf.mask_size), "the mask", leaf.key).copy()
                for leaf, mask in given
                if leaf.choices
            ]
        if self._has_info:
            batch.info = info_columns(behavior.info_batch(ids), count)
        if self.played is not None:
            batch.actions = take_rows(self.played, ids)
        return batch
