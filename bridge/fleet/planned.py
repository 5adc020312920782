"""The planned path through the fleet: steps from one array of actions, for simulators with one behavior.

It only ever accepts. Whatever it cannot see to be right is left to the general path, which converts or refuses it.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.fleet.claims import count_slots
from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.reset_guard import ResetGuard
from bridge.fleet.selection import Selection
from bridge.protocol.codec.blocks import flagged
from bridge.protocol.codec.planned_steps import OWN_DTYPES, RESET_ORDER, RESETS, SEEDS, STEP_HEADER, WITH_SEEDS
from bridge.protocol.layout import Leaf
from bridge.protocol.ledger.planned import PlannedLedger
from bridge.protocol.spec import Capability
from bridge.protocol.tensors import FLOAT32, FLOAT64, Array, Dtype, Shape


class PlannedSender:
    """Works out once what good actions look like, and again whenever simulators have joined the fleet."""

    def __init__(
        self, handles: Sequence[SimulatorHandle], guard: ResetGuard, *, autoresets: bool, restarts: bool
    ) -> None:
        self._handles = handles
        self._guard = guard
        self._autoresets = autoresets
        self._restarts = restarts
        self._planned_for = 0
        self._shape: Shape | None = None
        self._row_shape: Shape | None = None
        self.ledgers: list[PlannedLedger] = []
        """Once a step was sent: each simulator's."""

    def _plan(self) -> None:
        handles = self._handles
        behavior = handles[0].spec.behaviors[0]
        leaf = behavior.actions.leaves[0]
        self._float_sizes: dict[Dtype, int] = {}
        if leaf.dtype.kind == "f" and all(handle.takes_any_float for handle in handles):
            self._float_sizes = {FLOAT32: FLOAT32.itemsize, FLOAT64: FLOAT64.itemsize}
        self._float_sizes[leaf.dtype] = OWN_DTYPES
        self._has_masks = behavior.has_masks
        # For each: its handle, its ledger, how many slots it has, and whether its steps restart what ends.
        self._simulators: list[tuple[SimulatorHandle, PlannedLedger, int, bool]] = []
        for handle in handles:
            restarts = self._restarts and Capability.RESTART in handle.spec.capabilities
            if handle.planned is not None and _fits_in_a_frame(handle, leaf):
                self._simulators.append((handle, handle.planned, handle.slots, restarts))
        self.ledgers = [ledger for _, ledger, _, _ in self._simulators]
        bounds = None if leaf.key else _bounds(leaf, behavior.has_masks)
        self._shape = None
        self._row_shape = None
        if bounds is not None and len(self._simulators) == len(handles):
            self._low, self._high = bounds
            self._shape = (count_slots(handles, 0), *leaf.shape)
            self._row_shape = leaf.shape
        self._planned_for = len(handles)

    def send(
        self, actions: Any, *, may_be_by_request: bool = False, resets: bool = False, seeds: Array | None = None
    ) -> bool:
        """Step every simulator that waits for a command. Returns false, having done nothing, for the general path.

        Args:
            actions: A row for every slot.
            may_be_by_request: Whether the actions may have a row for each request instead.
            resets: Reset the ended agents, even with no autoreset.
            seeds: One for each agent that is reset, in order of id.
        """
        if self._planned_for != len(self._handles):
            self._plan()
        if type(actions) is not np.ndarray:
            return False
        is_by_request = actions.shape != self._shape
        if is_by_request:
            has_rows = actions.ndim and actions.size and actions.shape[1:] == self._row_shape
            if not (may_be_by_request and has_rows):
                return False
        float_size = self._float_sizes.get(actions.dtype)
        # Each search stops at a NaN, which fails every comparison.
        if float_size is None or not actions.item(actions.argmax()) <= self._high:
            return False
        if self._low is not None and actions.item(actions.argmin()) < self._low:
            return False
        seeds_left = None
        if seeds is not None:
            if not _are_seeds(seeds):
                return False
            seeds_left = seeds.tobytes()
        steps = []
        start = 0
        for handle, ledger, slots, restarts in self._simulators:
            if not handle.supervisor.takes_step_now():
                if is_by_request and handle.is_busy:
                    continue
                return False
            orders = ledger.orders(resets or self._autoresets)
            if orders is None:
                return False
            if seeds_left is not None:
                size = orders.count(RESET_ORDER) * SEEDS.row_bytes
                if size > len(seeds_left):
                    return False
                orders = orders.translate(WITH_SEEDS) + seeds_left[:size]
                seeds_left = seeds_left[size:]
            asking = ledger.asking()
            end = start + (len(asking) if is_by_request and asking is not None else slots)
            own = actions[start:end] if is_by_request or asking is None else actions[start:end].take(asking, 0)
            start = end
            if end > len(actions) or (self._has_masks and not ledger.allows(asking, own)):
                return False
            steps.append((handle, ledger, restarts, orders, np.ascontiguousarray(own)))
        if start != len(actions) or seeds_left:
            return False

        self._guard.has_begun = True
        for handle, ledger, restarts, orders, own in steps:
            supervisor = handle.supervisor
            head = STEP_HEADER.pack(supervisor.connection.commands + 1, restarts, float_size) + orders
            supervisor.start_planned(head, own)
            # The ledger works while the simulator does.
            ledger.note_step()
            handle.steps += 1
            handle.agent_steps += len(own)
        return True

    def send_with_resets(self, actions: Any, reset: Selection) -> bool:
        """`send` by request, if the selection is exactly the ended agents of the simulators that wait for a command."""
        spec = self._handles[0].spec
        name = spec.behaviors[0].name
        if spec.arenas or reset.agents.keys() != {name} or len(reset.arenas) or reset.arena_seeds is not None:
            return False
        ids = np.asarray(reset.agents[name])
        if ids.dtype != np.intp or ids.ndim != 1 or not len(ids) or ids.tobytes() != self._ended_ids():
            return False
        seeds = np.asarray(reset.seeds.get(name)) if reset.seeds else None
        return len(reset.seeds) <= 1 and self.send(actions, may_be_by_request=True, resets=True, seeds=seeds)

    def _ended_ids(self) -> bytes | None:
        found = b""
        for handle in self._handles:
            if handle.is_busy:
                continue
            orders = None if handle.planned is None else handle.planned.orders(autoresets=True)
            if orders is None:
                return None
            found += (flagged(orders.translate(RESETS)) + handle.offsets[0]).tobytes()
        return found


def _are_seeds(seeds: Any) -> bool:
    """Whether they can travel as they are."""
    if type(seeds) is not np.ndarray or seeds.dtype != np.int64 or seeds.ndim != 1:
        return False
    return not len(seeds) or seeds.item(seeds.argmin()) >= 0


def _fits_in_a_frame(handle: SimulatorHandle, leaf: Leaf) -> bool:
    """Whether even a step of the widest actions, with an order for each slot and each arena, is within the limit."""
    row_bytes = math.prod(leaf.shape) * FLOAT64.itemsize + 2
    return STEP_HEADER.size + handle.slots * row_bytes <= handle.connection.limits.max_frame_bytes


def _bounds(leaf: Leaf, has_masks: bool) -> tuple[float | None, float] | None:
    """Between these, every element is a valid action. None if there are no such numbers, or no quick test of masks."""
    space = leaf.space
    if 0 in leaf.shape or (has_masks and not (isinstance(space, spaces.Discrete) and space.start == 0)):
        return None
    if leaf.choices is not None:
        return int(leaf.choices[0].max()), int(leaf.last_choices.min())
    if leaf.is_binary:
        return 0, 1
    # A Box's own bounds only describe it.
    return (None, math.inf) if isinstance(space, spaces.Box) else None
