"""Fits the events of many ticks into one answer, to a step that was sent in ignorance of them."""

import numpy as np

from bridge.protocol.commands import Targets
from bridge.protocol.events import AgentsRemoved, AgentsReset, ArenaBatch, Event
from bridge.protocol.tensors import Array


def spare_new_lives(events: list[Event], targets: Targets) -> None:
    """Drop the targets whose episodes are gone already, so that the next ones in their slots are not hit."""
    for event in events:
        if isinstance(event, AgentsRemoved | AgentsReset) and event.behavior in targets.agents:
            chosen = targets.agents[event.behavior]
            targets.agents[event.behavior] = chosen.where(~np.isin(chosen.ids, event.ids))


def merge_arena_rows(events: list[Event], index: int) -> bool:
    """Let the rows at `index` replace those just before them, if nothing ended there. Returns whether they did."""
    if not 0 < index < len(events):
        return False
    older, newer = events[index - 1 : index + 1]
    if not (isinstance(older, ArenaBatch) and isinstance(newer, ArenaBatch)):
        return False
    if older.completions.any() or not np.array_equal(older.ids, newer.ids):
        return False
    newer.team_rewards += older.team_rewards
    del events[index - 1]
    return True


def keep_only_final_rows(events: list[Event], arenas: Array, shape: tuple[int, int]) -> None:
    """The server takes an arena's next row for its last once it has asked to truncate it, so send it no other."""
    # The team rewards of dropped rows, which go to the arena's next row.
    carried = np.zeros(shape)
    is_awaited = np.isin(np.arange(shape[0]), arenas)
    for index, event in enumerate(events):
        if isinstance(event, ArenaBatch):
            event.team_rewards += carried[event.ids]
            dropped = is_awaited[event.ids] & (event.completions == 0)
            is_awaited[event.ids] = dropped
            carried[event.ids] = np.where(dropped[:, None], event.team_rewards, 0)
            events[index] = event.take(np.flatnonzero(~dropped))
