"""The planned path through the ledger, for steps in which every slot of a simulator's one behavior takes part.

It goes straight from the tables to a step's orders, and from a planned tick's bytes to rows. It is a short cut through
the rules of the other files here, on the same tables: it looks before it changes anything, and leaves to them whatever
is unusual or at fault. tests/protocol/test_planned_path.py holds the two equal.
"""

import math
import struct
from math import isnan

import numpy as np

from bridge.errors import ProtocolError
from bridge.protocol.codec.blocks import flagged
from bridge.protocol.codec.planned_steps import ACT, RESET_ORDER, TRUNCATE
from bridge.protocol.codec.planned_ticks import PlannedTickDecoder
from bridge.protocol.codec.row_blocks import (
    EARLY,
    HAS_EARLY_ROW,
    IS_RESET,
    LATE,
    RESET,
    RESTARTS,
    STATUSES,
    TICK_HEADER,
    AnyBatch,
    BoundRows,
    RowsBlock,
    plan_blocks,
)
from bridge.protocol.episodes import Totals, constant
from bridge.protocol.events import Batch, Completion
from bridge.protocol.info import Info
from bridge.protocol.ledger.episode_table import EpisodeTable
from bridge.protocol.ledger.ledger import Ledger
from bridge.protocol.rows import AgentRows, AnyRows
from bridge.protocol.tensors import BOOL, UINT8, Array, Bytes, all_true
from bridge.protocol.validity import FLT_MAX, find_fault

# Tables for `bytes.translate`, by status.
WAS_LIVE = bytes(status != RESET for status in STATUSES)
ENDING = bytes((EARLY if status & HAS_EARLY_ROW else LATE).completion[status] for status in STATUSES)
"""The completion of the episode that was under way before the tick."""

# A row, the first row after an earlier ending, or a restart.
_EXPECTED = bytes([*Completion, RESET, *RESTARTS])
_ACT_OR_RESET = bytes.maketrans(bytes([True, False]), bytes([ACT, RESET_ORDER]))
_FLAGS = bytes([False, True])
_copy = np.ndarray.copy


class PlannedLedger:
    """For a simulator with one behavior and no arenas."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._table = ledger.agents[0]
        self._episodes = self._table.episodes
        self._max_steps = ledger.rules.max_steps
        capacity = self._episodes.capacity
        arena_count = 0 if ledger.arenas is None else ledger.arenas.episodes.capacity
        self._header = struct.Struct(f"{TICK_HEADER.format}{arena_count}s{capacity}s")
        self._decoder = PlannedTickDecoder(ledger.spec)
        # The table's last observations are in one of these, so a tick that turns out invalid must go to the other.
        block = plan_blocks(ledger.spec, ())[-1]
        self._kept = BoundRows(block, capacity)
        self._spare = BoundRows(block, capacity)
        self._all_running = bytes(capacity)
        self._no_completions = np.zeros(capacity, UINT8)
        self._nobody = constant(np.zeros(capacity, BOOL))
        self._everybody = constant(np.ones(capacity, BOOL))

    # Steps

    def orders(self, autoresets: bool) -> bytes | None:
        """The orders of a step that answers every request and resets every ended episode. None if it must do more."""
        if not self._ledger.is_stepping:
            return None
        episodes = self._episodes
        # An agent that asks gets an action, and True is the same byte as ACT.
        orders = episodes.asking.tobytes()
        if False in orders:
            if not (autoresets and orders == episodes.live.tobytes() and await_only_resets(self._table)):
                return None
            orders = orders.translate(_ACT_OR_RESET)
        if self._max_steps is not None and is_near_limit(self._table, self._max_steps):
            is_last = episodes.asking & (episodes.steps + 1 >= self._max_steps)
            with_truncations: Array = np.frombuffer(orders, UINT8) | is_last * np.uint8(TRUNCATE)
            return with_truncations.tobytes()
        return orders

    def asked_rows(self, actions: Array) -> Array:
        """Of a row for every slot, those of the agents that ask, side by side in memory."""
        asking = self._episodes.asking
        return actions.take(asking.nonzero()[0], 0) if False in asking.tobytes() else np.ascontiguousarray(actions)

    def note_step(self, orders: bytes) -> None:
        """As `Ledger.step`, for a step with these orders."""
        episodes = self._episodes
        if not episodes.steady:
            np.logical_not(episodes.live, self._table.reset_owed)
        if ACT | TRUNCATE in orders:
            episodes.impose(np.frombuffer(orders, UINT8) == ACT | TRUNCATE)
        episodes.answer()

    # Ticks

    def apply(self, message: bytes, attachment: Bytes, number: int) -> list[AnyRows] | None:
        """The rows of the answer to step `number`. None, with nothing changed, if it needs the general path."""
        try:
            blocks = self._decoder.plans.get(message) or self._decoder.new_plan(message)
            if blocks is None:
                return None
            sent_number, elapsed, arena_status, status = self._header.unpack_from(attachment)
            if sent_number != number or not 0 <= elapsed < math.inf:
                return None
            if arena_status or status != self._all_running or not self._episodes.steady:
                return self._apply_changes(blocks, attachment, elapsed, arena_status, status)
            info = self._load(blocks[-1], attachment, self._header.size)
        except (ProtocolError, struct.error):
            return None
        if info is None:
            return None
        if elapsed:
            self._episodes.seconds += elapsed
        return [self._record(self._all_running, self._nobody, info, None)]

    def _apply_changes(
        self, blocks: list[RowsBlock], attachment: Bytes, elapsed: float, arena_status: bytes, status: bytes
    ) -> list[AnyRows] | None:
        """A tick in which episodes end or begin."""
        finals, offset = blocks[0].read(status, attachment, self._header.size)
        if not self._is_lawful(status, finals):
            return None
        info = self._load(blocks[-1], attachment, offset)
        if info is None:
            return None
        if elapsed:
            self._episodes.pass_time(elapsed)
        return self._record_changes(status, finals, info, None)

    def _is_lawful(self, status: bytes, finals: AnyBatch | None) -> bool:
        """Whether every slot has a row, exactly the ended ones begin again, and each that must end does."""
        if status.translate(None, _EXPECTED) or not follows_table(status, self._table):
            return False
        leaves = self._table.spec.observations.leaves
        return not (isinstance(finals, Batch) and find_fault(finals.rewards, leaves, finals.observations, ""))

    def _load(self, block: RowsBlock, attachment: Bytes, offset: int) -> Info | None:
        """Copy the last block's values to the spare rows, and return its info. None if anything is wrong with it."""
        rows = self._spare
        count = self._episodes.capacity
        if offset + count * block.all.row_bytes != len(attachment):
            return None
        rows.bytes[:] = attachment[offset : offset + len(rows.bytes)]
        # Both searches stop at a NaN, which fails every comparison.
        rewards = rows.rewards
        if not (rewards.item(rewards.argmax()) < FLT_MAX and rewards.item(rewards.argmin()) > -FLT_MAX):
            return None
        for column in rows.floats:
            if isnan(column.item(column.argmax())):
                return None
        if rows.flags and not self._are_sound_flags(rows):
            return None
        return block.read_info(attachment, offset, count) if block.info_kinds else {}

    def _are_sound_flags(self, rows: BoundRows) -> bool:
        """Whether each flag is 0 or 1, as NumPy needs, and each mask allows some action."""
        for flags in rows.flags:
            if flags.tobytes().translate(None, _FLAGS):
                return False
        for leaf, mask in zip(self._table.spec.actions.maskable, rows.masks, strict=False):
            if not all_true(np.logical_or.reduceat(mask, leaf.mask_offsets, axis=1)):
                return False
        return True

    def _record_changes(
        self, status: bytes, finals: AnyBatch | None, info: Info, shares: Array | None
    ) -> list[AnyRows]:
        """`shares` has each slot's team reward, which belongs to the episode that was under way."""
        table = self._table
        episodes = self._episodes
        found: list[AnyRows] = []
        first = episodes.unseen.copy()
        is_reset = status.translate(IS_RESET)
        if True in is_reset:
            if isinstance(finals, Batch):
                found.append(self._final_rows(finals, shares))
            # If no slot was out of an episode, each reset follows a final row.
            ids = found[0].ids if episodes.steady else flagged(is_reset)
            first[ids] = True
            episodes.zero_lengths(ids)
            table.returns[ids] = 0
            table.owes_ending[ids] = False
            if shares is not None:
                shares[ids] = 0
        if True in is_reset and not episodes.steady:
            # Only a slot that is out of an episode has any of these, and each such slot is reset.
            table.ended_by_server.fill(False)
            table.parked.fill(False)
            table.reset_owed.fill(False)
        found.append(self._record(status.translate(LATE.completion), first, info, shares))
        return found

    def _final_rows(self, finals: Batch, shares: Array | None) -> AgentRows:
        """The table need not note these, because a reset follows each."""
        episodes = self._episodes
        ids = episodes.every_id if finals.ids is None else finals.ids
        team_rewards = None if shares is None else shares[ids]
        earned = finals.rewards if team_rewards is None else finals.rewards + team_rewards
        return AgentRows(
            ids,
            finals.observations,
            finals.completions,
            episodes.unseen[ids],
            finals.info,
            Totals(episodes.steps[ids], episodes.seconds[ids], self._table.returns[ids] + earned),
            self._table.spec,
            finals.rewards,
            team_rewards,
            self._nobody[: len(ids)],
            finals.masks,
            [],
            finals.ids is None,
        )

    def _record(self, sent_completions: bytes, first: Array, info: Info, shares: Array | None) -> AgentRows:
        """Make the rows that `_load` copied the table's last ones, and return copies of them."""
        table = self._table
        episodes = self._episodes
        rows = self._spare
        self._spare = self._kept
        self._kept = rows
        table.columns = rows.columns
        table.masks = rows.masks
        rewards = rows.rewards.copy()
        table.returns += rewards if shares is None else rewards + shares
        if sent_completions == self._all_running:
            completions = self._no_completions.copy()
            episodes.record_all(None)
            totals = None
            asking = self._everybody
        else:
            completions = np.ndarray(episodes.capacity, UINT8, sent_completions).copy()
            episodes.record_all(completions)
            totals = Totals(episodes.steps.copy(), episodes.seconds.copy(), table.returns.copy())
            asking = episodes.asking.copy()
        columns = list(map(_copy, rows.columns))
        masks = list(map(_copy, rows.masks)) if rows.masks else []
        ids = episodes.every_id
        return AgentRows(
            ids, columns, completions, first, info, totals, table.spec, rewards, shares, asking, masks, [], True
        )


def await_only_resets(table: EpisodeTable) -> bool:
    """Whether every slot is filled, and those that are out of an episode need a reset and nothing else."""
    is_filled = False not in table.episodes.present.tobytes()
    return is_filled and True not in table.parked.tobytes() and True not in table.ended_by_server.tobytes()


def is_near_limit(table: EpisodeTable, max_steps: int) -> bool:
    """Whether the next step may be the last of some episode."""
    steps = table.episodes.steps
    return bool(steps.item(steps.argmax()) + 1 >= max_steps)


def follows_table(status: bytes, table: EpisodeTable) -> bool:
    """Whether exactly the slots that are out of an episode begin one with no final row, and all that must end do."""
    episodes = table.episodes
    if status.translate(WAS_LIVE) != episodes.live.tobytes() or False in episodes.present.tobytes():
        return False
    # What a step imposes is a truncation, which changes no other ending.
    if Completion.TRUNCATED not in episodes.imposed.tobytes():
        return True
    return all_true(np.frombuffer(status.translate(ENDING), UINT8)[episodes.imposed.nonzero()].astype(BOOL))
