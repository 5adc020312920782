"""Which policies play an episode."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bridge.errors import UsageError
from bridge.fleet.fleet import Fleet
from bridge.policies.actor import Policy
from bridge.rollout.router import PolicyRouter
from bridge.rollout.sides import Side, find_side


@dataclass(frozen=True)
class Lineup:
    """An evaluation has one for its policy and one for its baseline. A tournament has one for each pairing."""

    default: Policy | None
    """For everyone that the others leave."""
    named: Mapping[str, Policy] = field(default_factory=dict)
    """By the name of a behavior, a team or a seat."""
    contenders: tuple[Policy, ...] = ()
    """For the scored side, and in a tournament for the other, whatever the rest says."""

    def router(self, fleet: Fleet, sides: Sequence[Side], max_batch: int | None) -> PolicyRouter:
        """A router in which every slot has a policy that fits."""
        if len(self.contenders) > 1:
            self._refuse_overridden(fleet, sides)
        router = PolicyRouter(fleet, self.named, default=self.default, max_batch=max_batch)
        for side, policy in zip(sides, self.contenders, strict=False):
            router.assign(side, policy)
        router.require_everyone()
        return router

    def _refuse_overridden(self, fleet: Fleet, sides: Sequence[Side]) -> None:
        taken = {seat for side in sides for seat in side.seats}
        for name in self.named:
            side = find_side(fleet.spec, name)
            if side.behavior is None and taken.issuperset(side.seats):
                raise UsageError(f"{name!r} is played by the tournament's policies, so it cannot have another")
