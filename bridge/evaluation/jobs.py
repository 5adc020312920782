"""What the schedule and an episode runner say to each other. On Ray, these cross between processes."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bridge.evaluation.episode import Episode


class JobKey(NamedTuple):
    """Tells an episode from every other of its run. A seed alone does not, since seeds can be shared."""

    lineup: int
    """Which policies play: an evaluation's own (0) or its baseline (1), or one pairing of a tournament."""
    scenario: int
    seed: int


@dataclass(order=True, slots=True)
class Job:
    """An episode to play."""

    key: JobKey
    round: int
    limit: float = math.inf
    """The steps after which it can no longer count."""
    retries: int = 0


@dataclass(slots=True)
class Order:
    """What a runner is told: new jobs, and new limits for those that it holds."""

    jobs: list[Job] = field(default_factory=list)
    limits: dict[JobKey, float] = field(default_factory=dict)


@dataclass(slots=True)
class Report:
    """What a runner answers."""

    room: int = 0
    """How many more jobs it asks for."""
    episodes: dict[JobKey, Episode] = field(default_factory=dict)
    lengths: dict[JobKey, int] = field(default_factory=dict)
    """The steps so far of jobs under way."""
    retried: list[JobKey] = field(default_factory=list)
    """The jobs that were lost with a simulator, and will begin again."""
    video: bytes | None = None
    simulators: list[dict[str, Any]] = field(default_factory=list)
    """A description of each simulator that it has taken on since its last report."""
    sides: tuple[str, ...] = ()
    """In its first report: the name of the scored side, and in a tournament that of the other."""
