"""Folds any number of rows for a slot into the one result that a vector step has for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bridge.fleet.update import Snapshot
from bridge.protocol.events import take_rows
from bridge.protocol.info import Info, merge_info, take_info
from bridge.protocol.rows import AgentRows, ArenaRows
from bridge.protocol.tensors import Array


@dataclass(slots=True)
class Result:
    """A row for every slot."""

    columns: list[Array]
    masks: list[Array]
    rewards: Array
    completions: Array
    info: Info
    final_columns: list[Array] | None = None
    """With SAME_STEP autoreset, when an episode ended: the observations that ended them."""
    final_info: Info | None = None
    active: Array | None = None
    deciding: Array | None = None

    def take(self, slots: Array) -> "Result":
        return Result(
            take_rows(self.columns, slots),
            take_rows(self.masks, slots),
            self.rewards[slots],
            self.completions[slots],
            take_info(self.info, slots),
            None if self.final_columns is None else take_rows(self.final_columns, slots),
            None if self.final_info is None else take_info(self.final_info, slots),
            None if self.active is None else self.active[slots],
            None if self.deciding is None else self.deciding[slots],
        )


@dataclass(slots=True)
class _InfoPart:
    slots: Array
    info: Info
    is_open: Array
    """Whether each row is of an episode that the learner has seen begin."""


class Collector:
    """What has come for each slot of a behavior and has not yet been handed to the learner."""

    def __init__(self, arena_of: Array) -> None:
        count = len(arena_of)
        self.arena_of = arena_of
        self.open = np.zeros(count, np.bool_)
        """The learner has the first observation of the slot's episode, and no ending has come."""
        self.awaited = np.ones(count, np.bool_)
        """The learner has reset the slot, and has had no first observation since."""
        self.asked = np.zeros(count, np.bool_)
        self.endings = np.zeros(count, np.uint8)
        self.arena_ended = np.zeros(count, np.bool_)
        # Earned in the slot's current episode, such as by a first row or by one that only reports.
        self.carried = np.zeros(count)
        self._final_rewards = np.zeros(count)
        self._finals: list[tuple[AgentRows, Array]] = []
        self._infos: list[_InfoPart] = []

    @property
    def is_empty(self) -> bool:
        return not (self._finals or self._infos or np.count_nonzero(self.carried))

    def add_agents(self, rows: AgentRows) -> None:
        ids, is_open = rows.ids, self.open[rows.ids]
        self.carried[ids[rows.first]] = 0
        self.carried[ids] += rows.total_rewards
        self.asked[ids] = rows.asking
        if rows.info_columns:
            self._infos.append(_InfoPart(ids, rows.info_columns, is_open))
        if rows.totals is not None and len(final := (rows.ended & is_open).nonzero()[0]):
            slots = ids[final]
            self.endings[slots], self._final_rewards[slots] = rows.completions[final], self.carried[slots]
            self.open[slots] = self.carried[slots] = 0
            self._finals.append((rows, final))

    def add_arenas(self, rows: ArenaRows) -> None:
        """An arena's info, such as who won, goes to each of its members."""
        if rows.totals is None and not rows.info_columns:
            return
        slots = np.isin(self.arena_of, rows.ids).nonzero()[0]
        order = rows.ids.argsort()
        homes = order[rows.ids.searchsorted(self.arena_of[slots], sorter=order)]
        self.arena_ended[slots] |= rows.ended[homes]
        if rows.info_columns:
            self._infos.append(_InfoPart(slots, take_info(rows.info_columns, homes), self.open[slots]))

    def hand_over(self, latest: Snapshot, wanted: Array, starting: Array, *, same_step: bool) -> Result:
        """The result for the `wanted` slots, of which `starting` begin an episode."""
        ended = wanted & (self.endings != 0)
        stepped = wanted & self.asked & self.open
        rewards = np.where(ended, self._final_rewards, np.where(stepped, self.carried, 0.0))
        result = Result(latest.columns, latest.mask_columns, rewards, self.endings * ended, {})
        if same_step and ended.any():
            result.final_columns = [np.empty_like(column) for column in latest.columns]
            self._copy_finals(ended, result.final_columns, [])
            result.final_info = self._info(ended, np.zeros_like(ended))
        elif self._finals:
            # Also for an ending that this result does not deliver, as in a reset of other slots.
            self._copy_finals(ended if same_step else self.endings != 0, result.columns, result.masks)
        result.info = self._info(stepped if same_step else stepped | ended, starting)
        self.open |= starting
        self.awaited &= ~starting
        self.carried[stepped] = self.endings[wanted] = self.asked[wanted] = self.arena_ended[wanted] = 0
        if not self.endings.any():
            self._finals.clear()
            self._infos.clear()
        return result

    def forget(self, slots: Array) -> None:
        """The learner is resetting these."""
        self.open[slots] = self.asked[slots] = self.endings[slots] = self.carried[slots] = 0
        self.awaited[slots] = True

    def _copy_finals(self, ended: Array, columns: Sequence[Array], masks: Sequence[Array]) -> None:
        for rows, final in self._finals:
            kept = final[ended[rows.ids[final]]]
            for target, source in zip([*columns, *masks], [*rows.columns, *rows.mask_columns], strict=False):
                target[rows.ids[kept]] = source[kept]

    def _info(self, of_open: Array, of_new: Array) -> Info:
        parts = []
        for part in self._infos:
            kept = np.where(part.is_open, of_open[part.slots], of_new[part.slots]).nonzero()[0]
            if len(kept):
                parts.append((part.slots[kept], take_info(part.info, kept)))
        return merge_info(parts, len(self.open))
