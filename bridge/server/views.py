"""What the ledgers of several simulators hold, in a fleet's ids."""

from collections.abc import Sequence

import numpy as np

from bridge.protocol.commands import Targets
from bridge.protocol.events import take_rows
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import Array
from bridge.server.member import Member
from bridge.server.selection import Selection
from bridge.server.update import Snapshot, join_columns


def snapshot(behavior: int, slots: Sequence[tuple[Member, Array]]) -> Snapshot:
    """These slots of each simulator, as they last reported."""
    parts = []
    for member, ids in slots:
        book = member.ledger.agents[behavior]
        arrays = [book.episodes.steps, book.episodes.asking, book.episodes.live, *book.columns, *book.masks]
        parts.append([ids + member.offsets[behavior], *take_rows(arrays, ids)])
    ids, steps, asking, live, *columns = join_columns(parts)
    spec = slots[0][0].spec.behaviors[behavior]
    leaves = len(spec.observations.leaves)
    return Snapshot(spec, ids, columns[:leaves], columns[leaves:], steps, asking, live)


def ended(spec: SimulatorSpec, members: Sequence[Member]) -> Selection:
    agents: dict[str, list[int]] = {behavior.name: [] for behavior in spec.behaviors}
    arenas: list[int] = []
    for member in members:
        member.ledger.add_ended(targets := Targets())
        for index, chosen in targets.agents.items():
            agents[spec.behaviors[index].name] += (chosen.ids + member.offsets[index]).tolist()
        if targets.arenas is not None:
            arenas += (targets.arenas.ids + member.arena_offset).tolist()
    return Selection({name: ids for name, ids in agents.items() if ids}, arenas)


def arena_of(behavior: int, members: Sequence[Member]) -> Array:
    parts = []
    for member in members:
        book = member.ledger.agents[behavior]
        ids = book.episodes.every_id
        parts.append(np.where(ids < book.seated, ids // max(book.seats, 1) + member.arena_offset, -1))
    return np.concatenate(parts)
