"""Exports a policy file, once the result has been seen to act as the original does."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bridge.errors import UsageError
from bridge.policies.actor import Policy
from bridge.policies.atomic import replacing
from bridge.policies.exporting.comparison import Agreement, compare
from bridge.policies.formats.weights_file import weights_text
from bridge.policies.linear import LinearPolicy
from bridge.policies.loading import load_policy
from bridge.policies.network import Layer, Network, NumbersAction, NumbersInput
from bridge.protocol.tensors import FLOAT64

if TYPE_CHECKING:
    from bridge.policies.exporting.sb3_parts import Body


def export(
    source: Path,
    target: Path,
    *,
    vec_normalize: Path | None = None,
    float32: bool = False,
    channels_first: bool = False,
) -> Agreement:
    """Write a `.npz`, `.zip` or `.json` policy as an `.onnx` model or a `.json` weights file.

    Args:
        source: The policy.
        target: The file to write, whose suffix chooses the format.
        vec_normalize: As in `load_policy`.
        float32: Keep float64 out of an ONNX model, for runtimes that lack it.
        channels_first: The simulator sends images as [channels, height, width].
    """
    to_onnx = _check_names(source, target, float32)
    original = load_policy(source, vec_normalize=vec_normalize)
    network, body = _take_apart(original, channels_first)
    exported: Policy = network
    if to_onnx:
        contents = _onnx_model(network, body, float32)
        from bridge.policies.formats.onnx_policy import OnnxPolicy

        exported = OnnxPolicy(contents)
    elif body is not None and not network.layers:
        raise UsageError(
            f"a weights file holds only dense layers with tanh or ReLU, and {source} has {body.obstacle()}. "
            "Export it to .onnx"
        )
    else:
        contents = weights_text(network).encode()
    agreement = compare(original, exported, network.inputs, network.action)
    if not agreement.is_sound:
        cause = "float32 is too coarse for it" if float32 else "it computes its actions in a way of its own"
        raise UsageError(
            f"the export's actions differ from those of {source} by up to {agreement.largest_difference:.3g}, "
            f"so nothing was written. Most likely {cause}"
        )
    with replacing(target) as file:
        file.write(contents)
    return agreement


def _check_names(source: Path, target: Path, float32: bool) -> bool:
    if source.suffix.lower() not in (".npz", ".zip", ".json"):
        raise UsageError(f"only a .npz, .zip or .json policy can be exported, not {source}")
    if target.suffix.lower() not in (".onnx", ".json"):
        raise UsageError(f"the output must end in .onnx, or in .json for a weights file, not {target}")
    if source.resolve() == target.resolve():
        raise UsageError(f"the output would overwrite {source}")
    to_onnx = target.suffix.lower() == ".onnx"
    if float32 and not to_onnx:
        raise UsageError("--float32 is for ONNX; an engine reads a weights file at its own precision")
    return to_onnx


def _take_apart(policy: Any, channels_first: bool) -> tuple[Network, "Body | None"]:
    """The body is a torch policy's. If dense layers cannot express it, the network has no layers."""
    if isinstance(policy, Network):
        return policy, None
    if isinstance(policy, LinearPolicy):
        return _as_network(policy), None
    from bridge.policies.exporting.sb3_parts import take_apart

    inputs, body, action = take_apart(policy.network, policy.normalizer, channels_first=channels_first)
    return Network(inputs, [] if body.obstacle() else body.layers(), action), body


def _as_network(policy: LinearPolicy) -> Network:
    outputs, size = policy.weights.shape
    plain = NumbersInput("", (size,), FLOAT64, policy.mean, policy.std)
    # An infinite deviation switches an input off, and JSON has no infinity.
    is_on = np.isfinite(policy.std)
    layer = Layer(policy.weights * is_on, np.zeros(outputs))
    return Network([replace(plain, std=np.where(is_on, policy.std, 1))], [layer], NumbersAction((outputs,)))


def _onnx_model(network: Network, body: "Body | None", float32: bool) -> bytes:
    from bridge.policies.exporting.onnx_graph import OPSET, graph_for

    graph = graph_for(body_is_float64=body is None, only_float32=float32)
    encoded = graph.encode(network.inputs)
    if body is None or network.layers:
        outputs = graph.layers(encoded, network.layers)
    else:
        outputs = graph.embed(encoded, body.traced(OPSET))
    return bytes(graph.finish(outputs, network.action).SerializeToString())
