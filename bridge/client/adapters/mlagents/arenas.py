"""Serves a game's groups as the teams of arenas.

The protocol says neither which groups play each other nor when a group's episode ends. So the first group of each team
is in the first arena, and so on; and an arena's episode is over when none of its members is in an episode.
"""

import enum
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bridge.client.adapters.mlagents.behavior import UnityBehavior
from bridge.client.adapters.mlagents.episode import Episode, group_of
from bridge.client.adapters.mlagents.game import Game, Rows
from bridge.errors import UsageError
from bridge.protocol.events import Completion
from bridge.protocol.spec import Seat


class _State(enum.Enum):
    OVER = "the trainer has yet to reset it"
    OPEN = "the trainer follows the game's episode"
    STUCK = "the trainer reset it in the middle of the game's episode, so it stays empty until that is over"


@dataclass
class _Side:
    """One team's place in an arena."""

    group: tuple[int, int] | None = None
    total: float = 0.0
    """All that its group has earned."""

    def count(self, members: Sequence[Episode], begun: Sequence[Episode]) -> float:
        """The group's reward in a step. Every member is told of it, each in its own next row, but it counts once."""
        witnesses = [member for member in members if member.group_return is not None] or members
        totals = [
            (
                member.is_asking,
                member.group_reward + (self.total if member.group_return is None else member.group_return),
            )
            for member in witnesses
            if member.is_asking or member.row.done
        ]
        # A request is newer than an ending, and of two endings, the later has seen more.
        _, total = max(totals, key=lambda one: (one[0], abs(one[1] - self.total)), default=(False, self.total))
        reward = total - self.total
        self.total = total
        # Unless a witness has just reported, the total may lag behind, and a newcomer must not count on from it.
        if totals or not witnesses:
            for member in (*members, *begun):
                if member.is_asking:
                    member.group_return = total
        return reward


@dataclass
class Arena:
    """A side for each team, and the slots of its seats."""

    sides: dict[int, _Side]
    """By team."""
    seats: dict[UnityBehavior, range]
    state: _State = _State.OVER
    completion: Completion = Completion.RUNNING
    had_member: bool = False
    rewards: list[float] | None = None
    """Each team's in the latest step, until they are collected."""

    @property
    def is_in_use(self) -> bool:
        """Whether the trainer has seen an episode begin in it that is still under way."""
        return self.state is _State.OPEN and self.had_member

    def slots(self) -> Iterator[tuple[UnityBehavior, int]]:
        """Each seat's behavior and slot."""
        for behavior, slots in self.seats.items():
            for slot in slots:
                yield behavior, slot

    def members(self, team: int | None = None) -> list[Episode]:
        """The game's episodes that are under way, of one team or of all."""
        own = [(behavior, slot) for behavior, slot in self.slots() if team in (None, behavior.brain.team)]
        return [behavior.playing[slot] for behavior, slot in own if slot in behavior.playing]

    def go_on(self, members: Mapping[int, Sequence[Episode]], begun: Mapping[UnityBehavior, Sequence[Episode]]) -> None:
        """After a step. `members` are each team's from before it, and `begun` are the whole game's new episodes."""
        was_in_use = self.is_in_use
        if any(members.values()) and not self.members():
            self._end(is_truncated=any(member.row.is_truncated for team in members.values() for member in team))
        newcomers: dict[int, list[Episode]] = {team: [] for team in self.sides}
        for behavior, episodes in begun.items():
            team = behavior.brain.team
            own = [episode for episode in episodes if group_of(episode.row) == self.sides[team].group]
            behavior.place(own, self.seats[behavior])
            newcomers[team] += own
        rewards = [side.count(members[team], newcomers[team]) for team, side in self.sides.items()]
        if was_in_use:
            self.rewards = rewards
        for behavior, slot in self.slots():
            if self.state is _State.OPEN and behavior.is_ready(slot) and not behavior.follows(slot):
                behavior.replace(slot)
                self.had_member = True

    def _end(self, *, is_truncated: bool) -> None:
        if self.is_in_use:
            self.state = _State.OVER
            # A member that terminated stays so, since that beats truncation.
            self.completion = Completion.TRUNCATED if is_truncated else Completion.TERMINATED
        elif self.state is _State.STUCK:
            self.state = _State.OPEN

    def reset(self) -> None:
        """The trainer begins an episode, with every seat filled."""
        self.state = _State.OPEN if all(member.can_be_joined for member in self.members()) else _State.STUCK
        self.completion = Completion.RUNNING
        self.rewards = None
        self.had_member = False
        for behavior, slot in self.slots():
            if self.state is _State.OPEN and behavior.is_ready(slot):
                self.had_member = True
            else:
                behavior.remove_agent(slot)

    def take_rewards(self) -> list[float]:
        """What each team earned in the latest step."""
        rewards = self.rewards or [0.0] * len(self.sides)
        self.rewards = None
        return rewards


class Arenas:
    """Gives each episode that the game begins a seat in its group's arena. The behaviors' slots are all seats."""

    def __init__(self, game: Game, behaviors: Sequence[UnityBehavior], count: int) -> None:
        self._game = game
        self._behaviors = sorted(behaviors, key=lambda behavior: behavior.brain.team)
        self._count = count
        self._teams = sorted({behavior.brain.team for behavior in behaviors})
        self._arenas = self._new_arenas()
        self.roster = [
            Seat(f"{behavior.behavior_name}_{seat}", behavior.behavior_name, f"team{behavior.brain.team}")
            for behavior in self._behaviors
            for seat in range(behavior.capacity // count)
        ]

    def _new_arenas(self) -> list[Arena]:
        sizes = {behavior: behavior.capacity // self._count for behavior in self._behaviors}
        return [
            Arena(
                {team: _Side() for team in self._teams},
                {behavior: range(index * size, (index + 1) * size) for behavior, size in sizes.items()},
            )
            for index in range(self._count)
        ]

    def reset_everything(self) -> None:
        """Reset the game, once every slot has been emptied."""
        self._arenas = self._new_arenas()
        self._read(self._game.reset())

    def read(self, rows: Rows) -> None:
        """Take the rows of a step. If arenas are stuck and no other episode would be cut short, reset the game."""
        self._read(rows)
        stuck = [arena for arena in self._arenas if arena.state is _State.STUCK]
        if stuck and not any(arena.is_in_use for arena in self._arenas):
            for behavior in self._behaviors:
                behavior.playing.clear()
            for arena in stuck:
                arena.state = _State.OPEN
            self._read(self._game.reset())

    def _read(self, rows: Rows) -> None:
        before = [{team: arena.members(team) for team in self._teams} for arena in self._arenas]
        begun = {
            behavior: behavior.read(rows.get(behavior.behavior_name, []), adds_group_rewards=False)
            for behavior in self._behaviors
        }
        self._assign_groups(begun)
        for arena, members in zip(self._arenas, before, strict=True):
            arena.go_on(members, begun)

    def _assign_groups(self, begun: dict[UnityBehavior, list[Episode]]) -> None:
        """Give each new group the first side of its team that has no members."""
        beginning = {(behavior.brain.team, group_of(one.row)) for behavior in begun for one in begun[behavior]}
        for team, group in sorted(beginning):
            if any(arena.sides[team].group == group for arena in self._arenas):
                continue
            unused = [
                arena.sides[team]
                for arena in self._arenas
                if (team, arena.sides[team].group) not in beginning and not arena.members(team)
            ]
            if not unused:
                raise UsageError(
                    f"team {team} has more groups at once than the {self._count} that the warm-up found. "
                    "Raise --arg warmup, or leave out --arg arenas"
                )
            unused[0].group = group

    def __getitem__(self, index: int) -> Arena:
        return self._arenas[index]
