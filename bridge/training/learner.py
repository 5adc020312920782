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
    env_options: Mapping[str, Any]
    settings: Mapping[str, Any]
    """The hyperparameters that differ from their defaults."""
    seed: int
    steps: int = 0
    saved: Path | None = None
    """To resume: a folder that `save` wrote."""


class Learner(Protocol):
    """An algorithm that has claimed its simulators."""

    fleet: Fleet
    recent_return: float | None
    """The mean over the latest training episodes; None until there are enough to go by."""

    @property
    def steps(self) -> int:
        """Agent steps so far, those before a resume included."""

    def advance(self, on_step: Callable[[], None]) -> dict[str, float]:
        """Collect a batch and learn from it. Returns the algorithm's own figures, for the log."""

    def save(self, folder: Path) -> Path:
        """Write the policy as files called `policy.*`, and whatever else resuming needs. Returns the policy's path."""

    def close(self) -> None:
        """Give the simulators back."""
