"""How far a training run has come, as figures and as text."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Status:
    """How far a run has come."""

    steps: int = 0
    steps_per_second: float = 0.0
    recent_return: float | None = None
    evaluated_return: float | None = None
    best_return: float | None = None
    restarts: int = 0
    shares: dict[str, float] = field(default_factory=dict)
    """Of the time, that of the "simulator", the "bridge" and the "learner". An evaluation's is not counted."""
    has_reached_target: bool = False
    policy: Path | None = None
    """Where the latest policy is, once it has been saved."""
    rating: float | None = None
    """In self-play, the strength against past selves. The first of them has 1000."""
    lesson: int | None = None
    """In a curriculum, counted from 1."""

    def progress(self) -> str:
        """One line, to show while the run goes on."""
        parts = [f"{self.steps:,} steps", f"{self.steps_per_second:,.0f} a second"]
        if self.lesson is not None:
            parts.append(f"lesson {self.lesson}")
        if self.rating is not None:
            parts.append(f"rating {self.rating:,.0f}")
        for name, value in (("return", self.recent_return), ("evaluation", self.evaluated_return)):
            if value is not None:
                parts.append(f"{name} {value:,.2f}")
        if self.restarts:
            parts.append(f"simulator restarts {self.restarts}")
        if self.shares:
            parts.append("time in " + " / ".join(f"{part} {share:.0%}" for part, share in self.shares.items()))
        return ", ".join(parts)

    def summary(self) -> list[str]:
        """The lines to show at the end, also after an error. There are none if nothing was done."""
        if self.policy is None and not self.steps_per_second:
            return []
        lines = [f"{'Reached the target' if self.has_reached_target else 'Stopped'} at {self.progress()}."]
        if self.policy is not None:
            lines.append(f"Policy: {self.policy}")
        if self.policy is not None and self.best_return is not None:
            lines.append(f"Best evaluated policy ({self.best_return:,.2f}): {self.policy.with_stem('best')}")
        return lines
