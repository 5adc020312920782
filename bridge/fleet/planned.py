"""The planned path through the fleet: steps from one array that has an action for every slot of the one behavior.

It only ever accepts. Whatever it cannot see to be right is left to `dispatch`, which converts it or says what is wrong.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.fleet.claims import count_slots
from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.supervisor import State
from bridge.protocol.commands import Actions, Step, Targets
from bridge.protocol.layout import Leaf
from bridge.protocol.spec import Capability
from bridge.protocol.tensors import FLOAT32, FLOAT64, Array, all_true

_READY = State.READY


class StepPlanner:
    """Works out once what good actions look like, and again whenever simulators have joined the fleet."""

    def __init__(self, handles: Sequence[SimulatorHandle], *, autoresets: bool, restarts: bool) -> None:
        self._handles = handles
        self._autoresets = autoresets
        self._restarts = restarts
        self._parts: list[tuple[SimulatorHandle, slice | None, bool]] = []
        """Each simulator, its rows of the actions if it is not alone, and whether its steps restart."""

    def _plan(self) -> None:
        handles = self._handles
        behavior, *others = handles[0].spec.behaviors
        leaf = behavior.actions.leaves[0]
        bounds = None if others or leaf.key else _bounds(leaf, behavior.has_masks)
        self._low, self._high = bounds or (0, 0)
        self._shape = (count_slots(handles, 0), *leaf.shape) if bounds else None
        self._dtypes = [leaf.dtype]
        if leaf.dtype.kind == "f" and all(handle.takes_any_float for handle in handles):
            self._dtypes += [FLOAT32, FLOAT64]
        parts = []
        for handle in handles:
            rows = slice(handle.offsets[0], handle.offsets[0] + handle.slots)
            restart = self._restarts and Capability.RESTART in handle.spec.capabilities
            parts.append((handle, rows if len(handles) > 1 else None, restart))
        self._parts = parts

    def steps(self, actions: Any) -> list[tuple[SimulatorHandle, Step]] | None:
        """A step for every simulator, or None if these actions or the simulators' states need the general path."""
        if len(self._parts) != len(self._handles):
            self._plan()
        if type(actions) is not np.ndarray or actions.shape != self._shape or actions.dtype not in self._dtypes:
            return None
        # Both searches stop at a NaN, which fails every comparison.
        if not (self._low <= actions.item(actions.argmin()) and actions.item(actions.argmax()) <= self._high):
            return None
        steps = []
        for handle, rows, restart in self._parts:
            if handle.supervisor.state is not _READY:
                return None
            table = handle.ledger.agents[0]
            own: Array = actions if rows is None else actions[rows]
            ids = None
            reset = None
            if False in table.episodes.asking.tobytes():
                ids = table.episodes.asking.nonzero()[0]
                own = own.take(ids, 0)
                if self._autoresets:
                    reset = Targets({}, None)
                    handle.ledger.add_ended(reset)
                    reset = reset or None
            if table.masks and not all_true(table.masks[0][table.episodes.every_id if ids is None else ids, own]):
                return None
            steps.append((handle, Step([Actions(0, ids, [own])] if len(own) else [], reset, None, restart)))
        return steps


def _bounds(leaf: Leaf, has_masks: bool) -> tuple[float, float] | None:
    """Between these, every element is a valid action. None if there are no such numbers, or no quick test of masks."""
    space = leaf.space
    if 0 in leaf.shape or (has_masks and not (isinstance(space, spaces.Discrete) and space.start == 0)):
        return None
    if leaf.choices is not None:
        return int(leaf.choices[0].max()), int(leaf.last_choices.min())
    if leaf.is_binary:
        return 0, 1
    # A Box's own bounds only describe it.
    return (-math.inf, math.inf) if isinstance(space, spaces.Box) else None
