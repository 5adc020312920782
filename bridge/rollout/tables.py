"""Picks and joins the rows of dataclasses whose fields are columns."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from bridge.protocol.tensors import Array

Table = TypeVar("Table")
"""A dataclass. Each field is an array, a list or dict of arrays, or something that all rows share."""


def take_table(table: Table, rows: Array) -> Table:
    """The rows at these positions, or with these flags, in new arrays."""
    return type(table)(**{name: _take(value, rows) for name, value in vars(table).items()})


def join_tables(tables: Sequence[Table]) -> Table:
    """The rows of one table after another, in new arrays."""
    first = tables[0]
    return type(first)(**{name: _join([vars(table)[name] for table in tables]) for name in vars(first)})


def _take(value: Any, rows: Array) -> Any:
    if isinstance(value, np.ndarray):
        return value[rows]
    if isinstance(value, list):
        return [column[rows] for column in value]
    if isinstance(value, dict):
        return {name: column[rows] for name, column in value.items()}
    return value


def _join(values: Sequence[Any]) -> Any:
    first = values[0]
    if isinstance(first, np.ndarray):
        return np.concatenate(values)
    if isinstance(first, list):
        return [np.concatenate(columns) for columns in zip(*values, strict=True)]
    if isinstance(first, dict):
        return {name: np.concatenate([value[name] for value in values]) for name in first}
    return first


def grown(column: Array, rows: int, fill: Any = 0) -> Array:
    """A column with new rows added at its end, up to this many."""
    more = np.full((rows - len(column), *column.shape[1:]), fill, column.dtype)
    return np.concatenate([column, more])
