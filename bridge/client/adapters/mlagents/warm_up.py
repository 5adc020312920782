"""Finds a game's behaviors and counts their agents, since the protocol declares neither."""

from collections import defaultdict
from dataclasses import dataclass

from bridge.client.adapters.mlagents.game import Game

_FEWEST_SLOTS = 8


@dataclass(frozen=True)
class Census:
    """How many of a behavior's agents were in an episode at once."""

    most: int
    is_constant: bool

    @property
    def slots(self) -> int:
        """Room for at least twice as many. A power of two, so that a relaunched game most likely gets the same."""
        return max(_FEWEST_SLOTS, 1 << (2 * self.most - 1).bit_length())


def warm_up(game: Game, steps: int, seconds: float | None) -> dict[str, Census]:
    """Reset the game, and let its agents idle for these steps. The census goes by the behavior's name."""
    playing: dict[str, set[int]] = defaultdict(set)
    counts: dict[str, list[int]] = defaultdict(list)
    for step in range(steps + 1):
        found = game.step({}, seconds) if step else game.reset(seconds)
        for name, rows in found.items():
            for row in rows:
                (playing[name].discard if row.done else playing[name].add)(row.agent_id)
        for name, agents in playing.items():
            counts[name].append(len(agents))
    return {name: Census(max(seen), seen == [max(seen)] * (steps + 1)) for name, seen in counts.items()}
