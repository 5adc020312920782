"""Waits for all of a fleet's simulators, or for the first few."""

import math
import time
from collections.abc import Sequence

from bridge.server.member import Member
from bridge.server.stats import Timesheet
from bridge.server.update import Update
from bridge.transport.link import WAIT_SLICE, Watcher


class Waiter:
    def __init__(self, timesheet: Timesheet) -> None:
        self._timesheet = timesheet
        self._watcher: Watcher | None = None

    def wait_for_all(self, members: Sequence[Member]) -> Update:
        update = Update([], [], [], members[0].spec if members else None)
        self._timesheet.charge_bridge()
        for member in members:
            while member.is_busy:
                self._poll(member, WAIT_SLICE, update)
        return update

    def wait_for_some(self, members: Sequence[Member], min_agents: int | None, timeout: float | None) -> Update:
        """Until the simulators that have answered hold `min_agents` slots, or the time is up."""
        self._watcher = self._watcher or Watcher()
        update = Update([], [], [], members[0].spec if members else None)
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        busy = [member for member in members if member.is_busy]

        def look() -> bool:
            for member in busy:
                self._poll(member, 0, update)
            busy[:] = [member for member in busy if member.is_busy]
            slots = sum(members[index].slots for index in update.simulators)
            return not busy or (min_agents is not None and bool(update.simulators) and slots >= min_agents)

        while not look() and (left := deadline - time.monotonic()) > 0:
            links = [member.connection.link for member in busy if not member.is_lost]
            self._watcher.wait(links, min(left, WAIT_SLICE))
        return update

    def close(self) -> None:
        if self._watcher is not None:
            self._watcher.close()

    def _poll(self, member: Member, timeout: float, update: Update) -> None:
        update.events += member.poll(timeout)
        self._timesheet.charge_wait(member.connection.arrived)
        if not member.is_busy:
            update.simulators.append(member.index)
            if member.was_replaced:
                member.was_replaced = False
                update.restarted.append(member.index)
