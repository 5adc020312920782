"""An update in which each simulator sent one row for every slot needs no collecting: those rows are the result."""

from collections.abc import Sequence

from bridge.protocol.rows import AgentRows
from bridge.protocol.slot_rows import Endings, SlotRows
from bridge.protocol.tensors import any_true


def whole_rows(blocks: Sequence[AgentRows], simulators: int, *, same_step: bool) -> list[SlotRows] | None:
    """Each simulator's rows. None, with the blocks unchanged, if they need collecting.

    With SAME_STEP, a simulator may first send one block with the final rows of what it restarted.
    """
    pairs: list[tuple[AgentRows | None, AgentRows]] = []
    finals = None
    for rows in blocks:
        if rows.simulator != len(pairs) or rows.end_reasons is not None:
            return None
        if same_step and rows.totals is not None:
            if finals is not None or 0 in rows.completions.tobytes():
                return None
            finals = rows
        elif rows.is_complete and not _has_busy_start(rows):
            pairs.append((finals, rows))
            finals = None
        else:
            return None
    return [_as_slot_rows(*pair) for pair in pairs] if len(pairs) == simulators else None


def _has_busy_start(rows: AgentRows) -> bool:
    """A first row that earns or ends has more in it than one step has a place for."""
    first = rows.first
    return any_true(first) and bool(rows.rewards[first].nonzero()[0].size or rows.completions[first].nonzero()[0].size)


def _as_slot_rows(finals: AgentRows | None, rows: AgentRows) -> SlotRows:
    found = SlotRows(rows.columns, rows.mask_columns, rows.rewards, rows.completions, rows.info_columns)
    if finals is not None:
        slots = finals.ids - rows.ids[0]
        found.rewards[slots] = finals.rewards
        found.completions[slots] = finals.completions
        found.endings = Endings(slots, finals.columns, finals.info_columns)
    return found
