"""What a tournament found."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bridge.evaluation.episode import Episode
from bridge.evaluation.plan import Plan
from bridge.evaluation.ratings import Game, Rating, rate_players

_SCORES = {"win": 1.0, "draw": 0.5, "loss": 0.0}


@dataclass(frozen=True)
class Record:
    """Wins, draws and losses."""

    wins: int = 0
    draws: int = 0
    losses: int = 0

    @classmethod
    def of(cls, episodes: Iterable[Episode]) -> "Record":
        """Those of the first side in these games."""
        counts = Counter(episode.outcome for episode in episodes)
        return cls(counts["win"], counts["draw"], counts["loss"])

    def __add__(self, other: "Record") -> "Record":
        return Record(self.wins + other.wins, self.draws + other.draws, self.losses + other.losses)

    @property
    def opposite(self) -> "Record":
        """The same games as the opponents saw them."""
        return Record(self.losses, self.draws, self.wins)

    @property
    def games(self) -> int:
        """How many were played."""
        return self.wins + self.draws + self.losses

    @property
    def score(self) -> float | None:
        """The share of the points, from 0 to 1, with a draw worth half a win; None with no games."""
        return (self.wins + self.draws / 2) / self.games if self.games else None


@dataclass(eq=False)
class Tournament:
    """The result of `bridge.tournament`."""

    policies: list[str]
    """Their names, in the order given."""
    games: Mapping[tuple[str, str], list[Episode]] = field(repr=False)
    """For the policies on the first and the second side, their episodes. Returns and outcomes are the first's."""
    plan: Plan = field(repr=False)
    sides: tuple[str, ...] = ()
    """The names of the game's first and second side."""
    is_complete: bool = True
    """False if Ctrl-C or a failure stopped the run before every game was played."""
    retries: int = 0
    wall_seconds: float = 0.0
    provenance: dict[str, Any] = field(default_factory=dict, repr=False)
    """What was played, as for an evaluation."""

    @cached_property
    def ratings(self) -> dict[str, Rating]:
        """Each policy's `rating` on the Elo scale, with its 95% `interval`, best first. Their mean is 1000."""
        return rate_players(
            Game(first, second, _SCORES[episode.outcome], seed=episode.seed)
            for (first, second), episodes in self.games.items()
            for episode in episodes
            if episode.outcome is not None
        )

    @cached_property
    def _first_side_records(self) -> dict[tuple[str, str], Record]:
        return {pairing: Record.of(episodes) for pairing, episodes in self.games.items()}

    @property
    def first_side(self) -> Record:
        """How the first side did, whoever played it. It shows how much that side is favoured."""
        return sum(self._first_side_records.values(), Record())

    def record(self, policy: str, opponent: str | None = None) -> Record:
        """How a policy did on both sides, against one opponent or against all."""
        if opponent is None:
            return sum((self.record(policy, other) for other in self.policies if other != policy), Record())
        return self._first_side_records[policy, opponent] + self._first_side_records[opponent, policy].opposite
