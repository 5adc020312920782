"""`--arg arenas=true`. In the scene, each action earns its agent 1 and its group 0.25."""

import numpy as np
import pytest

import bridge
from bridge.errors import UsageError
from tests.unity.player import Player


def idle(observations):
    return np.zeros((len(observations), 1), np.float32)


def test_groups_become_the_teams_of_arenas(server, play):
    play("matches", arenas=True)
    with bridge.ParallelEnv(server, arenas=1) as env:
        assert env.fleet.spec.arenas.count == 2
        env.reset()
        teams = {name: env.seat(name).team for name in env.agents}
        assert teams == {"Squad_0": "team0", "Squad_1": "team0", "Squad.team1_0": "team1", "Squad.team1_1": "team1"}
        last_rewards = {}
        while env.agents:
            _, rewards, terminations, _, _ = env.step({name: [0.0] for name in env.deciding})
            last_rewards |= {name: rewards[name] for name in rewards if terminations[name]}
    assert last_rewards["Squad_1"] == 1.25
    assert len(last_rewards) == 4


@pytest.mark.parametrize("mode", ["same_step", "next_step"])
def test_a_groups_reward_counts_once_and_outlives_its_members(server, play, mode):
    play("matches", arenas=True)
    earned = np.zeros((2, 2))
    endings = [[], []]
    with bridge.Fleet(server, autoreset_mode=mode) as fleet:
        router = bridge.PolicyRouter(fleet, {}, default=idle)
        fleet.reset()
        for _ in range(30):
            update = fleet.step(router.actions())
            assert all(set(rows.rewards[~rows.first]) <= {1} for rows in update.agents())
            for rows in update.arenas():
                earned[rows.ids] += rows.team_rewards
                for arena, is_truncated in zip(rows.ids[rows.ended], rows.truncated[rows.ended], strict=True):
                    endings[arena].append(((4 * earned[arena]).tolist(), is_truncated))
                    earned[arena] = 0
            for rows in update.agents():
                # What an idle first step earned reaches nobody.
                missed = rows.info.get("missed_steps", np.zeros(len(rows)))[rows.first]
                np.add.at(earned[:, int(rows.behavior.name != "Squad")], rows.ids[rows.first] // 2, 0.25 * missed)
    short, long = ([5, 3], False), ([7, 4], True)
    assert endings[0][:3] == [short, long, short]
    assert endings[1][:3] == [long, short, long]


def test_evaluation_plays_whole_matches(server, play):
    play("matches", arenas=True)
    result = bridge.evaluate(idle, server, episodes=3)
    assert [episode.return_ for episode in result.episodes] == [1.25 * 5, 1.25 * 7, 1.25 * 5]


@pytest.mark.parametrize("mode", ["same_step", "next_step"])
@pytest.mark.parametrize("scene", ["matches", "balls"])
def test_after_a_step_limit_no_episode_begins_in_its_middle(server, play, scene, mode):
    play(scene, arenas=True)
    starts = []
    with bridge.Fleet(server, autoreset_mode=mode, max_episode_steps=2) as fleet:
        router = bridge.PolicyRouter(fleet, {}, default=idle)
        fleet.reset()
        for _ in range(30):
            for rows in fleet.step(router.actions()).agents():
                starts += [(rows.observations[row, 2], rows.own_info(row)) for row in np.flatnonzero(rows.first)]
    assert len(starts) > 15
    assert all(decisions == info.get("missed_steps", 0) <= 1 for decisions, info in starts)


def test_teams_need_as_many_groups(connect):
    with pytest.raises(UsageError, match=r"as many groups in each team.*\{0: 3, 1: 1\}"):
        connect(Player("zoo"), arenas=True)
