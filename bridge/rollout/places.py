"""The seats of a simulator's first arena, which the multi-agent environments know by name."""

from dataclasses import dataclass

from bridge.protocol.spec import BehaviorSpec, Seat, SimulatorSpec
from bridge.rollout.sides import lone_name


@dataclass(frozen=True, eq=False)
class Place:
    """A seat of the first arena, and the slot that it is."""

    seat: Seat
    behavior: BehaviorSpec
    slot: int


def first_places(spec: SimulatorSpec) -> list[Place]:
    """In the roster's order. A simulator with no arenas gets a seat for each slot."""
    if spec.arenas is None:
        return [
            Place(Seat(lone_name(behavior.name, slot), behavior.name), behavior, slot)
            for behavior in spec.behaviors
            for slot in range(behavior.capacity)
        ]
    slot_of = {seat: slot for behavior in spec.behaviors for slot, seat in enumerate(spec.seats(behavior.name))}
    return [Place(seat, spec.behavior(seat.behavior), slot_of[seat]) for seat in spec.arenas.roster]
