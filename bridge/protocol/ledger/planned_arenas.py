"""The planned path through the ledger, for a simulator whose agents are all in arenas. See planned.py."""

import numpy as np

from bridge.protocol.codec.blocks import uses_planned_frames
from bridge.protocol.codec.planned_steps import ACTS, RESET_ORDER
from bridge.protocol.codec.row_blocks import EARLY_STATUS, NO_LATE_ROW, RESET, RESTARTS, STATUSES, RowsBlock
from bridge.protocol.episodes import EVERY_SLOT, Index
from bridge.protocol.events import ArenaBatch, Completion
from bridge.protocol.ledger.arena_table import ArenaTable
from bridge.protocol.ledger.ledger import Ledger
from bridge.protocol.ledger.planned import PlannedLedger, awaits_only_resets, is_near_limit, write_flags
from bridge.protocol.rows import AnyRows, ArenaRows
from bridge.protocol.slot_rows import SlotRows
from bridge.protocol.tensors import BOOL, UINT8, Array, Bytes, any_ending, any_true
from bridge.protocol.validity import find_fault

# Arenas that have moved have early rows and first rows are late, unless there are no first rows and all are late.
_ONLY_EARLY = bytes(EARLY_STATUS | NO_LATE_ROW)
_EXPECTED = bytes([*_ONLY_EARLY, RESET, *RESTARTS])
_EXPECTED_IF_LATE = bytes(Completion)

# Tables for `bytes.translate`.
_AS_IF_ALONE = bytes.maketrans(_ONLY_EARLY, bytes(Completion))
"""From an arena's status to the one that each member would have as an agent on its own."""
_WITHOUT_RESET = bytes(status & ~RESET for status in STATUSES)
_ONLY_RESET_ORDER = bytes(order & RESET_ORDER for order in range(256))


def plan_ledger(ledger: Ledger) -> PlannedLedger | None:
    """The planned path through a ledger, if its simulator can have one."""
    spec = ledger.spec
    if len(spec.behaviors) > 1 or not uses_planned_frames(spec):
        return None
    if spec.action_timeout is not None or ledger.rules.max_seconds is not None:
        return None
    if ledger.arenas is None:
        return PlannedLedger(ledger)
    is_everyone_seated = ledger.agents[0].seated == spec.behaviors[0].capacity
    return PlannedArenaLedger(ledger, ledger.arenas) if is_everyone_seated else None


class PlannedArenaLedger(PlannedLedger):
    """For members that begin and end exactly with their arenas. They then take the way of agents on their own."""

    def __init__(self, ledger: Ledger, arenas: ArenaTable) -> None:
        super().__init__(ledger)
        self._arenas = arenas
        self._seats = self._table.seats
        # By slot. Taking by it is quicker than `repeat`.
        self._arena_of = self._episodes.every_id // self._seats
        self._state_leaves = () if arenas.spec.states is None else arenas.spec.states.leaves
        self._no_team_rewards = bytes(self._table.pending_team_rewards.nbytes)
        # Of the tick that was read last.
        self._moved: ArenaBatch
        self._firsts: ArenaBatch | None = None

    # Taking over from the tables, and handing back

    def _orders_in_tables(self) -> bytes | None:
        arenas = self._arenas
        episodes = arenas.episodes
        if any_true(arenas.spoiled) or any_true(episodes.unseen) or any_ending(episodes.imposed):
            return None
        if self._table.pending_team_rewards.tobytes() != self._no_team_rewards:
            return None
        are_alike = self._episodes.live.tobytes() == episodes.live.repeat(self._seats).tobytes()
        return super()._orders_in_tables() if are_alike else None

    def _take_over(self) -> bytes | None:
        return super()._take_over() if awaits_only_resets(self._arenas) else None

    def _write_flags(self, live: Array) -> None:
        arenas = self._arenas
        is_arena_live = live[:: self._seats]
        write_flags(self._table, live)
        write_flags(arenas, is_arena_live)
        # An arena asks for nothing itself.
        arenas.episodes.asking.fill(False)
        np.greater(arenas.episodes.steps, 0, arenas.had_member)
        if self._is_step_under_way:
            self._episodes.asking.fill(False)
            np.logical_not(is_arena_live, arenas.reset_owed)

    # Steps

    def orders(self, autoresets: bool) -> bytes | None:
        """See PlannedLedger.orders."""
        orders = self._orders or self._take_over()
        if orders is None or (not autoresets and RESET_ORDER in orders):
            return None
        if self._max_steps is not None and is_near_limit(self._arenas, self._max_steps):
            return None
        self._truncated = None
        # A member is reset with its arena, and never by itself.
        return orders[:: self._seats].translate(_ONLY_RESET_ORDER) + orders.translate(ACTS)

    def note_step(self) -> None:
        """See PlannedLedger.note_step."""
        super().note_step()
        assert self._orders is not None
        episodes = self._arenas.episodes
        if RESET_ORDER in self._orders:
            episodes.steps += np.frombuffer(self._orders[:: self._seats].translate(ACTS), BOOL)
        else:
            episodes.steps_of_all += 1

    # Ticks

    def _read_with_arenas(
        self, blocks: list[RowsBlock], attachment: Bytes, arena_status: bytes, status: bytes
    ) -> SlotRows | None:
        early_arenas, early_agents, late_arenas, late_agents = blocks
        is_all_late = not arena_status.translate(None, _EXPECTED_IF_LATE)
        if not is_all_late and arena_status.translate(None, _EXPECTED):
            return None
        as_if_alone = np.frombuffer(arena_status.translate(_AS_IF_ALONE), UINT8).take(self._arena_of).tobytes()
        if status != as_if_alone.translate(_WITHOUT_RESET):
            return None
        start = self._header.size
        moved, offset = (late_arenas if is_all_late else early_arenas).read(arena_status, attachment, start)
        firsts = None
        self._bytes_between_blocks = 0
        if not is_all_late:
            finals = len(status.translate(None, _EXPECTED_IF_LATE))
            firsts_start = offset + finals * early_agents.all.row_bytes
            firsts, firsts_end = late_arenas.read(arena_status, attachment, firsts_start)
            self._bytes_between_blocks = firsts_end - firsts_start
        if not isinstance(moved, ArenaBatch) or find_fault(moved.team_rewards, self._state_leaves, moved.states, ""):
            return None
        self._moved = moved
        self._firsts = None
        if isinstance(firsts, ArenaBatch):
            has_earned = any(firsts.team_rewards.tobytes())
            if has_earned or find_fault(firsts.team_rewards, self._state_leaves, firsts.states, ""):
                return None
            self._firsts = firsts
        return self._read_agents(early_agents, late_agents, attachment, as_if_alone, offset)

    def as_events(self, rows: SlotRows) -> list[AnyRows]:
        """See PlannedLedger.as_events."""
        arenas = self._arenas
        moved = self._moved
        if self._elapsed:
            arenas.episodes.seconds += self._elapsed
        arenas.returns[_index(moved, arenas)] += moved.team_rewards
        found: list[AnyRows] = [self._record_arenas(moved, self._nobody)]
        team_rewards = moved.team_rewards
        if len(team_rewards) < len(arenas.returns):
            team_rewards = np.zeros(arenas.returns.shape)
            team_rewards[moved.ids] = moved.team_rewards
        found += self._agent_events(rows, team_rewards.take(self._table.teams, 1).ravel())
        if self._firsts is not None:
            arenas.episodes.zero_lengths(self._firsts.ids)
            arenas.returns[self._firsts.ids] = 0
            found.insert(-1, self._record_arenas(self._firsts, self._everybody))
        return found

    def _record_arenas(self, batch: ArenaBatch, first_flags: Array) -> ArenaRows:
        arenas = self._arenas
        for place, column in enumerate(batch.states):
            arenas.columns[place][_index(batch, arenas)] = column
        totals = arenas.totals(_index(batch, arenas)) if any_ending(batch.completions) else None
        first = first_flags[: len(batch.ids)]
        return ArenaRows(
            batch.ids, batch.states, batch.completions, first, batch.info, totals, arenas.spec, batch.team_rewards
        )


def _index(batch: ArenaBatch, arenas: ArenaTable) -> Index:
    return EVERY_SLOT if len(batch.ids) == len(arenas.returns) else batch.ids
