"""Finds the values that would silently poison training."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bridge.protocol.layout import Leaf
from bridge.protocol.tensors import Array

# Engines use FLT_MAX for "not set yet", so a reward that large is a bug and not a reward.
FLT_MAX = float(np.finfo(np.float32).max)
_FLT_MAX_SQUARED = FLT_MAX * FLT_MAX
# A dot product is the quickest pass over a small array, but BLAS wakes its threads for a large one.
_MAX_DOT_SIZE = 8192


@dataclass(slots=True)
class Fault:
    """The rows that are invalid, and what is wrong with the first one that was found."""

    rows: Array
    row: int
    problem: str


def has_nan(column: Array) -> bool:
    if column.dtype.kind != "f":
        return False
    return math.isnan(np.vdot(column, column) if column.size <= _MAX_DOT_SIZE else column.max())


def rows_with(flags: Array) -> Array:
    return np.asarray(flags.reshape(len(flags), -1).any(axis=1))


def find_fault(rewards: Array, leaves: Sequence[Leaf], columns: Sequence[Array], what: str) -> Fault | None:
    """Rows with a reward that is NaN, infinite or FLT_MAX, or a NaN in a column."""
    fault = None
    is_small = rewards.size <= _MAX_DOT_SIZE and np.vdot(rewards, rewards) < _FLT_MAX_SQUARED
    if not is_small and (wrong := ~(np.abs(rewards) < FLT_MAX)).any():
        fault = _add(None, wrong, f"the reward is {rewards[wrong][0]}")
    for index, column in enumerate(columns):
        if has_nan(column):
            fault = _add(fault, np.isnan(column), f"the {leaves[index].field(what)} holds NaN")
    return fault


def _add(fault: Fault | None, flags: Array, problem: str) -> Fault:
    rows = rows_with(flags)
    return (
        Fault(rows, int(rows.argmax()), problem)
        if fault is None
        else Fault(fault.rows | rows, fault.row, fault.problem)
    )
