"""Reads the game's answers to `reset` and `action`, which have a list with an entry for each agent."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.client.adapters.godot_rl.connection import game_fault
from bridge.errors import UsageError
from bridge.protocol.conversion import as_column
from bridge.protocol.tensors import BOOL, FLOAT64, UINT8, Array

_RGB = 3
_RGBA = 4


class Answer:
    """One message, for `count` agents. Each method takes the places of some of them."""

    def __init__(self, message: Mapping[str, Any], count: int) -> None:
        self._message = message
        self._count = count

    def observations(self, places: Sequence[int], space: spaces.Dict) -> dict[str, Array]:
        """A column for each key of the space. Other keys are left out."""
        rows = self._dicts("obs", places)
        columns = {}
        for key, leaf in space.items():
            assert leaf.dtype is not None
            assert leaf.shape is not None
            what = f"the observation {key!r:.80}"
            if not all(key in row for row in rows):
                raise game_fault(f"{what} is declared, but an agent's get_obs() does not have it")
            values = [row[key] for row in rows]
            if leaf.dtype == UINT8:
                columns[key] = np.stack([_picture(value, leaf.shape, what) for value in values])
            else:
                columns[key] = _column(values, leaf.dtype, (len(places), *leaf.shape), what)
        return columns

    def rewards(self, places: Sequence[int]) -> Array:
        """What each earned in the step."""
        return _column(self._entries("reward", places), FLOAT64, (len(places),), "the reward")

    def done(self, places: Sequence[int]) -> Array:
        """Whether each one's episode ended in the step."""
        return _column(self._entries("done", places), BOOL, (len(places),), "done")

    def infos(self, places: Sequence[int]) -> list[dict[str, Any]]:
        """Older plugins send none."""
        return self._dicts("info", places) if "info" in self._message else [{} for _ in places]

    def _dicts(self, field: str, places: Sequence[int]) -> list[dict[str, Any]]:
        entries = self._entries(field, places)
        for place, entry in zip(places, entries, strict=True):
            if not isinstance(entry, dict):
                raise game_fault(f"the {field!r} of agent {place} must be a dictionary, but is {entry!r:.80}")
        return entries

    def _entries(self, field: str, places: Sequence[int]) -> list[Any]:
        entries = self._message.get(field)
        if not (isinstance(entries, list) and len(entries) == self._count):
            raise game_fault(f"{field!r} must be a list for its {self._count:,} agents, but is {entries!r:.80}")
        return [entries[place] for place in places]


def _column(values: list[Any], dtype: Any, shape: tuple[int, ...], what: str) -> Array:
    try:
        return as_column(values, dtype, shape, what)
    except UsageError as error:
        raise game_fault(str(error)) from None


def _picture(text: Any, shape: tuple[int, ...], what: str) -> Array:
    try:
        data = np.frombuffer(bytes.fromhex(text), np.uint8)
    except (TypeError, ValueError):
        raise game_fault(
            f'{what} has "2d" in its name, so it must be a picture in hexadecimal, but is {text!r:.40}. '
            "A camera draws nothing without --arg show_window=true"
        ) from None
    size = math.prod(shape)
    # With Godot's Compatibility renderer, a camera that declares RGB sends RGBA.
    if _RGB in shape[:1] + shape[-1:] and data.size * _RGB == size * _RGBA:
        data = data.reshape(-1, _RGBA)[:, :_RGB]
    if data.size != size:
        raise game_fault(f"{what} has {data.size:,} bytes, but its shape {list(shape)} needs {size:,}")
    return data.reshape(shape)
