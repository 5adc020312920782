"""Spaces and their values in the forms that Minari can store and read back."""

import string
import warnings
from typing import Any

from gymnasium import spaces

from bridge.errors import UsageError
from bridge.protocol.custom_space import holds_text
from bridge.protocol.spaces import NUMERIC_SPACES, Space
from bridge.protocol.structure import part_names

# A custom space does not say how long its texts are. Minari stores them whole, whatever the space says.
_LONGEST_TEXT = 2**16


def stored_space(space: Space) -> Space:
    """The space that the dataset declares. It warns of each key that has another name there."""
    if isinstance(space, spaces.Dict):
        names = _stored_names(space)
        for key, name in zip(space.spaces, names, strict=True):
            if key != name:
                warnings.warn(f"Minari cannot store the key {key!r:.200}, so it is {name!r:.200}", stacklevel=1)
        return spaces.Dict(list(zip(names, map(stored_space, space.spaces.values()), strict=True)))
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([stored_space(part) for part in space.spaces])
    if isinstance(space, (*NUMERIC_SPACES, spaces.Text)):
        return space
    if holds_text(space):
        return spaces.Text(_LONGEST_TEXT, min_length=0, charset=string.printable)
    raise UsageError(f"Minari cannot store the space {space!r:.300}; bridge.recording.Recording reads its episodes")


def stored_batch(space: Space, batch: Any) -> Any:
    """A batch of values, or of masks, under the stored space's keys."""
    if isinstance(space, spaces.Dict):
        parts = [stored_batch(part, batch[key]) for key, part in space.spaces.items()]
        return dict(zip(_stored_names(space), parts, strict=True))
    if isinstance(space, spaces.Tuple):
        return tuple(map(stored_batch, space.spaces, batch))
    # Gymnasium batches texts as a tuple, which Minari would take for a Tuple space's value.
    return list(batch) if isinstance(batch, tuple) else batch


def _stored_names(space: spaces.Dict) -> list[str]:
    """HDF5 reads a name as a path, in which "/" separates, "." is the group itself, and a NUL ends it."""
    names = part_names(space)
    stored: list[str] = []
    for name in names:
        safe = "_" if name in ("", ".") else name.replace("/", "_").replace("\0", "_")
        while safe != name and (safe in names or safe in stored):
            safe += "_"
        stored.append(safe)
    return stored
