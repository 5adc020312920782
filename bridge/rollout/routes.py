"""The policy of each of one behavior's slots."""

from collections.abc import Sequence

import numpy as np

from bridge.policies.actor import Actor, Policy
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array

CALLER = 0
"""The number of a slot that has no policy, so that the router's caller acts for it."""


class Routes:
    """A number for each slot, and an actor for each number. Slots with the same policy object share both."""

    def __init__(self, behavior: BehaviorSpec) -> None:
        self.numbers = np.zeros(0, np.int64)
        self.actors: dict[int, Actor] = {}
        self.only_actor: Actor | None = None
        """The actor of every slot, if they all have the same."""
        self._behavior = behavior

    def change(self, slots: int, choices: Sequence[tuple[Array, Policy | None]]) -> None:
        """Grow to this many slots, and give some to each policy in turn. If one does not fit, nothing changes."""
        before = np.pad(self.numbers, (0, slots - len(self.numbers)))
        numbers = before.copy()
        policies = {number: actor.policy for number, actor in self.actors.items()}
        for ids, policy in choices:
            numbers[ids] = CALLER if policy is None else _number_of(policy, policies)
        # Only what is left in use is bound: a default need not fit a behavior that others play.
        in_use = set(np.unique(numbers).tolist())
        self.actors = {
            number: self.actors.get(number) or Actor(policy, self._behavior)
            for number, policy in policies.items()
            if number in in_use
        }
        self.numbers = numbers
        self.only_actor = self.actors.get(min(in_use)) if len(in_use) == 1 else None
        # A recurrent policy must not go on from what it remembered when it last had the slot.
        for actor in self.actors.values():
            actor.forget(np.flatnonzero(numbers != before))


def _number_of(policy: Policy, known: dict[int, Policy]) -> int:
    """The number that this very object has in `known`, to which it is added if it is new."""
    for number, other in known.items():
        if other is policy:
            return number
    number = max(known, default=CALLER) + 1
    known[number] = policy
    return number
