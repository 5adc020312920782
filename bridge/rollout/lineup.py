"""Who acts for each agent of one simulator: the learner, one of the user's policies, or nobody."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.fleet.fleet import Fleet
from bridge.fleet.selection import Selection
from bridge.fleet.update import Snapshot, Update, join_columns
from bridge.policies.actor import Actor, Policy
from bridge.protocol.actions import action_columns
from bridge.protocol.events import take_rows
from bridge.protocol.spec import BehaviorSpec, Seat, SimulatorSpec
from bridge.protocol.tensors import Array


@dataclass(frozen=True, eq=False)
class Place:
    """A seat of the first arena, and the slot that it is."""

    seat: Seat
    behavior: BehaviorSpec
    slot: int


def _places(spec: SimulatorSpec) -> list[Place]:
    """The roster. A simulator with no arenas gets a seat for each slot."""
    if spec.arenas is None:
        return [
            Place(Seat(f"{one.name}_{slot}", one.name), one, slot)
            for one in spec.behaviors
            for slot in range(one.capacity)
        ]
    slots = {seat: slot for one in spec.behaviors for slot, seat in enumerate(spec.seats(one.name))}
    return [Place(seat, spec.behavior(seat.behavior), slots[seat]) for seat in spec.arenas.roster]


class Lineup:
    """Steps a fleet of one simulator, adding the policies' actions to the learner's."""

    def __init__(self, fleet: Fleet, policies: Mapping[str, Policy]) -> None:
        self._fleet, self._spec = fleet, fleet.spec
        self._everyone = _places(fleet.spec)
        self._has_driver = {one.name: np.zeros(one.capacity, np.bool_) for one in fleet.spec.behaviors}
        self._actors: dict[str, list[tuple[Array, Actor]]] = {name: [] for name in self._has_driver}
        for name, policy in policies.items():
            self._hand_over(name, policy)
        self.places = [one for one in self._everyone if not self._has_driver[one.behavior.name][one.slot]]
        """The learner's seats."""
        if not self.places:
            raise UsageError(f"the policies for {list(policies)} leave no agent for this environment to control")
        self._scripted = {name: flags.copy() for name, flags in self._has_driver.items()}
        for place in self.places:
            self._has_driver[place.behavior.name][place.slot] = True

    def require_nobody_idle(self, owner: str) -> None:
        """Refuse a simulator that has more than this environment drives."""
        name, count = self._fleet.members[0].name, self._fleet.arena_count
        if count > 1:
            raise UsageError(
                f"{owner} drives one arena, and {name} has {count}. Use bridge.Fleet for all of them, start the "
                "simulator with one (--copies 1), or give arenas=1 to leave the others idle"
            )
        for behavior, has_driver in self._has_driver.items():
            if not has_driver.all():
                raise UsageError(
                    f"{owner} drives one arena, and {name} has agents of {behavior!r} outside it. Give "
                    f"policies={{{behavior!r}: policy}}, arenas=1 to leave them idle, or use bridge.Fleet"
                )

    def _hand_over(self, name: str, policy: Policy) -> None:
        for behavior, slots in self._slots_called(name).items():
            if self._has_driver[behavior][slots].any():
                raise UsageError(f"the policy for {name!r} covers an agent that another of the policies covers")
            self._has_driver[behavior][slots] = True
            self._actors[behavior].append((np.array(slots), Actor(policy)))

    def _slots_called(self, name: str) -> dict[str, list[int]]:
        if name in self._has_driver:
            in_arena = range(len(self._spec.seats(name)))
            return {name: [*in_arena, *np.flatnonzero(self._fleet.arena_of(name) < 0).tolist()]}
        team = [place for place in self._everyone if place.seat.team == name]
        slots: dict[str, list[int]] = {}
        for place in team or [place for place in self._everyone if place.seat.name == name]:
            slots.setdefault(place.behavior.name, []).append(place.slot)
        if not slots:
            seats = [place.seat for place in self._everyone]
            known = dict.fromkeys([*self._has_driver, *(s.team for s in seats if s.team), *(s.name for s in seats)])
            raise UsageError(f"policies names {name!r}, which is no behavior, team or seat: {list(known)!r:.500}")
        return slots

    def step(self, chosen: Mapping[str, list[Array]], *, truncate: bool = False) -> Update:
        """`chosen` has, for a behavior's name, the slots that the learner answers and then their action columns.

        With `truncate`, this is the last step of the learner's agents.
        """
        actions = {}
        for index, behavior in enumerate(self._spec.behaviors):
            self._park_idle(index, behavior.name)
            parts = [chosen[behavior.name]] if behavior.name in chosen else []
            if parts := parts + self._ask_policies(behavior):
                slots, *columns = join_columns(parts)
                actions[behavior.name] = behavior.actions.nest(take_rows(columns, slots.argsort()))
        return self._fleet.step(actions, reset=self._ended_scripted(), truncate=self._learners() if truncate else None)

    def _learners(self) -> Selection:
        slots: dict[str, list[int]] = {}
        for place in self.places:
            slots.setdefault(place.behavior.name, []).append(place.slot)
        return Selection(slots)

    def _park_idle(self, index: int, behavior: str) -> None:
        asking = self._fleet.members[0].ledger.agents[index].episodes.asking
        if len(idle := (asking > self._has_driver[behavior]).nonzero()[0]):
            homes = self._fleet.arena_of(behavior)[idle]
            self._fleet.park(Selection({behavior: idle[homes < 0]}, np.unique(homes[homes >= 0])))

    def _ask_policies(self, behavior: BehaviorSpec) -> list[list[Array]]:
        parts = []
        for slots, actor in self._actors[behavior.name]:
            if len(requests := _among(self._fleet.requests(behavior.name), slots)):
                columns = action_columns(behavior.actions, actor.act(requests))
                if len(columns[0]) != len(requests):
                    raise UsageError(
                        f"a policy for {behavior.name!r} gave {len(columns[0])} actions for {len(requests)} agents"
                    )
                parts.append([requests.ids, *columns])
        return parts

    def _ended_scripted(self) -> Selection | None:
        """The policies' agents that are on their own play on, one episode after another."""
        if not any(self._actors.values()):
            return None
        ended: dict[str, Any] = {name: np.array(ids) for name, ids in self._fleet.ended().agents.items()}
        return Selection({name: ids[self._scripted[name][ids]] for name, ids in ended.items()})


def _among(requests: Snapshot, slots: Array) -> Snapshot:
    rows = np.isin(requests.ids, slots).nonzero()[0]
    ids, steps, asking, live = take_rows([requests.ids, requests.steps, requests.asking, requests.live], rows)
    columns, masks = take_rows(requests.columns, rows), take_rows(requests.mask_columns, rows)
    return Snapshot(requests.behavior, ids, columns, masks, steps, asking, live)
