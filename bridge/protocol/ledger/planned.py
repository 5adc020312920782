"""The planned path through the ledger, for steps in which every slot of a simulator's one behavior takes part.

It goes straight from one tick's statuses to the next step's orders, and from a planned tick's bytes to rows. While it
has the steps, a byte for each slot says all that the tables' flags would, so it writes those only in `hand_back`.

It looks before it changes anything, and leaves whatever is unusual or at fault to the other files here.
tests/protocol/test_planned_path.py holds the two equal.
"""

import struct
from math import inf, isnan

import numpy as np

from bridge.errors import ProtocolError
from bridge.protocol.codec.blocks import flagged
from bridge.protocol.codec.planned_steps import ACT, ACTS, NEXT_ORDER, RESET_ORDER, TRUNCATE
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
    BoundRows,
    RowsBlock,
    plan_blocks,
)
from bridge.protocol.episodes import Totals, constant
from bridge.protocol.events import Completion
from bridge.protocol.ledger.episode_table import EpisodeTable
from bridge.protocol.ledger.ledger import Ledger
from bridge.protocol.rows import AgentRows, AnyRows
from bridge.protocol.slot_rows import Endings, SlotRows
from bridge.protocol.tensors import BOOL, UINT8, Array, Bytes, all_true, any_ending, any_true
from bridge.protocol.validity import FLT_MAX, has_nan

# Tables for `bytes.translate`.
_ENDING = bytes((EARLY if status & HAS_EARLY_ROW else LATE).completion[status] for status in STATUSES)
"""By status, the completion of the episode that was under way before the tick."""
_ACT_OR_RESET = bytes.maketrans(bytes([True, False]), bytes([ACT, RESET_ORDER]))

_FLAGS = bytes([False, True])
_copy = np.ndarray.copy


def _answered_orders(restarts: bool) -> bytes:
    """By status, the order to which it is the usual answer, or 0."""
    after_action = bytes([Completion.RUNNING, *RESTARTS] if restarts else Completion)
    return bytes(ACT if status in after_action else RESET_ORDER if status == RESET else 0 for status in STATUSES)


class PlannedLedger:
    """For a simulator with one behavior and no arenas.

    A step is `orders` and `note_step`. Its tick is `read`, and then `note_rows`, `note_tick` or `as_events`.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._table = ledger.agents[0]
        self._episodes = self._table.episodes
        self._max_steps = ledger.rules.max_steps
        self._restarts = ledger.rules.restarts
        self._answered_orders = _answered_orders(self._restarts)
        capacity = self._episodes.capacity
        arena_count = 0 if ledger.arenas is None else ledger.arenas.episodes.capacity
        self._header = struct.Struct(f"{TICK_HEADER.format}{arena_count}s{capacity}s")
        self._decoder = PlannedTickDecoder(ledger.spec)
        # The table's last observations are in one of these, so a tick that turns out invalid must go to the other.
        block = plan_blocks(ledger.spec, ())[-1]
        self._kept = BoundRows(block, capacity)
        self._spare = BoundRows(block, capacity)
        self._all_running = bytes(capacity)
        self._no_completions = constant(np.zeros(capacity, UINT8))
        self._nobody = constant(np.zeros(capacity, BOOL))
        self._everybody = constant(np.ones(capacity, BOOL))

        # ACT for each live slot, and RESET_ORDER for each ended one. None while the tables' own flags are right.
        self._orders: bytes | None = None
        self._is_step_under_way = False
        # The slots that the latest orders truncate.
        self._truncated: Array | None = None
        # Of the tick that was read last.
        self._status = self._all_running
        self._elapsed = 0.0
        self._begun: Array | None = None
        self._final_masks: list[Array] = []
        # Of the tick that was noted last, until the totals have them: the rewards, and the slots that began again.
        self._unadded: tuple[Array, Array | None] | None = None
        # Arenas' first rows lie between their members' two blocks.
        self._bytes_between_blocks = 0

    # Taking over from the tables, and handing back

    def live(self) -> Array | None:
        """Between its steps: which slots are live, and so ask. All else that a reader needs is in the tables."""
        if self._orders is None or self._is_step_under_way:
            return None
        self._add_to_totals()
        return np.frombuffer(self._orders.translate(ACTS), BOOL)

    def _orders_in_tables(self) -> bytes | None:
        """None unless every slot is filled, and its agent has had a row or waits for a reset."""
        episodes = self._episodes
        if not all_true(episodes.present) or any_true(episodes.unseen) or any_true(self._table.owes_ending):
            return None
        return episodes.live.tobytes().translate(_ACT_OR_RESET)

    def _take_over(self) -> bytes | None:
        """Between a tick and a step: if each live agent asks, and the others need a reset and nothing else."""
        episodes = self._episodes
        is_asking = self._ledger.is_stepping and episodes.asking.tobytes() == episodes.live.tobytes()
        if is_asking and awaits_only_resets(self._table) and not any_ending(episodes.imposed):
            self._orders = self._orders_in_tables()
        return self._orders

    def hand_back(self) -> None:
        """Bring the tables up to date. Whoever else reads or writes them must call this first."""
        if self._orders is None:
            return
        self._add_to_totals()
        episodes = self._episodes
        live = np.frombuffer(self._orders.translate(ACTS), BOOL)
        self._write_flags(live)
        steps = episodes.steps
        if self._is_step_under_way:
            # `note_step` counted one for the ended slots too.
            steps = steps - ~live
        # One statement, so that after Ctrl-C this can be repeated.
        episodes.steps, self._orders, self._is_step_under_way = steps, None, False

    def _write_flags(self, live: Array) -> None:
        write_flags(self._table, live)
        if self._is_step_under_way:
            self._episodes.asking.fill(False)
            np.logical_not(live, self._table.reset_owed)
            if self._truncated is not None and len(self._truncated):
                self._episodes.impose(self._truncated)

    # Steps

    def orders(self, autoresets: bool) -> bytes | None:
        """The orders of a step that answers every request and resets every ended episode. None if it must do more."""
        orders = self._orders or self._take_over()
        if orders is None or (not autoresets and RESET_ORDER in orders):
            return None
        self._truncated = None
        if self._max_steps is None:
            return orders
        self._add_to_totals()
        if not is_near_limit(self._table, self._max_steps):
            return orders
        plain = np.frombuffer(orders, UINT8)
        is_last = (plain == ACT) & (self._episodes.steps + 1 >= self._max_steps)
        self._truncated = is_last.nonzero()[0]
        with_truncations: Array = plain | is_last * np.uint8(TRUNCATE)
        return with_truncations.tobytes()

    def asking(self) -> Array | None:
        """Once it has taken over: the ids of the agents that ask, or None if all do."""
        assert self._orders is not None
        return flagged(self._orders.translate(ACTS)) if RESET_ORDER in self._orders else None

    def allows(self, asking: Array | None, choices: Array) -> bool:
        """Whether the masks allow these choices of a Discrete space, one for each agent that asks."""
        return all_true(self._table.masks[0][self._episodes.every_id if asking is None else asking, choices])

    def note_step(self) -> None:
        """As `Ledger.step`, for a step with the latest `orders`."""
        self._add_to_totals()
        self._episodes.steps_of_all += 1
        self._is_step_under_way = True

    # Reading a tick, which changes no table

    def read(self, message: bytes, attachment: Bytes, number: int) -> SlotRows | None:
        """The rows of the answer to step `number`. None if it needs the general path."""
        try:
            blocks = self._decoder.plans.get(message) or self._decoder.new_plan(message)
            if blocks is None:
                return None
            sent_number, self._elapsed, arena_status, status = self._header.unpack_from(attachment)
            if sent_number != number or not 0 <= self._elapsed < inf:
                return None
            if arena_status:
                return self._read_with_arenas(blocks, attachment, arena_status, status)
            return self._read_agents(blocks[0], blocks[1], attachment, status, self._header.size)
        except (ProtocolError, struct.error):
            return None

    def _read_with_arenas(
        self, blocks: list[RowsBlock], attachment: Bytes, arena_status: bytes, status: bytes
    ) -> SlotRows | None:
        raise NotImplementedError

    def _read_agents(
        self, early: RowsBlock, late: RowsBlock, attachment: Bytes, status: bytes, early_offset: int
    ) -> SlotRows | None:
        """None unless every slot has a row, exactly the ended ones begin again, and each that must end does."""
        orders = self._orders or self._expect_from_tables()
        if status.translate(self._answered_orders) != orders:
            return None
        if self._truncated is not None and 0 in np.frombuffer(status, UINT8)[self._truncated].tobytes():
            return None
        count = len(status)
        late_offset = len(attachment) - count * late.all.row_bytes
        rows = self._load(late, attachment, late_offset, count) if late_offset >= early_offset else None
        if rows is None:
            return None
        self._status = status
        self._begun = None
        if status != self._all_running:
            rows.completions = np.frombuffer(status.translate(_ENDING), UINT8)
            is_reset = status.translate(IS_RESET)
            if True in is_reset:
                self._begun = flagged(is_reset)
                # What a first row earns belongs to a later step, and these rows have no place for it.
                if any(rows.rewards[self._begun].tolist()):
                    return None
                if self._restarts:
                    ids = flagged(status.translate(EARLY.has_row)) if RESET in status else self._begun
                    early_offset = self._read_finals(early, attachment, early_offset, ids, rows)
        if early_offset + self._bytes_between_blocks != late_offset:
            return None
        # They now include the final rows'. Both searches stop at a NaN, which fails every comparison.
        rewards = rows.rewards
        return rows if rewards.item(rewards.argmax()) < FLT_MAX and rewards.item(rewards.argmin()) > -FLT_MAX else None

    def _expect_from_tables(self) -> bytes | None:
        """For a step that the general path sent."""
        imposed = self._episodes.imposed
        # What a step imposes is a truncation, which changes no other ending.
        self._truncated = imposed.nonzero()[0] if any_ending(imposed) else None
        return self._orders_in_tables()

    def _load(self, block: RowsBlock, attachment: Bytes, offset: int, count: int) -> SlotRows | None:
        """Copy the last block's values to the spare rows, and return copies of those. None if a leaf is invalid."""
        spare = self._spare
        end = offset + len(spare.bytes)
        spare.bytes[:] = attachment[offset:end]
        for column in spare.floats:
            if isnan(column.item(column.argmax())):
                return None
        if spare.flags and not self._are_sound_flags(spare):
            return None
        columns = []
        for column in spare.columns:
            columns.append(column.copy())
        masks = [*map(_copy, spare.masks)] if spare.masks else []
        info = block.info_of(block.info.read(attachment, end, count)) if block.info_kinds else {}
        return SlotRows(columns, masks, spare.rewards.copy(), self._no_completions, info)

    def _are_sound_flags(self, rows: BoundRows) -> bool:
        """Whether each flag is 0 or 1, as NumPy needs, and each mask allows some action."""
        for flags in rows.flags:
            if flags.tobytes().translate(None, _FLAGS):
                return False
        for leaf, mask in zip(self._table.spec.actions.maskable, rows.masks, strict=False):
            if not all_true(np.logical_or.reduceat(mask, leaf.mask_offsets, axis=1)):
                return False
        return True

    def _read_finals(self, block: RowsBlock, attachment: Bytes, offset: int, ids: Array, rows: SlotRows) -> int:
        """Add the final rows of these slots to `rows`. Returns the offset at which they end."""
        count = len(ids)
        if not count:
            return offset
        arrays = block.all.read(attachment, offset, count)
        columns = arrays[block.leaves]
        for column in columns:
            if has_nan(column):
                raise ProtocolError("a final row is invalid")
        self._final_masks = arrays[block.masks]
        rows.rewards[ids] = arrays[0]
        rows.endings = Endings(ids, columns, block.info_of(arrays[block.info_arrays]))
        return offset + count * block.all.row_bytes

    # Noting the tick that was read

    def note_tick(self, rewards: Array) -> None:
        """As `Ledger.apply`, for a caller that wants no other rows than `read` gave. `rewards` are those rows'."""
        self.note_rows()
        self._unadded = (rewards, self._begun)
        self._add_to_totals()

    def note_rows(self) -> None:
        """`note_tick`, but the totals catch up when they are read, or while the simulator works on the next step."""
        table = self._table
        if self._elapsed:
            self._episodes.seconds += self._elapsed
        rows = self._spare
        self._spare = self._kept
        self._kept = rows
        table.columns = rows.columns
        table.masks = rows.masks
        self._is_step_under_way = False
        self._orders, self._unadded = self._status.translate(NEXT_ORDER), (rows.rewards, self._begun)

    def _add_to_totals(self) -> None:
        if self._unadded is None:
            return
        rewards, begun = self._unadded
        returns = self._table.returns + rewards
        if begun is not None:
            self._episodes.zero_lengths(begun)
            returns[begun] = 0
        # One statement, so that after Ctrl-C this can be repeated.
        self._table.returns, self._unadded = returns, None

    def as_events(self, rows: SlotRows) -> list[AnyRows]:
        """As `Ledger.apply`. The rows that `read` gave are used up."""
        return self._agent_events(rows, None)

    def _agent_events(self, rows: SlotRows, shares: Array | None) -> list[AnyRows]:
        """`shares` has each slot's team reward, which belongs to the episode that was under way."""
        episodes = self._episodes
        rewards = rows.rewards
        earned = rewards if shares is None else rewards + shares
        found: list[AnyRows] = []
        if rows.endings is not None:
            found.append(self._final_rows(rows, rows.endings, shares, earned))
        self.note_tick(earned)
        status = self._status
        first = self._nobody
        if self._begun is not None:
            first = np.frombuffer(status.translate(IS_RESET), BOOL).copy()
            rewards[self._begun] = 0
            if shares is not None:
                shares[self._begun] = 0
        if self._restarts or status.translate(LATE.completion) == self._all_running:
            completions = self._no_completions.copy()
            totals = None
            asking = self._everybody
        else:
            completions = rows.completions.copy()
            totals = Totals(episodes.steps.copy(), episodes.seconds.copy(), self._table.returns.copy())
            asking = np.logical_not(completions)
        ids = episodes.every_id
        spec = self._table.spec
        found.append(
            AgentRows(
                ids,
                rows.columns,
                completions,
                first,
                rows.info,
                totals,
                spec,
                rewards,
                shares,
                asking,
                rows.masks,
                [],
                True,
            )
        )
        return found

    def _final_rows(self, rows: SlotRows, endings: Endings, shares: Array | None, earned: Array) -> AgentRows:
        episodes = self._episodes
        ids = endings.slots
        nobody = self._nobody[: len(ids)]
        returns = self._table.returns[ids] + earned[ids]
        return AgentRows(
            ids,
            endings.columns,
            rows.completions[ids],
            nobody,
            endings.info,
            Totals(episodes.steps[ids], episodes.seconds[ids] + self._elapsed, returns),
            self._table.spec,
            rows.rewards[ids],
            None if shares is None else shares[ids],
            nobody,
            self._final_masks,
            [],
            len(ids) == episodes.capacity,
        )


def write_flags(table: EpisodeTable, live: Array) -> None:
    """Every slot has had a row. The live ones ask, and the others wait for autoreset."""
    table.episodes.steady = False
    table.episodes.record_all(None if all_true(live) else ~live)
    table.ended_by_server.fill(False)
    table.parked.fill(False)
    table.reset_owed.fill(False)


def awaits_only_resets(table: EpisodeTable) -> bool:
    """Whether the slots that are out of an episode need a reset and nothing else."""
    return not (any_true(table.parked) or any_true(table.ended_by_server))


def is_near_limit(table: EpisodeTable, max_steps: int) -> bool:
    """Whether the next step may be the last of some episode."""
    steps = table.episodes.steps
    return bool(steps.item(steps.argmax()) + 1 >= max_steps)
