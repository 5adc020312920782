"""Asks a behavior's callbacks for rows, and keeps them in the form that a planned tick needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.client.behavior_runner import BehaviorRunner, info_columns
from bridge.protocol.codec.planned_ticks import add_info, add_plain_info, block_arrays
from bridge.protocol.episodes import EVERY_SLOT
from bridge.protocol.events import ArenaBatch, Batch
from bridge.protocol.info import Info, InfoColumn
from bridge.protocol.tensors import Array


@dataclass(slots=True)
class PlannedRows:
    """One block of a tick."""

    block: int
    arrays: list[Array]
    info_kinds: tuple[Any, ...]
    info: Info | None
    """None if the arrays say it all."""


def planned_rows(block: int, batch: Batch | ArenaBatch) -> PlannedRows:
    """A batch that the general path made."""
    arrays = block_arrays(batch)
    return PlannedRows(block, arrays, add_info(batch.info, block, arrays), batch.info)


class RowGatherer:
    """`BehaviorRunner.make_batch` in two parts, of which a planned tick needs only the first."""

    def __init__(self, runner: BehaviorRunner) -> None:
        self._runner = runner
        leaf = runner.spec.observations.leaves[0]
        # Most simulators observe their agents as one such array, which needs no converting.
        self._usual_dtype = leaf.dtype
        self._usual_shape = None if leaf.key else leaf.shape

    def gather(self, block: int, ids: Array, *, copy: bool) -> PlannedRows:
        """Ask for these agents' rows, and pay them what they are owed. Later callbacks cannot change a copy."""
        runner = self._runner
        spec = runner.spec
        count = len(ids)
        rewards = runner.population.pay(EVERY_SLOT if count == spec.capacity else ids)
        given = runner.behavior.observe_batch(ids)
        shape = self._usual_shape
        is_usual = shape is not None and type(given) is np.ndarray and given.shape == (count, *shape)
        if is_usual and given.dtype == self._usual_dtype:
            arrays = [rewards, given.copy() if copy else given]
        else:
            observations = spec.observations.columns(given, count, "the observation")
            arrays = [rewards, *(map(np.ndarray.copy, observations) if copy else observations)]
        if spec.has_masks:
            arrays += runner.masks(ids)
        if not runner.has_info:
            return PlannedRows(block, arrays, (), None)
        given_info = runner.behavior.info_batch(ids)
        kinds = add_plain_info(given_info, count, block, arrays, copy=copy)
        if kinds is not None:
            return PlannedRows(block, arrays, kinds, None)
        info = info_columns(given_info, count)
        return PlannedRows(block, arrays, add_info(info, block, arrays), info)

    def as_batch(self, rows: PlannedRows, ids: Array, completions: Array) -> Batch:
        """Rows that it gathered, for the general path."""
        spec = self._runner.spec
        arrays = iter(rows.arrays)
        rewards = next(arrays)
        observations = [next(arrays) for _ in spec.observations.leaves]
        masks = [next(arrays) for _ in spec.actions.maskable] if spec.has_masks else []
        info = rows.info
        if info is None:
            info = {path: InfoColumn(next(arrays).copy()) for _, path, *_ in rows.info_kinds}
        sent_ids = None if len(ids) == spec.capacity else ids
        return Batch(0, sent_ids, observations, rewards, completions, None, masks, info)
