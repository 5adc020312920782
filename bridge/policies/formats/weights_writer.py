"""Makes the fields of a weights file of a network."""

from typing import Any

from bridge.policies.actions import Action, ChoicesAction, FlagsAction, NumbersAction
from bridge.policies.inputs import ChoicesInput, ImageInput, Input, NumbersInput
from bridge.policies.layers import Gru, Layer
from bridge.policies.mismatch import finite_bounds
from bridge.policies.network import Network


def oldest_version(network: Network) -> int:
    """The first version of the format that can hold this network."""
    action = network.actions[0]
    has_plain_inputs = all(isinstance(one, NumbersInput | ChoicesInput) for one in network.inputs)
    has_plain_action = not action.key and not (isinstance(action, NumbersAction) and action.whole)
    return 1 if has_plain_inputs and has_plain_action and network.memory is None else 2


def network_fields(network: Network, version: int) -> dict[str, Any]:
    """The network's `inputs`, `layers` and actions, still with arrays in them."""
    inputs = [_input(one) for one in network.inputs]
    if version == 1:
        layers = [vars(layer) for layer in network.layers]
        return {"inputs": inputs, "layers": layers, "action": _action(network.actions[0])}
    return {
        "inputs": inputs,
        "layers": [_layer(layer) for layer in network.layers],
        "actions": [{"key": action.key, **_action(action)} for action in network.actions],
    }


def _input(one: Input) -> dict[str, Any]:
    if isinstance(one, NumbersInput):
        return {"key": one.key, "kind": "numbers", "size": one.width, **vars(one), "dtype": one.dtype.name}
    if isinstance(one, ChoicesInput):
        return {"key": one.key, "kind": "choices", **vars(one), "dtype": one.dtype.name}
    layers = [_layer(layer) for layer in one.layers]
    if isinstance(one, ImageInput):
        parts = {"convolutions": [vars(convolution) for convolution in one.convolutions], "layers": layers}
        return {"key": one.key, "kind": "image", **vars(one), "dtype": one.dtype.name, **parts}
    parts = {"inputs": [_input(item) for item in one.inputs], "layers": layers}
    return {"key": one.key, "kind": "entities", **vars(one), **parts}


def _layer(layer: Layer | Gru) -> dict[str, Any]:
    if isinstance(layer, Gru):
        return {"kind": "gru", "size": layer.width, **vars(layer)}
    return {"kind": "dense", **vars(layer)}


def _action(action: Action) -> dict[str, Any]:
    if isinstance(action, FlagsAction):
        return {"kind": "flags", "shape": action.shape}
    if isinstance(action, ChoicesAction):
        choices = {"sizes": action.sizes, "starts": action.starts, "masked": action.masked}
        return {"kind": "choices", "shape": action.shape, **choices}
    low, high = (None, None) if action.bounds is None else finite_bounds(action.bounds)
    fields = {"kind": "integers" if action.whole else "numbers", "shape": action.shape, "low": low, "high": high}
    if action.std is not None:
        fields["std"] = action.std
    return fields
