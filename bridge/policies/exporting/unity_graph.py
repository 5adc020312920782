"""Writes a network as an ONNX model with the inputs, outputs and constants that Unity's model loader checks."""

import functools
from collections.abc import Sequence

import numpy as np

from bridge.errors import UsageError, printable
from bridge.policies.actions import ChoicesAction, NumbersAction
from bridge.policies.exporting.comparison import Leaves, Step
from bridge.policies.exporting.onnx_builder import Builder
from bridge.policies.exporting.onnx_graph import Graph
from bridge.policies.formats import unity_names as names
from bridge.policies.formats.unity_policy import UnityPolicy, has_unity_form
from bridge.policies.inputs import EntitiesInput, NumbersInput
from bridge.policies.network import Network
from bridge.protocol.tensors import FLOAT32, Array, Dtype, Shape

OPSET = 9
"""What ML-Agents' trainer writes, and the one that both Barracuda and Sentis import."""

_INT64 = np.dtype(np.int64)


def unity_model(network: Network, *, body: bytes | None, channels_first: bool) -> bytes:
    """The file of a model that acts as the network does. `body` is a model to run in place of its layers."""
    _check(network)
    builder = Builder(OPSET)
    _UnityGraph(builder, network, names.sensors_for(network.inputs, channels_first=channels_first)).add(network, body)
    return builder.finish({})


def unity_step(contents: bytes, network: Network, *, channels_first: bool) -> Step:
    """Runs such a file on what Unity would give it."""
    sensors = names.sensors_for(network.inputs, channels_first=channels_first)
    run = functools.partial(UnityPolicy(contents).run, sensors, network.actions)

    def step(observations: Leaves, masks: Leaves, state: Array | None) -> tuple[list[Array], Array | None]:
        leaves = dict(observations)
        for one in network.inputs:
            if isinstance(one, EntitiesInput):
                # A Buffer Sensor pads with zeros.
                key = one.items_key + one.inputs[0].key
                is_real = np.arange(one.limit) < leaves[one.length_key][:, None]
                leaves[key] = leaves[key].reshape(*is_real.shape, -1) * is_real[:, :, None]
        return run(leaves, masks, state)

    return step


def _check(network: Network) -> None:
    for action in network.actions:
        if not has_unity_form(action):
            raise UsageError(
                "Unity's actions are floats, and choices that count from 0, "
                + printable(f"but the policy's action {action.key!r} is {action.outline()}")
            )
    for one in network.inputs:
        if isinstance(one, EntitiesInput) and not _holds_plain_floats(one):
            raise UsageError(
                "each item in Unity's Buffer Sensor is one array of floats, "
                + printable(f"but the policy's observation {one.key!r} is {one.outline()}")
            )


def _holds_plain_floats(entities: EntitiesInput) -> bool:
    item, *others = entities.inputs
    return not others and isinstance(item, NumbersInput) and item.dtype.kind == "f"


class _UnityGraph(Graph):
    """The usual graph, between Unity's inputs and outputs."""

    def __init__(self, builder: Builder, network: Network, sensors: Sequence[names.Sensor]) -> None:
        super().__init__(builder, FLOAT32, FLOAT32)
        self._leaves = {sensor.key: self._leaf(sensor) for sensor in sensors}
        for one in network.inputs:
            if isinstance(one, EntitiesInput):
                self._leaves[one.length_key] = self._length(self._leaves[one.items_key + one.inputs[0].key], one.limit)
        # Unity wants masks for every discrete action, however the policy was trained.
        self._allowed = self._masks(network.actions, names.MASKS, FLOAT32)

    def _leaf(self, sensor: names.Sensor) -> str:
        """The inverse of `Sensor.values`."""
        values = self._builder.input(sensor.name, FLOAT32, sensor.shape)
        if sensor.moves_channels:
            values = self._node("Transpose", values, perm=[0, 2, 3, 1])
        return values if sensor.scale == 1 else self._node("Mul", values, np.float32(sensor.scale))

    def _length(self, items: str, limit: int) -> str:
        """A buffer is filled up to its last item that is not all zeros, as the adapter counts too."""
        largest = self._node("ReduceMax", self._node("Abs", items), axes=[2], keepdims=0)
        is_filled = self._builder.cast(self._node("Greater", largest, np.float32(0)), FLOAT32)
        counts = self._node("Mul", is_filled, np.arange(1, limit + 1, dtype=FLOAT32))
        return self._builder.cast(self._node("ReduceMax", counts, axes=[1], keepdims=0), _INT64)

    def _observation(self, key: str, dtype: Dtype, shape: Shape) -> str:
        return self._leaves[key]

    def _state(self, size: int) -> str:
        return self._builder.reshape(self._builder.input(names.MEMORY_IN, FLOAT32, (1, size)), size)

    def _decode(self, outputs: str, network: Network) -> None:
        """Add the outputs in the order that ML-Agents' trainer does."""
        actions = network.actions
        rows = {
            action.key: one
            for action, (one, _) in zip(actions, self._actions(outputs, actions, self._allowed), strict=True)
        }
        numbers = [action for action in actions if isinstance(action, NumbersAction)]
        choices = [action for action in actions if isinstance(action, ChoicesAction)]
        self._builder.constant_output(names.VERSION_FIELD, np.array([names.VERSION], FLOAT32))
        memory_size = 0 if network.memory is None else network.memory.width
        self._builder.constant_output(names.MEMORY_SIZE, np.array([memory_size], FLOAT32))
        if numbers:
            size = sum(action.width for action in numbers)
            joined = self._node("Concat", *(rows[action.key] for action in numbers), axis=1)
            self._builder.output(joined, names.CONTINUOUS, FLOAT32, (size,))
            self._builder.constant_output(names.CONTINUOUS_SIZE, np.array([size], FLOAT32))
            self._builder.output(joined, names.DETERMINISTIC + names.CONTINUOUS, FLOAT32, (size,))
        if choices:
            branches = np.concatenate([action.sizes for action in choices], dtype=FLOAT32)
            joined = self._node("Concat", *(rows[action.key] for action in choices), axis=1)
            self._builder.output(joined, names.DISCRETE, _INT64, branches.shape)
            self._builder.constant_output(names.DISCRETE_SIZES, branches[None])
            self._builder.output(joined, names.DETERMINISTIC + names.DISCRETE, _INT64, branches.shape)
        if self._next_state is not None:
            self._builder.output(self._next_state[0], names.MEMORY_OUT, FLOAT32, (1, memory_size))
