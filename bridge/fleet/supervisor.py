"""The state machine that keeps one position of a fleet filled. docs/reference/server.md has its table.

Ctrl-C can come between any two lines. So each step here can be repeated, and changes `state` last.
"""

import enum
import logging
from collections.abc import Mapping
from typing import Any

from bridge.advice import advice
from bridge.errors import (
    BridgeError,
    SimulatorError,
    SimulatorExitedError,
    SimulatorLostError,
    SimulatorTimeoutError,
    printable,
)
from bridge.protocol.codec.planned_steps import PlannedStepDecoder
from bridge.protocol.commands import Call, Command, Reset, SetParameters, Step, Targets
from bridge.protocol.events import Tick
from bridge.protocol.parameters import ParameterValue, default_parameters
from bridge.protocol.slot_rows import SlotRows
from bridge.protocol.tensors import Array
from bridge.server.connection import Connection, Holder, PlannedReader
from bridge.server.pool import Pool
from bridge.server.recorder import INTERRUPTED
from bridge.transport.descriptors import descriptor_shortage
from bridge.transport.link import LinkClosedError
from bridge.transport.wait_budget import WaitBudget

log = logging.getLogger("bridge")

_BRAKING_SECONDS = 5.0
_EXITING_SECONDS = 0.25


class State(enum.Enum):
    """Where a position stands."""

    READY = "waits for a command"
    BUSY = "works on a command"
    LOST = "its stream has ended"
    REPLACING = "a replacement is awaited"
    STARTING = "a replacement gets the parameters and its first reset"
    FAILED = "nothing will replace it"


# The step path names these often, and finding a member through its enum is slow.
READY = State.READY
BUSY = State.BUSY
STARTING = State.STARTING

# Stands for a planned step, whose frame is decoded only if a replacement needs its seeds.
_PLANNED_STEP = Step()


class Supervisor:
    """Carries commands to a simulator, sends the wanted parameters first, and replaces it when it is lost."""

    def __init__(self, pool: Pool, holder: Holder, connection: Connection, index: int) -> None:
        self.state = State.READY
        self.connection = connection
        self.spec = connection.spec
        self.parameters = default_parameters(self.spec.parameters)
        """The wanted values, which every replacement gets too."""
        self.restarts = 0
        self.tolerates_hangs = False
        """If so, a missed deadline is a loss, and raises no error."""
        self.failure: BridgeError | None = None
        """Why no simulator is to be expected here. The fleet raises it if it cannot do without one."""
        self._pool = pool
        self._holder = holder
        self._index = index
        self._unsent = dict(self.parameters)
        # The calls that set attributes, which every replacement gets too.
        self._assignments: list[Call] = []
        self._unsent_assignments: list[Call] = []
        # What the fleet asked for.
        self._command: Reset | Step = Reset()
        # If that is a planned step: its frame up to the actions, which are the caller's memory, and its whole size.
        self._planned_frame = (b"", 0)
        # What is on the wire. None is an earlier command, whose tick nobody wants.
        self._sent: Command | None = None
        self._budget: WaitBudget | None = None
        self._last_loss = ""

    @property
    def name(self) -> str:
        """For messages."""
        return f"simulator {self._index} ({self.connection.name})"

    # Commands

    def want(self, values: Mapping[str, ParameterValue]) -> None:
        """Change the wanted parameters. They are sent before the next command."""
        self.parameters.update(values)
        self._unsent.update(values)

    def send_wanted(self) -> None:
        """Send the wanted parameters and attributes now, if the simulator is ready."""
        if self.state is State.READY and self._unsent:
            command = SetParameters(dict(self._unsent))
            if self.call(command) is not None:
                self._note_received(command.values)
        for call in self._unsent_assignments:
            tick = self.call(call) if self.state is State.READY else None
            if tick is None:
                return
            self._note_assigned(call, tick)

    def want_assignment(self, call: Call) -> None:
        """Send this call, which sets an attribute, before the next command and to every replacement."""
        self.keep_assignment(call)
        self._unsent_assignments = [*self._unsent_assignments, call]

    def keep_assignment(self, call: Call) -> None:
        """Repeat this call, which sets an attribute, in every replacement."""
        self._assignments = [*(earlier for earlier in self._assignments if not call.replaces(earlier)), call]

    def call(self, command: Command) -> Tick | None:
        """Send a command that moves no agent, and wait. None means a loss, which the next `poll` deals with."""
        timeouts = self._pool.timeouts
        try:
            self.connection.drain(timeouts.reset)
            return self.connection.call(command, timeouts.for_command(command, self.spec))
        except LinkClosedError:
            return None
        except SimulatorTimeoutError as error:
            self._note_hang(error)
            return None

    def start(self, command: Reset | Step) -> None:
        """Begin a command, in place of any that is under way. A lost simulator's replacement gets a reset."""
        self._command = command
        self._budget = None
        if self.state is State.READY or self.state is State.BUSY:
            self.state = State.BUSY
            self._send_next()
        elif self.state is State.STARTING:
            self._send_next()
        elif self.state is State.REPLACING:
            self.failure = None

    def takes_step_now(self) -> bool:
        """Whether it is ready, and nothing must be sent or awaited before a step."""
        connection = self.connection
        if self._unsent or self._unsent_assignments:
            return False
        return self.state is READY and connection.commands == connection.ticks

    def start_planned(self, head: bytes, actions: Array) -> None:
        """Begin a step whose planned frame is these two parts. Only if `takes_step_now`."""
        size = len(head) + actions.nbytes
        self._planned_frame = (head, size)
        self._command = _PLANNED_STEP
        self._sent = _PLANNED_STEP
        self._budget = None
        self.state = BUSY
        try:
            self.connection.send_frame(_PLANNED_STEP, b"", (head, actions), size, self._pool.timeouts.step)
        except SimulatorTimeoutError as error:
            self._note_hang(error)

    def _send_next(self) -> None:
        connection = self.connection
        self._budget = None
        if connection.in_flight:
            self._sent = None
            return
        if self._unsent:
            self._sent = SetParameters(dict(self._unsent))
        elif self._unsent_assignments:
            self._sent = self._unsent_assignments[0]
        elif self.state is State.STARTING:
            self._sent = self._first_reset()
        else:
            self._sent = self._command
        try:
            connection.send(self._sent, self._pool.timeouts.for_command(self._sent, self.spec))
        except SimulatorTimeoutError as error:
            self._note_hang(error)

    def _note_received(self, values: Mapping[str, Any]) -> None:
        # One that changed again while these were on their way is still to be sent.
        self._unsent = {name: value for name, value in self._unsent.items() if values.get(name) != value}

    def _note_assigned(self, call: Call, tick: Tick) -> None:
        self.connection.require_no_events(call, tick)
        if tick.call_failure is not None:
            # It would otherwise run on with another value than the others.
            self.connection.close(f"it could not set {call.name!r}: {printable(tick.call_failure)}")
        self._unsent_assignments = [other for other in self._unsent_assignments if other is not call]

    # Waiting

    def poll(self, timeout: float, read_planned: PlannedReader | None) -> Tick | SlotRows | None:
        """Wait briefly (see Connection.receive). Returns the answer to the command, if it has come."""
        if self._holder.is_closed:
            self._holder.check_open()
        if self.state is BUSY or self.state is STARTING:
            return self.await_tick(timeout, read_planned if type(self._sent) is Step else None)
        if self.state is State.LOST:
            self._relaunch()
        elif self.state is State.REPLACING:
            self._await_replacement(timeout)
        return None

    def await_tick(self, timeout: float, read_planned: PlannedReader | None) -> Tick | SlotRows | None:
        """`poll`, while a command is on the wire. `read_planned` is only for the answer to a step."""
        try:
            tick = self.connection.receive(timeout, read_planned)
        except LinkClosedError as error:
            # Every loss of a stream comes by here: whatever else finds one closes the connection.
            self._lose(str(error))
            return None
        except SimulatorError as error:
            self._note_error(error)
            return None
        if isinstance(tick, SlotRows):
            self.state = READY
            return tick
        if tick is None:
            self._check_deadline()
            return None
        if type(self._sent) is SetParameters:
            self.connection.require_no_events(self._sent, tick)
            self._note_received(self._sent.values)
        elif type(self._sent) is Call:
            self._note_assigned(self._sent, tick)
        elif self._sent is not None:
            self.state = State.READY
            return tick
        self._send_next()
        return None

    def _has_waited(self, limit: float | None) -> bool:
        self._budget = self._budget or WaitBudget(limit)
        return self._budget.has_run_out()

    def _check_deadline(self) -> None:
        limit = self._pool.timeouts.for_command(self._sent, self.spec)
        if self._has_waited(limit):
            try:
                self.connection.give_up(self._sent, limit)
            except SimulatorTimeoutError as error:
                self._note_hang(error)

    def _note_hang(self, error: SimulatorTimeoutError) -> None:
        """The connection is closed already, so a hang that is not raised is a loss."""
        if not (self.tolerates_hangs or self.state is State.STARTING):
            raise error

    def _note_error(self, error: SimulatorError) -> None:
        if self._sent is None:
            self._send_next()
        elif self.state is State.STARTING and type(self._command) is Step:
            self.connection.close(str(error))
        else:
            # Also for a replacement that was given the user's own reset, which the next one would refuse too.
            raise error

    # Losing and replacing

    def _lose(self, cause: str) -> None:
        self._pool.check_open()
        program = self.connection.program
        self._last_loss = f"{self.name} was lost: {cause}."
        self._budget = None
        if program is not None:
            # A robot is braking now, and must not be killed before it has.
            program.wait(_BRAKING_SECONDS if self.spec.hardware or self.spec.action_timeout else _EXITING_SECONDS)
            self._last_loss += f" {program.report()}"
            if self.connection.goodbye is not None:
                self._fail("It quit on purpose, so it is not launched again.")
                return
            program.kill()
        if cause == INTERRUPTED:
            self.state = State.LOST
        elif self.restarts >= self._pool.max_restarts:
            self._fail(f"It was restarted {self.restarts} times, which is {advice('`max_restarts`', 'the limit')}.")
        else:
            log.warning("%s\nIts episodes are truncated; waiting for a replacement.", self._last_loss)
            # One statement, so that Ctrl-C cannot make a loss count twice.
            self.restarts, self.state = self.restarts + 1, State.LOST

    def _fail(self, why: str) -> None:
        program = self.connection.program
        if program is not None:
            program.is_retired = True
        error_class = SimulatorLostError if program is None else SimulatorExitedError
        self.failure = error_class(f"{self._last_loss}\n{why}")
        self.state = State.FAILED

    def _relaunch(self) -> None:
        if self.connection.program is not None:
            self.connection.program.start_again()
        self.state = State.REPLACING

    def _await_replacement(self, timeout: float) -> None:
        program = self.connection.program
        limit = self._pool.timeouts.connect
        replacement = self._pool.replacement(self.connection, timeout)
        if replacement is not None:
            self._adopt(replacement)
        elif program is not None and program.has_exited:
            self._lose("its replacement ended while it was starting")
        elif program is not None and self._has_waited(limit):
            self._lose(f"its replacement did not connect in {limit:g} s{advice(' (`connect_timeout`)')}")
        elif program is None and self.failure is None and self._has_waited(limit):
            # One that is started by hand may still come, so this is not FAILED.
            self.failure = SimulatorLostError(
                f"{self._last_loss}\nNo simulator with the same spec and labels took its place in {limit:g} s. "
                + (descriptor_shortage() or advice("Start it again, or raise `connect_timeout`.", "Start it again."))
            )

    def _adopt(self, replacement: Connection) -> None:
        lost = self.connection
        replacement.link.may_spin = lost.link.may_spin
        if replacement.recorder is not None and lost.recorder is not None:
            replacement.recorder.note_replacing(lost.recorder)
        if replacement.spec == self.spec:
            replacement.order_like(self.spec)
        else:
            replacement.close("the relaunched program declares a different spec")
        self._unsent = dict(self.parameters)
        self._unsent_assignments = list(self._assignments)
        self.failure = None
        # One statement, so that Ctrl-C cannot leave a simulator that is adopted and still awaited.
        self.connection, self.state = replacement, State.STARTING
        self._send_next()

    def _first_reset(self) -> Reset:
        """Whatever the lost command would have reset keeps its seed and options."""
        lost = self._command
        if isinstance(lost, Reset):
            return Reset(True, lost.seed, lost.targets, lost.options)
        if lost is _PLANNED_STEP:
            head, size = self._planned_frame
            _, lost = PlannedStepDecoder(self.spec).decode(head.ljust(size, b"\0"))
        return Reset(True, None, lost.reset or Targets())
