"""The planned path through the ledger, for a simulator whose agents are all in arenas. See planned.py."""

import numpy as np

from bridge.protocol.codec.blocks import uses_planned_frames
from bridge.protocol.codec.planned_steps import RESET_UNLESS_LIVE
from bridge.protocol.codec.row_blocks import (
    EARLY_STATUS,
    IS_RESET,
    NO_LATE_ROW,
    RESET,
    RESTARTS,
    AnyBatch,
    RowsBlock,
)
from bridge.protocol.episodes import EVERY_SLOT, Index
from bridge.protocol.events import ArenaBatch, Completion, combine
from bridge.protocol.ledger.arena_table import ArenaTable
from bridge.protocol.ledger.ledger import Ledger
from bridge.protocol.ledger.planned import (
    ENDING,
    PlannedLedger,
    await_only_resets,
    follows_table,
    is_near_limit,
)
from bridge.protocol.rows import AnyRows, ArenaRows
from bridge.protocol.tensors import BOOL, UINT8, Bytes, any_ending
from bridge.protocol.validity import find_fault

_ONLY_EARLY = bytes(EARLY_STATUS | NO_LATE_ROW)
# Arenas that have moved have early rows and first rows are late, unless there are no first rows and all are late.
_EXPECTED = bytes([*_ONLY_EARLY, RESET, *RESTARTS])
_EXPECTED_IF_LATE = bytes(Completion)
_RESET_BIT = bytes(status & RESET for status in range(256))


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
    """Members take the same way as agents on their own, once their arenas' resets are written into their statuses."""

    def __init__(self, ledger: Ledger, arenas: ArenaTable) -> None:
        super().__init__(ledger)
        self._arenas = arenas
        self._state_leaves = () if arenas.spec.states is None else arenas.spec.states.leaves
        self._no_orders = bytes(arenas.spec.count)
        self._no_team_rewards = bytes(self._table.pending_team_rewards.nbytes)

    def orders(self, autoresets: bool) -> bytes | None:
        """See PlannedLedger.orders."""
        arenas = self._arenas
        if not self._ledger.is_stepping or True in arenas.spoiled.tobytes():
            return None
        if self._max_steps is not None and is_near_limit(arenas, self._max_steps):
            return None
        asking = self._episodes.asking.tobytes()
        if False not in asking:
            return self._no_orders + asking
        live = arenas.episodes.live
        if not (autoresets and asking == live.repeat(self._table.seats).tobytes()):
            return None
        if not (await_only_resets(arenas) and await_only_resets(self._table)):
            return None
        return live.tobytes().translate(RESET_UNLESS_LIVE) + asking

    def note_step(self, orders: bytes) -> None:
        """See PlannedLedger.note_step."""
        arenas = self._arenas
        live = arenas.episodes.live
        if not arenas.episodes.steady:
            np.logical_not(live, arenas.reset_owed)
        arenas.had_member |= live
        arenas.episodes.asking[...] = live
        arenas.episodes.answer()
        self._episodes.answer()

    def _apply_changes(
        self, blocks: list[RowsBlock], attachment: Bytes, elapsed: float, arena_status: bytes, status: bytes
    ) -> list[AnyRows] | None:
        moved, offset = blocks[0].read(arena_status, attachment, self._header.size)
        finals, offset = blocks[1].read(status, attachment, offset)
        firsts, offset = blocks[2].read(arena_status, attachment, offset)
        if moved is None and not arena_status.translate(None, _EXPECTED_IF_LATE):
            moved = firsts
            firsts = None
        elif arena_status.translate(None, _EXPECTED):
            return None
        # A member is reset with its arena, and never by itself.
        if not isinstance(moved, ArenaBatch) or True in status.translate(IS_RESET):
            return None
        if firsts is not None:
            resets = np.frombuffer(arena_status.translate(_RESET_BIT), UINT8).repeat(self._table.seats)
            status = (resets | np.frombuffer(status, UINT8)).tobytes()
        if not (self._is_lawful(status, finals) and self._are_lawful_arenas(arena_status, status, moved, firsts)):
            return None
        info = self._load(blocks[3], attachment, offset)
        if info is None:
            return None

        arenas = self._arenas
        if elapsed:
            arenas.episodes.pass_time(elapsed)
            self._episodes.pass_time(elapsed)
        found: list[AnyRows] = [self._record_arenas(moved)]
        team_rewards = moved.team_rewards
        if len(team_rewards) < len(arenas.returns):
            team_rewards = np.zeros(arenas.returns.shape)
            team_rewards[moved.ids] = moved.team_rewards
        found += self._record_changes(status, finals, info, team_rewards.take(self._table.teams, 1).ravel())
        if isinstance(firsts, ArenaBatch):
            arenas.begin(firsts.ids)
            found.insert(-1, self._record_arenas(firsts))
        return found

    def _are_lawful_arenas(
        self, arena_status: bytes, status: bytes, moved: ArenaBatch, firsts: AnyBatch | None
    ) -> bool:
        """Whether the arenas' rows are valid and follow their table, and every member ends as its arena does."""
        arenas = self._arenas
        if True in arenas.spoiled.tobytes() or self._table.pending_team_rewards.tobytes() != self._no_team_rewards:
            return False
        if not follows_table(arena_status, arenas):
            return False
        if find_fault(moved.team_rewards, self._state_leaves, moved.states, ""):
            return False
        if isinstance(firsts, ArenaBatch):
            has_earned = any(firsts.team_rewards.tobytes())
            if has_earned or find_fault(firsts.team_rewards, self._state_leaves, firsts.states, ""):
                return False
        if not any_ending(moved.completions):
            return True
        own = status.translate(ENDING)
        imposed = np.frombuffer(arena_status.translate(ENDING), UINT8).repeat(self._table.seats)
        return combine(np.frombuffer(own, UINT8), imposed).tobytes() == own

    def _record_arenas(self, batch: ArenaBatch) -> ArenaRows:
        arenas = self._arenas
        episodes = arenas.episodes
        index: Index = EVERY_SLOT if len(batch.ids) == episodes.capacity else batch.ids
        arenas.returns[index] += batch.team_rewards
        for place, column in enumerate(batch.states):
            arenas.columns[place][index] = column
        has_ending = any_ending(batch.completions)
        totals = arenas.totals(index) if has_ending else None
        first = episodes.unseen[batch.ids]
        if has_ending or not episodes.steady:
            episodes.record(index, batch.completions.astype(BOOL) if has_ending else None, None)
            # An arena asks for nothing itself.
            episodes.asking.fill(False)
        return ArenaRows(
            batch.ids, batch.states, batch.completions, first, batch.info, totals, arenas.spec, batch.team_rewards
        )
