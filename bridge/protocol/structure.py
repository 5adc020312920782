"""Walks the Dicts and Tuples of a space: the names of their parts, and values taken apart and put together."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.errors import UsageError
from bridge.protocol.entity_list import EntityList
from bridge.protocol.values import as_received, encode_key, key_name


def part_names(space: spaces.Dict) -> list[str]:
    """A distinct text for each key of a Dict, which both ends arrive at. A key that is text is its own name."""
    by_name = {key: key_name(key) for key in space.spaces if encode_key(key) is None}
    names = []
    for key in space.spaces:
        name = by_name.get(key)
        if name is None:
            name = str(_spelled(as_received(key, "a key")))
            # The keys 0 and "0" can be in one Dict.
            while name in by_name.values():
                name += "'"
        names.append(name)
    if len(set(names)) < len(names):
        raise UsageError(f"two keys of a Dict space are spelled alike, among {names!r:.300}")
    return names


def _spelled(key: Any) -> Any:
    """The key in a form that prints alike in every process and with every version of NumPy."""
    if isinstance(key, tuple):
        return tuple(map(_spelled, key))
    if isinstance(key, frozenset):
        return sorted(map(_spelled, key), key=repr)
    return key.item() if isinstance(key, np.generic) else key


def split(space: spaces.Space[Any], value: Any, what: str, *, pads: bool = False) -> Iterator[Any]:
    """The leaves of one value, or of a batch. With `pads`, one value may give an EntityList as a plain list."""
    if pads and isinstance(space, EntityList) and not hasattr(value, "keys"):
        value = space.pad(value, what)
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from split(part, _entry(value, key, what), what, pads=pads)
    elif isinstance(space, spaces.Tuple):
        is_sequence = isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0
        if not is_sequence or len(value) != len(space.spaces):
            raise UsageError(f"{what} must be a tuple of {len(space.spaces)}, but is {value!r:.200}")
        for part, item in zip(space.spaces, value, strict=True):
            yield from split(part, item, what, pads=pads)
    else:
        yield value


def _entry(value: Any, key: Any, what: str) -> Any:
    # Gymnasium takes anything that the key indexes, such as a record of a structured array. But with a key
    # such as 0, a plain array or list would pass for a dict, and a batch's rows for its entries.
    is_record = getattr(getattr(value, "dtype", None), "names", None) is not None
    try:
        if is_record or not isinstance(value, list | tuple | str | np.ndarray):
            return value[key]
    except (LookupError, TypeError, ValueError):
        pass
    raise UsageError(f"{what} must be a dict with the key {key!r}, but is {value!r:.200}")


def join(space: spaces.Space[Any], leaves: Iterator[Any]) -> Any:
    """One value, or a batch, from its leaves."""
    if isinstance(space, spaces.Dict):
        return {key: join(part, leaves) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(join(part, leaves) for part in space.spaces)
    return next(leaves)
