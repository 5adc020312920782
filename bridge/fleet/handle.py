"""One position in a fleet: a supervised simulator, its ledger, and its share of the fleet's ids."""

from collections.abc import Mapping, Sequence

from bridge.errors import InvalidValueError, ProtocolError, UsageError
from bridge.fleet.supervisor import BUSY, READY, STARTING, State, Supervisor
from bridge.fleet.update import Update
from bridge.protocol.commands import Reset, Step
from bridge.protocol.events import Tick
from bridge.protocol.ledger.agent_table import AgentTable
from bridge.protocol.ledger.episode_table import Rules
from bridge.protocol.ledger.ledger import Ledger
from bridge.protocol.ledger.planned_arenas import plan_ledger
from bridge.protocol.parameters import ParameterValue
from bridge.protocol.rows import AgentRows, AnyRows
from bridge.protocol.slot_rows import SlotRows
from bridge.protocol.spec import Capability
from bridge.protocol.tensors import Array
from bridge.server.connection import Connection


class SimulatorHandle:
    """Shows each command and tick to the ledger, and puts the rows that it makes into an update."""

    def __init__(
        self, supervisor: Supervisor, rules: Rules, index: int, offsets: Sequence[int], arena_offset: int
    ) -> None:
        self.supervisor = supervisor
        self.index = index
        self.spec = supervisor.spec
        self._ledger = Ledger(self.spec, rules)
        # A recording needs each step and tick as ordinary messages.
        self.planned = plan_ledger(self._ledger) if supervisor.connection.recorder is None else None
        """The planned path through the ledger, if there is one."""
        self.read_planned = None if self.planned is None else self.planned.read
        self.offsets = offsets
        """The fleet's id of this simulator's slot 0, for each behavior."""
        self.arena_offset = arena_offset
        self.slots = sum(behavior.capacity for behavior in self.spec.behaviors)
        self.takes_any_float = Capability.FLOAT64_ACTIONS in self.spec.capabilities
        self.takes_loose_actions = Capability.LOOSE_ACTIONS in self.spec.capabilities
        self.steps = 0
        self.agent_steps = 0
        self.refused_values = 0
        """Invalid values that raised an error."""
        self._offset_by_name = {one.name: offset for one, offset in zip(self.spec.behaviors, offsets, strict=True)}

    @property
    def ledger(self) -> Ledger:
        """With its tables up to date. Only the thread that steps the fleet may ask for it."""
        if self.planned is not None:
            self.planned.hand_back()
        return self._ledger

    def view(self, behavior: int) -> tuple[AgentTable, Array, Array]:
        """To read only: a behavior's table, and in place of its flags, which slots are live and which ask."""
        live = None if self.planned is None else self.planned.live()
        if live is not None:
            return self._ledger.agents[behavior], live, live
        table = self.ledger.agents[behavior]
        return table, table.episodes.live, table.episodes.asking

    @property
    def truncated_values(self) -> int:
        """Invalid values that truncated an episode."""
        return self._ledger.invalid_values

    @property
    def name(self) -> str:
        """For messages."""
        return self.supervisor.name

    @property
    def connection(self) -> Connection:
        """The latest simulator's."""
        return self.supervisor.connection

    @property
    def parameters(self) -> Mapping[str, ParameterValue]:
        """The wanted values."""
        return self.supervisor.parameters

    @property
    def restarts(self) -> int:
        """How many of `max_restarts` it has used."""
        return self.supervisor.restarts

    @property
    def is_busy(self) -> bool:
        """True from a command until its tick, or after a loss, until a replacement's first tick."""
        return self.supervisor.state is not READY

    @property
    def is_lost(self) -> bool:
        """True from a loss until a replacement's first tick."""
        return self.supervisor.state not in (READY, BUSY)

    def require_idle(self) -> None:
        """Raise an error unless it waits for a command."""
        if self.supervisor.state is not READY:
            raise UsageError(f"{self.name} is still working on a step; call recv() first")

    def reset(self, command: Reset) -> None:
        """Send a reset. If the simulator is lost, its replacement gets it."""
        if not self.is_lost:
            self.ledger.reset(command)
        self.supervisor.start(command)

    def step(self, command: Step) -> None:
        """Send a step, with whatever the ledger must truncate."""
        ledger = self.ledger
        if command.truncate or ledger.may_truncate():
            ledger.step(command)
            self.supervisor.start(command)
        else:
            # The ledger has nothing to add to the command, so it can work while the simulator does.
            self.supervisor.start(command)
            ledger.step(command)
        self.steps += 1
        for actions in command.actions:
            self.agent_steps += len(actions.columns[0])

    def poll(self, timeout: float, update: Update) -> None:
        """Wait briefly (see Link.receive), and add whatever happened to `update`."""
        before = self.supervisor.state
        self.note(self.supervisor.poll(timeout, self.read_planned), before, update)

    def note(self, tick: Tick | SlotRows | None, before: State, update: Update) -> None:
        """Add to `update` what a poll of the supervisor gave, and what its change from the state `before` means."""
        if isinstance(tick, SlotRows):
            assert self.planned is not None
            found = self.planned.as_events(tick)
            update.events += self._with_fleet_ids(found) if self.index else found
            update.simulators.append(self.index)
        elif tick is not None:
            if before is STARTING:
                self.ledger.reset(Reset())
                update.restarted.append(self.index)
            update.events += self._rows_of(tick)
            update.simulators.append(self.index)
        elif before is BUSY and self.supervisor.state is not BUSY:
            update.events += self._with_fleet_ids(self.ledger.lose())
            update.lost.append(self.index)

    def note_planned(self, rows: SlotRows) -> AgentTable:
        """Note the rows that a poll of the supervisor gave. Returns their table, to read all but its flags."""
        assert self.planned is not None
        self.planned.note_tick(rows.rewards)
        return self._ledger.agents[0]

    def _rows_of(self, tick: Tick) -> list[AnyRows]:
        try:
            found = self.ledger.apply(tick)
        except ProtocolError as error:
            self.refused_values += isinstance(error, InvalidValueError)
            raise self.connection.blame(error, tick.number) from None
        # The first simulator's ids are the fleet's.
        return self._with_fleet_ids(found) if self.index else found

    def _with_fleet_ids(self, found: list[AnyRows]) -> list[AnyRows]:
        for rows in found:
            offset = self._offset_by_name[rows.behavior.name] if type(rows) is AgentRows else self.arena_offset
            rows.ids = rows.ids + offset
            rows.simulator = self.index
        return found
