"""Reads the fields of a JSON object, with errors that say where in the file a wrong one is."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.protocol.tensors import Array, Shape

_LARGEST_WHOLE = 2**53  # Above it, a JSON reader that has only doubles skips integers.


class Fields:
    """A JSON object. A field that is not what it is read as raises a UsageError."""

    def __init__(self, found: Any, place: str = "") -> None:
        if not isinstance(found, dict):
            raise UsageError(f"{place.rstrip('.') or 'the file'} must be an object")
        self._found = found
        self._place = place

    def get(self, name: str, default: Any = None) -> Any:
        """A field's value, unchecked."""
        return self._found.get(name, default)

    def require(self, holds: Any, name: str, wanted: str) -> None:
        """Unless `holds`, say that the field must be `wanted`."""
        if not holds:
            raise UsageError(f"{self._place}{name} must be {wanted}, not {self.get(name)!r:.100}")

    def choice(self, name: str, known: Collection[str], default: str | None = None) -> str:
        """One of these texts."""
        found = self.get(name, default)
        self.require(isinstance(found, str) and found in known, name, f"one of {list(known)}")
        return str(found)

    def flag(self, name: str) -> bool:
        """True or false. A missing field is false."""
        found = self.get(name, False)
        self.require(isinstance(found, bool), name, "true or false")
        return bool(found)

    def object(self, name: str) -> "Fields":
        """An object."""
        return Fields(self.get(name), f"{self._place}{name}.")

    def objects(self, name: str, *, may_be_empty: bool = False) -> list["Fields"]:
        """A list of objects."""
        found = self.get(name)
        wanted = "a list" if may_be_empty else "a list that is not empty"
        self.require(isinstance(found, list) and (found or may_be_empty), name, wanted)
        return [Fields(one, f"{self._place}{name}[{index}].") for index, one in enumerate(found)]

    def named_objects(self, name: str) -> dict[str, "Fields"]:
        """An object whose values are objects."""
        found = self.get(name)
        self.require(isinstance(found, dict) and found, name, "an object that is not empty")
        return {key: Fields(one, f"{self._place}{name}[{key!r}].") for key, one in found.items()}

    def numbers(self, name: str, *shape: int | None) -> Array:
        """An array of finite numbers. None in its shape stands for any length."""
        wanted = " by ".join(str(length or "some") for length in shape) + " numbers" if shape else "a number"
        cells = np.array(self.get(name), object)
        self.require(cells.ndim == len(shape), name, wanted)
        self.require(
            all(length in (None, found) for length, found in zip(shape, cells.shape, strict=True)), name, wanted
        )
        # By type, because NumPy would make numbers of text and flags too.
        self.require(all(type(cell) in (int, float) and abs(cell) < 1e308 for cell in cells.flat), name, wanted)
        return cells.astype(np.float64)

    def integers(self, name: str, *shape: int | None, least: int = -_LARGEST_WHOLE) -> Array:
        """An array of whole numbers."""
        # Engines' JSON writers may spell 3 as 3.0.
        found = self.numbers(name, *shape)
        is_sound = (found % 1 == 0) & (found >= least) & (found <= _LARGEST_WHOLE)
        self.require(np.all(is_sound), name, f"whole, from {least} up")
        return found.astype(np.int64)

    def shape(self, size: int | None = None) -> Shape:
        """The field `shape`. If the number of values is known, the field may be missing, and the shape is then flat."""
        if size is not None and self.get("shape") is None:
            return (size,)
        shape = tuple(self.integers("shape", None, least=1).tolist())
        self.require(size in (None, math.prod(shape)), "shape", f"a shape of {size} values")
        return shape
