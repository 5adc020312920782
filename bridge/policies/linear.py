"""Linear policies, as Augmented Random Search trains them."""

import math
import os
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.errors import UsageError
from bridge.policies.actor import Policy, misfit
from bridge.policies.atomic import replacing
from bridge.policies.formats.array_pickle import read_arrays
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array

FORMAT = "envbridge-linear"
VERSION = 1
MAX_UNPACKED_BYTES = 256 * 2**20


@dataclass
class LinearPolicy:
    """`weights @ ((observation - mean) / std)`, in float64 and unclipped.

    `weights` is [actions, observations], or [agents, actions, observations] to give each agent its own.
    For a Discrete action, the outputs are scores and the best allowed choice is taken.
    """

    weights: Array
    mean: Array
    std: Array

    def __call__(self, observations: Array) -> Array:
        """The outputs for a batch, as a flat row for each observation."""
        inputs = (observations.reshape(len(observations), -1) - self.mean) / self.std
        # One matrix-vector product for each row, so that a row's bits do not depend on the batch's size.
        actions: Array = np.matmul(self.weights, inputs[..., None])[..., 0]
        return actions

    def bind(self, behavior: BehaviorSpec) -> Policy:
        """This policy with its outputs made into the behavior's actions, if its spaces fit."""
        seen = behavior.observation_space
        done = behavior.action_space
        outputs, inputs = self.weights.shape[-2:]
        choices = int(done.n) if isinstance(done, spaces.Discrete) else _size(done)
        if (inputs, outputs) != (_size(seen), choices):
            has = f"maps observations of shape ({inputs},) to actions of shape ({outputs},)"
            needs = f"has observations of {_describe(seen)} and actions of {_describe(done)}"
            raise misfit("the linear policy", behavior, has, needs)

        def act(observations: Array, masks: Array | None = None) -> Any:
            scores = self(observations)
            if not isinstance(done, spaces.Discrete):
                return scores.reshape(-1, *(done.shape or ()))
            if masks is not None:
                scores = np.where(masks, scores, -np.inf)
            return scores.argmax(axis=1) + done.start

        return act

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.npz` that holds no pickle, atomically. `bridge.load_policy` reads it."""
        sound = _checked(self.weights, self.mean, self.std)
        with replacing(path) as file:
            np.savez(file, format=FORMAT, version=VERSION, weights=sound.weights, mean=sound.mean, std=sound.std)


def _size(space: spaces.Space[Any]) -> int | None:
    return math.prod(space.shape) if isinstance(space, spaces.Box) else None


def _describe(space: spaces.Space[Any]) -> str:
    return f"shape {space.shape}" if isinstance(space, spaces.Box) else f"{space!r:.300}"


def read_linear(path: str | os.PathLike[str]) -> LinearPolicy:
    """Read a file that `LinearPolicy.save` or the original ARS code wrote. Neither can run code."""
    with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        assert archive.zip is not None
        if sum(entry.file_size for entry in archive.zip.infolist()) > MAX_UNPACKED_BYTES:
            raise UsageError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
        if archive.files == ["arr_0"]:
            return _read_ars(archive.zip)
        if "format" not in archive or str(archive["format"]) != FORMAT:
            raise UsageError(f"it holds {archive.files!r:.200}, which is not a linear policy of envbridge or ARS")
        version = int(archive["version"])
        if version > VERSION:
            raise UsageError(f"it has format version {version}, and this envbridge reads up to {VERSION}; upgrade")
        return _checked(archive["weights"], archive["mean"], archive["std"])


def _read_ars(archive: zipfile.ZipFile) -> LinearPolicy:
    with archive.open("arr_0.npy") as entry:
        np.lib.format.read_magic(entry)
        _, _, dtype = np.lib.format.read_array_header_1_0(entry)
        if not dtype.hasobject:
            raise UsageError("arr_0 is a plain array, not the weights, mean and deviation that ARS saves")
        return _checked(*read_arrays(entry))


def _checked(*arrays: Array) -> LinearPolicy:
    if len(arrays) != 3:
        raise UsageError(f"a linear policy is weights, a mean and a deviation, not {len(arrays)} arrays")
    weights, mean, std = (np.array(array, np.float64) for array in arrays)
    # One number may stand for every input.
    allowed = [(), weights.shape[1:]]
    if weights.ndim != 2 or mean.shape not in allowed or std.shape not in allowed:
        raise UsageError(f"weights of shape {weights.shape}, a mean of {mean.shape} and a std of {std.shape} don't fit")
    # ARS gives an input that never varies an infinite deviation.
    if not (np.isfinite(weights).all() and np.isfinite(mean).all() and (std > 0).all()):
        raise UsageError("a linear policy's weights and mean must be finite, and its std above 0")
    return LinearPolicy(weights, np.full(weights.shape[1], mean), np.full(weights.shape[1], std))
