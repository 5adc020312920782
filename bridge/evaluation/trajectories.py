"""The file of episodes' observations, actions and rewards."""

import json
import os
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from bridge.errors import UsageError, printable
from bridge.evaluation.episode import Episode
from bridge.evaluation.plain_data import plain
from bridge.policies.atomic import replacing
from bridge.protocol.tensors import Array

FORMAT = "envbridge-trajectories"
VERSION = 1

# A zip with no comment has its number of entries, up to a limit, in two bytes this far from its end.
_COUNT_OFFSET = -12
_MAX_COUNT = 0xFFFF


def write_trajectories(episodes: Sequence[Episode], path: str | os.PathLike[str]) -> None:
    """Write a `.npz` with no pickles, whose keys are SEED/AGENT/observations, .../actions and .../rewards.

    If scenarios were played on the same seeds, SEED@SCENARIO stands for SEED.
    """
    arrays: dict[str, Any] = {"format": FORMAT, "version": VERSION}
    shares_seeds = len({episode.seed for episode in episodes}) < len(episodes)
    for episode in episodes:
        name = f"{episode.seed}@{episode.scenario}" if shares_seeds else episode.seed
        for agent, one in episode.trajectories.items():
            parts = {"observations": one.observations, "actions": one.actions, "rewards": {"": one.rewards}}
            for kind, columns in parts.items():
                for key, column in columns.items():
                    arrays[f"{name}/{agent}/{kind}{key}"] = _as_texts(column) if column.dtype.hasobject else column
    with replacing(path) as file:
        np.savez_compressed(file, **arrays)


def _as_texts(column: Array) -> Array:
    """A `.npz` could hold a Sequence's, Graph's or OneOf's values only as a pickle, so each is written as JSON."""
    return np.array([value if isinstance(value, str) else json.dumps(plain(value, None)) for value in column], str)


def read_trajectories(path: str | os.PathLike[str]) -> dict[str, Array]:
    """The arrays that `write_trajectories` wrote, by key."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            # No checksum covers a zip's directory, and a wrong length or name there would silently drop entries.
            if min(len(set(archive.files)), _MAX_COUNT) != _declared_count(file):
                raise ValueError("its directory is damaged")
            arrays = dict(archive)
    except Exception as error:
        # zipfile, zlib and NumPy each have errors of their own for a damaged file, and they share no base.
        raise UsageError(printable(f"cannot read {path}: {str(error) or type(error).__name__}")) from None
    version = str(arrays.pop("version", ""))
    if str(arrays.pop("format", "")) != FORMAT or not version.isdecimal():
        raise UsageError(f"{path} does not hold an evaluation's trajectories")
    if int(version) > VERSION:
        raise UsageError(f"{path} has format version {version}, and this envbridge reads up to {VERSION}; upgrade")
    return arrays


def _declared_count(file: BinaryIO) -> int:
    file.seek(_COUNT_OFFSET, os.SEEK_END)
    return int.from_bytes(file.read(2), "little")
