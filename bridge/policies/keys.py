"""The keys of leaves, which are JSON Pointers into a batch of observations, actions or masks."""

from collections.abc import Mapping
from typing import Any

from bridge.errors import UsageError
from bridge.protocol.layout import Layout


def key_path(key: str) -> list[str]:
    """The names in a key."""
    return [name.replace("~1", "/").replace("~0", "~") for name in key.split("/")[1:]]


def leaf_at(batch: Any, key: str, what: str) -> Any:
    """The part of a batch that a key points to. `what` names the batch in an error."""
    for name in key_path(key):
        parts = _parts(batch) or {}
        if name not in parts:
            raise UsageError(f"the policy needs the {what} {key!r}, which these {what}s lack")
        batch = parts[name]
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
    parts = _parts(batch)
    if parts is None:
        return {key: batch}
    leaves = {}
    for name, part in parts.items():
        escaped = name.replace("~", "~0").replace("/", "~1")
        leaves.update(leaves_of(part, f"{key}/{escaped}"))
    return leaves


def with_text_keys(layout: Layout, batch: Any, what: str) -> Any:
    """A batch or its masks, nested by the leaves' keys. Only the layout can tell the Dict key 0 from "0"."""
    if batch is None or not layout.leaves[0].key:
        return batch
    return nest({leaf.key: column for leaf, column in zip(layout.leaves, layout.split(batch, what), strict=True)})


def _parts(batch: Any) -> dict[str, Any] | None:
    if isinstance(batch, Mapping):
        return {str(name): part for name, part in batch.items()}
    if isinstance(batch, tuple):
        return {str(position): part for position, part in enumerate(batch)}
    return None
