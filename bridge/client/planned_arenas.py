"""The planned path through a simulator whose agents are all in arenas. See planned.py."""

from bridge.client.planned import RESTART_STATUS, EarlierRows, PlannedExecutor
from bridge.client.planned_rows import planned_rows
from bridge.client.simulator import Simulator
from bridge.client.stream import Stream
from bridge.protocol.codec.blocks import flagged
from bridge.protocol.codec.planned_steps import ACT, RESET_ORDER, RESET_UNLESS_LIVE, RESETS
from bridge.protocol.codec.row_blocks import EARLY_STATUS, NO_LATE_ROW
from bridge.protocol.commands import Chosen, Targets
from bridge.protocol.events import ArenaBatch, Completion, combine
from bridge.protocol.tensors import Bytes

_MEMBER_ORDERS = bytes([0, ACT])

# From a completion to a status, in a tick that restarts arenas. A member is reset with its arena, so it has no bit.
_ARENA_STATUS = bytes([EARLY_STATUS[Completion.RUNNING] | NO_LATE_ROW]) + RESTART_STATUS[1:]
_MEMBER_STATUS = bytes.maketrans(bytes(Completion)[1:], bytes(EARLY_STATUS[1:]))

# A tick's blocks.
_EARLY_ARENAS, _EARLY_MEMBERS, _LATE_ARENAS, _LATE_MEMBERS = range(4)


def planned_executor(simulator: Simulator) -> PlannedExecutor:
    """The kind of executor that fits the simulator."""
    return PlannedArenaExecutor(simulator) if simulator.arena_count else PlannedExecutor(simulator)


class PlannedArenaExecutor(PlannedExecutor):
    """It sends a tick itself if nothing ends, or if members end exactly with their arenas and all begin again."""

    _last_block = _LATE_MEMBERS

    def __init__(self, simulator: Simulator) -> None:
        super().__init__(simulator)
        assert self._arenas is not None
        self._own_arenas = self._arenas
        self._no_arena_bytes = bytes(simulator.arena_count)
        self._everyone_acts = self._no_arena_bytes + bytes([ACT]) * self._runner.spec.capacity

    def _fits(self, orders: bytes) -> bool:
        wanted = self._own_arenas.episodes.live.tobytes().translate(RESET_UNLESS_LIVE)
        members = orders[len(wanted) :]
        return orders.startswith(wanted) and self._are_asked(members) and not members.translate(None, _MEMBER_ORDERS)

    def _prepare(self, orders: bytes) -> None:
        super()._prepare(b"")
        self._own_arenas.forget_ended()

    def _finish_step(self, stream: Stream, orders: bytes, attachment: Bytes, restart: bool, is_usual: bool) -> None:
        events = self._tick.events
        population = self._population
        moved = events[0] if len(events) == 1 else None
        if orders != self._everyone_acts or not isinstance(moved, ArenaBatch):
            if RESET_ORDER in orders:
                self._reset(Targets({}, Chosen(flagged(orders.translate(RESETS)))), {})
            self._finish_generally(stream, restart=restart)
        elif moved.completions.tobytes() != self._no_arena_bytes:
            if not (restart and self._restart(stream, moved)):
                self._finish_generally(stream, restart=restart)
        elif population.completions.tobytes() == self._all_running:
            self._report_members(stream, self._no_arena_bytes + self._all_running, [planned_rows(_LATE_ARENAS, moved)])
        else:
            self._finish_generally(stream, restart=restart)

    def _restart(self, stream: Stream, moved: ArenaBatch) -> bool:
        """The rest of a step in which arenas end. Returns false if the general path must finish the tick."""
        runner = self._runner
        events = self._tick.events
        completions = combine(self._population.completions, runner.episodes.imposed)
        if completions.tobytes() != moved.completions.repeat(runner.seats).tobytes():
            return False
        ended = self._own_arenas.take_ended()
        members = runner.members(ended)
        finals = runner.make_batch(members, completions[members], copy=True)
        runner.record(finals, events)
        self._reset(Targets({}, Chosen(ended)), {})
        # Besides the arenas' rows, the final rows and the reset, any event is of an agent that came or went.
        if len(events) > 3 or self._population.changes:
            return False
        self._own_arenas.report_first(events)
        firsts = events[-1]
        if self._population.changes or not isinstance(firsts, ArenaBatch):
            return False
        status = moved.completions.tobytes().translate(_ARENA_STATUS) + completions.tobytes().translate(_MEMBER_STATUS)
        earlier = [planned_rows(_EARLY_ARENAS, moved), planned_rows(_EARLY_MEMBERS, finals)]
        self._report_members(stream, status, [*earlier, planned_rows(_LATE_ARENAS, firsts)])
        self._population.fresh.fill(False)
        return True

    def _add_to_events(self, earlier: EarlierRows, status: bytes) -> None:
        """They were made from its events."""

    def _report_members(self, stream: Stream, status: bytes, earlier: EarlierRows) -> None:
        if self._report_everyone(stream, self._population.completions, status, earlier):
            self._population.episodes.record_all(None)
            self._usual_orders = self._everyone_acts
