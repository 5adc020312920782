"""The planned path through the fleet: steps from one array that has an action for every slot of the one behavior.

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
from bridge.protocol.codec.planned_steps import OWN_DTYPES, RESETS, STEP_HEADER, WITH_SEEDS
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
        self._name = behavior.name
        self._resettable = None if handles[0].spec.arenas else {behavior.name}
        # For each: its handle, its ledger, how many slots it has, and whether its steps restart what ends.
        self._simulators: list[tuple[SimulatorHandle, PlannedLedger, int, bool]] = []
        for handle in handles:
            restarts = self._restarts and Capability.RESTART in handle.spec.capabilities
            if handle.planned is not None and _fits_in_a_frame(handle, leaf):
                self._simulators.append((handle, handle.planned, handle.slots, restarts))
        self.ledgers = [ledger for _, ledger, _, _ in self._simulators]
        bounds = None if leaf.key else _bounds(leaf, behavior.has_masks)
        self._shape = None
        if bounds is not None and len(self._simulators) == len(handles):
            self._low, self._high = bounds
            self._shape = (count_slots(handles, 0), *leaf.shape)
        self._planned_for = len(handles)

    def send(self, actions: Any, reset: Selection | None = None, may_be_by_request: bool = False) -> bool:
        """Step every simulator. Returns false, having done nothing, if this step needs the general path.

        Args:
            actions: A row for every slot.
            reset: Agents to reset in this step.
            may_be_by_request: Whether the actions may have a row for each request instead.
        """
        if self._planned_for != len(self._handles):
            self._plan()
        if type(actions) is not np.ndarray:
            return False
        is_by_request = actions.shape != self._shape
        if is_by_request and not (may_be_by_request and self._has_rows_of_actions(actions)):
            return False
        float_size = self._float_sizes.get(actions.dtype)
        # Each search stops at a NaN, which fails every comparison.
        if float_size is None or not actions.item(actions.argmax()) <= self._high:
            return False
        if self._low is not None and actions.item(actions.argmin()) < self._low:
            return False
        chosen = None if reset is None else self._orders_with_resets(reset)
        if chosen is None and reset is not None:
            return False
        steps = []
        start = 0
        for handle, ledger, slots, restarts in self._simulators:
            if not handle.supervisor.takes_step_now():
                return False
            orders = ledger.orders(self._autoresets) if chosen is None else chosen[handle.index]
            if orders is None:
                return False
            asking = ledger.asking()
            end = start + (len(asking) if is_by_request and asking is not None else slots)
            own = actions[start:end] if is_by_request or asking is None else actions[start:end].take(asking, 0)
            start = end
            if end > len(actions) or (self._has_masks and not ledger.allows(asking, own)):
                return False
            steps.append((handle, ledger, restarts, orders, np.ascontiguousarray(own)))
        if start != len(actions):
            return False

        self._guard.has_begun = True
        for handle, ledger, restarts, orders, own in steps:
            supervisor = handle.supervisor
            head = STEP_HEADER.pack(supervisor.connection.commands + 1, restarts, float_size) + orders
            supervisor.start_planned((head, own), len(head) + own.nbytes)
            # The ledger works while the simulator does.
            ledger.note_step()
            handle.steps += 1
            handle.agent_steps += len(own)
        return True

    def _has_rows_of_actions(self, actions: Array) -> bool:
        return (
            self._shape is not None and actions.ndim > 0 and actions.size > 0 and actions.shape[1:] == self._shape[1:]
        )

    def _orders_with_resets(self, reset: Selection) -> list[bytes] | None:
        """Each simulator's orders and then its seeds, if the selection is exactly the agents whose episodes ended."""
        if set(reset.agents) != self._resettable or len(reset.arenas) or reset.arena_seeds is not None:
            return None
        ids = np.asarray(reset.agents[self._name])
        if ids.dtype != np.intp or ids.ndim != 1 or not len(ids):
            return None
        seeds = None
        if reset.seeds:
            seeds = np.asarray(reset.seeds.get(self._name))
            if len(reset.seeds) > 1 or seeds.dtype != np.int64 or seeds.shape != ids.shape:
                return None
            if seeds.item(seeds.argmin()) < 0:
                return None
        found = []
        end = 0
        for handle, ledger, _, _ in self._simulators:
            orders = ledger.orders(autoresets=True) if handle.supervisor.takes_step_now() else None
            if orders is None:
                return None
            ended = flagged(orders.translate(RESETS))
            start = end
            end += len(ended)
            if (ended + handle.offsets[0]).tobytes() != ids[start:end].tobytes():
                return None
            found.append(orders if seeds is None else orders.translate(WITH_SEEDS) + seeds[start:end].tobytes())
        return found if end == len(ids) else None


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
