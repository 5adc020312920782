"""The JSON file from which an engine runs a policy. docs/reference/policy-files.md defines it."""

import json
import os
from pathlib import Path
from typing import Any, TypeAlias

from bridge.errors import UsageError
from bridge.policies.atomic import replacing
from bridge.policies.by_behavior import BehaviorPolicies
from bridge.policies.formats.json_fields import Fields
from bridge.policies.formats.weights_reader import read_network
from bridge.policies.formats.weights_writer import network_fields, oldest_version
from bridge.policies.network import Network

FORMAT = "envbridge-weights"
VERSION = 2

Weights: TypeAlias = Network | BehaviorPolicies


def weights_text(weights: Weights) -> str:
    """The contents of a weights file, in the oldest version that is enough, since engines may read only that."""
    fields: dict[str, Any]
    if isinstance(weights, Network):
        version = oldest_version(weights)
        fields = network_fields(weights, version)
    else:
        version = 2
        fields = {"behaviors": {name: network_fields(network, version) for name, network in weights.networks.items()}}
    document = {"format": FORMAT, "version": version, **fields}
    try:
        return json.dumps(document, allow_nan=False, default=lambda array: array.tolist()) + "\n"
    except ValueError:
        raise UsageError("the policy holds NaN or infinity, which a weights file cannot") from None


def write_weights(weights: Weights, path: str | os.PathLike[str]) -> None:
    """Write a weights file, atomically."""
    with replacing(path) as file:
        file.write(weights_text(weights).encode())


def parse_weights(contents: bytes) -> Weights:
    """The policy in a weights file's contents. A UsageError says what is wrong with them."""
    try:
        root = Fields(json.loads(contents))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is not a weights file: {error}") from None
    root.choice("format", [FORMAT])
    version = int(root.integers("version", least=1))
    if version > VERSION:
        raise UsageError(f"it has version {version}, and this envbridge reads up to {VERSION}. Upgrade envbridge")
    if version == 1 or root.get("behaviors") is None:
        return read_network(root, version)
    named = root.named_objects("behaviors")
    return BehaviorPolicies({name: read_network(fields, version) for name, fields in named.items()})


def read_weights(path: str | os.PathLike[str]) -> Weights:
    """The policy in a weights file."""
    try:
        return parse_weights(Path(path).read_bytes())
    except (OSError, UsageError) as error:
        raise UsageError(f"cannot read the weights file {path}: {error}") from None
