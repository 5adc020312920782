"""Info dictionaries as named columns with presence flags, and back."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from bridge.errors import ProtocolError, UsageError
from bridge.protocol.layout import as_column
from bridge.protocol.limits import MAX_NESTING
from bridge.protocol.tensors import BOOL, Array, is_numeric
from bridge.protocol.values import encode_value

Path: TypeAlias = tuple[str, ...]


@dataclass(slots=True)
class InfoColumn:
    """One info key: a value for each row, and which rows really have it (None if all do)."""

    values: Array
    present: Array | None = None


Info: TypeAlias = dict[Path, InfoColumn]


def objects(values: Sequence[Any]) -> Array:
    """A one-dimensional array of anything, even of lists."""
    return np.fromiter(values, object, len(values))


def copied_info(value: Any, depth: int = 0) -> Any:
    """A simulator may fill one dict, or one array, for each agent in turn."""
    if isinstance(value, dict) and depth < MAX_NESTING:
        return {key: item if type(item) is float else copied_info(item, depth + 1) for key, item in value.items()}
    return value.copy() if isinstance(value, (np.ndarray, list)) else value


def info_from_rows(rows: Sequence[Mapping[Any, Any]]) -> Info:
    """One dictionary for each row, as columns."""
    found: dict[Path, dict[int, Any]] = {}
    for index, row in enumerate(rows):
        for path, value in _flatten(row, ()):
            found.setdefault(path, {})[index] = value
    info: Info = {}
    for path, cells in found.items():
        if (values := _column(path, list(cells.values()))) is not None:
            info[path] = InfoColumn(values)
            if len(cells) < len(rows):
                info[path] = _scatter([(np.array(list(cells)), info[path])], len(rows))
    return info


def info_from_batch(batch: Mapping[Any, Any], count: int, prefix: Path = (), outer: Array | None = None) -> Info:
    """A vector environment's info, in which "_key" says which rows have "key", as columns."""
    info: Info = {}
    for key, value in batch.items():
        path = (*prefix, str(key))
        if path[-1].startswith("_") and (path[-1][1:] in batch or path[-1][1:] in map(str, batch)):
            continue
        present = outer
        if (flags := batch.get(f"_{key}")) is not None:
            present = as_column(flags, BOOL, (count,), f"the info '_{key}'") & (True if outer is None else outer)
        if isinstance(value, Mapping) and len(path) < MAX_NESTING:
            info.update(info_from_batch(value, count, path, present))
            continue
        is_regular = isinstance(value, np.ndarray) and is_numeric(value.dtype)
        if not isinstance(value, list | tuple | np.ndarray) or getattr(value, "ndim", 1) == 0:
            value, is_regular = [value] * count, False
        if len(value) != count:
            raise UsageError(f"the info {path!r} has {len(value)} rows, not {count}")
        if (values := value.copy() if is_regular else _column(path, list(value))) is not None:
            info[path] = InfoColumn(values, present)
    return info


def _flatten(row: Mapping[Any, Any], prefix: Path) -> Iterator[tuple[Path, Any]]:
    if not isinstance(row, dict | Mapping):
        raise UsageError(f"info must be a dict, but is {row!r:.200}")
    for key, value in row.items():
        if isinstance(value, dict) and value and len(prefix) + 1 < MAX_NESTING:
            yield from _flatten(value, (*prefix, str(key)))
        else:
            yield (*prefix, str(key)), value


def _column(path: Path, cells: list[Any]) -> Array | None:
    if all(isinstance(cell, (float, int, np.generic, np.ndarray)) for cell in cells):
        shapes = {getattr(cell, "shape", ()) for cell in cells}
        if len(shapes) == 1 and is_numeric((array := np.array(cells)).dtype):
            return array
    try:
        # Encoded now, because the simulator may change a list of its own before the tick is sent.
        return objects([encode_value(cell) for cell in cells])
    except UsageError as error:
        warnings.warn(f"the info {'.'.join(path)!r} is left out: {error}", stacklevel=1)
        return None


def take_info(info: Info, rows: Array) -> Info:
    """Some rows of every column."""
    return {
        path: InfoColumn(column.values[rows], None if column.present is None else column.present[rows])
        for path, column in info.items()
    }


def merge_info(parts: Sequence[tuple[Array, Info]], count: int) -> Info:
    """Columns of `count` rows, from parts that each fill the rows given. A later part wins."""
    found: dict[Path, list[tuple[Array, InfoColumn]]] = {}
    for rows, info in parts:
        for path, column in info.items():
            found.setdefault(path, []).append((rows, column))
    return {path: _scatter(columns, count) for path, columns in found.items()}


def _scatter(parts: Sequence[tuple[Array, InfoColumn]], count: int) -> InfoColumn:
    arrays = [column.values for _, column in parts]
    if len({array.shape[1:] for array in arrays}) == 1 and all(array.dtype != object for array in arrays):
        values = np.zeros((count, *arrays[0].shape[1:]), np.result_type(*{array.dtype for array in arrays}))
    else:
        values, arrays = np.full(count, None, object), [objects(list(array)) for array in arrays]
    present = np.zeros(count, BOOL)
    for (rows, column), array in zip(parts, arrays, strict=True):
        filled = slice(None) if column.present is None else column.present
        values[rows[filled]], present[rows[filled]] = array[filled], True
    return InfoColumn(values, present)


def info_as_batch(info: Info, count: int) -> dict[str, Any]:
    """Columns in the form of Gymnasium's vector environments, with a "_key" beside each "key"."""
    batch: dict[str, Any] = {}
    for path, column in info.items():
        present = np.ones(count, BOOL) if column.present is None else column.present
        if not np.count_nonzero(present):
            continue
        level, is_empty = batch, column.values.dtype.hasobject and all(map(_is_empty_dict, column.values[present]))
        for key in path if is_empty else path[:-1]:
            inner = _descend(level, key, path)
            level[f"_{key}"] = level.get(f"_{key}", False) | present
            level = inner
        if is_empty:
            continue
        if isinstance(level.get(path[-1]), dict):
            raise _clash(path)
        level[path[-1]], level[f"_{path[-1]}"] = column.values, present
    return batch


def _is_empty_dict(value: Any) -> bool:
    return isinstance(value, dict) and not value


def info_of_row(info: Info, index: int) -> dict[str, Any]:
    """One row's dictionary. Single numbers are Python's own."""
    row: dict[str, Any] = {}
    for path, column in info.items():
        if column.present is None or column.present[index]:
            level, value = row, column.values[index]
            for key in path[:-1]:
                level = _descend(level, key, path)
            level[path[-1]] = value.item() if isinstance(value, np.generic) else value
    return row


def _descend(level: dict[str, Any], key: str, path: Path) -> dict[str, Any]:
    inner = level.setdefault(key, {})
    if not isinstance(inner, dict):
        raise _clash(path)
    return inner


def _clash(path: Path) -> ProtocolError:
    return ProtocolError(f"the simulator's info {path!r} is a dict in some rows and a value in others")
