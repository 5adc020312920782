"""The keys that the bridge adds to an info, and what happens when the simulator uses the same one.

No value is ever lost. A key that only informs (`end_reason`) yields to the simulator's, and becomes "bridge_KEY".
A key that a learner acts on (`final_obs`) keeps its meaning, and the simulator's becomes "simulator_KEY".
"""

import warnings
from collections.abc import Container, Iterable
from typing import Any

END_REASON = "end_reason"
BRIDGE_END_REASON = "bridge_end_reason"


def free_key(paths: Iterable[tuple[Any, ...]], key: str) -> str:
    """The name for a key that only informs, beside the simulator's info columns at these paths."""
    return _unused({path[0] for path in paths}, key, "bridge_")


def make_room(info: dict[Any, Any], key: str, *, is_batch: bool = False) -> None:
    """Rename the simulator's entry under a key that a learner acts on. In a batch, its "_key" moves with it."""
    if key not in info:
        return
    new_key = _unused(info, key, "simulator_")
    warnings.warn(f"the simulator's info key {key!r} has another meaning here, so it is {new_key!r}", stacklevel=1)
    info[new_key] = info.pop(key)
    if is_batch and f"_{key}" in info:
        info[f"_{new_key}"] = info.pop(f"_{key}")


def _unused(taken: Container[Any], key: str, prefix: str) -> str:
    while key in taken:
        key = prefix + key
    return key
