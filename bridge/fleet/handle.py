"""One place in a fleet: a simulator, its ledger, and whichever simulator replaces it."""

import contextlib
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from bridge.errors import (
    InvalidValueError,
    ProtocolError,
    SimulatorExitedError,
    SimulatorLostError,
    SimulatorTimeoutError,
    UsageError,
)
from bridge.protocol.commands import Render, Reset, SetParameters, Step, Targets
from bridge.protocol.ledger.episode_table import Rules
from bridge.protocol.ledger.ledger import Ledger
from bridge.protocol.parameters import ParameterValue, default_parameters
from bridge.protocol.rows import AgentRows, AnyRows
from bridge.protocol.spec import Capability, SimulatorSpec
from bridge.server.connection import INTERRUPTED, Connection
from bridge.server.pool import Pool
from bridge.server.timeouts import WaitBudget
from bridge.transport.link import LinkClosedError

log = logging.getLogger("bridge")

_BRAKING_SECONDS = 5.0


class SimulatorHandle:
    """Drives one simulator. It is busy from a command until the tick, or until a replacement's first tick."""

    def __init__(
        self,
        pool: Pool,
        connection: Connection,
        rules: Rules,
        index: int,
        offsets: Sequence[int],
        arena_offset: int,
    ) -> None:
        self.index = index
        self.connection = connection
        self.spec: SimulatorSpec = connection.spec
        self.ledger = Ledger(self.spec, rules)
        self.offsets = offsets
        """The fleet's id of this simulator's slot 0, for each behavior."""
        self.arena_offset = arena_offset
        self.parameters = default_parameters(self.spec.parameters)
        self.steps = self.agent_steps = self.restarts = 0
        self.refused_values = 0
        """Invalid values that raised an error. The ledger counts those that truncated an episode."""
        self.is_busy = False
        self.is_lost = False
        self.is_needed = True
        """If not, the fleet goes on without it for as long as it is lost."""
        self.may_hang = False
        """If so, one that misses the deadline of a step or a reset counts as lost, and raises no error."""
        self.was_replaced = False
        self.was_lost = False
        self.has_failed = False
        self.slots = sum(behavior.capacity for behavior in self.spec.behaviors)
        self.takes_any_float = Capability.FLOAT64_ACTIONS in self.spec.capabilities
        self._pool = pool
        self._offset_by_name = {one.name: offset for one, offset in zip(self.spec.behaviors, offsets, strict=True)}
        self._unsent = dict(self.parameters)
        self._command: Reset | Step = Reset()
        self._timeout: float | None = None
        self._budget: WaitBudget | None = None
        self._last_words = ""

    @property
    def name(self) -> str:
        return f"simulator {self.index} ({self.connection.name})"

    def require_idle(self) -> None:
        if self.is_busy:
            raise UsageError(f"{self.name} is still working on a step; call recv() first")

    def set_parameters(self, values: Mapping[str, ParameterValue]) -> None:
        """Send them now, or if a tick is on its way, before the next command."""
        self.parameters.update(values)
        self._unsent.update(values)
        if not self.is_busy:
            self._send_parameters()

    def _send_parameters(self) -> None:
        # A loss shows again with the next command, where it can be mended.
        with contextlib.suppress(LinkClosedError):
            self.connection.drain(self._pool.timeouts.reset)
            if self._unsent:
                self.connection.call(SetParameters(self._unsent), self._pool.timeouts.reset)
        self._unsent = {}

    def render(self, mode: str) -> list[Any]:
        with contextlib.suppress(LinkClosedError):
            self.connection.drain(self._pool.timeouts.reset)
            return self.connection.call(Render(mode), self._pool.timeouts.step).pictures
        return []

    def reset(self, command: Reset) -> None:
        if self.is_lost:
            self._command, self.is_busy, self._budget = command, True, None
            return
        self._send_parameters()
        self.ledger.reset(command)
        self._start(command, self._pool.timeouts.reset)

    def step(self, command: Step) -> None:
        if self._unsent:
            self._send_parameters()
        timeouts = self._pool.timeouts
        # A robot may need a person to stand it up, so there a step that resets has a reset's deadline.
        is_slow = self.spec.action_timeout is not None and (command.reset or command.restart) and timeouts.step
        timeout = timeouts.reset if is_slow else timeouts.step
        if command.truncate or self.ledger.may_truncate():
            self.ledger.step(command)
            self._start(command, timeout)
        else:
            # The ledger has nothing to add to the command, so it can work while the simulator does.
            self._start(command, timeout)
            self.ledger.step(command)
        self.steps += 1
        for actions in command.actions:
            self.agent_steps += len(actions.columns[0])

    def _start(self, command: Reset | Step, timeout: float | None) -> None:
        self._command, self._timeout, self._budget, self.is_busy = command, timeout, None, True
        self.connection.send(command, timeout)

    def poll(self, timeout: float) -> list[AnyRows]:
        """Wait briefly (see Link.receive) and return the rows that came, with the fleet's ids."""
        if self.is_lost:
            self._seek_replacement(timeout)
            return []
        try:
            tick = self.connection.receive(timeout)
        except LinkClosedError as error:
            return self._number(self._lose(str(error)))
        if tick is None:
            if self._has_waited(self._timeout):
                return self._give_up()
            return []
        self.is_busy = False
        try:
            rows = self.ledger.apply(tick)
        except ProtocolError as error:
            self.refused_values += isinstance(error, InvalidValueError)
            raise self.connection.blame(error, tick.number) from None
        return self._number(rows) if self.index else rows

    def _give_up(self) -> list[AnyRows]:
        try:
            self.connection.give_up(self._command, self._timeout)
        except SimulatorTimeoutError:
            if not self.may_hang:
                raise
        return self._number(self._lose(f"it stopped answering for {self._timeout:g} s"))

    def _has_waited(self, limit: float | None) -> bool:
        self._budget = self._budget or WaitBudget(limit)
        return self._budget.has_run_out()

    def _number(self, found: list[AnyRows]) -> list[AnyRows]:
        for rows in found:
            offset = self._offset_by_name[rows.behavior.name] if type(rows) is AgentRows else self.arena_offset
            rows.ids, rows.simulator = rows.ids + offset, self.index
        return found

    def _lose(self, cause: str) -> list[AnyRows]:
        self._pool.check_open()
        program = self.connection.program
        self._last_words = f"{self.name} was lost: {cause}."
        if program is not None:
            # A robot is braking now, and must not be killed before it has.
            program.wait(_BRAKING_SECONDS if self.spec.hardware or self.spec.action_timeout else 0.25)
            self._last_words += f" {program.report()}"
        if program is not None and self.connection.goodbye is not None:
            program.is_retired = True
            raise SimulatorExitedError(f"{self._last_words}\nIt quit on purpose, so it is not launched again.")
        if cause != INTERRUPTED:
            self._count_restart()
        self.is_lost, self._budget, self.was_lost = True, None, True
        if program is not None:
            program.relaunch()
        return self.ledger.lose()

    def _count_restart(self) -> None:
        program = self.connection.program
        if self.restarts >= self._pool.max_restarts:
            if program is not None:
                program.is_retired = True
            error = SimulatorLostError if program is None else SimulatorExitedError
            raise error(f"{self._last_words}\nIt was restarted {self.restarts} times, which is max_restarts.")
        log.warning("%s\nIts episodes are truncated; waiting for a replacement.", self._last_words)
        self.restarts += 1

    def _seek_replacement(self, timeout: float) -> None:
        if (connection := self._pool.replacement(self.connection, timeout)) is not None:
            self._adopt(connection)
            return
        program = self.connection.program
        if program is not None and program.has_exited:
            self.is_lost = False
            if not program.has_connected:
                raise self._pool.failure(program)
            self._lose("it ended again")
        elif self.is_needed and self._has_waited(self._pool.timeouts.connect):
            raise SimulatorLostError(
                f"{self._last_words}\nNo simulator with the same spec and labels took its place in "
                f"{self._pool.timeouts.connect:g} s. Start it again, or raise connect_timeout."
            )

    def _adopt(self, connection: Connection) -> None:
        connection.link.may_spin = self.connection.link.may_spin
        if connection.tap is not None and self.connection.tap is not None:
            connection.tap.note_replacing(self.connection.tap)
        self.connection, self.is_lost, self._unsent = connection, False, dict(self.parameters)
        self.was_replaced = True
        if connection.spec != self.spec:
            connection.close("its spec changed")
            raise SimulatorLostError(f"{self._last_words}\nThe relaunched program declares a different spec.")
        connection.order_like(self.spec)
        # Whatever the lost command would have reset keeps its seed and options.
        lost = self._command
        if isinstance(lost, Reset):
            self.reset(Reset(True, lost.seed, lost.targets, lost.options))
        else:
            self.reset(Reset(True, None, lost.reset or Targets()))
