"""Where each slot of a fleet sits: its simulator, arena, team and seat."""

from dataclasses import dataclass

import numpy as np

from bridge.fleet.fleet import Fleet
from bridge.fleet.simulator_info import SimulatorInfo
from bridge.protocol.conversion import objects
from bridge.protocol.slot_rows import join_columns
from bridge.protocol.tensors import Array
from bridge.rollout.sides import lone_name

ALONE = -1
"""The arena, team and seat of an agent that is on its own."""


@dataclass(frozen=True)
class Seating:
    """Columns with a row for each of one behavior's slots in a fleet."""

    simulators: Array
    arenas: Array
    teams: Array
    """Positions in `spec.arenas.teams`."""
    seats: Array
    """Positions in `spec.arenas.roster`."""
    seat_names: Array
    """An agent on its own is named for its behavior and its slot in its simulator, as in "agent_3"."""

    def __len__(self) -> int:
        return len(self.arenas)


def seating(fleet: Fleet, behavior: str | None = None) -> Seating:
    """The seating of a behavior's slots, in the simulators that the fleet has now."""
    name = fleet.spec.behavior(behavior).name
    return Seating(*join_columns([_columns(simulator, name) for simulator in fleet.simulators]))


def _columns(simulator: SimulatorInfo, behavior: str) -> list[Array]:
    spec = simulator.spec
    capacity = spec.behavior(behavior).capacity
    arenas = np.full(capacity, ALONE)
    teams = np.full(capacity, ALONE)
    seats = np.full(capacity, ALONE)
    names = objects([lone_name(behavior, slot) for slot in range(capacity)])
    if spec.arenas is not None:
        own_seats = spec.seats(behavior)
        seated = len(own_seats) * spec.arenas.count
        for position, seat in enumerate(own_seats):
            # With k seats, seat j of arena a is slot a * k + j.
            slots = slice(position, seated, len(own_seats))
            arenas[slots] = simulator.arenas
            teams[slots] = spec.arenas.teams.index(seat.team)
            seats[slots] = spec.arenas.roster.index(seat)
            names[slots] = seat.name
    return [np.full(capacity, simulator.index), arenas, teams, seats, names]
