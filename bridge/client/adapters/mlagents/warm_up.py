"""Finds a game's behaviors and counts their agents and groups, since the protocol declares none of them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from bridge.client.adapters.mlagents.episode import group_of
from bridge.client.adapters.mlagents.game import Game

_FEWEST_SLOTS = 8


@dataclass
class Census:
    """What a warm-up found. Each count is the most that were in an episode at once."""

    agents: Counter[str] = field(default_factory=Counter)
    """Of each behavior."""
    members: Counter[str] = field(default_factory=Counter)
    """Of each behavior, in any one group."""
    groups: Counter[int] = field(default_factory=Counter)
    """Of each team."""
    has_groups: bool = False
    """Whether any agent was in a group of the game's own."""
    constant: set[str] = field(default_factory=set)
    """The behaviors that always had the same number of agents."""

    def slots(self, behavior: str) -> int:
        """Room for at least twice its agents. A power of two, so that a relaunched game most likely gets the same."""
        return max(_FEWEST_SLOTS, 1 << (2 * self.agents[behavior] - 1).bit_length())


def warm_up(game: Game, steps: int, seconds: float | None) -> Census:
    """Reset the game, and let its agents idle for these steps."""
    census = Census()
    # For each behavior, the group of each agent that is in an episode.
    playing: dict[str, dict[int, tuple[int, int]]] = defaultdict(dict)
    for step in range(steps + 1):
        found = game.step({}, seconds) if step else game.reset(seconds)
        for name, rows in found.items():
            for row in rows:
                playing[name][row.agent_id] = group_of(row)
                census.has_groups |= bool(row.group_id)
                if row.done:
                    del playing[name][row.agent_id]
        if not step:
            census.constant.update(playing)
        groups: set[tuple[int, tuple[int, int]]] = set()
        for brain in game.brains.values():
            members = Counter(playing[brain.name].values())
            if step and members.total() != census.agents[brain.name]:
                census.constant.discard(brain.name)
            census.agents[brain.name] = max(census.agents[brain.name], members.total())
            census.members[brain.name] = max([census.members[brain.name], *members.values()])
            groups.update((brain.team, group) for group in members)
        census.groups |= Counter(team for team, _ in groups)
    return census
