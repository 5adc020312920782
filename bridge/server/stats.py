"""What a server's environments have done, and where their time went."""

import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from time import perf_counter
from typing import Any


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


def _seconds_since(start: float) -> float:
    return max(perf_counter() - start, 0.0)


class StepTimer:
    """One fleet's time. Each `charge` gives somebody the time since the one before."""

    __slots__ = ("_bridge", "_learner", "_mark", "_members", "_simulator", "started")

    def __init__(self, members: Sequence[Any]) -> None:
        self.started = math.inf
        self._members = members
        self._mark = self._simulator = self._bridge = self._learner = 0.0

    def start(self) -> None:
        """At a reset. What came before the first is set-up, and is nobody's."""
        if self.started == math.inf:
            self.started = self._mark = perf_counter()
        self.charge_learner()

    def charge_learner(self) -> None:
        now = perf_counter()
        self._learner += now - self._mark
        self._mark = now

    def charge_bridge(self) -> None:
        """Time in a link is the simulator's: with no core to spare, a send runs it before it returns."""
        now, sending = perf_counter(), 0.0
        for member in self._members:
            sending += member.connection.sending
            member.connection.sending = 0.0
        if sending > (spent := now - self._mark):
            sending = spent
        self._simulator += sending
        self._bridge += spent - sending
        self._mark = now

    def charge_wait(self, arrived: float) -> None:
        """The simulator until its frame `arrived`, if one has since the last charge, and the bridge after that."""
        now = perf_counter()
        if arrived <= self._mark:
            arrived = now
        self._simulator += arrived - self._mark
        self._bridge += now - arrived
        self._mark = now

    def stats(self) -> Stats:
        members = list(self._members)
        return Stats(
            sum(member.connection.closed_because is None for member in members),
            _seconds_since(self.started),
            sum(member.steps for member in members),
            sum(member.agent_steps for member in members),
            self._simulator,
            self._bridge,
            self._learner,
            sum(member.restarts for member in members),
            sum(member.ledger.invalid_values + member.refused_values for member in members),
        )


class StepTimers:
    """Those of a server's open fleets, and the totals of the closed ones."""

    def __init__(self) -> None:
        # Reentrant, because the garbage collector can close a forgotten fleet at any moment.
        self._lock = threading.RLock()
        self._open: list[StepTimer] = []
        self._closed = Stats()
        self._started = math.inf

    def open(self, members: Sequence[Any]) -> StepTimer:
        with self._lock:
            self._open.append(sheet := StepTimer(members))
        return sheet

    def close(self, sheet: StepTimer) -> None:
        with self._lock:
            self._open.remove(sheet)
            self._closed, self._started = _add_up([sheet.stats(), self._closed]), min(self._started, sheet.started)

    def stats(self, simulators: int) -> Stats:
        with self._lock:
            sheets, closed = list(self._open), self._closed
            seconds = _seconds_since(min([self._started, *(sheet.started for sheet in sheets)]))
            return _add_up([closed, *(sheet.stats() for sheet in sheets)], simulators=simulators, seconds=seconds)
