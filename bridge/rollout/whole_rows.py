"""The usual step, in which each simulator sent a row for every slot. It needs no collecting."""

from collections.abc import Sequence

import numpy as np

from bridge.fleet.update import join_columns
from bridge.protocol.info import Info, merge_info
from bridge.protocol.rows import AgentRows
from bridge.protocol.tensors import all_true, any_true
from bridge.rollout.collector import Result


def whole_result(blocks: Sequence[AgentRows], simulators: int, slots: int) -> Result | None:
    """The result, if the blocks are one complete batch from each simulator."""
    if len(blocks) != simulators:
        return None
    for index, rows in enumerate(blocks):
        if not rows.is_complete or rows.simulator != index:
            return None
    if simulators == 1:
        return Result(rows.columns, rows.mask_columns, rows.rewards, rows.completions, rows.info_columns)
    parts = [[rows.rewards, rows.completions, *rows.columns, *rows.mask_columns] for rows in blocks]
    rewards, completions, *columns = join_columns(parts)
    leaves = len(rows.columns)
    return Result(columns[:leaves], columns[leaves:], rewards, completions, _merged_info(blocks, slots))


def restarted_result(blocks: Sequence[AgentRows], simulators: int, slots: int) -> Result | None:
    """The same for SAME_STEP autoreset, where a simulator may first send the final rows of what it restarted."""
    finals = [rows for rows in blocks if rows.totals is not None]
    result = whole_result([rows for rows in blocks if rows.totals is None], simulators, slots)
    if result is None or not finals:
        return result
    if len({rows.simulator for rows in finals}) < len(finals):
        return None
    parts = [[rows.ids, rows.rewards, rows.completions, *rows.columns] for rows in finals]
    ids, rewards, completions, *columns = join_columns(parts)
    # What a first row earns belongs to the next step, and a final row that came last has no first one.
    if not all_true(completions.astype(bool)) or any_true(result.rewards[ids] != 0) or _ends_last(blocks):
        return None
    result.rewards[ids], result.completions[ids] = rewards, completions
    result.final_columns = [np.empty_like(column) for column in result.columns]
    for final, column in zip(result.final_columns, columns, strict=True):
        final[ids] = column
    result.final_info = _merged_info(finals, slots)
    return result


def _ends_last(blocks: Sequence[AgentRows]) -> bool:
    return any(rows.totals is not None for rows in {rows.simulator: rows for rows in blocks}.values())


def _merged_info(blocks: Sequence[AgentRows], slots: int) -> Info:
    parts = [(rows.ids, rows.info_columns) for rows in blocks if rows.info_columns]
    return merge_info(parts, slots) if parts else {}
