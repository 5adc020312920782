"""How long the server waits, and a stopwatch for those waits."""

import time
from dataclasses import dataclass, fields

from bridge.errors import UsageError
from bridge.transport.link import WAIT_SLICE


@dataclass(frozen=True)
class Timeouts:
    """In seconds. None waits for ever."""

    connect: float | None
    hello: float | None
    reset: float | None
    step: float | None

    def __post_init__(self) -> None:
        for field in fields(self):
            if (seconds := getattr(self, field.name)) is not None and not seconds > 0:
                raise UsageError(f"{field.name}_timeout must be above 0, or None for no deadline, not {seconds}")


class WaitBudget:
    """Counts only time spent waiting, so that a learner that pauses is not blamed on a simulator."""

    __slots__ = ("_last", "_waited", "limit")

    def __init__(self, limit: float | None) -> None:
        self.limit = limit
        self._waited = 0.0
        self._last = time.monotonic()

    def has_run_out(self) -> bool:
        """Call this after each wait that brought nothing."""
        now = time.monotonic()
        self._waited += min(now - self._last, 5 * WAIT_SLICE)
        self._last = now
        return self.limit is not None and self._waited >= self.limit
