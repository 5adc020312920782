"""The JSON file from which an engine runs a policy. docs/export.md defines it."""

import json
import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.policies.atomic import replacing
from bridge.policies.network import (
    ACTIVATIONS,
    Action,
    ChoicesAction,
    ChoicesInput,
    FlagsAction,
    Input,
    Layer,
    Network,
    NumbersAction,
    NumbersInput,
)
from bridge.protocol.tensors import Array, Shape

FORMAT, VERSION = "envbridge-weights", 1

_DTYPES = ["bool", *(np.dtype(code).name for code in "efdbhiqBHIQ")]


def weights_text(network: Network) -> str:
    """The contents of a weights file."""
    document = {
        "format": FORMAT,
        "version": VERSION,
        "inputs": [_input_fields(one) for one in network.inputs],
        "layers": [vars(layer) for layer in network.layers],
        "action": _action_fields(network.action),
    }
    try:
        return json.dumps(document, allow_nan=False, default=np.ndarray.tolist) + "\n"
    except ValueError:
        raise UsageError("the policy holds NaN or infinity, which a weights file cannot") from None


def write_weights(network: Network, path: str | os.PathLike[str]) -> None:
    with replacing(path) as file:
        file.write(weights_text(network).encode())


def _input_fields(one: Input) -> dict[str, Any]:
    kind = {"kind": "numbers", "size": one.width} if isinstance(one, NumbersInput) else {"kind": "choices"}
    return {"key": one.key, **kind, **vars(one), "dtype": one.dtype.name}


def _action_fields(action: Action) -> dict[str, Any]:
    if isinstance(action, NumbersAction):
        low, high = action.bounds or (None, None)
        return {"kind": "numbers", "shape": action.shape, "low": low, "high": high}
    return {"kind": "choices" if isinstance(action, ChoicesAction) else "flags", **vars(action)}


def read_weights(path: str | os.PathLike[str]) -> Network:
    """The policy in a weights file."""
    try:
        return _network(_Fields(json.loads(Path(path).read_bytes()), ""))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read the weights file {path}: {error}") from None


class _Fields:
    """A JSON object, whose errors say where in the file it is."""

    def __init__(self, found: Any, place: str) -> None:
        if not isinstance(found, dict):
            raise ValueError(f"{place.rstrip('.') or 'the file'} must be an object")
        self.get, self._place = found.get, place

    def require(self, holds: Any, name: str, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{self._place}{name} must be {wanted}, not {self.get(name)!r:.100}")

    def choice(self, name: str, known: Collection[str], default: str | None = None) -> str:
        found = self.get(name, default)
        self.require(isinstance(found, str) and found in known, name, f"one of {list(known)}")
        return str(found)

    def objects(self, name: str) -> list["_Fields"]:
        found = self.get(name)
        self.require(isinstance(found, list) and found, name, "a list that is not empty")
        return [_Fields(one, f"{name}[{index}].") for index, one in enumerate(found or ())]

    def numbers(self, name: str, *shape: int | None) -> Array:
        """An array of finite numbers. None in its shape stands for any length."""
        cells = np.array(self.get(name), object)
        wanted = " by ".join(str(length or "some") for length in shape) + " numbers" if shape else "a number"
        fits = cells.ndim == len(shape) and all(a in (None, b) for a, b in zip(shape, cells.shape, strict=True))
        self.require(fits and all(type(one) in (int, float) and abs(one) < 1e308 for one in cells.flat), name, wanted)
        return cells.astype(np.float64)

    def integers(self, name: str, *shape: int | None, least: int = -(2**53)) -> Array:
        # Engines' JSON writers may spell 3 as 3.0.
        found = self.numbers(name, *shape)
        self.require(np.all((found % 1 == 0) & (found >= least) & (found <= 2**53)), name, f"whole, from {least} up")
        return found.astype(np.int64)

    def shape(self, size: int | None = None) -> Shape:
        if size is not None and self.get("shape") is None:
            return (size,)
        shape = tuple(self.integers("shape", None, least=1).tolist())
        self.require(size in (None, math.prod(shape)), "shape", f"a shape of {size} values")
        return shape


def _network(root: _Fields) -> Network:
    root.choice("format", [FORMAT])
    if (version := int(root.integers("version", least=1))) > VERSION:
        raise ValueError(f"it has version {version}, and this envbridge reads up to {VERSION}. Upgrade envbridge")
    inputs = [_input(fields) for fields in root.objects("inputs")]
    layers, width = [], sum(one.width for one in inputs)
    for fields in root.objects("layers"):
        weights = fields.numbers("weights", None, width)
        width = len(weights)
        layers.append(Layer(weights, fields.numbers("biases", width), fields.choice("activation", ACTIVATIONS)))
    action = _action(_Fields(root.get("action"), "action."))
    if action.width != width:
        raise ValueError(f"the last layer has {width} outputs, but the action needs {action.width}")
    return Network(inputs, layers, action)


def _input(fields: _Fields) -> Input:
    key: Any = fields.get("key")
    fields.require(isinstance(key, str) and key[:1] in ("", "/"), "key", 'a JSON Pointer such as "" or "/camera"')
    if fields.choice("kind", ["numbers", "choices"]) == "choices":
        sizes, dtype = fields.integers("sizes", None, least=1), np.dtype(fields.choice("dtype", _DTYPES, "int64"))
        return ChoicesInput(key, fields.shape(len(sizes)), dtype, sizes, fields.integers("starts", len(sizes)))
    size, dtype = int(fields.integers("size", least=1)), np.dtype(fields.choice("dtype", _DTYPES, "float32"))
    mean, std = fields.numbers("mean", size), fields.numbers("std", size)
    clip = None if fields.get("clip") is None else float(fields.numbers("clip"))
    fields.require((std > 0).all(), "std", "above 0")
    fields.require(clip is None or clip > 0, "clip", "above 0, or null")
    return NumbersInput(key, fields.shape(size), dtype, mean, std, clip)


def _action(fields: _Fields) -> Action:
    kind, shape = fields.choice("kind", ["numbers", "choices", "flags"]), fields.shape()
    size = math.prod(shape)
    if kind == "flags":
        return FlagsAction(shape)
    if kind == "choices":
        sizes, starts = fields.integers("sizes", size, least=1), fields.integers("starts", size)
        return ChoicesAction(shape, sizes, starts, fields.get("masked") is True)
    if fields.get("low") is None and fields.get("high") is None:
        return NumbersAction(shape)
    low, high = fields.numbers("low", size), fields.numbers("high", size)
    fields.require((low <= high).all(), "high", "at least low")
    return NumbersAction(shape, (low, high))
