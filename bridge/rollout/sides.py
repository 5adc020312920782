"""Who is meant by the name of a behavior, a team or a seat."""

from dataclasses import dataclass

import numpy as np

from bridge.errors import UsageError
from bridge.protocol.spec import Seat, SimulatorSpec
from bridge.protocol.tensors import Array


@dataclass(frozen=True)
class Side:
    """Some seats of every arena, and the agents of a behavior that are on their own."""

    name: str
    seats: tuple[Seat, ...] = ()
    behavior: str | None = None
    slot: int | None = None
    """In a simulator with no arenas: only this slot of the behavior."""

    def slots(self, spec: SimulatorSpec, behavior: str) -> Array:
        """For each of one simulator's slots of a behavior, whether it is on this side."""
        chosen = np.full(spec.behavior(behavior).capacity, behavior == self.behavior)
        if self.slot is not None:
            chosen &= np.arange(len(chosen)) == self.slot
        if spec.arenas is not None:
            seated = [seat in self.seats for seat in spec.seats(behavior)] * spec.arenas.count
            chosen[: len(seated)] = seated
        return chosen


def lone_name(behavior: str, slot: int) -> str:
    """The name of an agent that has no seat."""
    return f"{behavior}_{slot}"


def behaviors(spec: SimulatorSpec) -> list[Side]:
    """A side for each behavior."""
    return [Side(behavior.name, spec.seats(behavior.name), behavior.name) for behavior in spec.behaviors]


def teams(spec: SimulatorSpec) -> list[Side]:
    """A side for each team."""
    if spec.arenas is None:
        return []
    roster = spec.arenas.roster
    return [Side(team, tuple(seat for seat in roster if seat.team == team)) for team in spec.arenas.teams]


def seats(spec: SimulatorSpec) -> list[Side]:
    """A side for each seat. In a simulator with no arenas, each slot counts as a seat."""
    if spec.arenas is not None:
        return [Side(seat.name, (seat,)) for seat in spec.arenas.roster]
    return [
        Side(lone_name(behavior.name, slot), (), behavior.name, slot)
        for behavior in spec.behaviors
        for slot in range(behavior.capacity)
    ]


def known_sides(spec: SimulatorSpec) -> list[Side]:
    """From the widest to the narrowest: behaviors, teams, seats."""
    return behaviors(spec) + teams(spec) + seats(spec)


def find_side(spec: SimulatorSpec, name: str) -> Side:
    """The side of this name. A name that is both a team's and a behavior's or a seat's means the team."""
    for side in teams(spec) + known_sides(spec):
        if side.name == name:
            return side
    names = list(dict.fromkeys(side.name for side in known_sides(spec) if side.name))
    raise UsageError(f"there is no behavior, team or seat {name!r}; the simulator has {names!r:.500}")
