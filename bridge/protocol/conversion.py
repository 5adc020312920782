"""Turns what a user gives into arrays of a wanted dtype and shape."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.protocol.tensors import TEXT, Array, Dtype, Shape

_INT64 = np.dtype(np.int64)


def objects(values: Sequence[Any]) -> Array:
    """A one-dimensional array of anything, even of lists."""
    return np.fromiter(values, object, len(values))


def as_column(values: Any, dtype: Dtype, shape: Shape, what: str, key: str = "") -> Array:
    """Values as an array of this dtype and shape, or an error if converting would change them."""
    if type(values) is np.ndarray and values.dtype is dtype and values.shape == shape and dtype is not TEXT:
        return values
    field = f"{what} {key!r}" if key else what
    array = as_array(values, field, text=dtype == TEXT)
    if array.shape != shape:
        raise UsageError(f"{field} has shape {array.shape}, not {shape} (the first number counts the rows)")
    return convert(array, dtype, field)


def as_array(values: Any, field: str, *, text: bool = False) -> Array:
    """Values as an array of numbers, or of texts, in whatever shape they have."""
    try:
        array = np.asarray(values, TEXT if text else None)
        if array.dtype.hasobject and not text:
            # Numbers in an array of objects, as pandas and some simulators make them.
            array = np.asarray(array.tolist())
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{field} is not one regular array: {error}") from None
    is_right_kind = all(isinstance(item, str) for item in array.flat) if text else array.dtype.kind in "biuf"
    if not is_right_kind:
        raise UsageError(f"{field} must hold {'text' if text else 'numbers'}, but is {values!r:.200}")
    return array


def convert(array: Array, dtype: Dtype, field: str) -> Array:
    """Floats may be rounded to a narrower float; any other change of value is an error."""
    if array.dtype == dtype:
        return array
    with np.errstate(invalid="ignore", over="ignore"):
        converted = array.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(converted, array):
        place = tuple(np.argwhere(converted != array)[0])
        raise UsageError(f"{field} holds {array[place]} in row {place[0]}, which is not a {dtype}")
    return converted


def _needs_no_check(value: Any, dtype: Dtype, shape: Shape) -> bool:
    """The usual values: a Discrete's int, and an array of the right shape that is at most rounded."""
    if type(value) is int:
        return dtype is _INT64 and not shape
    if not isinstance(value, (np.ndarray, np.generic)) or value.shape != shape:
        return False
    return value.dtype is dtype or value.dtype.kind == dtype.kind == "f"


def assign_loosely(column: Array, row: int, value: Any, field: str) -> None:
    """Fill a row as local vector environments do, by NumPy's rules of assignment, and warn if that changes it."""
    shape = column.shape[1:]
    if _needs_no_check(value, column.dtype, shape):
        column[row] = value
        return
    array = as_array(value, field)
    is_cut = array.dtype != column.dtype and column.dtype.kind != "f"
    # NumPy would make some arbitrary integer of these.
    if is_cut and not np.isfinite(array).all():
        raise UsageError(f"{field} holds {array[~np.isfinite(array)][0]}, which is not a {column.dtype}")
    try:
        column[row, ...] = array
    except ValueError:
        raise UsageError(f"{field} has shape {array.shape}, not {shape}") from None
    if array.size != column[row, ...].size:
        warnings.warn(f"{field} has shape {array.shape}, and is repeated to fill {shape}", stacklevel=1)
    if is_cut and (column[row] != array).any():
        warnings.warn(f"{field} holds numbers that are not {column.dtype}, and converting changes them", stacklevel=1)
