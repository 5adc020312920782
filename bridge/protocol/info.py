"""Info dictionaries as named columns with presence flags, and back."""

import functools
import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from bridge.errors import UsageError
from bridge.protocol.conversion import as_column, objects
from bridge.protocol.info_keys import make_room
from bridge.protocol.limits import MAX_NESTING
from bridge.protocol.number_types import in_own_type, narrowed, type_code, type_code_of
from bridge.protocol.tensors import BOOL, UINT8, Array, any_true, is_numeric
from bridge.protocol.values import as_received, encode_key, encode_value, key_name

Path: TypeAlias = tuple[Any, ...]
"""An info's key, after those of the dicts that it is in. A key is usually text, but may be any plain value."""

_PYTHON_NUMBERS = frozenset((float, int, bool))


@dataclass(slots=True)
class InfoColumn:
    """One info key: a value for each row, and which rows really have it (None if all do)."""

    values: Array
    present: Array | None = None
    numpy_scalars: bool = False
    """The simulator gave single numbers as NumPy scalars, and not as Python's own."""


class MixedColumn(InfoColumn):
    """Numbers of several types, widened to one. It always has `present`, so no shortcut takes it for a plain column."""

    __slots__ = ("row_types",)

    def __init__(self, values: Array, present: Array | None, row_types: Array) -> None:
        super().__init__(values, np.ones(len(values), BOOL) if present is None else present)
        self.row_types = row_types
        """Each row's own type, as `number_types` spells it."""


Info: TypeAlias = dict[Path, InfoColumn]


def path_name(path: Path) -> str:
    """A path as people write it, with dots."""
    return ".".join(map(key_name, path))


def copied_info(value: Any, depth: int = 0) -> Any:
    """A copy of an info, since a simulator may fill one dict, or one array, for each agent in turn."""
    if depth > MAX_NESTING:
        return value
    if isinstance(value, dict):
        return {key: item if type(item) is float else copied_info(item, depth + 1) for key, item in value.items()}
    if type(value) is list or type(value) is tuple:
        return type(value)(copied_info(item, depth + 1) for item in value)
    return value.copy() if isinstance(value, (np.ndarray, list, set, bytearray)) else value


def info_from_rows(rows: Sequence[Mapping[Any, Any]]) -> Info:
    """One dictionary for each row, as columns."""
    found: dict[Path, dict[int, Any]] = {}
    for index, row in enumerate(rows):
        for path, value in _flatten(row, ()):
            found.setdefault(path, {})[index] = value
    info: Info = {}
    for path, cells in found.items():
        column = _column(path, list(cells.values()))
        if column is None:
            continue
        if len(cells) < len(rows):
            column = _spread(np.array(list(cells)), column, len(rows))
        info[path] = column
    return info


def info_from_batch(batch: Mapping[Any, Any], count: int, prefix: Path = (), outer: Array | None = None) -> Info:
    """A vector environment's info, in which "_key" says which rows have "key", as columns."""
    info: Info = {}
    for key, value in batch.items():
        if isinstance(key, str) and key[:1] == "_" and _names_flags(key, batch):
            continue
        path = (*prefix, key if type(key) is str else _sendable_key(key))
        present = outer
        flags = batch.get(f"_{key}")
        if flags is not None:
            present = as_column(flags, BOOL, (count,), f"the info '_{key}'") & (True if outer is None else outer)
        if isinstance(value, np.ndarray) and value.shape[:1] == (count,) and is_numeric(value.dtype):
            info[path] = InfoColumn(value.copy(), present)
        elif isinstance(value, Mapping) and value and len(path) < MAX_NESTING:
            info.update(info_from_batch(value, count, path, present))
        else:
            column = _column_of_batch(path, value, count)
            if column is not None:
                column.present = present
                info[path] = column
    return info


def _names_flags(key: str, batch: Mapping[Any, Any]) -> bool:
    """Whether this is the "_key" of some "key", which need not be text."""
    return key[1:] in batch or any(key == f"_{other}" for other in batch)


def _column_of_batch(path: Path, value: Any, count: int) -> InfoColumn | None:
    if not isinstance(value, list | tuple | np.ndarray) or getattr(value, "ndim", 1) == 0:
        # One value stands for every row.
        value = [value] * count
    if len(value) != count:
        raise UsageError(f"the info {path!r} has {len(value)} rows, not {count}")
    return _column(path, list(value))


def _flatten(row: Mapping[Any, Any], prefix: Path) -> Iterator[tuple[Path, Any]]:
    if not isinstance(row, dict | Mapping):
        raise UsageError(f"info must be a dict, but is {row!r:.200}")
    for key, value in row.items():
        path = (*prefix, key if type(key) is str else _sendable_key(key))
        # An empty dict has no key to make a column of, so it is a value.
        if isinstance(value, dict) and value and len(path) < MAX_NESTING:
            yield from _flatten(value, path)
        else:
            yield path, value


@functools.lru_cache(maxsize=1024, typed=True)
def _sendable_key(key: Any) -> Any:
    return key_name(key) if encode_key(key) is None else as_received(key, "a key")


def _column(path: Path, cells: list[Any]) -> InfoColumn | None:
    """A tensor if one holds the cells, and otherwise a value for each. None, with a warning, if one cannot be sent."""
    types = set(map(type, cells))
    array = _as_tensor(cells, types)
    if array is not None:
        if len(types) > 1 or (np.ndarray in types and len({cell.dtype for cell in cells}) > 1):
            return MixedColumn(array, None, np.array([type_code_of(cell) for cell in cells], UINT8))
        is_numpy = array.ndim == 1 and all(issubclass(kind, np.generic | np.ndarray) for kind in types)
        return InfoColumn(array, None, is_numpy)
    try:
        # Encoded now, because the simulator may change a list of its own before the tick is sent.
        return InfoColumn(objects([encode_value(cell) for cell in cells]))
    except UsageError as error:
        warnings.warn(f"the info {path_name(path)!r} is left out: {error}", stacklevel=1)
        return None


def _as_tensor(cells: list[Any], types: set[type]) -> Array | None:
    """Numbers, or arrays of one shape, as one array. None if they are anything else, or if that would change one."""
    if not types <= _PYTHON_NUMBERS:
        if not all(issubclass(kind, (float, int, np.generic, np.ndarray)) for kind in types):
            return None
        if len({getattr(cell, "shape", ()) for cell in cells}) != 1:
            return None
    array = np.array(cells)
    if not is_numeric(array.dtype):
        return None
    # Beside a float, an integer becomes one, which rounds it if it is large.
    is_mixed = array.dtype.kind == "f" and types != {float}
    if is_mixed and any(map(_has_large_integer, cells)):
        return None
    return array


def _has_large_integer(cell: Any) -> bool:
    """Whether a float64 might round some integer in a number or an array."""
    if isinstance(cell, np.ndarray):
        return cell.dtype.kind in "iu" and bool((np.abs(cell.astype(np.float64)) >= 2**53).any())
    return isinstance(cell, int | np.integer) and abs(int(cell)) > 2**53


def take_info(info: Info, rows: Array) -> Info:
    """Some rows of every column."""
    taken: Info = {}
    for path, column in info.items():
        if column.present is None:
            taken[path] = InfoColumn(column.values[rows], None, column.numpy_scalars)
        elif isinstance(column, MixedColumn):
            taken[path] = MixedColumn(column.values[rows], column.present[rows], column.row_types[rows])
        else:
            taken[path] = InfoColumn(column.values[rows], column.present[rows], column.numpy_scalars)
    return taken


def spread_info(info: Info, rows: Array, count: int) -> Info:
    """Columns of `count` rows, of which these are the info's and the others lack every key."""
    spread = {}
    for path, column in info.items():
        spread[path] = _spread(rows, column, count)
    return spread


def merge_info(parts: Sequence[tuple[Array, Info]], count: int) -> Info:
    """Columns of `count` rows, from parts that each fill the rows given. A later part wins."""
    if len(parts) == 1:
        rows, info = parts[0]
        return spread_info(info, rows, count)
    found: dict[Path, list[tuple[Array, InfoColumn]]] = {}
    for rows, info in parts:
        for path, column in info.items():
            found.setdefault(path, []).append((rows, column))
    return {path: _scatter(columns, count) for path, columns in found.items()}


def join_info(parts: Sequence[Info], counts: Sequence[int]) -> Info:
    """The rows of several parts, one after another. `counts` says how many each has."""
    if len(parts) == 1 or not any(parts):
        return parts[0]
    forms = [_form(info) for info in parts]
    if forms[0] is not None and forms.count(forms[0]) == len(forms):
        joined = {}
        for path, column in parts[0].items():
            values = np.concatenate([info[path].values for info in parts])
            joined[path] = InfoColumn(values, None, column.numpy_scalars)
        return joined
    ends = list(itertools.accumulate(counts))
    rows = [np.arange(end - count, end) for end, count in zip(ends, counts, strict=True)]
    return merge_info(list(zip(rows, parts, strict=True)), ends[-1])


def _form(info: Info) -> list[tuple[Any, ...]] | None:
    """What must be equal for parts to be joined as they are. None if some row lacks a key."""
    form = []
    for path, column in info.items():
        if column.present is not None:
            return None
        form.append((path, column.values.dtype, column.values.shape[1:], column.numpy_scalars))
    return form


def _spread(rows: Array, column: InfoColumn, count: int) -> InfoColumn:
    """`_scatter` of one part. Numbers that every row has need no common dtype, and no rows left out."""
    given = column.values
    if column.present is not None or given.dtype.hasobject:
        return _scatter([(rows, column)], count)
    values = np.zeros((count, *given.shape[1:]), given.dtype)
    values[rows] = given
    present = np.zeros(count, BOOL)
    present[rows] = True
    return InfoColumn(values, present, column.numpy_scalars)


def _scatter(parts: Sequence[tuple[Array, InfoColumn]], count: int) -> InfoColumn:
    arrays = [column.values for _, column in parts]
    dtype = _common_dtype(arrays)
    if dtype is None:
        values = np.full(count, None, object)
        arrays = [objects([_cell(column, row) for row in range(len(column.values))]) for _, column in parts]
    else:
        values = np.zeros((count, *arrays[0].shape[1:]), dtype)
    present = np.zeros(count, BOOL)
    for (rows, column), array in zip(parts, arrays, strict=True):
        filled = slice(None) if column.present is None else column.present
        values[rows[filled]] = array[filled]
        present[rows[filled]] = True
    if dtype is None:
        return InfoColumn(values, present)
    numpy_scalars = parts[0][1].numpy_scalars
    for _, column in parts:
        if isinstance(column, MixedColumn) or column.values.dtype != dtype or column.numpy_scalars != numpy_scalars:
            return MixedColumn(values, present, _scattered_types(parts, count))
    return InfoColumn(values, present, numpy_scalars)


def _scattered_types(parts: Sequence[tuple[Array, InfoColumn]], count: int) -> Array:
    # A row that lacks the key still needs a type that exists.
    row_types = np.full(count, type_code(BOOL, is_pythons=False), UINT8)
    for rows, column in parts:
        filled = slice(None) if column.present is None else column.present
        if isinstance(column, MixedColumn):
            row_types[rows[filled]] = column.row_types[filled]
        else:
            is_pythons = column.values.ndim == 1 and not column.numpy_scalars
            row_types[rows[filled]] = type_code(column.values.dtype, is_pythons=is_pythons)
    return row_types


def _common_dtype(arrays: Sequence[Array]) -> np.dtype[Any] | None:
    """The dtype of one tensor that holds all of these rows unchanged, or None if there is no such tensor."""
    dtypes = {array.dtype for array in arrays}
    dtype = np.result_type(*dtypes)
    if dtype.hasobject or len({array.shape[1:] for array in arrays}) != 1:
        return None
    if len(dtypes) > 1 and dtype.kind == "f" and any(map(_has_large_integer, arrays)):
        return None
    return dtype


def info_as_batch(info: Info, count: int) -> dict[Any, Any]:
    """Columns in the form of Gymnasium's vector environments, with a "_key" beside each "key"."""
    batch: dict[Any, Any] = {}
    for path, column in info.items():
        flags_key = _flags_key(path)
        if flags_key is None or column.values.dtype.hasobject:
            return _nested_batch(info, count)
        present = column.present
        if present is None:
            present = _all_present(count).copy()
            batch[path[0]] = column.values
        elif True in present.tobytes():
            batch[path[0]] = _in_first_type(column) if isinstance(column, MixedColumn) else column.values
        else:
            continue
        batch[flags_key] = present
    return batch


@functools.lru_cache(maxsize=1024)
def _flags_key(path: Path) -> str | None:
    """For a plain key, under which numbers cannot be a dict in any row, or be taken for another key's flags."""
    key = path[0]
    return f"_{key}" if len(path) == 1 and type(key) is str and key[:1] != "_" else None


@functools.lru_cache(maxsize=16)
def _all_present(count: int) -> Array:
    return np.ones(count, BOOL)


def spread_as_batch(info: Info, rows: Array, flags: Array) -> dict[Any, Any]:
    """`info_as_batch` of `spread_info`. There are some rows, and `flags` is true for exactly those."""
    batch: dict[Any, Any] = {}
    for path, column in info.items():
        given = column.values
        flags_key = _flags_key(path)
        if flags_key is None or column.present is not None or given.dtype.hasobject:
            return info_as_batch(spread_info(info, rows, len(flags)), len(flags))
        values = np.zeros(flags.shape + given.shape[1:], given.dtype)
        values[rows] = given
        batch[path[0]] = values
        batch[flags_key] = flags.copy()
    return batch


def _in_first_type(column: MixedColumn) -> Array:
    """Gymnasium gives a batch the type of the first row that has the key, even where that turns 0.7 into 0."""
    assert column.present is not None
    return narrowed(column.values, column.row_types.item(column.present.argmax()))


def _nested_batch(info: Info, count: int) -> dict[Any, Any]:
    by_key: dict[Any, Info] = {}
    for path, column in info.items():
        if column.present is None or any_true(column.present):
            by_key.setdefault(path[0], {})[path[1:]] = column
    for key in list(by_key):
        # A key of the simulator's own may be spelled as another's flags are.
        make_room(by_key, f"_{key}")
    batch: dict[Any, Any] = {}
    for key, columns in by_key.items():
        batch[key] = _entry_of_batch(columns, count)
        # A new array, so that a user who changes the flags of one level does not change another's.
        present = np.zeros(count, BOOL)
        for column in columns.values():
            present |= True if column.present is None else column.present
        batch[f"_{key}"] = present
    return batch


def _entry_of_batch(columns: Info, count: int) -> Any:
    """What a batch has for one key. The column at the empty path is the key's own, and the others are inside it."""
    own = columns.get(())
    if own is None or _has_only_empty_dicts(own):
        return info_as_batch({path: column for path, column in columns.items() if path}, count)
    if len(columns) == 1:
        return _in_first_type(own) if isinstance(own, MixedColumn) else own.values
    # It is a dict in some rows and a value in others, so each row keeps its own.
    whole = {("value", *path): column for path, column in columns.items()}
    return objects([info_of_row(whole, row).get("value") for row in range(count)])


def _has_only_empty_dicts(column: InfoColumn) -> bool:
    if not column.values.dtype.hasobject or not len(column.values):
        return False
    cells = column.values if column.present is None else column.values[column.present]
    return all(isinstance(cell, dict) and not cell for cell in cells)


def info_of_row(info: Info, index: int) -> dict[Any, Any]:
    """One row's dictionary. Single numbers are Python's own, unless the simulator gave NumPy scalars."""
    row: dict[Any, Any] = {}
    for path, column in info.items():
        if column.present is not None and not column.present[index]:
            continue
        level = row
        for key in path[:-1]:
            inner = level.get(key)
            # An empty dict may be another column's own value, which must not be filled.
            if not (isinstance(inner, dict) and inner):
                level[key] = {}
            level = level[key]
        level[path[-1]] = _cell(column, index)
    return row


def info_of_rows(info: Info, rows: Array) -> list[dict[Any, Any]]:
    """`info_of_row` for each of these."""
    found: list[dict[Any, Any]] = [{} for _ in range(len(rows))]
    for path, column in info.items():
        if len(path) > 1 or column.present is not None:
            return [info_of_row(info, row) for row in rows.tolist()]
        values = column.values[rows]
        cells = values.tolist() if values.ndim == 1 and not column.numpy_scalars else values
        for row, cell in zip(found, cells, strict=True):
            row[path[0]] = cell
    return found


def _cell(column: InfoColumn, index: int) -> Any:
    if isinstance(column, MixedColumn):
        return in_own_type(column.values[index], column.row_types.item(index))
    if column.values.ndim == 1 and not column.numpy_scalars:
        return column.values.item(index)
    return column.values[index]
