"""Agents and arenas named by a fleet's ids, and how they divide among its simulators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from bridge.errors import UsageError
from bridge.fleet.handle import SimulatorHandle
from bridge.protocol.commands import NO_SEED, Chosen, Targets
from bridge.protocol.limits import MAX_SEED
from bridge.protocol.tensors import Array

Ids: TypeAlias = Array | Sequence[int]
Seeds: TypeAlias = Array | Sequence[int | None]


@dataclass(frozen=True)
class Selection:
    """Some agents and arenas of a fleet, with seeds if they are to be reset.

    Args:
        agents: The ids for each behavior's name.
        arenas: The ids of arenas.
        seeds: For a behavior's name, a seed or None for each of its ids in `agents`.
        arena_seeds: A seed or None for each of `arenas`.
    """

    agents: Mapping[str, Ids] = field(default_factory=dict)
    arenas: Ids = ()
    seeds: Mapping[str, Seeds] = field(default_factory=dict)
    arena_seeds: Seeds | None = None


def check_seeds(seeds: Seeds) -> Array:
    """Seeds as int64, with NO_SEED for None."""
    listed = seeds.tolist() if isinstance(seeds, np.ndarray) else seeds
    for seed in listed:
        if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed <= MAX_SEED):
            raise UsageError(f"a seed must be None or a whole number from 0 to 2**63 - 1, not {seed!r}")
    return np.array([NO_SEED if seed is None else seed for seed in listed], np.int64)


def count_from(seed: int, count: int) -> list[int]:
    """seed, seed + 1, and so on."""
    check_seeds([seed])
    return list(range(int(seed), int(seed) + count))


def divide(selection: Selection, members: Sequence[SimulatorHandle]) -> list[Targets]:
    """Each simulator's part, in its own ids."""
    parts, last = [Targets() for _ in members], members[-1]
    if strays := selection.seeds.keys() - selection.agents.keys():
        raise UsageError(f"the selection has seeds for {min(strays)!r}, but no ids for it in `agents`")
    for name, ids in selection.agents.items():
        behavior = last.spec.behavior_index(name)
        starts = [member.offsets[behavior] for member in members]
        total = starts[-1] + last.spec.behaviors[behavior].capacity
        chosen = _choose(ids, selection.seeds.get(name), total, f"agent of behavior {name!r}")
        for index, part in _cut(chosen, starts).items():
            parts[index].agents[behavior] = part
    total = last.arena_offset + (last.spec.arenas.count if last.spec.arenas else 0)
    chosen = _choose(selection.arenas, selection.arena_seeds, total, "arena")
    for index, part in _cut(chosen, [member.arena_offset for member in members]).items():
        parts[index].arenas = part
    return parts


def _choose(given: Ids, seeds: Seeds | None, total: int, what: str) -> Chosen:
    ids = np.asarray(given) if len(given) else np.zeros(0, np.intp)
    if ids.ndim != 1 or ids.dtype.kind not in "iu" or len(np.unique(ids)) < len(ids):
        raise UsageError(f"ids must be a list of whole numbers with none twice, not {given!r:.200}")
    if (outside := ids[(ids < 0) | (ids >= total)]).size:
        raise UsageError(f"there is no {what} with id {outside[0]}; the fleet has {total}")
    if seeds is not None and len(seeds) != len(ids):
        raise UsageError(f"there are {len(seeds)} seeds for {len(ids)} ids")
    return Chosen(ids.astype(np.intp), None if seeds is None else check_seeds(seeds))


def _cut(chosen: Chosen, starts: Sequence[int]) -> dict[int, Chosen]:
    owners = np.searchsorted(starts, chosen.ids, side="right") - 1
    parts = {index: chosen.where(owners == index) for index in np.unique(owners).tolist()}
    return {index: Chosen(part.ids - starts[index], part.seeds) for index, part in parts.items()}


def check_resettable(targets: Targets, member: SimulatorHandle) -> None:
    """Only an arena, or an agent that is there and on its own, can be reset."""
    for behavior, chosen in targets.agents.items():
        table = member.ledger.agents[behavior]
        if (seated := chosen.ids[chosen.ids < table.seated]).size:
            raise UsageError(f"{table.name(seated[0])} in {member.name} is in an arena; reset the arena instead")
        if (absent := chosen.ids[~table.episodes.present[chosen.ids]]).size:
            raise UsageError(f"{table.name(absent[0])} in {member.name} is not there, so it cannot be reset")


def seed_everything(slot_seeds: Targets, member: SimulatorHandle) -> tuple[int | None, Targets]:
    """From seeds of slots, those of a full reset: the world's, and each arena's and lone agent's.

    The world and an arena each take the seed of their lowest slot that has one, by the order given.
    """
    arenas = np.full(member.spec.arenas.count if member.spec.arenas else 0, NO_SEED)
    world, targets = None, Targets()
    if (given := slot_seeds.arenas) is not None and given.seeds is not None:
        arenas[given.ids] = given.seeds
    for behavior, chosen in slot_seeds.agents.items():
        if chosen.seeds is None or not (has_seed := chosen.seeds != NO_SEED).any():
            continue
        table, order = member.ledger.agents[behavior], np.argsort(chosen.ids[has_seed])
        ids, seeds = chosen.ids[has_seed][order], chosen.seeds[has_seed][order]
        world = int(seeds[0]) if world is None else world
        if (is_alone := ids >= table.seated).any():
            targets.agents[behavior] = Chosen(ids[is_alone], seeds[is_alone])
        homes, lowest = np.unique(ids[~is_alone] // max(table.seats, 1), return_index=True)
        arenas[homes] = np.where(arenas[homes] == NO_SEED, seeds[lowest], arenas[homes])
    if (seeded := np.flatnonzero(arenas != NO_SEED)).size:
        targets.arenas = Chosen(seeded, arenas[seeded])
        world = int(arenas[seeded[0]]) if world is None else world
    return world, targets
