"""What a simulator cannot do, because the game behind it speaks a protocol that has no way to."""

import enum
from collections.abc import Mapping
from typing import Any

METADATA_KEY = "bridge_limitations"


class Limitation(enum.Enum):
    """Each value is the sentence that a report shows. Hello's metadata lists the names, in lower case."""

    SEEDS = "Episodes cannot be seeded. A seed only numbers an episode, so runs don't repeat and pairs are not alike."
    SINGLE_RESETS = "One agent cannot be reset alone. It restarts by itself, or the whole game is reset."
    TRUNCATIONS = "The game does not tell a time limit from a real ending, so its endings all count as terminated."
    FINAL_OBSERVATIONS = "The game sends no final observation, so an episode's last row repeats the one before it."
    GROUPS = (
        "The game has groups, but each agent is served on its own. In an evaluation, a teammate with no episode to "
        "play stands idle. Give the adapter --arg arenas=true to play whole matches."
    )


def as_metadata(*limitations: Limitation) -> dict[str, Any]:
    """The entry of a simulator's `env_metadata` that declares these."""
    return {METADATA_KEY: [limitation.name.lower() for limitation in limitations]}


def limitations_in(metadata: Mapping[str, Any]) -> list[Limitation]:
    """Those that a simulator's metadata declares. Names from a later version are left out."""
    names = metadata.get(METADATA_KEY)
    if not isinstance(names, list):
        return []
    texts = [name for name in names if isinstance(name, str)]
    return [limitation for limitation in Limitation if limitation.name.lower() in texts]
