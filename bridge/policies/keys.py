"""The keys of leaves, which are JSON Pointers into a batch of observations, actions or masks."""

from collections.abc import Mapping
from typing import Any

from bridge.errors import UsageError


def key_path(key: str) -> list[str]:
    """The names in a key."""
    return [name.replace("~1", "/").replace("~0", "~") for name in key.split("/")[1:]]


def leaf_at(batch: Any, key: str, what: str) -> Any:
    """The part of a batch that a key points to. `what` names the batch in an error."""
    for name in key_path(key):
        if isinstance(batch, tuple):
            batch = {str(position): part for position, part in enumerate(batch)}
        if not isinstance(batch, Mapping) or name not in batch:
            raise UsageError(f"the policy needs the {what} {key!r}, which these {what}s lack")
        batch = batch[name]
    return batch


def nest(leaves: Mapping[str, Any]) -> Any:
    """Leaves, by key, as nested dicts. Keys do not tell a Tuple from a Dict, so a position becomes a name."""
    root: dict[str, Any] = {}
    for key, leaf in leaves.items():
        *parents, name = ["", *key_path(key)]
        level = root
        for parent in parents:
            level = level.setdefault(parent, {})
        level[name] = leaf
    return root[""]


def leaves_of(batch: Any, key: str = "") -> dict[str, Any]:
    """The leaves of nested dicts and tuples, by key."""
    if not isinstance(batch, Mapping | tuple):
        return {key: batch}
    leaves = {}
    for name, part in batch.items() if isinstance(batch, Mapping) else enumerate(batch):
        escaped = str(name).replace("~", "~0").replace("/", "~1")
        leaves.update(leaves_of(part, f"{key}/{escaped}"))
    return leaves
