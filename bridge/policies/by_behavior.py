"""One policy that holds a network for each of several behaviors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bridge.errors import UsageError, printable
from bridge.policies.actor import Policy
from bridge.policies.network import Network
from bridge.protocol.spec import BehaviorSpec


@dataclass(frozen=True)
class BehaviorPolicies:
    """What a run trained on a simulator with several behaviors: a network for each, by name."""

    networks: Mapping[str, Network]

    def __call__(self, observations: Any) -> Any:
        """Refuse, since observations do not say whose they are."""
        raise UsageError(
            f"this policy has a network for each of {list(self.networks)!r:.300}: call its bind(behavior), "
            "or one of its `networks`"
        )

    def network(self, behavior: str) -> Network:
        """The network that was trained for the behavior of this name."""
        if behavior not in self.networks:
            trained = f"{list(self.networks)!r:.300}"
            raise UsageError(printable(f"the policy was trained for the behaviors {trained}, and not for {behavior!r}"))
        return self.networks[behavior]

    def bind(self, behavior: BehaviorSpec) -> Policy:
        """The behavior's own policy."""
        return self.network(behavior.name).bind(behavior)
