"""The seeds of a reset of everything: the world's, and each arena's and lone agent's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bridge.fleet.selection import check_seeds, count_through
from bridge.protocol.commands import NO_SEED, Chosen, Reset, Targets
from bridge.protocol.spec import SimulatorSpec


def full_reset_from(seed: int | None, spec: SimulatorSpec, options: Mapping[str, Any]) -> Reset:
    """What `Fleet.reset(seed=seed)` sends to a fleet's only simulator."""
    slots = count_through(seed, {behavior.name: behavior.capacity for behavior in spec.behaviors})
    chosen = [Chosen(np.array(ids), check_seeds(slots.seeds[name])) for name, ids in slots.agents.items()]
    return full_reset(Targets(dict(enumerate(chosen))), spec, options)


def full_reset(slot_seeds: Targets, spec: SimulatorSpec, options: Mapping[str, Any]) -> Reset:
    """From seeds of slots. The world and an arena each take that of their lowest slot that has one."""
    arena_count = spec.arenas.count if spec.arenas else 0
    arena_seeds = np.full(arena_count, NO_SEED)
    if slot_seeds.arenas is not None and slot_seeds.arenas.seeds is not None:
        arena_seeds[slot_seeds.arenas.ids] = slot_seeds.arenas.seeds
    reset = Reset(everything=True, options=options)
    for behavior, chosen in slot_seeds.agents.items():
        if chosen.seeds is None or (chosen.seeds == NO_SEED).all():
            continue
        rows = np.flatnonzero(chosen.seeds != NO_SEED)
        rows = rows[np.argsort(chosen.ids[rows])]
        ids = chosen.ids[rows]
        seeds = chosen.seeds[rows]
        if reset.seed is None:
            reset.seed = int(seeds[0])
        seats = len(spec.seats(spec.behaviors[behavior].name))
        is_alone = ids >= seats * arena_count
        if is_alone.any():
            reset.targets.agents[behavior] = Chosen(ids[is_alone], seeds[is_alone])
        # Seated slots come first, so a position among them is one among all.
        arenas, lowest = np.unique(ids[~is_alone] // max(seats, 1), return_index=True)
        arena_seeds[arenas] = np.where(arena_seeds[arenas] == NO_SEED, seeds[lowest], arena_seeds[arenas])
    seeded = np.flatnonzero(arena_seeds != NO_SEED)
    if seeded.size:
        reset.targets.arenas = Chosen(seeded, arena_seeds[seeded])
        if reset.seed is None:
            reset.seed = int(arena_seeds[seeded[0]])
    return reset
