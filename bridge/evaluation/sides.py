"""Who is meant by the name of a team, a behavior or a seat, and whose return is the score."""

from collections.abc import Collection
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

    def slots(self, spec: SimulatorSpec, behavior: str) -> Array:
        """Which of one simulator's slots of a behavior are on this side."""
        chosen = np.full(spec.behavior(behavior).capacity, behavior == self.behavior)
        seated = [seat in self.seats for seat in spec.seats(behavior)] * (spec.arenas.count if spec.arenas else 0)
        chosen[: len(seated)] = seated
        return chosen


def known_sides(spec: SimulatorSpec) -> list[Side]:
    """From the widest to the narrowest: behaviors, teams, seats."""
    behaviors = [Side(one.name, spec.seats(one.name), one.name) for one in spec.behaviors]
    return [
        *behaviors,
        *teams(spec),
        *(Side(seat.name, (seat,)) for seat in (spec.arenas.roster if spec.arenas else ())),
    ]


def teams(spec: SimulatorSpec) -> list[Side]:
    if (arenas := spec.arenas) is None:
        return []
    return [Side(team, tuple(seat for seat in arenas.roster if seat.team == team)) for team in arenas.teams]


def find_side(spec: SimulatorSpec, name: str) -> Side:
    """A name that is both a team's and a behavior's or a seat's means the team."""
    for side in teams(spec) + known_sides(spec):
        if side.name == name:
            return side
    names = list(dict.fromkeys(side.name for side in known_sides(spec) if side.name))
    raise UsageError(f"there is no behavior, team or seat {name!r}; the simulator has {names!r:.500}")


def scored_side(spec: SimulatorSpec, score: str | None, opponents: Collection[str]) -> Side:
    """The side named, or else the first team or lone behavior, leaving out whoever an opponent plays."""
    if score is not None:
        return find_side(spec, score)
    taken = [find_side(spec, name) for name in opponents]
    for team in teams(spec):
        if own := tuple(seat for seat in team.seats if not any(seat in side.seats for side in taken)):
            return team if own == team.seats else Side(", ".join(seat.name for seat in own), own)
    alone = [one.name for one in spec.behaviors if not spec.seats(one.name) and one.name not in opponents]
    if not alone:
        raise UsageError(f"the policies for {list(opponents)} play every agent, so name the side to score")
    return Side(alone[0], (), alone[0])
