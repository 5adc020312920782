"""What the ledgers of several simulators hold, in a fleet's ids."""

from collections.abc import Sequence

import numpy as np

from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.selection import Selection
from bridge.fleet.update import EpisodeStates, PlannedUpdate, Snapshot
from bridge.protocol.commands import Targets
from bridge.protocol.episodes import Totals
from bridge.protocol.events import take_rows
from bridge.protocol.ledger.agent_table import AgentTable
from bridge.protocol.ledger.episode_table import EpisodeTable
from bridge.protocol.rows import results_of
from bridge.protocol.slot_rows import SlotRows, join_columns
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import Array

_NOBODY = np.zeros(0, np.intp)


def snapshot(behavior: int, handles: Sequence[SimulatorHandle], *, only_requests: bool) -> Snapshot:
    """The slots of these simulators, or those that ask for a decision, as they last reported."""
    parts = []
    for handle in handles:
        table, live, asking = handle.view(behavior)
        ids = asking.nonzero()[0] if only_requests else table.episodes.every_id
        values = take_rows(table.columns + table.masks, ids)
        parts.append([ids + handle.offsets[behavior], table.episodes.steps[ids], asking[ids], live[ids], *values])
    ids, steps, asking, live, *columns = join_columns(parts)
    spec = handles[0].spec.behaviors[behavior]
    leaves = len(spec.observations.leaves)
    return Snapshot(spec, ids, columns[:leaves], columns[leaves:], steps, asking, live)


def planned_update(table: AgentTable, rows: SlotRows) -> PlannedUpdate:
    """From the rows that a fleet's only table has just noted. They are used up."""
    episodes = table.episodes
    steps = episodes.steps
    live = np.logical_not(rows.completions)
    ids = live.nonzero()[0]
    asking = live[ids]
    requests = Snapshot(table.spec, ids, rows.columns, rows.masks, steps[ids], asking, asking)
    if len(ids) == len(live):
        return PlannedUpdate(requests, _NOBODY, [])
    requests.columns = take_rows(rows.columns, ids)
    if rows.masks:
        requests.mask_columns = take_rows(rows.masks, ids)
    ended = rows.completions.nonzero()[0]
    totals = Totals(steps, episodes.seconds, table.returns)
    return PlannedUpdate(requests, ended, results_of(ended, rows.completions, totals, rows.info))


def agent_episodes(behavior: int, handles: Sequence[SimulatorHandle]) -> EpisodeStates:
    """Every slot of a behavior in these simulators."""
    return EpisodeStates(*join_columns([_states(*one.view(behavior), one.offsets[behavior]) for one in handles]))


def arena_episodes(handles: Sequence[SimulatorHandle]) -> EpisodeStates:
    """Every arena of these simulators."""
    return episode_states([(one.ledger.arenas, one.arena_offset) for one in handles if one.ledger.arenas is not None])


def episode_states(tables: Sequence[tuple[EpisodeTable, int]]) -> EpisodeStates:
    """From tables, each with the id of its first row."""
    parts = [_states(table, table.episodes.live, table.episodes.asking, first_id) for table, first_id in tables]
    return EpisodeStates(*join_columns(parts))


def _states(table: EpisodeTable, live: Array, asking: Array, first_id: int) -> list[Array]:
    episodes = table.episodes
    own = (episodes.present, live, asking, episodes.steps, episodes.seconds, table.returns)
    return [episodes.every_id + first_id, *map(np.ndarray.copy, own)]


def ended(spec: SimulatorSpec, handles: Sequence[SimulatorHandle]) -> Selection:
    """The arenas and lone agents that wait for a reset."""
    agents: dict[str, list[int]] = {behavior.name: [] for behavior in spec.behaviors}
    arenas: list[int] = []
    for handle in handles:
        targets = Targets()
        handle.ledger.add_ended(targets)
        for index, chosen in targets.agents.items():
            agents[spec.behaviors[index].name] += (chosen.ids + handle.offsets[index]).tolist()
        if targets.arenas is not None:
            arenas += (targets.arenas.ids + handle.arena_offset).tolist()
    return Selection({name: ids for name, ids in agents.items() if ids}, arenas)


def arena_of(behavior: int, handles: Sequence[SimulatorHandle]) -> Array:
    """For each of a behavior's slots, the id of its arena, or -1."""
    parts = []
    for handle in handles:
        table = handle.ledger.agents[behavior]
        ids = table.episodes.every_id
        parts.append(np.where(ids < table.seated, ids // max(table.seats, 1) + handle.arena_offset, -1))
    return np.concatenate(parts)
