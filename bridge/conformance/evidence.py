"""What the data showed, over all the checks that ran."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.conformance.comparable import comparable
from bridge.protocol.events import ArenaBatch, Batch, Tick
from bridge.protocol.layout import Leaf
from bridge.protocol.rows import AgentRows, AnyRows
from bridge.protocol.spaces import Space
from bridge.protocol.spec import BehaviorSpec, SimulatorSpec
from bridge.protocol.tensors import Array
from bridge.protocol.validity import rows_with


class History:
    """How one behavior's observations, rewards and masks have varied."""

    def __init__(self, spec: BehaviorSpec) -> None:
        self.spec = spec
        self.transitions = np.zeros(spec.capacity, np.int64)
        self.has_changed = np.zeros((len(spec.observations.leaves), spec.capacity), np.bool_)
        """For each leaf and slot, whether it ever changed within an episode."""
        self.lowest_reward = math.inf
        self.highest_reward = -math.inf
        self.terminations = 0
        self.truncations = 0
        self.has_masked = False
        self.restarts: Counter[str] = Counter()
        """New episodes that followed one in motion, by the check that answers for them."""
        self.repeats: Counter[str] = Counter()
        """Those of them that began on the old episode's last observation."""
        self._last = comparable(spec.observations.zeros(spec.capacity))
        self._was_moving = np.zeros(spec.capacity, np.bool_)
        self._was_terminated = np.zeros(spec.capacity, np.bool_)

    def note(self, rows: AgentRows, kind_of_reset: str) -> None:
        """Take in a block of rows. `kind_of_reset` names the check that answers for new episodes in it."""
        ids = rows.ids
        later = ~rows.first
        columns = comparable(rows.columns)
        changed = np.array([rows_with(last[ids] != now) for last, now in zip(self._last, columns, strict=True)])
        moved = changed.any(axis=0)
        restarted = rows.first & self._was_moving[ids]
        terminated = self._was_terminated[ids] & (kind_of_reset != "reset")
        for name, counted in (("endings", restarted & terminated), (kind_of_reset, restarted & ~terminated)):
            self.restarts[name] += int(counted.sum())
            self.repeats[name] += int((counted & ~moved).sum())
        self._was_moving[ids] = moved & later
        self._was_terminated[ids] = rows.terminated
        for last, now in zip(self._last, columns, strict=True):
            last[ids] = now
        self.has_changed[:, ids] |= changed & later
        self.transitions[ids] += later
        self._note_outcomes(rows, later)

    def _note_outcomes(self, rows: AgentRows, later: Array) -> None:
        # A truncation may come with no action, and so with no reward.
        rewards = rows.total_rewards[later & (rows.terminated | ~rows.truncated)]
        self.lowest_reward = float(rewards.min(initial=self.lowest_reward))
        self.highest_reward = float(rewards.max(initial=self.highest_reward))
        self.terminations += int(rows.terminated.sum())
        self.truncations += int((rows.truncated & ~rows.terminated).sum())
        self.has_masked |= not all(mask[rows.asking].all() for mask in rows.mask_columns)


class Evidence:
    """Gathered by every check that drives the simulator, and judged by those that come last."""

    def __init__(self, spec: SimulatorSpec) -> None:
        self.histories = {behavior.name: History(behavior) for behavior in spec.behaviors}
        self.out_of_bounds: dict[str, str] = {}
        """The first sighting for each leaf of a value outside a Box, a Text or an irregular space."""
        self.not_a_choice: dict[str, str] = {}
        """The same for the spaces whose values a learner uses as indices."""
        self.steps = 0
        self.agent_steps = 0
        self.wall_seconds = 0.0
        self.simulated_seconds = 0.0
        self._spec = spec

    def note_step(self, wall_seconds: float, agent_steps: int, simulated_seconds: float) -> None:
        """Count one step, and the time that it took."""
        self.steps += 1
        self.agent_steps += agent_steps
        self.wall_seconds += wall_seconds
        self.simulated_seconds += simulated_seconds

    def note_rows(self, found: Sequence[AnyRows], kind_of_reset: str) -> None:
        """Add one tick's rows to their behaviors' histories."""
        for rows in found:
            if isinstance(rows, AgentRows):
                self.histories[rows.behavior.name].note(rows, kind_of_reset)

    def note_tick(self, tick: Tick) -> None:
        """Ranges are read from the tick, because the ledger makes some rows up."""
        for event in tick.events:
            if isinstance(event, Batch):
                spec = self._spec.behaviors[event.behavior]
                for leaf, column in zip(spec.observations.leaves, event.observations, strict=True):
                    field = f"the {leaf.field('observation')} of {spec.name!r}"
                    self._note_range(field, leaf, column, event.ids, "agent {}".format, tick.number)
            elif isinstance(event, ArenaBatch) and self._spec.arenas and self._spec.arenas.states:
                for leaf, column in zip(self._spec.arenas.states.leaves, event.states, strict=True):
                    field = f"the {leaf.field('state')}"
                    self._note_range(field, leaf, column, event.ids, "arena {}".format, tick.number)

    def _note_range(
        self, field: str, leaf: Leaf, column: Array, ids: Array | None, name: Callable[[int], str], tick: int
    ) -> None:
        seen = self.out_of_bounds if isinstance(leaf.space, spaces.Box) or leaf.dtype.hasobject else self.not_a_choice
        if field in seen:
            return
        outside = _outside(leaf, column)
        if outside.any():
            row, *place = np.argwhere(outside)[0].tolist()
            owner = name(row if ids is None else int(ids[row]))
            element = f" at {place}" if place else ""
            seen[field] = (
                f"{field} holds {column[outside][0]!s:.80}{element} for {owner} in tick {tick}, "
                f"which is not in {leaf.space!s:.200}"
            )


def _contains(space: Space, value: Any) -> bool:
    # Gymnasium warns of some values in a loose form, and fails on some of the wrong structure.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return bool(space.contains(value))
        except (AttributeError, LookupError, TypeError, ValueError):
            return False


def _outside(leaf: Leaf, column: Array) -> Array:
    space = leaf.space
    if leaf.dtype.hasobject:
        return np.array([not _contains(space, value) for value in column], np.bool_)
    if isinstance(space, spaces.Box):
        return np.asarray((column < space.low) | (column > space.high) | np.isinf(column))
    starts, sizes = (part.reshape(leaf.shape) for part in leaf.choices) if leaf.choices else (0, 2)
    return np.asarray((column < starts) | (column > starts + (sizes - 1)))
