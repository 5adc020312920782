"""Folds any number of rows for a slot into the one result that a vector step has for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bridge.fleet.update import Snapshot
from bridge.protocol.events import Completion, take_rows
from bridge.protocol.info import Info, InfoColumn, merge_info, take_info
from bridge.protocol.info_keys import END_REASON, free_key
from bridge.protocol.rows import AgentRows, ArenaRows, Rows
from bridge.protocol.slot_rows import Endings, SlotRows
from bridge.protocol.tensors import Array


@dataclass(slots=True)
class _InfoPart:
    slots: Array
    info: Info
    was_open: Array
    """True where the row is of the episode that the learner is in, and false where it is of a later one."""
    is_reason: bool
    """It holds the bridge's end reasons, and nothing of the simulator's."""


@dataclass(slots=True)
class _FinalRows:
    block: AgentRows
    positions: Array
    """Those of its rows that end an episode that the learner is in."""


class Collector:
    """What has come for each slot of a behavior and has not yet been handed to the learner.

    A slot can have an ending and, behind it, the first rows of its next episode. Episodes that begin and end
    between two results are never open, so they leave nothing.
    """

    def __init__(self, arena_of: Array) -> None:
        count = len(arena_of)
        self.is_open = np.zeros(count, np.bool_)
        """The learner has the first observation of the slot's episode, and no ending has come."""
        self.awaits_start = np.ones(count, np.bool_)
        """The learner has reset the slot, and has had no first observation since."""
        self.has_asked = np.zeros(count, np.bool_)
        """The slot's latest row asks for a decision."""
        self.endings = np.zeros(count, np.uint8)
        """The completion of the open episode, once it has come."""
        self.arena_ended = np.zeros(count, np.bool_)
        self._arena_of = arena_of
        # Earned in the slot's current episode and not handed over, such as by a first row or one that only reports.
        self._unpaid = np.zeros(count)
        self._final_rewards = np.zeros(count)
        self._finals: list[_FinalRows] = []
        self._infos: list[_InfoPart] = []

    @property
    def is_empty(self) -> bool:
        """Whether nothing waits to be handed over."""
        return not (self._finals or self._infos or np.count_nonzero(self._unpaid))

    @property
    def has_ended(self) -> Array:
        """For each slot, whether an ending waits to be handed over."""
        return self.endings.astype(np.bool_)

    def add_agents(self, rows: AgentRows) -> None:
        """Take in a block of the behavior's rows."""
        ids = rows.ids
        was_open = self.is_open[ids]
        self._unpaid[ids[rows.first]] = 0
        self._unpaid[ids] += rows.total_rewards
        self.has_asked[ids] = rows.asking
        if rows.info_columns:
            self._keep_info(rows, ids, None, was_open)
        if rows.totals is not None:
            self._add_endings(rows, np.flatnonzero(rows.ended & was_open))

    def _add_endings(self, rows: AgentRows, positions: Array) -> None:
        if not len(positions):
            return
        slots = rows.ids[positions]
        self.endings[slots] = rows.completions[positions]
        self.is_open[slots] = False
        # Put aside, because the slot's next episode may earn something before this one is handed over.
        self._final_rewards[slots] = self._unpaid[slots]
        self._unpaid[slots] = 0
        self._finals.append(_FinalRows(rows, positions))

    def add_arenas(self, rows: ArenaRows) -> None:
        """Take in a block of arenas' rows. An arena's info, such as who won, goes to each of its members."""
        if rows.totals is None and not rows.info_columns:
            return
        members = np.flatnonzero(np.isin(self._arena_of, rows.ids))
        order = rows.ids.argsort()
        row_of_member = order[rows.ids.searchsorted(self._arena_of[members], sorter=order)]
        self.arena_ended[members] |= rows.ended[row_of_member]
        if rows.info_columns:
            self._keep_info(rows, members, row_of_member, self.is_open[members])

    def _keep_info(self, rows: Rows, slots: Array, positions: Array | None, was_open: Array) -> None:
        """The end reasons are kept apart, so that they replace no key that another row gives the same slot."""
        parts = [(rows.own_info_columns, False)]
        if rows.end_reasons is not None:
            parts.append(({(END_REASON,): InfoColumn(rows.end_reasons, rows.end_reasons.astype(np.bool_))}, True))
        for info, is_reason in parts:
            chosen = info if positions is None else take_info(info, positions)
            self._infos.append(_InfoPart(slots, chosen, was_open, is_reason))

    def hand_over(self, latest: Snapshot, wanted: Array, starting: Array, *, same_step: bool) -> SlotRows:
        """Make the result for the `wanted` slots, and forget what is in it.

        Args:
            latest: Every slot's latest observation and mask. The result takes these arrays.
            wanted: A flag for each slot.
            starting: Those of them whose result is the first observation of an episode.
            same_step: Whether an ending comes together with the next episode's first observation.
        """
        ended = wanted & self.has_ended
        stepped = wanted & self.has_asked & self.is_open
        # A first observation has no place for a reward, so what came with it stays for the next step.
        rewards = np.where(stepped, self._unpaid, 0.0)
        rewards[ended] = self._final_rewards[ended]
        result = SlotRows(latest.columns, latest.mask_columns, rewards, self.endings * ended, {})
        if same_step:
            result.info = self._info(stepped, starting)
        else:
            result.info = self._info(stepped | ended, starting)
        if self._finals:
            self._add_finals(result, ended, same_step=same_step)
        self._settle(wanted, stepped, starting)
        return result

    def _add_finals(self, result: SlotRows, ended: Array, *, same_step: bool) -> None:
        if not same_step:
            # Also for an ending that this result does not deliver, as in a reset of other slots.
            self._copy_finals(self.has_ended, result.columns, result.masks)
        elif ended.any():
            columns = [np.empty_like(column) for column in result.columns]
            self._copy_finals(ended, columns, [])
            slots = np.flatnonzero(ended)
            info = self._info(ended, np.zeros_like(ended))
            result.endings = Endings(slots, take_rows(columns, slots), take_info(info, slots))
        for final in self._finals:
            if final.block.end_reasons is not None:
                if result.end_reasons is None:
                    result.end_reasons = np.full(len(ended), None)
                positions = final.positions[ended[final.block.ids[final.positions]]]
                result.end_reasons[final.block.ids[positions]] = final.block.end_reasons[positions]

    def _copy_finals(self, ended: Array, columns: Sequence[Array], masks: Sequence[Array]) -> None:
        for final in self._finals:
            block = final.block
            positions = final.positions[ended[block.ids[final.positions]]]
            # Not strict, because `masks` is empty where only the observations are wanted.
            for target, source in zip([*columns, *masks], [*block.columns, *block.mask_columns], strict=False):
                target[block.ids[positions]] = source[positions]

    def _info(self, of_open: Array, of_new: Array) -> Info:
        """The info of the open episodes of some slots, and of the new episodes of others."""
        own: list[tuple[Array, Info]] = []
        reasons: list[tuple[Array, Info]] = []
        for part in self._infos:
            rows = np.flatnonzero(np.where(part.was_open, of_open[part.slots], of_new[part.slots]))
            if len(rows):
                parts = reasons if part.is_reason else own
                parts.append((part.slots[rows], take_info(part.info, rows)))
        info = merge_info(own, len(self.is_open))
        for column in merge_info(reasons, len(self.is_open)).values():
            info[(free_key(info, END_REASON),)] = column
        return info

    def _settle(self, wanted: Array, stepped: Array, starting: Array) -> None:
        self.is_open |= starting
        self.awaits_start &= ~starting
        self._unpaid[stepped] = 0
        self.endings[wanted] = Completion.RUNNING
        self.has_asked[wanted] = False
        self.arena_ended[wanted] = False
        # The endings of slots that were not wanted still need their rows.
        if not self.endings.any():
            self._finals.clear()
            self._infos.clear()

    def forget(self, slots: Array) -> None:
        """Drop what has come for the slots with these flags, which the learner is resetting."""
        self.is_open[slots] = False
        self.awaits_start[slots] = True
        self.has_asked[slots] = False
        self.endings[slots] = Completion.RUNNING
        self._unpaid[slots] = 0
