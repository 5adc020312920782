"""Which slots of a fleet are a vector environment's sub-environments."""

import math
from collections.abc import Mapping

import numpy as np

from bridge.advice import advice, in_python, setting
from bridge.errors import UsageError
from bridge.fleet.fleet import Fleet
from bridge.fleet.selection import Selection
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array
from bridge.protocol.usual_agents import usual_agents
from bridge.rollout.router import PolicyRouter
from bridge.rollout.seating import ALONE
from bridge.rollout.unsupported import UnsupportedTaskError


class ChosenSlots:
    """The learner's slots, all of one behavior. Sub-environment i is the slot `ids[i]`.

    An array of *flags* has one for each of the behavior's slots in the fleet, chosen or not.
    """

    def __init__(self, fleet: Fleet, behavior: BehaviorSpec, ids: Array) -> None:
        self.behavior = behavior
        self.ids = ids
        self.arena_of = fleet.arena_of(behavior.name)
        self.flags = self.as_flags(ids)
        self.are_all = len(ids) == len(self.flags)
        self._has_arenas = fleet.spec.arenas is not None
        self._first_slots = np.array([simulator.slots(behavior.name).start for simulator in fleet.simulators])

    def as_flags(self, ids: Array) -> Array:
        """Flags that are true for these slots."""
        flags = np.zeros(len(self.arena_of), np.bool_)
        flags[ids] = True
        return flags

    def any_by_simulator(self, flags: Array) -> Array:
        """For each simulator, whether the flag of any of its slots is true."""
        return np.asarray(np.logical_or.reduceat(flags, self._first_slots))

    def with_arena_mates(self, flags: Array) -> Array:
        """These slots, and the chosen ones that share an arena with any of them."""
        if not self._has_arenas:
            return flags
        arenas = self.arena_of[flags & (self.arena_of != ALONE)]
        return np.asarray(flags | (self.flags & np.isin(self.arena_of, arenas)))

    def to_reset(self, ids: Array, seed_of: Mapping[int, int | None] | None = None) -> Selection:
        """What must be reset to reset these slots: those on their own, and the arenas of the others."""
        seed_of = seed_of or {}
        is_alone = self.arena_of[ids] == ALONE
        alone = ids[is_alone]
        seated = ids[~is_alone]
        arenas, lowest = np.unique(self.arena_of[seated], return_index=True)
        seeds = [seed_of.get(slot) for slot in alone.tolist()]
        # An arena takes the seed of its lowest slot.
        arena_seeds = [seed_of.get(slot) for slot in seated[lowest].tolist()]
        return Selection({self.behavior.name: alone}, arenas, {self.behavior.name: seeds}, arena_seeds)


def choose_slots(
    fleet: Fleet,
    router: PolicyRouter,
    behavior: str | None,
    *,
    agents: int | None = None,
    num_envs: int | None = None,
    may_add: bool = False,
    padding: bool = False,
) -> ChosenSlots:
    """The slots of a behavior that no policy has.

    Args:
        fleet: Whose slots they are.
        router: It must have a policy for every agent of the other behaviors.
        behavior: The default is the only one that the policies leave.
        agents: Only the first this many of each simulator.
        num_envs: Exactly this many in all. Each simulator must have at least one of them.
        may_add: Claim more simulators if `num_envs` needs them.
        padding: Slots may be empty, so a simulator's spare ones are chosen too.
    """
    spec = _learners_behavior(fleet, router, behavior)
    while True:
        _require_policies_for_others(fleet, router, spec.name)
        parts = _free_slots(fleet, router, spec.name, agents, padding)
        ids = np.concatenate(parts)
        in_last = len(parts[-1])
        if num_envs is None or len(ids) - in_last < num_envs <= len(ids):
            return ChosenSlots(fleet, spec, ids[:num_envs])
        if not may_add or num_envs < len(ids):
            raise UsageError(f"num_envs is {num_envs}, but {len(parts)} simulators have {len(ids)} slots")
        fleet.add_simulators(math.ceil((num_envs - len(ids)) / in_last))


def _learners_behavior(fleet: Fleet, router: PolicyRouter, name: str | None) -> BehaviorSpec:
    left = [behavior for behavior in fleet.spec.behaviors if not router.has_policy(behavior.name).all()]
    if not left:
        raise UsageError("the policies leave no agent for this environment to control")
    if name is None and len(left) > 1:
        names = [behavior.name for behavior in fleet.spec.behaviors]
        raise UnsupportedTaskError(f"the simulator has the behaviors {names}{advice('; choose one with `behavior=`')}")
    behavior = left[0] if name is None else fleet.spec.behavior(name)
    if behavior not in left:
        raise UsageError(f"this environment controls the behavior {behavior.name!r}, so it takes no policy for it")
    return behavior


def _require_policies_for_others(fleet: Fleet, router: PolicyRouter, own: str) -> None:
    for other in fleet.spec.behaviors:
        if other.name != own and not router.has_policy(other.name).all():
            raise UsageError(
                f"this environment does not control the behavior {other.name!r}, so something else must act for it: "
                + in_python(f"give policies={{{other.name!r}: policy}}", f"give --policy {other.name}=POLICY")
            )


def _free_slots(fleet: Fleet, router: PolicyRouter, behavior: str, agents: int | None, padding: bool) -> list[Array]:
    """For each simulator, the ids of its first `agents` slots that have no policy."""
    has_policy = router.has_policy(behavior)
    parts = []
    for simulator in fleet.simulators:
        slots = np.array(simulator.slots(behavior))
        if agents is None and not padding:
            slots = slots[: usual_agents(simulator.spec.metadata, behavior)]
        free = slots[~has_policy[slots]]
        if not len(free):
            raise UsageError(f"the policies leave no agent of {simulator.name} for this environment to control")
        if agents is not None and agents > len(free):
            raise UsageError(f"{setting('agents')} is {agents}, but {simulator.name} has only {len(free)} slots")
        parts.append(free[:agents])
    return parts
