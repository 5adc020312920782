"""Agents and arenas named by a fleet's ids, and how they divide among its simulators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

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
    listed: Sequence[Any] = seeds.tolist() if isinstance(seeds, np.ndarray) else seeds
    if set(map(type, listed)) == {int} and min(listed) >= 0 and max(listed) <= MAX_SEED:
        return np.array(listed, np.int64)
    for seed in listed:
        if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed <= MAX_SEED):
            raise UsageError(f"a seed must be None or a whole number from 0 to 2**63 - 1, not {seed!r}")
    return np.array([NO_SEED if seed is None else seed for seed in listed], np.int64)


def count_from(seed: int, count: int) -> list[int]:
    """seed, seed + 1, and so on."""
    check_seeds([seed])
    return list(range(int(seed), int(seed) + count))


def count_through(seed: int | None, capacities: Mapping[str, int]) -> Selection:
    """Count up from `seed` through the slots of one behavior after another. None selects nothing."""
    if seed is None:
        return Selection()
    seeds = {}
    for name, capacity in capacities.items():
        seeds[name] = count_from(seed, capacity)
        seed = int(seed) + capacity
    return Selection({name: range(capacity) for name, capacity in capacities.items()}, seeds=seeds)


def divide(selection: Selection, handles: Sequence[SimulatorHandle]) -> list[Targets]:
    """Each simulator's part, in its own ids."""
    parts = [Targets() for _ in handles]
    last = handles[-1]
    if not selection.seeds.keys() <= selection.agents.keys():
        strays = selection.seeds.keys() - selection.agents.keys()
        raise UsageError(f"the selection has seeds for {min(strays)!r}, but no ids for it in `agents`")
    for name, ids in selection.agents.items():
        behavior = last.spec.behavior_index(name)
        starts = [handle.offsets[behavior] for handle in handles]
        total = starts[-1] + last.spec.behaviors[behavior].capacity
        chosen = _choose(ids, selection.seeds.get(name), total, f"agent of behavior {name!r}")
        for index, part in _cut(chosen, starts).items():
            parts[index].agents[behavior] = part
    if not len(selection.arenas) and selection.arena_seeds is None:
        return parts
    total = last.arena_offset + (last.spec.arenas.count if last.spec.arenas else 0)
    chosen = _choose(selection.arenas, selection.arena_seeds, total, "arena")
    for index, part in _cut(chosen, [handle.arena_offset for handle in handles]).items():
        parts[index].arenas = part
    return parts


def _choose(given: Ids, seeds: Seeds | None, total: int, what: str) -> Chosen:
    ids = np.asarray(given) if len(given) else np.zeros(0, np.intp)
    listed = ids.tolist() if ids.ndim == 1 and ids.dtype.kind in "iu" else None
    if listed is None or len(set(listed)) < len(listed):
        raise UsageError(f"ids must be a list of whole numbers with none twice, not {given!r:.200}")
    if listed and (min(listed) < 0 or max(listed) >= total):
        outside = ids[(ids < 0) | (ids >= total)]
        raise UsageError(f"there is no {what} with id {outside[0]}; the fleet has {total}")
    if seeds is not None and len(seeds) != len(ids):
        raise UsageError(f"there are {len(seeds)} seeds for {len(ids)} ids")
    return Chosen(ids.astype(np.intp), None if seeds is None else check_seeds(seeds))


def _cut(chosen: Chosen, starts: Sequence[int]) -> dict[int, Chosen]:
    if len(starts) == 1:
        return {0: chosen} if len(chosen.ids) else {}
    owners = np.searchsorted(starts, chosen.ids, side="right") - 1
    parts = {index: chosen.where(owners == index) for index in sorted(set(owners.tolist()))}
    return {index: Chosen(part.ids - starts[index], part.seeds) for index, part in parts.items()}


def check_resettable(targets: Targets, handle: SimulatorHandle) -> None:
    """Only an arena, or an agent that is there and on its own, can be reset."""
    for behavior, chosen in targets.agents.items():
        table = handle.ledger.agents[behavior]
        seated = chosen.ids[chosen.ids < table.seated]
        if seated.size:
            raise UsageError(f"{table.name(seated[0])} in {handle.name} is in an arena; reset the arena instead")
        absent = chosen.ids[~table.episodes.present[chosen.ids]]
        if absent.size:
            raise UsageError(f"{table.name(absent[0])} in {handle.name} is not there, so it cannot be reset")
