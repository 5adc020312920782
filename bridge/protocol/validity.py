"""Finds the values that would silently poison training."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bridge.protocol.layout import Leaf
from bridge.protocol.tensors import Array

# Engines use FLT_MAX for "not set yet", so a reward that large is a bug and not a reward.
FLT_MAX = float(np.finfo(np.float32).max)


@dataclass(slots=True)
class Fault:
    """The rows that are invalid, and what is wrong with the first one that was found."""

    rows: Array
    row: int
    problem: str


def has_nan(column: Array) -> bool:
    """Whether a column of any dtype holds a NaN."""
    # argmax stops at a NaN, and is NumPy's quickest pass over an array of any size.
    return column.dtype.kind == "f" and column.size > 0 and math.isnan(column.item(column.argmax()))


def rows_with(flags: Array) -> Array:
    """For each row, whether any of its flags is set."""
    return np.asarray(flags.reshape(len(flags), -1).any(axis=1))


def find_fault(rewards: Array, leaves: Sequence[Leaf], columns: Sequence[Array], what: str) -> Fault | None:
    """Rows with a reward that is NaN, infinite or FLT_MAX, or a NaN in a column."""
    fault = None
    if rewards.size and not (rewards.item(rewards.argmax()) < FLT_MAX and rewards.item(rewards.argmin()) > -FLT_MAX):
        wrong = ~(np.abs(rewards) < FLT_MAX)
        fault = _add(None, wrong, f"the reward is {rewards[wrong][0]}")
    for index, column in enumerate(columns):
        if has_nan(column):
            fault = _add(fault, np.isnan(column), f"the {leaves[index].field(what)} holds NaN")
    return fault


def _add(fault: Fault | None, flags: Array, problem: str) -> Fault:
    rows = rows_with(flags)
    if fault is None:
        return Fault(rows, int(rows.argmax()), problem)
    return Fault(fault.rows | rows, fault.row, fault.problem)
