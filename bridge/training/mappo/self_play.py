"""Self-play: in each arena episode, the learner takes one side and a past self takes the others."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bridge.errors import UsageError
from bridge.evaluation.ratings import BASE_RATING, Game, rate_players
from bridge.fleet.fleet import Fleet
from bridge.fleet.update import Update
from bridge.policies.by_behavior import BehaviorPolicies
from bridge.policies.network import Network
from bridge.protocol.rows import AgentRows, ArenaRows
from bridge.protocol.tensors import Array
from bridge.rollout.loss import is_made_up
from bridge.rollout.router import PolicyRouter
from bridge.rollout.seating import ALONE, seating
from bridge.rollout.sides import Side, behaviors, seats, teams
from bridge.training.mappo.settings import Settings

_ITSELF = -1
"""In place of a past self's number: the learner plays every side."""

# Games are forgotten once a player is this many snapshots old, so that a rating costs the same in a long run.
_RATED_PLAYERS = 120


@dataclass
class Pool:
    """Past selves, and the games that rate them. Each is known by its number; the learner has the next one."""

    selves: dict[int, BehaviorPolicies] = field(default_factory=dict)
    games: Counter[tuple[int, int, float]] = field(default_factory=Counter)
    """How often each player, opponent and score occurred."""
    ratings: dict[int, float] = field(default_factory=dict)
    added_at: int = 0
    """The agent steps at which the latest self was added."""

    @property
    def learner(self) -> int:
        """The number that the learner plays under, and that its next snapshot gets."""
        return max(self.selves, default=-1) + 1

    def add(self, networks: Mapping[str, Network], steps: int, size: int) -> None:
        """Add a past self. If that makes more than `size`, one of the others leaves."""
        self.selves[self.learner] = sampling(networks)
        self.added_at = steps
        while len(self.selves) > size:
            del self.selves[self._least_missed()]
        oldest = self.learner - _RATED_PLAYERS
        self.games = Counter({game: count for game, count in self.games.items() if game[0] >= oldest})

    def _least_missed(self) -> int:
        """The one whose neighbours are closest together for its age, so that the pool thins out towards the past."""
        numbers = sorted(self.selves)
        if len(numbers) <= 2:
            return numbers[0]
        trios = zip(numbers, numbers[1:], numbers[2:], strict=False)
        return min(trios, key=lambda trio: (trio[2] - trio[0]) / (self.learner - trio[1]))[1]

    def rate(self) -> float | None:
        """The latest rating of the learner, on a scale on which the first self has 1000. None before any game."""
        games = [Game(player, opponent, score, count) for (player, opponent, score), count in self.games.items()]
        if not games:
            return None
        anchor = min(game.opponent for game in games)
        shift = self.ratings.get(anchor, BASE_RATING) - BASE_RATING
        self.ratings = {player: one.rating + shift for player, one in rate_players(games, anchor=anchor).items()}
        return self.ratings[max(game.player for game in games)]


def sampling(networks: Mapping[str, Network]) -> BehaviorPolicies:
    """A policy that draws its actions, as the learner does. One that took the likeliest would be easy to memorise."""
    return BehaviorPolicies({name: replace(network, samples=True) for name, network in networks.items()})


class SelfPlay:
    """Casts each arena when its episode begins, and scores the game when it is over.

    The sides are the teams. With no teams they are the behaviors, or if there is only one, its seats. Seats that
    have a fixed policy keep it.
    """

    def __init__(
        self, fleet: Fleet, router: PolicyRouter, pool: Pool, settings: Settings, random: np.random.Generator
    ) -> None:
        self._router = router
        self._pool = pool
        self._mirror_share = settings.mirror_share
        self._random = random
        self._seatings = {one.name: seating(fleet, one.name) for one in fleet.spec.behaviors}
        self._sides = self._trained_sides(fleet)
        assert fleet.spec.arenas is not None
        roster = fleet.spec.arenas.roster
        self._teams = [fleet.spec.arenas.teams.index(side.seats[0].team) for side in self._sides]
        self._members = np.array([[seat in side.seats for side in self._sides] for seat in roster])

        self._opponents = np.full(fleet.arena_count, _ITSELF)
        self._own_sides = np.zeros(fleet.arena_count, np.int64)
        self._seat_rewards = np.zeros((fleet.arena_count, len(roster)))
        self._team_returns = np.zeros((fleet.arena_count, len(self._sides)))
        self._has_result = np.zeros(fleet.arena_count, np.bool_)
        self.choose_opponent()

    def _trained_sides(self, fleet: Fleet) -> list[Side]:
        spec = fleet.spec
        if spec.arenas is None:
            raise UsageError("self-play needs arenas with two or more teams or seats, and the simulator has no arenas")
        trained = set()
        for name, places in self._seatings.items():
            is_trained = ~self._router.has_policy(name) & (places.arenas != ALONE)
            trained |= {spec.arenas.roster[seat] for seat in np.unique(places.seats[is_trained])}
        sides = teams(spec)
        # A PettingZoo game names no teams.
        if spec.arenas.teams == ("",):
            sides = behaviors(spec) if len({seat.behavior for seat in trained}) > 1 else seats(spec)
        sides = [Side(side.name, tuple(seat for seat in side.seats if seat in trained)) for side in sides]
        sides = [side for side in sides if side.seats]
        if len(sides) < 2:
            raise UsageError(f"self-play needs two teams with no fixed policy, and the simulator has {len(sides)}")
        return sides

    def choose_opponent(self) -> None:
        """Draw the past self for the episodes that begin from now on. Few at a time keeps their batches large."""
        self._opponent = int(self._random.choice(sorted(self._pool.selves)))

    def note(self, update: Update) -> None:
        """Follow an update, before anyone acts on it."""
        for rows in update.events:
            if isinstance(rows, AgentRows):
                self._note_rewards(rows)
                continue
            if rows.totals is not None:
                self._note_endings(rows)
            if rows.first.any():
                # Not at the arena's final row, which its agents' last rewards may follow.
                self._score(rows.ids[rows.first])
                self._cast(rows.ids[rows.first])

    def _note_rewards(self, rows: AgentRows) -> None:
        places = self._seatings[rows.behavior.name]
        is_seated = places.arenas[rows.ids] != ALONE
        ids = rows.ids[is_seated]
        self._seat_rewards[places.arenas[ids], places.seats[ids]] += rows.rewards[is_seated]

    def _note_endings(self, rows: ArenaRows) -> None:
        assert rows.totals is not None
        self._has_result[rows.ids] = rows.ended & ~is_made_up(rows)
        self._team_returns[rows.ids] = rows.totals.returns[:, self._teams]

    def _score(self, arenas: Array) -> None:
        """The learner wins if its side earned more than each other: the team's return and its seats' mean."""
        arenas = arenas[self._has_result[arenas] & (self._opponents[arenas] != _ITSELF)]
        earned = self._team_returns[arenas] + self._seat_rewards[arenas] @ self._members / self._members.sum(axis=0)
        is_own = self._own_sides[arenas, None] == np.arange(len(self._sides))
        leads = earned[is_own][:, None] - earned[~is_own].reshape(len(arenas), len(self._sides) - 1)
        # Rounded, since equal returns that were summed in another order are still a draw.
        scores = (np.sign(leads.round(6)) + 1) / 2
        opponents = np.repeat(self._opponents[arenas], scores.shape[1]).tolist()
        learner = self._pool.learner
        self._pool.games.update((learner, *game) for game in zip(opponents, scores.ravel().tolist(), strict=True))

    def _cast(self, arenas: Array) -> None:
        self._seat_rewards[arenas] = 0
        self._has_result[arenas] = False
        if self._opponent not in self._pool.selves:
            self.choose_opponent()
        is_mirror = self._random.random(len(arenas)) < self._mirror_share
        self._opponents[arenas] = np.where(is_mirror, _ITSELF, self._opponent)
        self._own_sides[arenas] = self._random.integers(len(self._sides), size=len(arenas))
        for number, side in enumerate(self._sides):
            is_learners = is_mirror | (self._own_sides[arenas] == number)
            for chosen, policy in ((is_learners, None), (~is_learners, self._pool.selves[self._opponent])):
                if chosen.any():
                    self._router.assign(side, policy, arenas=arenas[chosen])
