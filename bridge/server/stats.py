"""What a server's environments have done, and where their time went."""

import math
import threading
from collections.abc import Iterable
from dataclasses import dataclass, fields
from time import perf_counter
from typing import Any, Protocol


@dataclass(frozen=True)
class Stats:
    """Totals since the first reset. `since` gives those of an interval."""

    simulators: int = 0
    """How many are connected now."""
    seconds: float = 0.0
    """Wall time."""
    steps: int = 0
    """Step commands, counting each simulator's apart."""
    agent_steps: int = 0
    """Actions, one for each agent that decided."""
    simulator_seconds: float = 0.0
    """Waiting for ticks: the simulators' own work, their client library, and the network."""
    bridge_seconds: float = 0.0
    """Checking and encoding actions, and decoding and checking ticks."""
    learner_seconds: float = 0.0
    """Everything between one call of the fleet and the next: the policy, its updates, and wrappers."""
    restarts: int = 0
    """Simulators that were lost, and were relaunched or waited for."""
    invalid_values: int = 0
    """Rows with a NaN or an unusable reward, whether they raised an error or truncated an episode."""

    @property
    def steps_per_second(self) -> float:
        """Agent steps for each second of wall time."""
        return self.agent_steps / self.seconds if self.seconds else 0.0

    @property
    def times(self) -> dict[str, float]:
        """The seconds of the "simulator", the "bridge" and the "learner"."""
        return {"simulator": self.simulator_seconds, "bridge": self.bridge_seconds, "learner": self.learner_seconds}

    @property
    def shares(self) -> dict[str, float]:
        """`times` as fractions that add up to 1, or all 0 before the first reset."""
        total = sum(self.times.values()) or 1.0
        return {part: seconds / total for part, seconds in self.times.items()}

    def since(self, earlier: "Stats") -> "Stats":
        """What happened after an earlier reading."""
        changes = {name: getattr(self, name) - getattr(earlier, name) for name in (*_SUMMED, "seconds")}
        return Stats(self.simulators, **changes)


_SUMMED = [field.name for field in fields(Stats) if field.name not in ("simulators", "seconds")]


def _add_up(parts: Iterable[Stats], **others: Any) -> Stats:
    parts = list(parts)
    return Stats(**{name: sum(getattr(part, name) for part in parts) for name in _SUMMED}, **others)


def seconds_since(start: float) -> float:
    """By `perf_counter`; 0 for a start that has not come."""
    return max(perf_counter() - start, 0.0)


class StatsSource(Protocol):
    """One fleet's figures."""

    started: float
    """When it was first reset, by `perf_counter`; infinite until then."""

    def stats(self) -> Stats:
        """Its totals so far."""


class StatsTotals:
    """Adds up a server's open fleets and its closed ones."""

    def __init__(self) -> None:
        # Reentrant, because the garbage collector can close a forgotten fleet at any moment.
        self._lock = threading.RLock()
        self._open: list[StatsSource] = []
        self._closed = Stats()
        self._started = math.inf

    def open(self, source: StatsSource) -> None:
        """Count a fleet from now on."""
        with self._lock:
            self._open.append(source)

    def close(self, source: StatsSource) -> None:
        """Keep a fleet's last figures, and let go of it."""
        with self._lock:
            if source in self._open:
                self._open.remove(source)
                self._closed = _add_up([source.stats(), self._closed])
                self._started = min(self._started, source.started)

    def stats(self, simulators: int) -> Stats:
        """The totals, with this many simulators connected."""
        with self._lock:
            sources = list(self._open)
            started = min([self._started, *(source.started for source in sources)])
            parts = [self._closed, *(source.stats() for source in sources)]
            return _add_up(parts, simulators=simulators, seconds=seconds_since(started))
