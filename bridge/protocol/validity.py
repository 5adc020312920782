"""Finds the values that would silently poison training."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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
    if column.dtype.kind == "f":
        # argmax stops at a NaN, and is NumPy's quickest pass over an array of any size.
        return column.size > 0 and math.isnan(column.item(column.argmax()))
    return column.dtype.hasobject and any(map(_holds_nan, column.flat))


def nan_flags(column: Array) -> Array:
    """True for each element of a column that is a NaN, or is an irregular value with one inside."""
    return np.array([_holds_nan(value) for value in column]) if column.dtype.hasobject else np.isnan(column)


def _holds_nan(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return has_nan(value)
    if isinstance(value, dict):
        return any(map(_holds_nan, value.values()))
    if isinstance(value, list | tuple):
        return any(map(_holds_nan, value))
    return isinstance(value, float | np.floating) and math.isnan(value)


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
            fault = _add(fault, nan_flags(column), f"the {leaves[index].field(what)} holds NaN")
    return fault


def _add(fault: Fault | None, flags: Array, problem: str) -> Fault:
    rows = rows_with(flags)
    if fault is None:
        return Fault(rows, int(rows.argmax()), problem)
    return Fault(fault.rows | rows, fault.row, fault.problem)
