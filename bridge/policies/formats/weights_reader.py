"""Makes networks of the fields of a weights file, and checks that every part fits the one before it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bridge.errors import UsageError
from bridge.policies.actions import Action, ChoicesAction, FlagsAction, NumbersAction
from bridge.policies.formats.json_fields import Fields
from bridge.policies.inputs import POOLS, ChoicesInput, EntitiesInput, ImageInput, Input, NumbersInput, image_size
from bridge.policies.layers import ACTIVATIONS, Convolution, Gru, Layer
from bridge.policies.network import Network
from bridge.protocol.tensors import Array, Dtype

MAX_LEAF_VALUES = 2**24
"""In an image or a padded list. The file does not grow with them, but an export's sample observations do."""

_DTYPES = ["bool", *(np.dtype(code).name for code in "efdbhiqBHIQ")]


def read_network(root: Fields, version: int) -> Network:
    """The network with these `inputs`, `layers` and actions."""
    inputs = [_input(fields) for fields in root.objects("inputs")]
    layers = _trunk(root.objects("layers"), sum(one.width for one in inputs))
    if version == 1:
        actions = [_action(root.object("action"), "")]
    else:
        actions = [_action(fields, _key(fields)) for fields in root.objects("actions")]
    _require_separate_keys([action.key for action in actions])
    needed = sum(action.width for action in actions)
    if needed != layers[-1].width:
        raise UsageError(f"the last layer has {layers[-1].width} outputs, but the action needs {needed}")
    return Network(inputs, layers, actions)


def _key(fields: Fields) -> str:
    key = fields.get("key")
    fields.require(isinstance(key, str) and key[:1] in ("", "/"), "key", 'a JSON Pointer such as "" or "/camera"')
    return str(key)


def _require_separate_keys(keys: Sequence[str]) -> None:
    # Sorted, a key is followed at once by any that is the same or inside it.
    ordered = sorted(f"{key}/" for key in keys)
    for key, following in itertools.pairwise(ordered):
        if following.startswith(key):
            raise UsageError(f"the actions {key[:-1]!r:.100} and {following[:-1]!r:.100} overlap")


def _input(fields: Fields) -> Input:
    kind = fields.choice("kind", ["numbers", "choices", "image", "entities"])
    if kind == "image":
        return _image(fields)
    if kind == "entities":
        return _entities(fields)
    return _plain_input(fields)


def _plain_input(fields: Fields) -> NumbersInput | ChoicesInput:
    key = _key(fields)
    if fields.choice("kind", ["numbers", "choices"]) == "choices":
        sizes = fields.integers("sizes", None, least=1)
        starts = fields.integers("starts", len(sizes))
        return ChoicesInput(key, fields.shape(len(sizes)), _dtype(fields, "int64"), sizes, starts)
    size = int(fields.integers("size", least=1))
    mean = fields.numbers("mean", size)
    clip = None if fields.get("clip") is None else float(fields.numbers("clip"))
    fields.require(clip is None or clip > 0, "clip", "above 0, or null")
    return NumbersInput(key, fields.shape(size), _dtype(fields, "float32"), mean, _deviations(fields, size), clip)


def _dtype(fields: Fields, default: str) -> Dtype:
    return np.dtype(fields.choice("dtype", _DTYPES, default))


def _deviations(fields: Fields, size: int) -> Array:
    std = fields.numbers("std", size)
    fields.require((std > 0).all(), "std", "above 0")
    return std


def _image(fields: Fields) -> ImageInput:
    shape = fields.shape()
    fields.require(len(shape) in (2, 3), "shape", "2 or 3 lengths")
    fields.require(math.prod(shape) <= MAX_LEAF_VALUES, "shape", f"that of at most {MAX_LEAF_VALUES} values")
    channels_first = fields.flag("channels_first")
    size = image_size(shape, channels_first)
    mean = fields.numbers("mean", size[0])
    std = _deviations(fields, size[0])
    convolutions = []
    for part in fields.objects("convolutions"):
        convolutions.append(_convolution(part, size))
        size = convolutions[-1].output_shape(size)
    layers = _dense_layers(fields, math.prod(size))
    return ImageInput(_key(fields), shape, _dtype(fields, "uint8"), channels_first, mean, std, convolutions, layers)


def _convolution(fields: Fields, size: tuple[int, int, int]) -> Convolution:
    weights = fields.numbers("weights", None, size[0], None, None)
    convolution = Convolution(
        weights,
        fields.numbers("biases", len(weights)),
        int(fields.integers("stride", least=1)),
        int(fields.integers("padding", least=0)),
        fields.choice("activation", ACTIVATIONS),
    )
    fields.require(convolution.padding < min(weights.shape[2:]), "padding", "less than the kernel's height and width")
    fields.require(min(convolution.output_shape(size)) > 0, "weights", f"kernels that fit in an image of {size}")
    return convolution


def _entities(fields: Fields) -> EntitiesInput:
    inputs = [_plain_input(part) for part in fields.objects("inputs")]
    layers = _dense_layers(fields, sum(one.width for one in inputs))
    pools = fields.get("pools")
    is_known = isinstance(pools, list) and all(name in list(POOLS) for name in pools)
    fields.require(is_known and pools, "pools", f"a list of some of {list(POOLS)}")
    limit = int(fields.integers("limit", least=1))
    longest = MAX_LEAF_VALUES // sum(math.prod(one.shape) for one in inputs)
    fields.require(limit <= longest, "limit", f"at most {longest}")
    return EntitiesInput(_key(fields), limit, inputs, layers, tuple(pools))


def _dense_layers(owner: Fields, width: int) -> list[Layer]:
    layers = []
    for fields in owner.objects("layers", may_be_empty=True):
        layers.append(_dense(fields, width))
        width = layers[-1].width
    return layers


def _trunk(parts: Sequence[Fields], width: int) -> list[Layer | Gru]:
    layers: list[Layer | Gru] = []
    for fields in parts:
        is_gru = fields.choice("kind", ["dense", "gru"], "dense") == "gru"
        layers.append(_gru(fields, width) if is_gru else _dense(fields, width))
        width = layers[-1].width
    if sum(isinstance(layer, Gru) for layer in layers) > 1:
        raise UsageError("layers may have only one gru")
    return layers


def _dense(fields: Fields, width: int) -> Layer:
    fields.choice("kind", ["dense"], "dense")
    weights = fields.numbers("weights", None, width)
    return Layer(weights, fields.numbers("biases", len(weights)), fields.choice("activation", ACTIVATIONS))


def _gru(fields: Fields, width: int) -> Gru:
    size = int(fields.integers("size", least=1))
    return Gru(
        fields.numbers("input_weights", 3 * size, width),
        fields.numbers("state_weights", 3 * size, size),
        fields.numbers("input_biases", 3 * size),
        fields.numbers("state_biases", 3 * size),
    )


def _action(fields: Fields, key: str) -> Action:
    kind = fields.choice("kind", ["numbers", "integers", "choices", "flags"])
    shape = fields.shape()
    size = math.prod(shape)
    if kind == "flags":
        return FlagsAction(shape, key)
    if kind == "choices":
        sizes = fields.integers("sizes", size, least=1)
        return ChoicesAction(shape, sizes, fields.integers("starts", size), fields.get("masked") is True, key)
    action = NumbersAction(shape, _bounds(fields, size), whole=kind == "integers", key=key)
    if fields.get("std") is None:
        return action
    std = fields.numbers("std", size)
    # A Box whose low is its high leaves nothing to draw.
    fields.require((std >= 0).all(), "std", "at least 0")
    return replace(action, std=std)


def _bounds(fields: Fields, size: int) -> tuple[Array, Array] | None:
    if fields.get("low") is None and fields.get("high") is None:
        return None
    low = fields.numbers("low", size)
    high = fields.numbers("high", size)
    fields.require((low <= high).all(), "high", "at least low")
    return low, high
