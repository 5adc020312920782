"""What every environment's step needs: a deadline for ticks that have no row for it, and a guard for lost rows."""

import contextlib
from collections.abc import Iterator

from bridge.errors import SimulatorTimeoutError
from bridge.fleet.fleet import Fleet
from bridge.server.timeouts import WaitBudget


@contextlib.contextmanager
def delivering(fleet: Fleet) -> Iterator[None]:
    """Wraps the way from a fleet to the learner. If rows are dropped on it, only a reset can follow."""
    try:
        yield
    except BaseException as error:
        fleet.note_failure(error)
        raise


class QuietTicks:
    """A simulator that keeps answering, but never for these agents, would otherwise be a hang."""

    def __init__(self, fleet: Fleet, *, resetting: bool) -> None:
        timeouts = fleet.server.pool.timeouts
        self._setting = "reset_timeout" if resetting else "step_timeout"
        self._budget = WaitBudget(timeouts.reset if resetting else timeouts.step)
        self._ticks = 0

    def count(self, waiting_for: str) -> None:
        self._ticks += 1
        if self._budget.has_run_out():
            raise SimulatorTimeoutError(
                f"{self._ticks} ticks came in {self._budget.limit:g} s, and none had a row for {waiting_for}. "
                f"Check that the simulator adds its agents and lets them decide, or raise {self._setting}"
            )
