"""What an agent's teammates see. A critic gets this in an arena that has no global state."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from bridge.fleet.fleet import Fleet
from bridge.protocol.spec import BehaviorSpec, SimulatorSpec
from bridge.protocol.tensors import Array
from bridge.rollout.seating import seating
from bridge.rollout.transitions import Decisions, Transitions

MAX_TEAMMATES = 8
"""Of each behavior. Without a limit, a team's cost would grow with the square of its size."""

_Column = TypeVar("_Column")


def has_readable_state(spec: SimulatorSpec) -> bool:
    """Whether arenas have a global state that a network can read."""
    return spec.arenas is not None and spec.arenas.states is not None and not spec.arenas.states.has_objects


def teammate_behaviors(spec: SimulatorSpec, behavior: str) -> list[BehaviorSpec]:
    """The behaviors whose observations this behavior's critic is shown."""
    if spec.arenas is None or has_readable_state(spec):
        return []
    own_seats = spec.seats(behavior)
    names = {
        seat.behavior for seat in spec.arenas.roster if any(own.team == seat.team and own != seat for own in own_seats)
    }
    return [one for one in spec.behaviors if one.name in names and not one.observations.has_objects]


def teammate_columns(extras: Mapping[str, _Column], behavior: BehaviorSpec) -> list[_Column]:
    """From what `Teammates.look` gave, one behavior's: who is there, and then each leaf of what they see."""
    return [extras[f"teammates {behavior.name} {place}"] for place in range(1 + len(behavior.observations.leaves))]


def latest_teammates(last: Transitions, still_open: Decisions) -> dict[str, Array]:
    """What each agent's teammates saw at its next decision; or if it has had none, at this one."""
    latest = {name: column.copy() for name, column in last.extras.items() if name.startswith("teammates ")}
    _, rows, successors = np.intersect1d(last.lives, still_open.lives, return_indices=True)
    if len(rows):
        for name, column in latest.items():
            column[rows] = still_open.extras[name][successors]
    return latest


class Teammates:
    """Finds the latest observations of the living teammates of one behavior's agents."""

    def __init__(self, fleet: Fleet, behavior: str, others: list[BehaviorSpec]) -> None:
        self._fleet = fleet
        self._own = seating(fleet, behavior)
        self._others = {one.name: seating(fleet, one.name) for one in others}

    def look(self, ids: Array) -> dict[str, Array]:
        """Columns to keep with these agents' decisions. The second axis of each counts teammates."""
        found = {}
        arenas = self._own.arenas[ids]
        for name, other in self._others.items():
            seen = self._fleet.snapshot(name)
            slots = np.flatnonzero(other.arenas >= 0).reshape(self._fleet.arena_count, -1)[arenas]
            # An agent on its own has the team -1, which no seat has.
            is_teammate = seen.live[slots] & (other.teams[slots] == self._own.teams[ids, None])
            is_teammate &= other.seats[slots] != self._own.seats[ids, None]
            first = np.argsort(~is_teammate, axis=1, kind="stable")[:, :MAX_TEAMMATES]
            slots = np.take_along_axis(slots, first, axis=1)
            columns = [np.take_along_axis(is_teammate, first, axis=1), *(column[slots] for column in seen.columns)]
            for place, column in enumerate(columns):
                found[f"teammates {name} {place}"] = column
        return found
