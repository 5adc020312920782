"""What a training run needs from an algorithm."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from bridge.fleet.fleet import Fleet
from bridge.server.server import Server


@dataclass(frozen=True)
class Start:
    """All that a learner is made from."""

    server: Server
    folder: Path
    """The run's."""
    env_options: Mapping[str, Any]
    settings: Mapping[str, Any]
    """The hyperparameters that differ from their defaults."""
    seed: int
    total_steps: int
    """At which the run will stop."""
    target_return: float | None = None
    is_evaluated: bool = False
    """Whether evaluations run beside the training."""
    steps: int = 0
    saved: Path | None = None
    """To resume: a folder that `save` wrote."""


class Learner(Protocol):
    """An algorithm that has claimed its simulators."""

    fleet: Fleet | None
    """None if it learns with no simulator."""
    recent_return: float | None
    """The mean over the latest training episodes; None until there are enough to go by."""
    rating: float | None = None
    """In self-play, its strength against its past selves."""
    lesson: int | None = None
    """In a curriculum, the one that it is in, counted from 1."""

    @property
    def steps(self) -> int:
        """Agent steps so far, those before a resume included."""

    @property
    def may_reach_target(self) -> bool:
        """Whether `recent_return` is earned on the task that the run's target is for."""
        return True

    @property
    def sampled_return(self) -> float | None:
        """`recent_return`, if it is earned with drawn actions, on the task that an evaluation plays."""
        return None

    @property
    def evaluation_parameters(self) -> Mapping[str, Any]:
        """Parameters for the simulators that evaluate it, under those that the user gives."""
        return {}

    def advance(self, on_step: Callable[[], None]) -> dict[str, float]:
        """Collect a batch and learn from it. Returns the algorithm's own figures, for the log."""

    def save(self, folder: Path) -> Path:
        """Write the policy as files called `policy.*`, and whatever else resuming needs. Returns the policy's path."""

    def save_policy(self, folder: Path) -> Path:
        """The same, where only the policy is needed."""
        return self.save(folder)

    def close(self) -> None:
        """Give the simulators back."""
