"""Writes a network as an ONNX model: the encoding of its inputs, its layers, and the decoding of its actions."""

import json
import math
from collections.abc import Mapping, Sequence

import numpy as np

from bridge.policies.actions import Action, ChoicesAction, FlagsAction, NumbersAction, spans
from bridge.policies.exporting.onnx_builder import Builder
from bridge.policies.formats import onnx_names as names
from bridge.policies.formats.weights_writer import oldest_version
from bridge.policies.inputs import ChoicesInput, EntitiesInput, ImageInput, Input, NumbersInput
from bridge.policies.layers import Gru, Layer
from bridge.policies.mismatch import finite_bounds
from bridge.policies.network import Network
from bridge.protocol.tensors import FLOAT32, FLOAT64, Dtype, Shape

_INT64 = np.dtype(np.int64)
_INT8 = np.dtype(np.int8)


def onnx_model(network: Network, *, wide: Dtype, narrow: Dtype, body: bytes | None = None) -> bytes:
    """The file of a model that acts as the network does.

    Args:
        network: The policy.
        wide: The dtype of the normalisation, and the widest float that an input has.
        narrow: The dtype of the layers, and of a Box action.
        body: A model to run in place of the network's layers.
    """
    builder = Builder()
    Graph(builder, wide, narrow).add(network, body)
    bounds = {
        action.key: finite_bounds(action.bounds).tolist()
        for action in network.actions
        if isinstance(action, NumbersAction) and action.bounds is not None
    }
    return builder.finish({names.VERSION_FIELD: str(oldest_version(network)), names.BOUNDS_FIELD: json.dumps(bounds)})


class Graph:
    """Each method adds the nodes for one part of a network. Between parts, a tensor is a flat row for each agent."""

    def __init__(self, builder: Builder, wide: Dtype, narrow: Dtype) -> None:
        self._builder = builder
        self._node = builder.node
        self._wide = wide
        self._narrow = narrow
        self._next_state: tuple[str, int] | None = None

    def add(self, network: Network, body: bytes | None) -> None:
        """Add the whole network, with `body` in place of its layers if there is one."""
        encoded = self._encode(network.inputs)
        outputs = self._trunk(encoded, network.layers) if body is None else self._builder.embed(encoded, body)
        self._decode(outputs, network)

    def _encode(self, inputs: Sequence[Input]) -> str:
        """The numbers that the inputs make, side by side."""
        parts = []
        for one in inputs:
            if isinstance(one, EntitiesInput):
                parts.append(self._entities(one))
            elif isinstance(one, ImageInput):
                parts.append(self._image(one))
            else:
                parts.append(self._plain(one, self._observation(one.key, one.dtype, one.shape)))
        return self._node("Concat", *parts, axis=1)

    def _observation(self, key: str, dtype: Dtype, shape: Shape) -> str:
        return self._builder.input(names.OBSERVATION + key, self._wide if dtype == FLOAT64 else dtype, shape)

    def _plain(self, one: NumbersInput | ChoicesInput, leaf: str) -> str:
        rows = self._builder.reshape(leaf, math.prod(one.shape))
        if isinstance(one, ChoicesInput):
            elements, values = one.one_hot_plan
            looked_at = self._node("Gather", self._builder.cast(rows, _INT64), elements, axis=1)
            return self._builder.cast(self._node("Equal", looked_at, values), self._narrow)
        centred = self._node("Sub", self._builder.cast(rows, self._wide), one.mean.astype(self._wide))
        scaled = self._node("Div", centred, one.std.astype(self._wide))
        if one.clip is not None:
            scaled = self._builder.clamp(scaled, -one.clip, one.clip, self._wide)
        return self._builder.cast(scaled, self._narrow)

    def _image(self, one: ImageInput) -> str:
        pixels = self._builder.cast(self._observation(one.key, one.dtype, one.shape), self._wide)
        if len(one.shape) == 3 and not one.channels_first:
            pixels = self._node("Transpose", pixels, perm=[0, 3, 1, 2])
        pixels = self._builder.reshape(pixels, *one.chw)
        centred = self._node("Sub", pixels, one.mean.astype(self._wide)[:, None, None])
        scaled = self._node("Div", centred, one.std.astype(self._wide)[:, None, None])
        # onnxruntime has no convolution in float64.
        images = self._builder.cast(scaled, FLOAT32)
        for layer in one.convolutions:
            arrays = layer.weights.astype(FLOAT32), layer.biases.astype(FLOAT32)
            images = self._node("Conv", images, *arrays, strides=[layer.stride] * 2, pads=[layer.padding] * 4)
            images = self._activate(images, layer.activation)
        return self._trunk(self._builder.cast(self._node("Flatten", images), self._narrow), one.layers)

    def _entities(self, one: EntitiesInput) -> str:
        parts = []
        for item in one.inputs:
            padded = self._observation(one.items_key + item.key, item.dtype, (one.limit, *item.shape))
            parts.append(self._plain(item, padded))
        items = self._trunk(self._node("Concat", *parts, axis=1), one.layers)
        items = self._builder.reshape(items, one.limit, one.item_width)
        lengths = self._builder.reshape(self._observation(one.length_key, _INT64, ()), 1)
        is_real = self._builder.reshape(self._node("Less", np.arange(one.limit), lengths), one.limit, 1)
        pools = [self._pool(name, items, is_real, self._builder.cast(lengths, self._narrow)) for name in one.pools]
        return self._node("Concat", *pools, axis=1)

    def _pool(self, name: str, items: str, is_real: str, lengths: str) -> str:
        # Padding is replaced, and not multiplied by zero, because the layers may have made it infinite.
        zero = np.zeros((), self._narrow)
        if name == "max":
            real = self._node("Where", is_real, items, np.finfo(self._narrow).min)
            largest = self._node("ReduceMax", real, axes=[1], keepdims=0)
            return self._node("Where", self._node("Greater", lengths, zero), largest, zero)
        total = self._builder.total(self._node("Where", is_real, items, zero))
        if name == "sum":
            return total
        return self._node("Div", total, self._node("Max", lengths, np.ones((), self._narrow)))

    def _trunk(self, values: str, layers: Sequence[Layer | Gru]) -> str:
        """The last layer's outputs."""
        for layer in layers:
            if isinstance(layer, Gru):
                values = self._gru(values, layer)
            else:
                values = self._activate(self._affine(values, layer.weights, layer.biases), layer.activation)
        return values

    def _affine(self, values: str, weights: np.ndarray, biases: np.ndarray) -> str:
        return self._node("Gemm", values, weights.astype(self._narrow), biases.astype(self._narrow), transB=1)

    def _activate(self, values: str, activation: str) -> str:
        return self._node(activation.capitalize(), values)

    def _gru(self, values: str, gru: Gru) -> str:
        # Spelt out, because the operator GRU has no float64 in onnxruntime, and some engines lack it.
        state = self._state(gru.width)
        from_input = self._gates(self._affine(values, gru.input_weights, gru.input_biases), gru.width)
        from_state = self._gates(self._affine(state, gru.state_weights, gru.state_biases), gru.width)
        reset = self._node("Sigmoid", self._node("Add", from_input[0], from_state[0]))
        update = self._node("Sigmoid", self._node("Add", from_input[1], from_state[1]))
        candidate = self._node("Tanh", self._node("Add", from_input[2], self._node("Mul", reset, from_state[2])))
        following = self._node("Add", candidate, self._node("Mul", update, self._node("Sub", state, candidate)))
        self._next_state = following, gru.width
        return following

    def _state(self, size: int) -> str:
        return self._builder.input(names.STATE_IN, self._narrow, (size,))

    def _gates(self, values: str, size: int) -> list[str]:
        return [self._builder.columns(values, start, start + size) for start in range(0, 3 * size, size)]

    def _decode(self, outputs: str, network: Network) -> None:
        """Add the model's outputs: each action, and then the memory's next state."""
        masks = self._masks(network.actions, names.MASK, _INT8) if network.is_masked else {}
        for action, (rows, dtype) in zip(network.actions, self._actions(outputs, network.actions, masks), strict=True):
            self._builder.output(rows, names.ACTION + action.key, dtype, action.shape)
        if self._next_state is not None:
            state, size = self._next_state
            self._builder.output(state, names.STATE_OUT, self._narrow, (size,))

    def _masks(self, actions: Sequence[Action], name: str, dtype: Dtype) -> dict[str, str]:
        """Add one input for all the masks, and return each action's part of it, by key."""
        choices = [action for action in actions if isinstance(action, ChoicesAction)]
        if not choices:
            return {}
        given = self._builder.input(name, dtype, (sum(action.width for action in choices),))
        allowed = self._builder.cast(given, np.bool_)
        parts = zip(choices, spans(choices), strict=True)
        return {choice.key: self._builder.columns(allowed, span.start, span.stop) for choice, span in parts}

    def _actions(self, outputs: str, actions: Sequence[Action], masks: Mapping[str, str]) -> list[tuple[str, Dtype]]:
        return [
            self._action(self._builder.columns(outputs, span.start, span.stop), action, masks.get(action.key))
            for action, span in zip(actions, spans(actions), strict=True)
        ]

    def _action(self, outputs: str, action: Action, mask: str | None) -> tuple[str, Dtype]:
        if isinstance(action, FlagsAction):
            return self._builder.cast(self._node("Greater", outputs, np.zeros((), self._narrow)), _INT8), _INT8
        if isinstance(action, ChoicesAction):
            return self._choose(outputs, action, mask), _INT64
        if action.bounds is not None:
            outputs = self._builder.clamp(outputs, *action.bounds, self._narrow)
        if not action.whole:
            return outputs, self._narrow
        rounded = self._node("Floor", self._node("Add", outputs, np.array(0.5, self._narrow)))
        return self._builder.cast(rounded, _INT64), _INT64

    def _choose(self, logits: str, action: ChoicesAction, mask: str | None) -> str:
        if mask is not None:
            logits = self._node("Where", mask, logits, np.array(-np.inf, self._narrow))
        ends = action.sizes.cumsum()
        elements = [
            self._builder.columns(logits, end - size, end) for size, end in zip(action.sizes, ends, strict=True)
        ]
        places = self._node("Concat", *(self._node("ArgMax", element, axis=1) for element in elements), axis=1)
        return self._node("Add", places, action.starts)
