"""Divides one fleet's time among its simulators, the bridge and the learner."""

import math
from collections.abc import Sequence
from time import perf_counter

from bridge.fleet.handle import SimulatorHandle
from bridge.server.stats import Stats, seconds_since


class StepTimer:
    """Each `charge` gives somebody the time since the one before."""

    __slots__ = ("_bridge", "_handles", "_learner", "_mark", "_simulator", "started")

    def __init__(self, handles: Sequence[SimulatorHandle]) -> None:
        self.started = math.inf
        self._handles = handles
        self._mark = 0.0
        self._simulator = 0.0
        self._bridge = 0.0
        self._learner = 0.0

    def start(self) -> None:
        """At a reset. What came before the first is set-up, and is nobody's."""
        if self.started == math.inf:
            self.started = perf_counter()
            self._mark = self.started
        self.charge_learner()

    def charge_learner(self) -> None:
        """When the fleet is called."""
        now = perf_counter()
        self._learner += now - self._mark
        self._mark = now

    def charge_bridge(self) -> None:
        """When commands are out. A link's time is the simulator's: with no core to spare, a send runs it."""
        now = perf_counter()
        spent = now - self._mark
        sending = 0.0
        for handle in self._handles:
            connection = handle.supervisor.connection
            sending += connection.sending
            connection.sending = 0.0
        if sending > spent:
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
        """The fleet's totals so far. Any thread may call this."""
        handles = list(self._handles)
        return Stats(
            simulators=sum(handle.connection.closed_because is None for handle in handles),
            seconds=seconds_since(self.started),
            steps=sum(handle.steps for handle in handles),
            agent_steps=sum(handle.agent_steps for handle in handles),
            simulator_seconds=self._simulator,
            bridge_seconds=self._bridge,
            learner_seconds=self._learner,
            restarts=sum(handle.restarts for handle in handles),
            invalid_values=sum(handle.truncated_values + handle.refused_values for handle in handles),
        )
