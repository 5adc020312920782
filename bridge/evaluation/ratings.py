"""Bradley-Terry ratings on the Elo scale, with 95% intervals. Tournaments and self-play both use them."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from bridge.errors import UsageError
from bridge.evaluation.statistics import t_quantile
from bridge.protocol.tensors import Array

BASE_RATING = 1000.0
"""The mean of the ratings, or the anchor's."""

# A lead of 400 points means odds of 10 to 1.
_POINTS_PER_LOG_ODDS = 400 / math.log(10)
# A normal prior so wide (1,700 points) that it matters only to players whom no chain of games connects.
_PRIOR_PRECISION = 0.01
_MAX_ITERATIONS = 200
_MAX_MOVE = 1.0
_TOLERANCE = 1e-9
# Student's t is the normal distribution by then, and its quantile costs time in proportion.
_MAX_DEGREES = 1000

Player = TypeVar("Player", bound=Hashable)


@dataclass(frozen=True)
class Game(Generic[Player]):
    """The result of one game, or of `count` games that ended alike."""

    player: Player
    opponent: Player
    score: float
    """What `player` earned: 1 for a win, 0.5 for a draw and 0 for a loss."""
    count: float = 1
    seed: int | None = None
    """Games on one seed share its luck, so the intervals count them as one sample. None is a game on its own."""


@dataclass(frozen=True)
class Rating:
    """A player's strength in Elo points."""

    rating: float
    interval: tuple[float, float]
    """The 95% confidence interval, against the mean of the players or against the anchor."""


def expected_score(rating: float, opponent_rating: float) -> float:
    """The share of the points that a player is expected to take, with a draw worth half a win."""
    return float(_logistic(np.asarray((rating - opponent_rating) / _POINTS_PER_LOG_ODDS)))


def rate_players(games: Iterable[Game[Player]], *, anchor: Player | None = None) -> dict[Player, Rating]:
    """The rating of everyone who played, best first. It is finite even for a player who never lost.

    Args:
        games: In any order.
        anchor: The player to hold at `BASE_RATING`, so that ratings stay comparable as players are added.
            Without one, the mean is held there.
    """
    played = [game for game in games if game.count]
    players = list(dict.fromkeys(name for game in played for name in (game.player, game.opponent)))
    if not players:
        return {}
    if anchor is not None and anchor not in players:
        raise UsageError(f"the anchor {anchor!r} has played no game")
    results = _Results(played, players)
    strengths, virtual_games = _fit(results)
    covariance = _covariance(results, strengths, virtual_games)

    # Only differences have a meaning, so each player is measured against this mix of all.
    origin = np.full(len(players), 1 / len(players))
    if anchor is not None:
        origin = np.eye(len(players))[players.index(anchor)]
    contrasts = np.eye(len(players)) - origin
    ratings = BASE_RATING + _POINTS_PER_LOG_ODDS * contrasts @ strengths
    variances = np.maximum(np.diag(contrasts @ covariance @ contrasts.T), 0)
    degrees = min(max(int(results.samples) - 1, 1), _MAX_DEGREES)
    reaches = t_quantile(degrees) * _POINTS_PER_LOG_ODDS * np.sqrt(variances)

    found = {}
    for index in np.argsort(-ratings.round(6), kind="stable"):
        rating = float(ratings[index])
        reach = float(reaches[index])
        found[players[index]] = Rating(rating, (rating - reach, rating + reach))
    return found


class _Results:
    """Games as columns, with players and seeds numbered from 0."""

    def __init__(self, games: Sequence[Game[Player]], players: Sequence[Player]) -> None:
        for game in games:
            if game.player == game.opponent or not (0 <= game.score <= 1 and 0 < game.count < math.inf):
                raise UsageError(f"a game needs two players, a score from 0 to 1 and a count above 0, unlike {game}")
        positions = {name: position for position, name in enumerate(players)}
        self.player_count = len(players)
        self.players = np.array([positions[game.player] for game in games])
        self.opponents = np.array([positions[game.opponent] for game in games])
        self.scores = np.array([game.score for game in games], np.float64)
        self.counts = np.array([game.count for game in games], np.float64)
        self.has_seed = np.array([game.seed is not None for game in games])
        seeds = np.array([game.seed for game in games if game.seed is not None], np.int64)
        distinct, self.seed_positions = np.unique(seeds, return_inverse=True)
        self.seed_count = len(distinct)
        self.samples = self.seed_count + float(self.counts[~self.has_seed].sum())

    def by_pair(self, own: Array, opposing: Array) -> Array:
        """A matrix of sums over games: `own` at [player, opponent], and `opposing` at [opponent, player]."""
        sums = np.zeros((self.player_count, self.player_count))
        np.add.at(sums, (self.players, self.opponents), own)
        np.add.at(sums, (self.opponents, self.players), opposing)
        return sums


def _fit(results: _Results) -> tuple[Array, Array]:
    """Strengths in log odds by Newton's method, and the virtual games that each pair was given.

    Plain maximum likelihood sends an unbeaten player to infinity. Firth's correction adds to each pair a fraction
    of a game, half won and half lost, equal to that pair's leverage. It also removes most of the bias.
    """
    games = results.by_pair(results.counts, results.counts)
    points = results.by_pair(results.counts * results.scores, results.counts * (1 - results.scores))
    strengths = np.zeros(results.player_count)
    for _ in range(_MAX_ITERATIONS):
        expected = _expected_scores(strengths)
        variances = expected * (1 - expected)
        inverse = np.linalg.inv(_information(games * variances))
        own = np.diag(inverse)
        virtual_games = games * variances * (own[:, None] + own[None, :] - 2 * inverse)
        surplus = points + virtual_games / 2 - (games + virtual_games) * expected
        gradient = surplus.sum(axis=1) - _PRIOR_PRECISION * strengths
        move = np.linalg.solve(_information((games + virtual_games) * variances), gradient)
        longest = np.abs(move).max()
        strengths += move / max(longest / _MAX_MOVE, 1)
        if longest < _TOLERANCE:
            break
    return strengths, virtual_games


def _covariance(results: _Results, strengths: Array, virtual_games: Array) -> Array:
    """The sandwich estimate, which takes the noise from the results and not from the model.

    The model knows only independent wins and losses. Draws are less noisy than that, and games on one seed may
    be more or less so.
    """
    expected = _expected_scores(strengths)
    surprises = results.scores - expected[results.players, results.opponents]
    squares = results.counts * surprises**2 * ~results.has_seed
    virtual_squares = virtual_games / 2 * (expected**2 + (1 - expected) ** 2)
    noise = _information(results.by_pair(squares, squares) + virtual_squares)

    by_seed = np.zeros((results.seed_count, results.player_count))
    seeded = (results.counts * surprises)[results.has_seed]
    np.add.at(by_seed, (results.seed_positions, results.players[results.has_seed]), seeded)
    np.add.at(by_seed, (results.seed_positions, results.opponents[results.has_seed]), -seeded)
    noise += by_seed.T @ by_seed * results.seed_count / max(results.seed_count - 1, 1)

    games = results.by_pair(results.counts, results.counts) + virtual_games
    inverse = np.linalg.inv(_information(games * expected * (1 - expected)))
    return np.asarray(inverse @ noise @ inverse)


def _information(weights: Array) -> Array:
    """What pairs with these weights tell of the strengths, together with the prior."""
    return np.asarray(np.diag(weights.sum(axis=1) + _PRIOR_PRECISION) - weights)


def _expected_scores(strengths: Array) -> Array:
    return _logistic(strengths[:, None] - strengths[None, :])


def _logistic(log_odds: Array) -> Array:
    # In this form it cannot overflow.
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)
