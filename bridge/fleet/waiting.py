"""Waits for all of a fleet's simulators, or for the first few."""

import math
import time
from collections.abc import Sequence

from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.update import Update
from bridge.server.stats import StepTimer
from bridge.transport.link import WAIT_SLICE, Watcher


class Waiter:
    def __init__(self, timer: StepTimer) -> None:
        self._timer = timer
        self._watcher: Watcher | None = None
        self._next_round = 0.0

    def wait_for_all(self, members: Sequence[SimulatorHandle]) -> Update:
        update = _empty_update(members)
        self._timer.charge_bridge()
        for member in members:
            while member.is_busy:
                self._poll(member, WAIT_SLICE, update)
        return update

    def wait_for_some(
        self, members: Sequence[SimulatorHandle], min_agents: int | None, timeout: float | None
    ) -> Update:
        """Until the simulators that have answered hold `min_agents` slots, or the time is up."""
        self._watcher = self._watcher or Watcher()
        update = _empty_update(members)
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        busy = [member for member in members if member.is_busy]
        slots = 0
        while busy:
            for member in self._due(self._watcher, busy, deadline):
                self._poll(member, 0, update)
                if not member.is_busy:
                    busy.remove(member)
                    slots += member.slots
            if (min_agents is not None and update.simulators and slots >= min_agents) or time.monotonic() >= deadline:
                break
        return update

    def _due(self, watcher: Watcher, busy: Sequence[SimulatorHandle], deadline: float) -> list[SimulatorHandle]:
        """Those that something came from; and now and then all, for their deadlines and replacements."""
        if (now := time.monotonic()) >= self._next_round:
            self._next_round = now + WAIT_SLICE
            return list(busy)
        watched = {member.connection.link: member for member in busy if not member.is_lost}
        return [watched[link] for link in watcher.wait(list(watched), max(min(deadline, self._next_round) - now, 0))]

    def close(self) -> None:
        if self._watcher is not None:
            self._watcher.close()

    def _poll(self, member: SimulatorHandle, timeout: float, update: Update) -> None:
        update.events += member.poll(timeout)
        self._timer.charge_wait(member.connection.arrived)
        if member.was_lost:
            member.was_lost = False
            update.lost.append(member.index)
        if not member.is_busy:
            update.simulators.append(member.index)
            if member.was_replaced:
                member.was_replaced = False
                update.restarted.append(member.index)


def _empty_update(members: Sequence[SimulatorHandle]) -> Update:
    return Update([], [], [], members[0].spec if members else None)
