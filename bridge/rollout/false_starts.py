"""Episodes that end before the learner's first decision, as when an opponent folds at once.

A learner's API has no place for such an episode, so it is reset again and the learner never sees it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from bridge.errors import SimulatorError
from bridge.fleet.fleet import Fleet
from bridge.fleet.selection import Selection
from bridge.protocol.tensors import Array

MAX_FALSE_STARTS = 64
"""In a row. It is high enough that a game with a false start in every second episode never meets it by chance."""


class FalseStarts:
    """Counts false starts in a row, so that resetting again cannot go on without end."""

    def __init__(self) -> None:
        self._count = 0

    @property
    def may_retry(self) -> bool:
        """Whether one more can be counted without an error."""
        return self._count + 1 < MAX_FALSE_STARTS

    def count(self, whom: str) -> None:
        """Note one more, and raise an error at the limit."""
        if not self.may_retry:
            raise SimulatorError(f"{MAX_FALSE_STARTS} episodes in a row ended before {whom} could decide")
        self._count += 1

    def clear(self) -> None:
        """An episode has come to a decision."""
        self._count = 0


def ended_unseen(fleet: Fleet, seen: Mapping[str, Array], simulators: Sequence[int] | None = None) -> Selection:
    """What waits for a reset that no learner will ask for, in a fleet whose autoreset is disabled.

    These are false starts, and the episodes of agents that policies play.

    Args:
        fleet: Whose episodes they are.
        seen: For a behavior's name, the ids of the slots to leave alone, with their arenas: above all those whose
            episodes a learner has seen begin.
        simulators: Only in these.
    """
    ended = fleet.ended(simulators)
    agents = dict(ended.agents)
    arenas = np.array(ended.arenas, np.intp)
    for name, ids in seen.items():
        if name in agents:
            agents[name] = np.setdiff1d(agents[name], ids)
        if len(arenas):
            arenas = np.setdiff1d(arenas, fleet.arena_of(name)[ids])
    return Selection(agents, arenas)
