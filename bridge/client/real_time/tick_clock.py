"""When a real-time simulator's ticks are due."""

from typing import Protocol


class Clock(Protocol):
    """The `time` module is one."""

    def perf_counter(self) -> float:
        """Seconds since any fixed moment."""

    def sleep(self, seconds: float, /) -> None:
        """Wait this long."""


class TickClock:
    """Keeps to a fixed grid, so that small delays don't add up."""

    def __init__(self, period: float, clock: Clock) -> None:
        self.now = clock.perf_counter
        self.due = self.now()
        self._period = period
        self._clock = clock

    def await_tick(self) -> None:
        """Sleep until the tick is due, and set the next one's time."""
        early = self.due - self.now()
        if early > 0:
            self._clock.sleep(early)
        self.due += self._period
        # After a long delay, start a new grid: a burst of ticks to catch up would jolt a robot.
        now = self.now()
        if self.due <= now:
            self.due = now + self._period
