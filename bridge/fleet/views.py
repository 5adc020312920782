"""What the ledgers of several simulators hold, in a fleet's ids."""

from collections.abc import Sequence

import numpy as np

from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.selection import Selection
from bridge.fleet.update import EpisodeStates, Snapshot, join_columns
from bridge.protocol.commands import Targets
from bridge.protocol.episodes import Episodes
from bridge.protocol.events import take_rows
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import Array


def snapshot(behavior: int, slots: Sequence[tuple[SimulatorHandle, Array]]) -> Snapshot:
    """These slots of each simulator, as they last reported."""
    parts = []
    for member, ids in slots:
        table = member.ledger.agents[behavior]
        arrays = [table.episodes.steps, table.episodes.asking, table.episodes.live, *table.columns, *table.masks]
        parts.append([ids + member.offsets[behavior], *take_rows(arrays, ids)])
    ids, steps, asking, live, *columns = join_columns(parts)
    spec = slots[0][0].spec.behaviors[behavior]
    leaves = len(spec.observations.leaves)
    return Snapshot(spec, ids, columns[:leaves], columns[leaves:], steps, asking, live)


def episode_states(tables: Sequence[tuple[Episodes, int]]) -> EpisodeStates:
    """From each simulator's episodes, and the fleet's id of its first."""
    parts = []
    for episodes, first in tables:
        own = (episodes.present, episodes.live, episodes.asking, episodes.steps, episodes.seconds)
        parts.append([episodes.every_id + first, *(column.copy() for column in own)])
    return EpisodeStates(*join_columns(parts))


def ended(spec: SimulatorSpec, members: Sequence[SimulatorHandle]) -> Selection:
    agents: dict[str, list[int]] = {behavior.name: [] for behavior in spec.behaviors}
    arenas: list[int] = []
    for member in members:
        member.ledger.add_ended(targets := Targets())
        for index, chosen in targets.agents.items():
            agents[spec.behaviors[index].name] += (chosen.ids + member.offsets[index]).tolist()
        if targets.arenas is not None:
            arenas += (targets.arenas.ids + member.arena_offset).tolist()
    return Selection({name: ids for name, ids in agents.items() if ids}, arenas)


def arena_of(behavior: int, members: Sequence[SimulatorHandle]) -> Array:
    parts = []
    for member in members:
        table = member.ledger.agents[behavior]
        ids = table.episodes.every_id
        parts.append(np.where(ids < table.seated, ids // max(table.seats, 1) + member.arena_offset, -1))
    return np.concatenate(parts)
