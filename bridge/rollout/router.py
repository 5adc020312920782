"""Which policy acts for which agent."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from bridge.advice import setting
from bridge.errors import InvalidActionError, UsageError
from bridge.fleet.fleet import Fleet
from bridge.fleet.selection import Ids
from bridge.fleet.update import Snapshot, Update
from bridge.policies.actor import Actor, Policy, RowValues
from bridge.policies.actor import PolicyError as PolicyError
from bridge.policies.loading import load_policy
from bridge.protocol.actions import action_columns
from bridge.protocol.events import take_rows
from bridge.protocol.slot_rows import join_columns
from bridge.protocol.spec import BehaviorSpec, SimulatorSpec
from bridge.protocol.tensors import Array
from bridge.rollout.latest_infos import LatestInfos
from bridge.rollout.routes import CALLER, Routes
from bridge.rollout.seating import Seating, seating
from bridge.rollout.sides import Side, behaviors, find_side, known_sides

PolicySource: TypeAlias = Policy | str | os.PathLike[str]
"""A policy, or a name or path that `load_policy` takes."""


class PolicyRouter:
    """Gives each slot of a fleet to a policy, or leaves it to the caller, and asks the policies for actions.

    The slots of one behavior that have the same policy object get their actions in one call.

    Args:
        fleet: Simulators that join it later get the same policies.
        policies: A policy for the name of each behavior, team or seat. A seat's overrides its team's, and a
            team's its behavior's.
        default: The policy of everyone else. With None, they are the caller's.
        max_batch: The most rows that a policy is given in one call.
        wrap_errors: Raise a policy's exception as a `PolicyError` that says what it was given, and not as it is.
    """

    def __init__(
        self,
        fleet: Fleet,
        policies: Mapping[str, PolicySource] | None = None,
        *,
        default: PolicySource | None = None,
        max_batch: int | None = None,
        wrap_errors: bool = True,
    ) -> None:
        if max_batch is not None and max_batch < 1:
            raise UsageError(f"{setting('max_batch')} must be at least 1, not {max_batch}")
        self._fleet = fleet
        self._max_batch = max_batch
        self._wraps_errors = wrap_errors
        self._rules = _widest_first(fleet.spec, {} if policies is None else policies, default)
        self._routes = {behavior.name: Routes(behavior) for behavior in fleet.spec.behaviors}
        self._seatings: dict[str, Seating] = {}
        self._admitted = 0
        self._needs_everyone = False
        self._infos = {name: LatestInfos(fleet, name) for name in self._routes}
        self._random = np.random.default_rng()
        self.admit()

    # Who acts for whom

    def admit(self) -> None:
        """Give policies to the simulators that have joined, and check that they fit. Other methods do so too."""
        if self._admitted == len(self._fleet.simulators):
            return
        for name, routes in self._routes.items():
            self._seatings[name] = seating(self._fleet, name)
            first_new = len(routes.numbers)
            choices = [(self._slots(side, name), policy) for side, policy in self._rules]
            routes.change(len(self._seatings[name]), [(slots[slots >= first_new], one) for slots, one in choices])
        if self._needs_everyone:
            self._check_everyone()
        self._admitted = len(self._fleet.simulators)

    def assign(self, side: str | Side | None, policy: PolicySource | None, *, arenas: Ids | None = None) -> None:
        """Give a side to a policy, whatever it had before.

        Args:
            side: The name of a behavior, a team or a seat. None is everyone.
            policy: With None, the side is the caller's.
            arenas: Only in these arenas, as for self-play. The default includes simulators that join later.
        """
        self.admit()
        found = find_side(self._fleet.spec, side) if isinstance(side, str) else side
        loaded = None if policy is None else _loaded(policy)
        if arenas is not None:
            self._check_arenas(arenas)
        for name, routes in self._routes.items():
            slots = self._slots(found, name)
            if arenas is not None:
                slots = slots[np.isin(self._seatings[name].arenas[slots], arenas)]
            routes.change(len(routes.numbers), [(slots, loaded)])
        if arenas is None:
            self._rules = [rule for rule in self._rules if rule[0] != found]
            self._rules.append((found, loaded))

    def require_everyone(self) -> None:
        """Raise an error if a slot has no policy, now or in a simulator that joins later."""
        self.admit()
        self._needs_everyone = True
        self._check_everyone()

    def has_policy(self, behavior: str | None = None) -> Array:
        """For each of a behavior's slots, whether a policy acts for it. The others are the caller's."""
        self.admit()
        return np.asarray(self._routes[self._fleet.spec.behavior(behavior).name].numbers != CALLER)

    def _slots(self, side: Side | None, behavior: str) -> Array:
        """The fleet's ids of a side's slots."""
        if side is None:
            return np.arange(self._fleet.capacity(behavior))
        flags = [side.slots(simulator.spec, behavior) for simulator in self._fleet.simulators]
        return np.flatnonzero(np.concatenate(flags))

    def _check_arenas(self, arenas: Ids) -> None:
        unknown = np.setdiff1d(arenas, np.arange(self._fleet.arena_count))
        if len(unknown):
            raise UsageError(f"there is no arena with id {unknown[0]}; the fleet has {self._fleet.arena_count}")

    def _check_everyone(self) -> None:
        for name, routes in self._routes.items():
            self._require_policies(name, np.flatnonzero(routes.numbers == CALLER))

    def _require_policies(self, behavior: str, without: Array) -> None:
        if not len(without):
            return
        slot = int(without[0])
        simulator = self._fleet.simulators[self._seatings[behavior].simulators[slot]]
        agent = self._fleet.spec.behavior(behavior).agent_name(slot - simulator.slots(behavior).start)
        raise UsageError(f"no policy is given for {agent}")

    # Acting

    def seed(self, seed: int) -> None:
        """Make the `seeds` that policies are given repeat, where the caller supplies none."""
        self._random = np.random.default_rng(seed)

    @property
    def needs_infos(self) -> bool:
        """Whether some policy asks for `infos`, so that `note` must see every update."""
        return any(actor.takes("infos") for routes in self._routes.values() for actor in routes.actors.values())

    def note(self, update: Update) -> None:
        """Keep an update's infos, for the policies that ask for `infos`."""
        for infos in self._infos.values():
            infos.note(update)

    def own_requests(self, behavior: str | None = None, simulators: Sequence[int] | None = None) -> Snapshot:
        """The requests that no policy answers, so that the caller must."""
        requests = self._fleet.requests(behavior, simulators)
        has_policy = self.has_policy(behavior)[requests.ids]
        return requests.take(np.flatnonzero(~has_policy)) if has_policy.any() else requests

    def act(self, requests: Snapshot, seeds: RowValues | None = None) -> list[Array]:
        """The policies' actions for these requests, as one array for each leaf of the action space.

        Args:
            requests: Each must be of a slot that has a policy.
            seeds: Gives a uint64 for each row of the requests that it is called with.
        """
        self.admit()
        behavior = requests.behavior
        routes = self._routes[behavior.name]
        count = len(requests.ids)
        if not count:
            return behavior.actions.zeros(0)
        size = self._max_batch or count
        if routes.only_actor is not None and size >= count:
            return self._call(routes.only_actor, requests, seeds)
        numbers = routes.numbers[requests.ids]
        self._require_policies(behavior.name, requests.ids[numbers == CALLER])
        parts = []
        for number, actor in routes.actors.items():
            rows = np.flatnonzero(numbers == number)
            for start in range(0, len(rows), size):
                batch = rows[start : start + size]
                parts.append([batch, *self._call(actor, requests.take(batch), seeds)])
        return _in_order(parts)[1:]

    def actions(
        self,
        own: Mapping[str, tuple[Array, Any]] | None = None,
        simulators: Sequence[int] | None = None,
        seeds: RowValues | None = None,
    ) -> dict[str, Any]:
        """The actions for `Fleet.send`: the caller's, and the policies' for all other requests.

        Args:
            own: For a behavior's name, the ids of its `own_requests` and a batch with an action for each.
            simulators: Those that will be stepped. The default is all that wait for a command.
            seeds: As for `act`.
        """
        self.admit()
        parts: dict[str, list[list[Array]]] = {name: [] for name in self._routes}
        for name, (ids, batch) in (own or {}).items():
            if len(ids):
                part = _own_part(self._fleet.spec.behavior(name), ids, batch)
                parts[name].append(part)
        merged = {}
        for name, routes in self._routes.items():
            if not (routes.actors or parts[name]):
                continue
            requests = self._fleet.requests(name, simulators)
            has_policy = routes.numbers[requests.ids] != CALLER
            # The fleet sees only how many rows there are, so a wrong id would give an action to another agent.
            _check_own_ids(name, parts[name], requests.ids[~has_policy])
            if has_policy.any():
                theirs = requests if has_policy.all() else requests.take(np.flatnonzero(has_policy))
                parts[name].append([theirs.ids, *self.act(theirs, seeds)])
            if parts[name]:
                merged[name] = requests.behavior.actions.nest(_in_order(parts[name])[1:])
        return merged

    def _call(self, actor: Actor, requests: Snapshot, seeds: RowValues | None) -> list[Array]:
        infos = self._infos[requests.behavior.name]
        try:
            return actor.checked_columns(requests, seeds or self._seeds, seats=self._seats, infos=infos.of)
        except PolicyError as error:
            if self._wraps_errors or error.__cause__ is None:
                raise
            raise error.__cause__ from None

    def _seeds(self, requests: Snapshot) -> Array:
        return self._random.integers(2**64, size=len(requests), dtype=np.uint64)

    def _seats(self, requests: Snapshot) -> Array:
        return np.asarray(self._seatings[requests.behavior.name].seat_names[requests.ids])


def _loaded(source: PolicySource) -> Policy:
    policy = load_policy(source) if isinstance(source, str | os.PathLike) else source
    if not callable(policy):
        raise UsageError(f"a policy must be callable, and {policy!r:.200} is not")
    return policy


def _widest_first(
    spec: SimulatorSpec, policies: Mapping[str, PolicySource], default: PolicySource | None
) -> list[tuple[Side | None, Policy | None]]:
    """Rules of which a later one overrides an earlier."""
    if not isinstance(policies, Mapping):
        raise UsageError(f"policies must be a dict by the name of a behavior, team or seat, not {policies!r:.200}")
    sides = {name: find_side(spec, name) for name in policies}
    loaded = {name: _loaded(source) for name, source in policies.items()}
    # A name that a team and a behavior share means the team, and whatever of the behavior is left over.
    rules: list[tuple[Side | None, Policy | None]] = [
        (side, loaded[side.name]) for side in behaviors(spec) if sides.get(side.name, side) != side
    ]
    if default is not None:
        rules.append((None, _loaded(default)))
    if sides:
        rules += [(side, loaded[side.name]) for side in known_sides(spec) if sides.get(side.name) == side]
    return rules


def _own_part(behavior: BehaviorSpec, ids: Array, batch: Any) -> list[Array]:
    columns = action_columns(behavior.actions, batch)
    if len(columns[0]) != len(ids):
        raise InvalidActionError(
            f"there are {len(columns[0])} actions for {len(ids)} agents of {behavior.name!r}; nothing was sent"
        )
    return [np.asarray(ids), *columns]


def _check_own_ids(behavior: str, parts: Sequence[list[Array]], wanted: Array) -> None:
    given = np.sort(parts[0][0]) if parts else wanted[:0]
    if not np.array_equal(given, wanted):
        raise InvalidActionError(
            f"the agents {wanted.tolist()!r:.200} of {behavior!r} ask for an action and have no policy, "
            f"but there are actions for {given.tolist()!r:.200}; nothing was sent"
        )


def _in_order(parts: Sequence[list[Array]]) -> list[Array]:
    """Join parts whose first column is a key, in ascending order of that key."""
    columns = join_columns(parts)
    return take_rows(columns, np.argsort(columns[0]))
