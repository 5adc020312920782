"""The places where episodes are played: a fleet's arenas, or its slots of a behavior whose agents are on their own."""

from collections.abc import Sequence

import numpy as np

from bridge.evaluation.sides import Side, teams
from bridge.fleet.fleet import Fleet
from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.selection import Selection
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import Array

NO_LANE = -1


class EpisodeSlots:
    """Says which lane each agent is in, and whose return its rewards go to.

    Returns have a column for the scored side, and then one for each team.
    """

    def __init__(self, fleet: Fleet, scored: Side) -> None:
        self.behavior = None if scored.seats else scored.behavior
        """The behavior whose slots are the lanes, or None if arenas are."""
        self.teams = teams(fleet.spec) if scored.seats else []
        self._sides = [scored, *self.teams]
        self._fleet = fleet
        self.team_shares = np.array(
            [[any(seat.team == team.name for seat in side.seats) for side in self._sides] for team in self.teams]
        )
        """For each team, the columns that its reward goes to."""
        self.refresh()

    def refresh(self) -> None:
        """Take in the simulators that have joined."""
        fleet, names = self._fleet, [one.name for one in self._fleet.spec.behaviors]
        self.count = fleet.arena_count if self.behavior is None else fleet.capacity(self.behavior)
        self.lane_of = {name: self._lanes_of(name) for name in names}
        self.shares = {name: np.concatenate([self._shares(m.spec, name) for m in fleet.members]) for name in names}
        """For each slot, the columns that its own reward goes to."""
        self.place_of = {name: np.concatenate([self._places(m.spec, name) for m in fleet.members]) for name in names}
        """For each slot, a number that is the same in every lane: in an arena, the position of its seat."""
        self.has_bystanders = any((lanes == NO_LANE).any() for lanes in self.lane_of.values())

    def _lanes_of(self, name: str) -> Array:
        if self.behavior is None:
            return self._fleet.arena_of(name)
        return np.arange(self.count) if name == self.behavior else np.full(self._fleet.capacity(name), NO_LANE)

    def _shares(self, spec: SimulatorSpec, name: str) -> Array:
        return np.stack([side.slots(spec, name) for side in self._sides], axis=1)

    def _places(self, spec: SimulatorSpec, name: str) -> Array:
        capacity = spec.behavior(name).capacity
        if name == self.behavior:
            return np.zeros(capacity, np.int64)
        places = np.arange(capacity) + ((spec.behavior_index(name) + 1) << 32)
        if self.behavior is None and spec.arenas is not None:
            seated = [spec.arenas.roster.index(seat) for seat in spec.seats(name)] * spec.arenas.count
            places[: len(seated)] = seated
        return places

    def agent_name(self, behavior: str, slot: int) -> str:
        arenas = self._fleet.spec.arenas
        return arenas.roster[self.place_of[behavior][slot]].name if arenas and not self.behavior else behavior

    def position(self, member: SimulatorHandle) -> tuple[int, int]:
        """A simulator's first lane, and how many it has."""
        if self.behavior is None:
            return member.arena_offset, member.spec.arenas.count if member.spec.arenas else 0
        index = member.spec.behavior_index(self.behavior)
        return member.offsets[index], member.spec.behaviors[index].capacity

    def select(self, lanes: Sequence[int], seeds: Sequence[int | None] | None = None) -> Selection:
        if self.behavior is None:
            return Selection(arenas=lanes, arena_seeds=seeds)
        return Selection({self.behavior: lanes}, seeds={} if seeds is None else {self.behavior: seeds})

    def bystanders(self, member: SimulatorHandle, seed: int) -> dict[str, tuple[list[int], list[int]]]:
        """The slots of a simulator that are in no lane, with seeds that count up from `seed`."""
        found = {}
        for behavior, offset in zip(member.spec.behaviors, member.offsets, strict=True):
            ids = np.flatnonzero(self.lane_of[behavior.name][offset : offset + behavior.capacity] == NO_LANE)
            if len(ids):
                found[behavior.name] = (ids + offset).tolist(), list(range(seed, seed + len(ids)))
        return found
