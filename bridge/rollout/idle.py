"""Slots that nobody acts for."""

from collections.abc import Mapping

import numpy as np

from bridge.fleet.fleet import Fleet
from bridge.fleet.selection import Selection
from bridge.protocol.tensors import Array
from bridge.rollout.seating import ALONE


class IdleSlots:
    """Parks the agents that neither a learner nor a policy acts for, since a step must answer every request.

    Args:
        fleet: Its simulators of this moment.
        driven: For each behavior's name, whether somebody acts for each slot.
    """

    def __init__(self, fleet: Fleet, driven: Mapping[str, Array]) -> None:
        self._fleet = fleet
        self._idle = {name: ~flags for name, flags in driven.items() if not flags.all()}
        self._arena_of = {name: fleet.arena_of(name) for name in driven}
        in_use = np.concatenate([self._arena_of[name][flags] for name, flags in driven.items()])
        self._unused_arenas = np.setdiff1d(np.arange(fleet.arena_count), in_use)

    def park(self) -> None:
        """Call this before each step, because an idle agent asks again whenever it begins an episode."""
        for name, is_idle in self._idle.items():
            ids = np.flatnonzero(is_idle & self._fleet.episodes(name).asking)
            if not len(ids):
                continue
            arenas = self._arena_of[name][ids]
            # An arena in which nobody plays is parked whole, or it would run and be reset for nothing.
            is_unused = (arenas != ALONE) & np.isin(arenas, self._unused_arenas)
            self._fleet.park(Selection({name: ids[~is_unused]}, np.unique(arenas[is_unused])))
