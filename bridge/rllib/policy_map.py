"""Which of RLlib's policies acts for each agent."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

from bridge.errors import UsageError
from bridge.protocol.spec import Seat
from bridge.rllib.multi_agent_env import MultiAgentEnv

PolicyPer: TypeAlias = Literal["behavior", "team", "seat"] | Callable[[Seat], str]


class PolicyMap:
    """RLlib's `policy_mapping_fn`, as a table. Checkpoints pickle it, so its name and attribute must stay."""

    def __init__(self, seats: Mapping[str, Seat], policy_per: PolicyPer) -> None:
        names = {agent: _policy_name(seat, seats, policy_per) for agent, seat in seats.items()}
        # A policy's name becomes a folder in each checkpoint.
        self.policies = {agent: re.sub(r"[^\w-]", "_", name) for agent, name in names.items()}
        if len(set(self.policies.values())) < len(set(names.values())):
            raise UsageError(
                f"some of the policy names {sorted(set(names.values()))!r:.500} differ only in punctuation; "
                "give policy_per= a function that names them"
            )

    def __call__(self, agent: Any, episode: Any = None, **others: Any) -> str:
        """The name of the agent's policy."""
        return self.policies[agent]

    def check_sharing(self, env: MultiAgentEnv) -> None:
        """Raise an error if agents with different spaces would share a policy."""
        first_agents: dict[str, str] = {}
        for agent, policy in self.policies.items():
            first = first_agents.setdefault(policy, agent)
            if any(space(agent) != space(first) for space in (env.get_observation_space, env.get_action_space)):
                raise UsageError(f"the agents {first!r} and {agent!r} differ in spaces, so cannot share {policy!r}")


def _policy_name(seat: Seat, seats: Mapping[str, Seat], policy_per: PolicyPer) -> str:
    if callable(policy_per):
        name = policy_per(seat)
        if not (isinstance(name, str) and name):
            raise UsageError(f"policy_per gave {name!r} for the seat {seat.name!r}, which is not a policy's name")
        return name
    if policy_per not in ("behavior", "team", "seat"):
        raise UsageError(f'policy_per must be "behavior", "team", "seat" or a function, not {policy_per!r}')
    if policy_per == "seat":
        return seat.name
    if policy_per == "behavior" or not seat.team:
        return seat.behavior
    # One network cannot take two behaviors' spaces.
    is_mixed = any(other.team == seat.team and other.behavior != seat.behavior for other in seats.values())
    return f"{seat.team}_{seat.behavior}" if is_mixed else seat.team
