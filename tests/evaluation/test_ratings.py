"""Ratings of simulated players whose strength is known."""

import itertools
import math

import numpy as np
import pytest

from bridge import errors
from bridge.evaluation.ratings import BASE_RATING, Game, expected_score, rate_players

TRUTH = [1300, 1050, 950, 700]


def simulate(random, seeds, draws=0.0, shared_luck=False, truth=TRUTH):
    """Each pair plays both sides of each seed. With `shared_luck`, a seed suits some players in all their games."""
    games = []
    for seed in range(seeds):
        form = random.gumbel(size=len(truth))
        for player, opponent in itertools.permutations(range(len(truth)), 2):
            expected = expected_score(truth[player], truth[opponent])
            if shared_luck:
                # The difference of two Gumbel variables is logistic, so the mean score is still the expected one.
                score = float(form[player] - form[opponent] < math.log(expected / (1 - expected)))
            else:
                half_of_draws = draws * min(expected, 1 - expected)
                luck = random.random()
                score = ((luck < expected - half_of_draws) + (luck < expected + half_of_draws)) / 2
            games.append(Game(player, opponent, score, seed=seed))
    return games


@pytest.mark.parametrize("kind", [{}, {"draws": 0.8}, {"shared_luck": True}])
def test_the_intervals_cover_the_truth_about_95_times_in_100(kind):
    random = np.random.default_rng(0)
    trials = [rate_players(simulate(random, 20, **kind)) for _ in range(150)]
    covered = [one.interval[0] < TRUTH[player] < one.interval[1] for found in trials for player, one in found.items()]
    assert 0.925 < np.mean(covered) < 0.985


def test_odds_of_ten_to_one_are_400_points():
    ratings = rate_players([Game("a", "b", 1, count=100_000), Game("b", "a", 1, count=10_000)])
    assert [one.rating for one in ratings.values()] == pytest.approx([1200, 800], abs=0.05)
    assert expected_score(1200, 800) == pytest.approx(10 / 11)
    # The textbook error of log odds is sqrt(1 / wins + 1 / losses), and each player has half of the difference.
    reach = 1.96 * math.sqrt(1 / 100_000 + 1 / 10_000) * 400 / math.log(10) / 2
    assert ratings["a"].interval[1] - ratings["a"].rating == pytest.approx(reach, rel=0.01)


def test_a_draw_is_half_a_win():
    drawn = rate_players([Game("a", "b", 1, count=10), Game("a", "b", 0.5, count=20)])
    split = rate_players([Game("a", "b", 1, count=20), Game("a", "b", 0, count=10)])
    assert drawn["a"].rating == pytest.approx(split["a"].rating)
    assert drawn["a"].interval[1] < split["a"].interval[1]


@pytest.mark.parametrize("count", [1, 50, 10**9])
def test_a_player_who_never_loses_has_a_finite_rating(count):
    ratings = rate_players(Game(better, worse, 1, count) for better, worse in itertools.combinations("abcd", 2))
    assert list(ratings) == list("abcd")
    assert np.isfinite([one.interval for one in ratings.values()]).all()
    assert np.mean([one.rating for one in ratings.values()]) == pytest.approx(BASE_RATING)


def test_an_anchor_stays_where_it_is():
    games = [Game(1, 0, 1, count=30), Game(1, 0, 0, count=10)]
    before = rate_players(games, anchor=0)
    after = rate_players([*games, Game(2, 1, 1, count=30), Game(2, 1, 0, count=10)], anchor=0)
    assert before[0].interval == after[0].interval == (BASE_RATING, BASE_RATING)
    assert after[1].rating == pytest.approx(before[1].rating, abs=1)
    assert after[2].rating - after[1].rating == pytest.approx(before[1].rating - BASE_RATING, abs=1)


def test_players_whom_no_games_connect_have_wide_intervals():
    ratings = rate_players([Game("a", "b", 0.5, count=1000), Game("c", "d", 0.5, count=1000)])
    assert ratings["a"].interval[1] - ratings["a"].interval[0] > 2000
    assert rate_players([]) == {}


@pytest.mark.parametrize(
    "game", [Game("a", "a", 1), Game("a", "b", 2), Game("a", "b", math.nan), Game("a", "b", 1, -1)]
)
def test_a_game_that_makes_no_sense_is_refused(game):
    with pytest.raises(errors.UsageError, match="a game needs"):
        rate_players([game])
