"""Turns one policy into the contents of an exported file, and checks that those act as the policy does."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bridge.errors import UsageError
from bridge.policies.actions import NumbersAction
from bridge.policies.exporting.comparison import Agreement, Leaves, Step, compare
from bridge.policies.formats import onnx_names as names
from bridge.policies.formats.weights_file import parse_weights, weights_text
from bridge.policies.inputs import NumbersInput
from bridge.policies.keys import nest
from bridge.policies.layers import Layer
from bridge.policies.linear import LinearPolicy
from bridge.policies.network import Network
from bridge.protocol.tensors import FLOAT32, FLOAT64, Array

if TYPE_CHECKING:
    from bridge.policies.exporting.sb3_parts import Body

TOLERANCE = 1e-5
"""For a network, whose export computes just what it does."""
LOOSE_TOLERANCE = 1e-3
"""For other policies and for --float32, where the two round differently."""


@dataclass(frozen=True)
class Converted:
    """A file's contents, and how alike they and the original acted."""

    contents: bytes
    agreement: Agreement


def convert(policy: Any, *, to_onnx: bool, float32: bool, channels_first: bool) -> Converted:
    """A network, a linear policy or a Stable-Baselines3 policy, as an ONNX model or a weights file."""
    network, body = _take_apart(policy, channels_first)
    if to_onnx:
        contents = _onnx_contents(network, body, float32)
        exported = _onnx_step(contents, network)
    elif body is not None and body.obstacle():
        raise UsageError(
            "a weights file holds a Stable-Baselines3 model only if it is dense layers with tanh or ReLU, "
            f"and this one has {body.obstacle()}. Export it to .onnx"
        )
    else:
        contents = weights_text(network).encode()
        exported = _step(parse_weights(contents))
    tolerance = TOLERANCE if policy is network and not float32 else LOOSE_TOLERANCE
    return Converted(contents, compare(_step(policy), exported, network, tolerance))


def convert_for_unity(policy: Any, *, channels_first: bool) -> Converted:
    """The same policies, as an ONNX model that Unity's ML-Agents package loads."""
    from bridge.policies.exporting import unity_graph

    network, body = _take_apart(policy, channels_first)
    traced = body.traced(unity_graph.OPSET) if body is not None and body.obstacle() else None
    contents = unity_graph.unity_model(network, body=traced, channels_first=channels_first)
    exported = unity_graph.unity_step(contents, network, channels_first=channels_first)
    return Converted(contents, compare(_step(policy), exported, network, LOOSE_TOLERANCE))


def _take_apart(policy: Any, channels_first: bool) -> tuple[Network, "Body | None"]:
    """The body is a torch policy's. If dense layers cannot express it, the network has no layers."""
    if isinstance(policy, Network):
        return policy, None
    if isinstance(policy, LinearPolicy):
        return _as_network(policy), None
    from bridge.policies.exporting.sb3_parts import take_apart

    inputs, body, action = take_apart(policy.network, policy.normalizer, channels_first=channels_first)
    return Network(inputs, [] if body.obstacle() else body.layers(), [action]), body


def _as_network(policy: LinearPolicy) -> Network:
    outputs, size = policy.weights.shape
    # An infinite deviation switches an input off, and JSON has no infinity.
    is_on = np.isfinite(policy.std)
    numbers = NumbersInput("", (size,), FLOAT64, policy.mean, np.where(is_on, policy.std, 1))
    return Network([numbers], [Layer(policy.weights * is_on, np.zeros(outputs))], [NumbersAction((outputs,))])


def _onnx_contents(network: Network, body: "Body | None", float32: bool) -> bytes:
    from bridge.policies.exporting.onnx_builder import OPSET
    from bridge.policies.exporting.onnx_graph import onnx_model

    wide = FLOAT32 if float32 else FLOAT64
    if body is None:
        return onnx_model(network, wide=wide, narrow=wide)
    return onnx_model(network, wide=wide, narrow=FLOAT32, body=body.traced(OPSET) if body.obstacle() else None)


def _step(policy: Any) -> Step:
    def step(observations: Leaves, masks: Leaves, state: Array | None) -> tuple[list[Array], Array | None]:
        arguments = [nest(observations), nest(masks)] if masks else [nest(observations)]
        if isinstance(policy, Network):
            return policy.act(*arguments, state=state)  # type: ignore[misc]
        return [policy(*arguments)], None

    return step


def _onnx_step(contents: bytes, network: Network) -> Step:
    from bridge.policies.formats.onnx_model import OnnxModel

    model = OnnxModel(contents)
    actions = [names.ACTION + action.key for action in network.actions]

    def step(observations: Leaves, masks: Leaves, state: Array | None) -> tuple[list[Array], Array | None]:
        feed = {names.OBSERVATION + key: leaf for key, leaf in observations.items()}
        if masks:
            feed[names.MASK] = np.concatenate(list(masks.values()), axis=1)
        if network.memory is None:
            return model.run(feed, actions), None
        rows = len(next(iter(observations.values())))
        feed[names.STATE_IN] = np.zeros((rows, network.memory.width)) if state is None else state
        *columns, state = model.run(feed, [*actions, names.STATE_OUT])
        return columns, state

    return step
