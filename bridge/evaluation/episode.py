"""What is known of one episode."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from bridge.protocol.parameters import ParameterValue
from bridge.protocol.tensors import Array

Outcome: TypeAlias = Literal["win", "draw", "loss"]


@dataclass
class Trajectory:
    """One life of one agent. Arrays are keyed by their leaf's path, which is "" for a space with no parts."""

    observations: dict[str, Array]
    """One for each action, and then the final observation unless the episode is partial."""
    actions: dict[str, Array]
    rewards: Array
    """What followed each action, the team's reward included."""


@dataclass
class Episode:
    """One episode of an agent on its own, or of an arena."""

    seed: int
    return_: float
    """In an arena: the scored agents' own rewards, plus their team's reward once."""
    discounted_return: float
    length: int
    """Env steps. An arena takes one when any member acts."""
    agent_steps: int
    """The actions of all its agents."""
    seconds: float
    """Simulated time; 0 if the simulator reports none."""
    ending: Literal["terminated", "truncated", "partial"]
    end_reason: str | None = None
    """Set if the simulator removed or reset the agent in mid-episode."""
    outcome: Outcome | None = None
    """None unless the evaluation has a `win_key`, a `win_return` or a `draw_return`."""
    team_returns: dict[str, float] = field(default_factory=dict)
    info: dict[str, Any] = field(default_factory=dict)
    """The final info: the arena's, over that of the scored agents."""
    scenario: int = 0
    """Its position in the evaluation's scenarios."""
    parameters: dict[str, ParameterValue] = field(default_factory=dict)
    """All the parameters of its simulator."""
    round: int = 0
    retries: int = 0
    """How many times it was lost with a simulator and begun again."""
    simulator: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    trajectories: dict[str, Trajectory] = field(default_factory=dict, repr=False, compare=False)
    """If they were asked for: one for each seat or agent. A seat's second life is "NAME#2"."""

    @property
    def is_partial(self) -> bool:
        """Whether a budget of steps stopped it before its end."""
        return self.ending == "partial"
