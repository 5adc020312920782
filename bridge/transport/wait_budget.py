"""A stopwatch for waits that have a deadline."""

import time

WAIT_SLICE = 0.1
"""No wait blocks for longer, so that Ctrl-C works on every platform and deadlines are looked at."""

# A longer gap between two looks means that this process was stopped or busy, and not that it waited.
_LONGEST_LAP = 5 * WAIT_SLICE


class WaitBudget:
    """Counts only time spent waiting, so that a learner that pauses is not blamed on a simulator."""

    __slots__ = ("_last", "_waited", "limit")

    def __init__(self, limit: float | None) -> None:
        self.limit = limit
        self._waited = 0.0
        self._last = time.monotonic()

    def has_run_out(self) -> bool:
        """Call this after each wait that did not finish the job."""
        now = time.monotonic()
        self._waited += min(now - self._last, _LONGEST_LAP)
        self._last = now
        return self.limit is not None and self._waited >= self.limit
