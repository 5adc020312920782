"""The simulators that are connected to a server, and who has claimed which."""

import contextlib
import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Mapping

from bridge.errors import (
    BridgeError,
    ConnectTimeoutError,
    LimitError,
    ProtocolError,
    SilentSimulatorError,
    SimulatorExitedError,
    UsageError,
    printable,
)
from bridge.protocol.commands import Quit, Release
from bridge.protocol.limits import Limits
from bridge.protocol.spec import SimulatorSpec
from bridge.server.connection import Connection, read_hello, refuse
from bridge.server.launcher import Launcher
from bridge.server.process import LaunchedProcess
from bridge.server.recorder import Recorder
from bridge.server.timeouts import Timeouts, WaitBudget
from bridge.transport.link import WAIT_SLICE, Link, LinkClosedError

log = logging.getLogger("bridge")


def _has_labels(labels: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return wanted.items() <= labels.items()


class Pool:
    """Greets peers on the listeners' threads, and hands their connections to the threads that claim them."""

    def __init__(self, timeouts: Timeouts, limits: Limits, max_connections: int, max_restarts: int) -> None:
        self.timeouts = timeouts
        self.limits = limits
        self.max_restarts = max_restarts
        self.launcher = Launcher()
        self.recorder: Recorder | None = None
        self.where = ""
        """Where to connect, for errors."""
        self.waiting_peers: Callable[[], int] = int
        """Counts the peers that a listener has not yet handed over."""
        self.changed = threading.Condition()
        self.is_closed = False
        self._bad_hello: str | None = None
        self._max_connections = max_connections
        self._idle: list[Connection] = []
        self._claimed: set[Connection] = set()
        self._greeting = 0
        self._silent: deque[str] = deque(maxlen=3)
        self._refusals: deque[str] = deque(maxlen=3)

    @property
    def connections(self) -> list[Connection]:
        with self.changed:
            return [one for one in (*self._claimed, *self._idle) if one.closed_because is None]

    def count_connected(self) -> int:
        with self.changed:
            self._drop_dead()
            return len(self.connections)

    def check_open(self) -> None:
        if self.is_closed:
            raise UsageError("the server is closed")

    # What the listeners report

    def greet(self, link: Link) -> None:
        with self.changed:
            self._greeting += 1
        try:
            if (spec := read_hello(link, self.limits, self.timeouts.hello)) is None:
                self.note_silent(link.peer)
                refuse(link, f"no Hello came in {self.timeouts.hello:g} s")
            else:
                self._admit(link, spec)
        except ProtocolError as error:
            self._bad_hello = printable(str(error))
            self.note_refused(link.peer, str(error))
            refuse(link, str(error))
        except LinkClosedError:
            link.close()
        finally:
            with self.changed:
                self._greeting -= 1

    def note_silent(self, peer: str) -> None:
        log.info("dropped %s, which connected and said nothing", peer)
        self._silent.append(peer)

    def note_refused(self, peer: str, reason: str) -> None:
        log.info("refused %s: %s", peer, printable(reason))
        self._refusals.append(f"{peer}: {printable(reason)}")

    def _admit(self, link: Link, spec: SimulatorSpec) -> None:
        with self.changed:
            if self.is_closed:
                raise LinkClosedError("the server is closed")
            if len(self.connections) >= self._max_connections:
                self._drop_dead()
            if len(self.connections) >= self._max_connections:
                raise LimitError(f"the server is at its limit of {self._max_connections} (max_connections)")
            program = self._program_at(spec.launch_index)
            self._idle.append(connection := Connection(link, spec, self.limits, program, self.recorder))
            if program is not None:
                program.has_connected = True
            log.info("the simulator %s connected on the %s lane", connection.name, link.lane)
            self.changed.notify_all()

    def _program_at(self, index: int | None) -> LaunchedProcess | None:
        programs = self.launcher.programs
        is_expected = index is not None and index < len(programs) and not programs[index].has_connected
        return programs[index] if is_expected and index is not None else None

    # Claims

    def unclaimed_programs(self, labels: Mapping[str, str]) -> list[LaunchedProcess]:
        free = [program for program in self.launcher.programs if not (program.is_claimed or program.is_retired)]
        return [program for program in free if _has_labels(program.labels, labels)]

    def try_claim(self, count: int, labels: Mapping[str, str]) -> list[Connection]:
        """That many idle simulators with these labels, launched ones first and in order; or none."""
        with self.changed:
            self.check_open()
            self._drop_dead()
            self._relaunch_idle()
            chosen = sorted(self._available(labels), key=_launch_order)[:count]
            last = max((one.program.index for one in chosen if one.program), default=0)
            is_overtaking = any(p.index < last and not p.has_connected for p in self.unclaimed_programs(labels))
            if len(chosen) < count or is_overtaking:
                self._raise_if_one_failed(labels)
                return []
            return [self._take(connection) for connection in chosen]

    def claim(self, count: int, labels: Mapping[str, str], *, stop_for_bad_hello: bool = False) -> list[Connection]:
        budget = WaitBudget(self.timeouts.connect)
        with self.changed:
            while not (chosen := self.try_claim(count, labels)):
                if stop_for_bad_hello and (reason := self._bad_hello) is not None:
                    self._bad_hello = None
                    raise ProtocolError(reason)
                if budget.has_run_out():
                    raise self._nobody_came(count, labels, self.waiting_peers() + self._greeting)
                self.changed.wait(WAIT_SLICE)
            return chosen

    def _available(self, labels: Mapping[str, str]) -> list[Connection]:
        free = [one for one in self._idle if not (one.program and one.program.is_claimed)]
        return [one for one in free if _has_labels(one.labels, labels)]

    def _take(self, connection: Connection) -> Connection:
        self._idle.remove(connection)
        self._claimed.add(connection)
        if connection.program is not None:
            connection.program.is_claimed = True
        return connection

    def _drop_dead(self) -> None:
        for connection in [one for one in self._idle if not one.is_open()]:
            self._idle.remove(connection)
            if connection.program is not None and connection.goodbye is not None:
                connection.program.is_retired = True

    def _relaunch_idle(self) -> None:
        connected = {connection.program for connection in self._idle}
        for program in self.unclaimed_programs({}):
            if program.has_connected and program not in connected and program.restarts < self.max_restarts:
                program.relaunch()

    def _raise_if_one_failed(self, labels: Mapping[str, str]) -> None:
        for program in self.unclaimed_programs({}):
            may_match = all(program.labels.get(key, value) == value for key, value in labels.items())
            if may_match and program.has_exited:
                raise self.failure(program)

    def failure(self, program: LaunchedProcess) -> SimulatorExitedError:
        """Retire a program that ended, and say why."""
        program.is_retired = True
        if program.has_connected:
            advice = f"It was relaunched {program.restarts} times, which is the limit (max_restarts)."
        else:
            advice = "It ended before it connected; run the command by hand to see why."
        return SimulatorExitedError(f"a launched simulator failed. {advice}\n{program.report()}")

    def _nobody_came(self, count: int, labels: Mapping[str, str], silent_now: int) -> BridgeError:
        wanted = f" with the labels {dict(labels)}" if labels else ""
        lines = [
            f"{len(self._available(labels))} of {count} simulators{wanted} connected in {self.timeouts.connect:g} s."
        ]
        if others := len(self.connections) - len(self._available(labels)):
            lines.append(f"{others} more are connected, but are claimed by another environment or have other labels.")
        lines += [f"Refused {refusal}" for refusal in self._refusals]
        lines += [p.report() for p in self.unclaimed_programs(labels) if not p.has_connected][:3]
        if silent_now or self._silent:
            self._silent.clear()
            advice = "Something connected but said nothing: a simulator must send Hello as its first message."
            return SilentSimulatorError("\n".join([advice, *lines]))
        advice = f"Start a simulator that connects to {self.where}, or raise connect_timeout."
        return ConnectTimeoutError("\n".join([lines[0], advice, *lines[1:]]))

    def replacement(self, lost: Connection, timeout: float) -> Connection | None:
        """Claim the simulator that takes a lost one's place, if it comes in time."""
        with self.changed:
            if not (found := self._successors(lost)):
                self.changed.wait(timeout)
                found = self._successors(lost)
            if not found:
                return None
            self._claimed.discard(lost)
            return self._take(max(found, key=lambda one: one.spec.instance_id == lost.spec.instance_id))

    def _successors(self, lost: Connection) -> list[Connection]:
        self.check_open()
        self._drop_dead()
        found = [one for one in self._idle if one.program is lost.program]
        if lost.program is None:
            return [one for one in found if one.spec == lost.spec and one.labels == lost.labels]
        return found

    def release(self, connection: Connection) -> None:
        """Tell a simulator that nobody drives it, and let others claim it."""
        if connection.in_flight and connection.closed_because is None:
            threading.Thread(target=self._finish_release, args=(connection,), daemon=True).start()
        else:
            self._finish_release(connection)

    def _finish_release(self, connection: Connection) -> None:
        with contextlib.suppress(BridgeError):
            connection.drain(self.timeouts.reset)
            connection.send(Release(), WAIT_SLICE)
        connection.link.may_spin = False
        with self.changed:
            self._claimed.discard(connection)
            self._idle.append(connection)
            if connection.program is not None:
                connection.program.is_claimed = False
            self.changed.notify_all()

    def close(self) -> None:
        """Tell launched simulators to quit. The others see the stream end, and dial the next server."""
        with self.changed:
            self.is_closed = True
            self.changed.notify_all()
            for connection in self.connections:
                if connection.program is not None:
                    with contextlib.suppress(BridgeError):
                        connection.send(Quit(), WAIT_SLICE)
                connection.close("the server is closed")


def _launch_order(connection: Connection) -> float:
    return math.inf if connection.program is None else connection.program.index
