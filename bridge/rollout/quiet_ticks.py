"""A deadline for ticks that bring no row for the agents that someone waits for."""

from bridge.advice import advice
from bridge.errors import SimulatorTimeoutError
from bridge.fleet.fleet import Fleet
from bridge.transport.wait_budget import WaitBudget


class QuietTicks:
    """One wait. A simulator that keeps answering, but never for these agents, would otherwise be a hang."""

    def __init__(self, fleet: Fleet, *, resetting: bool) -> None:
        self._setting = "reset_timeout" if resetting else "step_timeout"
        self._budget = WaitBudget(fleet.timeouts.reset if resetting else fleet.timeouts.step)
        self._ticks = 0

    def count(self, waiting_for: str) -> None:
        """Note one more tick, and raise an error if the time is up."""
        self._ticks += 1
        if self._budget.has_run_out():
            raise SimulatorTimeoutError(
                f"{self._ticks} ticks came in {self._budget.limit:g} s, and none had a row for {waiting_for}. "
                "Check that the simulator adds its agents and lets them decide"
                + advice(f", or raise `{self._setting}`")
            )
