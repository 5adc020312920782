"""How many of a behavior's slots are usually filled, in a simulator that declares spare ones."""

from collections.abc import Mapping
from typing import Any

USUAL_AGENTS_KEY = "bridge_usual_agents"
"""In Hello's metadata: a number for some behaviors' names. Those agents have the lowest slots."""


def usual_agents(metadata: Mapping[str, Any], behavior: str) -> int | None:
    """The number that a simulator's metadata gives for a behavior, if any."""
    counts = metadata.get(USUAL_AGENTS_KEY)
    count = counts.get(behavior) if isinstance(counts, Mapping) else None
    return count if isinstance(count, int) and count > 0 else None
