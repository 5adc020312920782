"""Waits for all of a fleet's simulators, or for the first few."""

import logging
import math
import time
from collections.abc import Sequence

from bridge.errors import BridgeError
from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.step_timer import StepTimer
from bridge.fleet.supervisor import BUSY, READY, STARTING
from bridge.fleet.update import PlannedUpdate, Update
from bridge.fleet.views import planned_update
from bridge.protocol.events import Tick
from bridge.protocol.ledger.planned import PlannedLedger
from bridge.protocol.slot_rows import SlotRows
from bridge.transport.link import WAIT_SLICE
from bridge.transport.watcher import Watcher

log = logging.getLogger("bridge")


class Waiter:
    """Polls simulators, and decides whether the fleet can go on without one that is not coming back."""

    def __init__(self, handles: Sequence[SimulatorHandle], timer: StepTimer, *, needs_all: bool) -> None:
        self._handles = handles
        self._timer = timer
        self._needs_all = needs_all
        self._watcher: Watcher | None = None
        self._next_round = 0.0
        self._reported: set[BridgeError] = set()

    def wait_for_all(self, handles: Sequence[SimulatorHandle]) -> Update:
        """Until each of these has answered. A fleet that does not need all waits for no replacement."""
        self._timer.charge_bridge()
        if not self._needs_all:
            return self.wait_for_some(handles, None, None)
        return self._wait_for_rest(handles, Update([], [], [], self._handles[0].spec, []))

    def _wait_for_rest(self, handles: Sequence[SimulatorHandle], update: Update) -> Update:
        for handle in handles:
            while handle.supervisor.state is not READY:
                self._poll(handle, WAIT_SLICE, update)
        return update

    def wait_for_slot_rows(self, ledgers: Sequence[PlannedLedger]) -> list[SlotRows] | Update:
        """`wait_for_all`, straight after a planned step. If each simulator soon answers as planned, its rows."""
        timer = self._timer
        timer.charge_bridge()
        found: list[SlotRows] = []
        for handle in self._handles:
            supervisor = handle.supervisor
            answer = supervisor.await_tick(WAIT_SLICE, handle.read_planned)
            timer.charge_wait(supervisor.connection.arrived)
            if not isinstance(answer, SlotRows):
                return self._wait_for_rest(self._handles, self._as_update([*found, answer]))
            found.append(answer)
        # Only now, because an update needs the episodes' totals from before the tick.
        for ledger in ledgers:
            ledger.note_rows()
        return found

    def wait_for_planned_update(self) -> PlannedUpdate | Update:
        """One brief wait for the only simulator, which has agents on their own and restarts none of them."""
        (handle,) = self._handles
        supervisor = handle.supervisor
        if supervisor.state is not BUSY:
            return self.wait_for_some(self._handles, None, WAIT_SLICE)
        answer = supervisor.poll(WAIT_SLICE, handle.read_planned)
        self._timer.charge_wait(supervisor.connection.arrived)
        if isinstance(answer, SlotRows):
            return planned_update(handle.note_planned(answer), answer)
        return self._as_update([answer])

    def _as_update(self, answers: Sequence[Tick | SlotRows | None]) -> Update:
        """From what the first few simulators' polls gave."""
        update = Update([], [], [], self._handles[0].spec, [])
        for handle, answer in zip(self._handles, answers, strict=False):
            handle.note(answer, BUSY, update)
            if handle.supervisor.failure is not None:
                self._go_on_without(handle.supervisor.failure)
        return update

    def wait_for_some(
        self, handles: Sequence[SimulatorHandle], min_agents: int | None, timeout: float | None
    ) -> Update:
        """Until the simulators that have answered hold `min_agents` slots, or the time is up."""
        update = Update([], [], [], self._handles[0].spec, [])
        deadline = math.inf if timeout is None else time.perf_counter() + timeout
        pending = [handle for handle in handles if handle.is_busy]
        slots = 0
        while pending:
            if len(pending) == 1 and pending[0].supervisor.state is BUSY:
                # Its own link waits more cheaply than a watcher does.
                due = [pending[0]]
                patience = min(max(deadline - time.perf_counter(), 0), WAIT_SLICE)
            else:
                due = self._due(pending, deadline)
                patience = 0
            for handle in due:
                self._poll(handle, patience, update)
                if not handle.is_busy:
                    pending.remove(handle)
                    slots += handle.slots
            has_enough = min_agents is not None and bool(update.simulators) and slots >= min_agents
            if has_enough or time.perf_counter() >= deadline or self._may_leave_behind(pending):
                break
        return update

    def _may_leave_behind(self, pending: Sequence[SimulatorHandle]) -> bool:
        """Whether only lost simulators are left to wait for, and the learner has another to go on with."""
        if self._needs_all or not all(handle.is_lost for handle in pending):
            return False
        return not all(handle.is_lost for handle in self._handles)

    def _due(self, pending: Sequence[SimulatorHandle], deadline: float) -> list[SimulatorHandle]:
        """Those that something came from; and now and then all, for their deadlines and replacements."""
        now = time.perf_counter()
        if now >= self._next_round:
            self._next_round = now + WAIT_SLICE
            return list(pending)
        self._watcher = self._watcher or Watcher()
        connected = (BUSY, STARTING)
        watched = {handle.connection.link: handle for handle in pending if handle.supervisor.state in connected}
        timeout = max(min(deadline, self._next_round) - now, 0)
        return [watched[link] for link in self._watcher.wait(list(watched), timeout)]

    def _poll(self, handle: SimulatorHandle, timeout: float, update: Update) -> None:
        handle.poll(timeout, update)
        supervisor = handle.supervisor
        self._timer.charge_wait(supervisor.connection.arrived)
        if supervisor.failure is not None:
            self._go_on_without(supervisor.failure)

    def _go_on_without(self, failure: BridgeError) -> None:
        if self._needs_all or all(handle.supervisor.failure is not None for handle in self._handles):
            raise failure
        if failure not in self._reported:
            self._reported.add(failure)
            log.warning("%s\nThe other simulators go on without it.", failure)

    def close(self) -> None:
        """Free the sockets that waiting took."""
        if self._watcher is not None:
            self._watcher.close()
