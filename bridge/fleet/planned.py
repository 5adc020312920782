"""The planned path through the fleet: steps from one array that has an action for every slot of the one behavior.

It only ever accepts. Whatever it cannot see to be right is left to `dispatch`, which converts it or says what is wrong.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.fleet.claims import count_slots
from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.reset_guard import ResetGuard
from bridge.protocol.codec.blocks import flagged
from bridge.protocol.codec.planned_steps import OWN_DTYPES, RESET_ORDER, RESETS, SEEDED, STEP_HEADER
from bridge.protocol.commands import Targets
from bridge.protocol.layout import Leaf
from bridge.protocol.ledger.planned import PlannedLedger
from bridge.protocol.spec import Capability
from bridge.protocol.tensors import FLOAT32, FLOAT64, Array, Dtype, Shape, all_true


@dataclass(slots=True)
class _Simulator:
    handle: SimulatorHandle
    ledger: PlannedLedger
    rows: slice | None
    """Its part of the actions, unless it is the only one."""
    restarts: bool
    orders: bytes = b""
    """Of the step that is about to be sent."""
    seeds: bytes = b""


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
        self._simulators: list[_Simulator] = []

    def _plan(self) -> None:
        handles = self._handles
        behavior = handles[0].spec.behaviors[0]
        leaf = behavior.actions.leaves[0]
        self._float_sizes: dict[Dtype, int] = {}
        if leaf.dtype.kind == "f" and all(handle.takes_any_float for handle in handles):
            self._float_sizes = {FLOAT32: FLOAT32.itemsize, FLOAT64: FLOAT64.itemsize}
        self._float_sizes[leaf.dtype] = OWN_DTYPES
        self._has_masks = behavior.has_masks
        self._simulators = []
        for handle in handles:
            rows = slice(handle.offsets[0], handle.offsets[0] + handle.slots) if len(handles) > 1 else None
            restart = self._restarts and Capability.RESTART in handle.spec.capabilities
            if handle.planned is not None and _fits_in_a_frame(handle, leaf):
                self._simulators.append(_Simulator(handle, handle.planned, rows, restart))
        bounds = None if leaf.key else _bounds(leaf, behavior.has_masks)
        self._shape = None
        if bounds is not None and len(self._simulators) == len(handles):
            self._low, self._high = bounds
            self._shape = (count_slots(handles, 0), *leaf.shape)
        self._planned_for = len(handles)

    def spread(self, actions: Any) -> Any:
        """A batch with a row for each request as one with a row for every slot. Anything else stays as it is."""
        shape = self._shape
        if type(actions) is not np.ndarray or shape is None or actions.shape == shape or actions.shape[1:] != shape[1:]:
            return actions
        asking = np.concatenate([simulator.handle.ledger.agents[0].episodes.asking for simulator in self._simulators])
        ids = asking.nonzero()[0]
        if not actions.ndim or len(ids) != len(actions):
            return actions
        spread = np.zeros(shape, actions.dtype)
        spread[ids] = actions
        return spread

    def send(self, actions: Any, resets: Mapping[SimulatorHandle, Targets] | None = None) -> bool:
        """Step every simulator. Returns false, having done nothing, if this step needs the general path.

        `resets` is only for simulators with no arenas.
        """
        if self._planned_for != len(self._handles):
            self._plan()
        if type(actions) is not np.ndarray or actions.shape != self._shape:
            return False
        float_size = self._float_sizes.get(actions.dtype)
        # Each search stops at a NaN, which fails every comparison.
        if float_size is None or not actions.item(actions.argmax()) <= self._high:
            return False
        if self._low is not None and actions.item(actions.argmin()) < self._low:
            return False
        for simulator in self._simulators:
            simulator.seeds = b""
            if resets and simulator.handle in resets:
                orders = _orders_with_resets(simulator, resets[simulator.handle])
            else:
                orders = simulator.ledger.orders(self._autoresets)
            if orders is None or not simulator.handle.supervisor.takes_step_now():
                return False
            simulator.orders = orders
            if self._has_masks and _is_any_masked(simulator, actions):
                return False

        self._guard.has_begun = True
        for simulator in self._simulators:
            handle = simulator.handle
            orders = simulator.orders
            own = simulator.ledger.asked_rows(actions if simulator.rows is None else actions[simulator.rows])
            head = STEP_HEADER.pack(handle.supervisor.connection.commands + 1, simulator.restarts, float_size)
            head += orders + simulator.seeds
            handle.supervisor.start_planned((head, own), len(head) + own.nbytes)
            # The ledger works while the simulator does.
            simulator.ledger.note_step(orders)
            handle.steps += 1
            handle.agent_steps += len(own)
        return True


def _orders_with_resets(simulator: _Simulator, targets: Targets) -> bytes | None:
    """The orders, if the targets are exactly the agents that autoreset would reset. Their seeds go to `simulator`."""
    orders = simulator.ledger.orders(autoresets=True)
    if orders is None:
        return None
    chosen = targets.agents[0]
    if flagged(orders.translate(RESETS)).tobytes() != chosen.ids.tobytes():
        return None
    if chosen.seeds is None:
        return orders
    simulator.seeds = chosen.seeds.tobytes()
    return orders.replace(bytes([RESET_ORDER]), bytes([RESET_ORDER | SEEDED]))


def _is_any_masked(simulator: _Simulator, actions: Array) -> bool:
    table = simulator.handle.ledger.agents[0]
    own = actions if simulator.rows is None else actions[simulator.rows]
    asking = table.episodes.requests()
    return not all_true(table.masks[0][asking, own[asking]])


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
