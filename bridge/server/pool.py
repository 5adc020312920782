"""The simulators that are connected to a server, and who has claimed which."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Collection, Mapping, Sequence

from bridge.advice import advice
from bridge.errors import BridgeError, LimitError, SimulatorExitedError, UsageError
from bridge.launching.launcher import Launcher
from bridge.launching.process import LaunchedProcess
from bridge.protocol.commands import Quit, Release
from bridge.protocol.limits import Limits
from bridge.protocol.spec import SimulatorSpec
from bridge.server.arrivals import Arrivals
from bridge.server.connection import Claim, Connection, Holder
from bridge.server.recorder import Recorder
from bridge.server.timeouts import Timeouts
from bridge.transport.link import WAIT_SLICE, Link, LinkClosedError
from bridge.transport.wait_budget import WaitBudget

log = logging.getLogger("bridge")

# The pool polls, because Ctrl-C inside a Condition's methods can leave its lock held for good.
_POLL_SECONDS = 0.01
_RELEASE_SECONDS = 1.0


class Pool:
    """Takes connections from the listeners' threads, and hands them to the threads that claim them."""

    def __init__(self, timeouts: Timeouts, limits: Limits, max_connections: int, max_restarts: int) -> None:
        self.timeouts = timeouts
        self.limits = limits
        self.max_restarts = max_restarts
        self.launcher = Launcher(timeouts.close)
        self.arrivals = Arrivals()
        self.recorder: Recorder | None = None
        self.is_closed = False
        self._max_connections = max_connections
        self._lock = threading.RLock()
        # A lost connection stays for as long as it is claimed, and keeps its program from being claimed again.
        self._known: list[Connection] = []
        self._changes = 0

    @property
    def connections(self) -> list[Connection]:
        """Those that are open, as far as is known."""
        return [one for one in self._known.copy() if one.closed_because is None]

    def count_connected(self) -> int:
        """How many simulators are there now."""
        with self._lock:
            self._drop_dead()
            return len(self.connections)

    def check_open(self) -> None:
        """Raise an error if the server is closed."""
        if self.is_closed:
            raise UsageError("the server is closed")

    def admit(self, link: Link, spec: SimulatorSpec) -> None:
        """Welcome a simulator that has said Hello."""
        with self._lock:
            if self.is_closed:
                raise LinkClosedError("the server is closed")
            if len(self.connections) >= self._max_connections and self.count_connected() >= self._max_connections:
                raise LimitError(
                    f"the server is at its limit of {self._max_connections}{advice(' (`max_connections`)')}"
                )
            program = self._program_at(spec.launch_index)
            connection = Connection(link, spec, self.limits, program, self.recorder)
            self._known.append(connection)
            if program is not None:
                program.has_connected = True
                program.has_ever_connected = True
            self._changes += 1
        log.info("the simulator %s connected on the %s lane", connection.name, link.lane)

    def _program_at(self, index: int | None) -> LaunchedProcess | None:
        programs = self.launcher.programs
        if index is None or index >= len(programs) or programs[index].has_connected:
            return None
        return programs[index]

    # Claiming

    def unclaimed_programs(self, labels: Mapping[str, str]) -> list[LaunchedProcess]:
        """The launched simulators with these labels that are free, whether or not they have connected."""
        claimed = self._claimed_programs()
        free = [program for program in self.launcher.programs if not (program in claimed or program.is_retired)]
        return [program for program in free if labels.items() <= program.labels.items()]

    def try_claim(self, count: int, labels: Mapping[str, str], holder: Holder) -> list[Connection]:
        """That many free simulators with these labels, launched ones first and in order; or none."""
        with self._lock:
            self.check_open()
            holder.check_open()
            self._drop_dead()
            self._relaunch_unclaimed()
            chosen = sorted(self._available(labels), key=_launch_order)[:count]
            last = max((one.program.index for one in chosen if one.program), default=0)
            # Slots are numbered in launch order, so one that starts quickly must not overtake another.
            is_overtaking = any(one.index < last and not one.has_connected for one in self.unclaimed_programs(labels))
            if len(chosen) < count or is_overtaking:
                self._raise_if_one_failed(labels)
                return []
            for connection in chosen:
                connection.claim = Claim(holder)
            return chosen

    def claim(
        self, count: int, labels: Mapping[str, str], holder: Holder, *, stop_for_bad_hello: bool = False
    ) -> list[Connection]:
        """As `try_claim`, but wait for them. However this ends, `release(holder)` gives back what it took."""
        budget = WaitBudget(self.timeouts.connect)
        while True:
            changes = self._changes
            chosen = self.try_claim(count, labels, holder)
            if chosen:
                return chosen
            if stop_for_bad_hello:
                self.arrivals.raise_bad_hello()
            if budget.has_run_out():
                raise self._nobody_came(count, labels)
            self._await_change(changes, WAIT_SLICE)

    def replacement(self, lost: Connection, timeout: float) -> Connection | None:
        """Claim the simulator that takes a lost one's place. If there is none yet, wait a little for one."""
        changes = self._changes
        with self._lock:
            self.check_open()
            self._drop_dead()
            # A call that Ctrl-C cut short may have passed the claim on already.
            heirs = [one for one in self._known if one.claim is lost.claim and one is not lost]
            found = heirs or [one for one in self._free() if _can_replace(one, lost)]
            if found:
                successor = max(found, key=lambda one: one.spec.instance_id == lost.spec.instance_id)
                successor.claim = lost.claim
                self._known = [one for one in self._known if one is not lost]
                return successor
        self._await_change(changes, timeout)
        return None

    def _await_change(self, changes: int, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while self._changes == changes and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def _free(self) -> list[Connection]:
        return [one for one in self._known if one.claim is None]

    def _claimed_programs(self) -> set[LaunchedProcess]:
        return {one.program for one in self._known.copy() if one.claim is not None and one.program is not None}

    def _available(self, labels: Mapping[str, str]) -> list[Connection]:
        claimed = self._claimed_programs()
        return [one for one in self._free() if one.program not in claimed and labels.items() <= one.labels.items()]

    def _drop_dead(self) -> None:
        for connection in self._free():
            if not connection.is_open():
                if connection.program is not None and connection.goodbye is not None:
                    connection.program.is_retired = True
                self._known.remove(connection)

    def _may_relaunch(self, program: LaunchedProcess) -> bool:
        # One that has never connected is a wrong command, and trying again would only delay the error.
        return program.has_ever_connected and (program.was_interrupted or program.restarts < self.max_restarts)

    def _relaunch_unclaimed(self) -> None:
        connected = {connection.program for connection in self._known}
        for program in self.unclaimed_programs({}):
            is_starting = not (program.has_connected or program.has_exited)
            if program not in connected and not is_starting and self._may_relaunch(program):
                program.relaunch()

    def _raise_if_one_failed(self, labels: Mapping[str, str]) -> None:
        for program in self.unclaimed_programs({}):
            # It might have declared the labels that it was not launched with.
            may_match = all(program.labels.get(key, value) == value for key, value in labels.items())
            if may_match and program.has_exited and not self._may_relaunch(program):
                program.is_retired = True
                if program.has_ever_connected:
                    limit = advice("the limit (`max_restarts`)", "the limit")
                    remedy = f"It was relaunched {program.restarts} times, which is {limit}."
                else:
                    remedy = "It ended before it connected; run the command by hand to see why."
                raise SimulatorExitedError(f"a launched simulator failed. {remedy}\n{program.report()}")

    def _nobody_came(self, count: int, labels: Mapping[str, str]) -> BridgeError:
        available = len(self._available(labels))
        wanted = f" with the labels {dict(labels)}" if labels else ""
        summary = f"{available} of {count} simulators{wanted} connected in {self.timeouts.connect:g} s."
        details = [one.report() for one in self.unclaimed_programs(labels) if not one.has_connected][:3]
        others = len(self.connections) - available
        if others:
            note = f"{others} more are connected, but are claimed by another environment or have other labels."
            details.insert(0, note)
        return self.arrivals.timeout_error(summary, details)

    # Giving back

    def release(self, holder: Holder, keep: Collection[Claim | None] = ()) -> None:
        """Tell a holder's simulators that nobody drives them, and let others claim them. It is safe to repeat."""
        for connection in self._known.copy():
            claim = connection.claim
            if claim is None or claim.holder is not holder or claim in keep:
                continue
            if connection.in_flight and connection.closed_because is None:
                threading.Thread(target=self._release_one, args=(connection, claim), daemon=True).start()
            else:
                self._release_one(connection, claim)

    def _release_one(self, connection: Connection, claim: Claim) -> None:
        with connection.releasing:
            if connection.claim is not claim:
                return
            with contextlib.suppress(BridgeError):
                connection.drain(self.timeouts.reset)
                connection.send(Release(), WAIT_SLICE)
            connection.link.may_spin = False
            with self._lock:
                # To the back, so that one which a fleet cannot use does not block those behind it.
                self._known = [*(one for one in self._known if one is not connection), connection]
                connection.claim = None
        self._changes += 1

    def end(self, programs: Sequence[LaunchedProcess]) -> None:
        """End these launched simulators for good, except those that somebody drives."""
        with self._lock:
            driven = {one.program for one in self._known if one.claim is not None and not _is_being_released(one)}
            programs = [program for program in programs if program not in driven]
            for program in programs:
                program.is_retired = True
            quitting = _dismiss([one for one in self.connections if one.program in programs], "it is no longer needed")
        self.launcher.end(programs, quitting)

    def close(self) -> list[LaunchedProcess]:
        """End every stream, and return the launched simulators that will quit by themselves."""
        self.is_closed = True
        self._changes += 1
        # One that is finishing a step can still quit in good order.
        deadline = time.monotonic() + _RELEASE_SECONDS
        while any(map(_is_being_released, self.connections)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        with self._lock:
            return _dismiss(self.connections, "the server is closed")


def _dismiss(connections: Sequence[Connection], reason: str) -> list[LaunchedProcess]:
    """Tell launched simulators to quit. The others see the stream end, and dial again."""
    quitting = []
    for connection in connections:
        if connection.program is not None:
            is_working = connection.claim is not None and connection.in_flight
            with contextlib.suppress(BridgeError):
                connection.send(Quit(), WAIT_SLICE)
                if not is_working:
                    quitting.append(connection.program)
        connection.close(reason)
    return quitting


def _is_being_released(connection: Connection) -> bool:
    claim = connection.claim
    return claim is not None and claim.holder.is_closed


def _can_replace(candidate: Connection, lost: Connection) -> bool:
    if candidate.program is not lost.program:
        return False
    return lost.program is not None or (candidate.spec == lost.spec and candidate.labels == lost.labels)


def _launch_order(connection: Connection) -> float:
    return math.inf if connection.program is None else connection.program.index
