"""Teams, seats and their policies."""

import numpy as np
import pytest
from pettingzoo.classic.tictactoe import tictactoe

import bridge
from bridge import errors
from bridge.demos.skirmish import Skirmish
from tests.support.seeded_worlds import Duel, length_of, ones, zeros


def twos(observations):
    return np.full(len(observations), 2)


def red_rewards(seed, a, b):
    return [10 + a + b, 10 + a - 100, *[10 + a] * length_of(seed)]


@pytest.mark.parametrize("copies", [[1], [3, 2]])
def test_a_teams_return_is_its_reward_once_and_its_members_own(server, serve, copies):
    for count in copies:
        serve(Duel(count))
    evaluation = bridge.evaluate({"red": ones, "blue": twos}, server, episodes=8, discount=0.9, win_key="red_won")
    assert (evaluation.scored, evaluation.win_rate) == ("red", 0.5)
    for seed, episode in enumerate(evaluation.episodes):
        steps, rewards = length_of(seed) + 2, red_rewards(seed, 1, 1)
        assert (episode.length, episode.agent_steps, episode.seconds) == (steps, 2 * steps + 2, steps / 4)
        assert episode.team_returns == {"red": sum(rewards), "blue": (seed + 2) * steps}
        assert episode.return_ == sum(rewards)
        assert episode.discounted_return == pytest.approx(np.polyval(rewards[::-1], 0.9))


def test_the_side_that_the_policy_plays_is_scored(server, serve):
    serve(Duel(2))
    blue = bridge.evaluate(twos, server, episodes=3, policies={"red": zeros})
    assert (blue.scored, [one.return_ for one in blue.episodes]) == ("blue", [2 * 3, 3 * 10, 4 * 6])
    seat = bridge.evaluate(twos, server, episodes=1, policies={"b": ones})
    assert (seat.scored, seat.mean_return) == ("a", 3 * 12)
    assert seat.episodes[0].team_returns["red"] == sum(red_rewards(0, 2, 1))


def test_a_seats_policy_overrides_its_teams_and_its_behaviors(server, serve):
    serve(Duel())
    (episode,) = bridge.evaluate({"b": twos, "red": ones, "agent": zeros}, server, episodes=1).episodes
    assert episode.team_returns == {"red": sum(red_rewards(0, 1, 2)), "blue": 0}


def test_a_baseline_meets_the_same_opponent(server, serve):
    serve(Duel(2))
    evaluation = bridge.evaluate(twos, server, episodes=4, baseline=zeros)
    for own, other in evaluation.comparison.pairs:
        assert own.team_returns["blue"] == other.team_returns["blue"]
        assert other.return_ == sum(red_rewards(own.seed, 0, 0))
    assert len(evaluation.comparison.pairs) == 4


def test_every_agent_needs_a_policy(server, serve):
    serve(Duel())
    with pytest.raises(errors.UsageError, match="no policy is given for agent 2"):
        bridge.evaluate({"red": ones}, server, episodes=1)


def test_cut_offs_and_a_budget_of_steps(server, serve):
    serve(Duel(4))
    episodes = bridge.evaluate(ones, server, steps=13, max_episode_steps=4).episodes
    assert [(one.length, one.ending) for one in episodes] == [(3, "terminated"), (4, "truncated"), (4, "truncated")]
    (partial,) = bridge.evaluate(ones, server, steps=5, seed=1).episodes
    assert (partial.ending, partial.return_) == ("partial", sum(red_rewards(1, 1, 1)[:5]))


def test_each_seat_has_a_trajectory(server, serve):
    serve(Duel(2))
    found = bridge.evaluate(ones, server, episodes=3, trajectories=True).episodes[0].trajectories
    assert {name: one.rewards.tolist() for name, one in found.items()} == {"a": [11] * 3, "b": [11, -90], "c": [1] * 3}


def test_random_play_obeys_masks_and_repeats_on_any_number_of_arenas(server, serve):
    def play(copies):
        serve(Skirmish(copies, two_teams=True), labels={"copies": str(copies)})
        evaluation = bridge.evaluate("random", server, episodes=6, labels={"copies": str(copies)})
        assert {one.labels["copies"] for one in evaluation.episodes} == {str(copies)}
        return [(one.team_returns, one.length, one.info) for one in evaluation.episodes]

    results = play(1)
    assert results == play(4)
    assert len({str(one) for one in results}) > 3


def test_a_turn_based_game_scores_the_seat_that_the_policy_plays(server, serve):
    def first_free(observations, masks):
        return masks.argmax(axis=1)

    serve(tictactoe.env())
    evaluation = bridge.evaluate(first_free, server, episodes=2, policies={"player_2": first_free})
    # Squares 0, 2, 4 and 6 go to the first player, and the last three are a diagonal.
    assert [(one.return_, one.length) for one in evaluation.episodes] == [(1, 7)] * 2
    assert bridge.evaluate(first_free, server, episodes=1, score="player_2").mean_return == -1
