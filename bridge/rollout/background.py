"""Acts for the behaviors that an environment does not control."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from bridge.errors import UsageError
from bridge.fleet.fleet import Fleet
from bridge.policies.actor import Actor, Policy


class Background:
    def __init__(self, fleet: Fleet, controlled: Collection[str], policies: Mapping[str, Policy] | None) -> None:
        self._fleet = fleet
        self._actors = {fleet.spec.behavior(name).name: Actor(one) for name, one in (policies or {}).items()}
        self.behaviors = [one.name for one in fleet.spec.behaviors if one.name not in controlled]
        for name in self.behaviors:
            if name not in self._actors:
                raise UsageError(
                    f"this environment does not control the behavior {name!r}, so something else must act for it: "
                    f"give policies={{{name!r}: policy}}"
                )
        for name in self._actors:
            if name in controlled:
                raise UsageError(f"this environment controls the behavior {name!r}, so it takes no policy for it")

    def actions(self, simulators: Sequence[int] | None = None) -> dict[str, Any]:
        """The actions for `Fleet.send`, for every other behavior that has requests."""
        found = {name: self._fleet.requests(name, simulators) for name in self.behaviors}
        return {name: self._actors[name].act(requests) for name, requests in found.items() if len(requests)}
