import struct

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge.errors import SimulatorError
from tests.unity.player import Player

ID, EPISODE, DECISIONS, LAST_ACTION = range(4)


def push(observations):
    return np.full((len(observations), 1), 0.5, np.float32)


def test_behaviors_get_their_spaces_and_headroom(server, play):
    play("zoo", slots={"Scout": 3})
    with bridge.Fleet(server) as fleet:
        behaviors = {behavior.name: behavior for behavior in fleet.spec.behaviors}
        assert "groups" in fleet.spec.metadata["bridge_limitations"]
    capacities = {name: behavior.capacity for name, behavior in behaviors.items()}
    assert capacities == {"Late": 8, "Scout": 3, "Striker": 8, "Striker.team1": 8}
    assert behaviors["Late"].action_space == spaces.Box(-1, 1, (1,))
    assert behaviors["Scout"].action_space == spaces.Discrete(4)
    hybrid = spaces.Dict(continuous=spaces.Box(-1, 1, (2,)), discrete=spaces.MultiDiscrete([3, 2]))
    assert behaviors["Striker"].action_space == hybrid
    seen = behaviors["Scout"].observation_space
    assert seen["obs_0"] == spaces.Box(0, 255, (5, 4, 3), np.uint8)
    assert seen["obs_4"] == spaces.Box(-np.inf, np.inf, (5, 4, 2))
    assert seen["obs_5"] == bridge.EntityList(spaces.Box(-np.inf, np.inf, (2,)), 3)


def test_rows_carry_masks_buffers_and_group_rewards(server, play):
    play("zoo")
    with bridge.Fleet(server, autoreset_mode="same_step") as fleet:
        router = bridge.PolicyRouter(fleet, {}, default="random")
        fleet.reset()
        updates = [fleet.step(router.actions()) for _ in range(5)]
    second = next(rows for update in updates for rows in update.agents("Striker"))
    assert second.masks["discrete"].tolist() == [[1, 0, 1, 1, 0]] * 2
    assert second.info["group_id"].tolist() == [1, 1]
    assert second.info["group_reward"].tolist() == [0.5, 0.5]
    np.testing.assert_allclose(second.rewards, 1 + second.observations[:, LAST_ACTION] + 0.5, atol=1e-5)
    scout = next(rows for update in updates for rows in update.agents("Scout"))
    assert scout.observations["obs_5"]["length"].tolist() == [1]


def test_same_step_autoreset_loses_nothing(server, play):
    play("balls")
    with bridge.VectorEnv(server, autoreset_mode="same_step") as envs:
        observations, _ = envs.reset()
        assert observations.tolist() == [[10, 0, 0, 0], [11, 0, 0, 0], [12, 0, 0, 0]]
        endings = []
        for _ in range(8):
            observations, rewards, terminated, truncated, info = envs.step(push(observations))
            assert rewards.tolist() == [1.5] * 3
            ended = np.flatnonzero(terminated | truncated)
            assert not observations[ended, DECISIONS].any()
            endings += [(*info["final_obs"][slot][:3], truncated[slot]) for slot in ended]
            assert info.get("stats", {"endings": [0]})["endings"][0] == len(ended)
    assert sorted(endings) == [(10, 0, 2, 0), (10, 1, 5, 1), (11, 0, 3, 0), (11, 1, 3, 0), (12, 0, 7, 1), (12, 1, 1, 0)]


def test_next_step_autoreset_says_that_an_episode_missed_its_first_step(server, play):
    play("balls")
    with bridge.VectorEnv(server) as envs:
        observations, _ = envs.reset()
        results = [envs.step(push(observations)) for _ in range(4)]
    assert [result[0][0].tolist() for result in results[1:]] == [[10, 0, 2, 0.5], [10, 1, 1, 0], [10, 1, 2, 0.5]]
    assert [result[1][0] for result in results] == [1.5, 1.5, 0, 1.5]
    assert results[2][4]["_missed_steps"].tolist() == [True, False, False]


def test_with_padding_the_spare_slots_take_newcomers(server, play):
    play("crowd", warmup=1)
    with bridge.VectorEnv(server, padding=True) as envs:
        observations, _ = envs.reset()
        infos = [envs.step(push(observations))[4] for _ in range(11)]
    assert [infos[step]["active"].sum() for step in (0, 10)] == [1, 2]


def test_an_agent_on_its_own_misses_no_step(server, play):
    play("one")
    with bridge.VectorEnv(server) as envs:
        observations, _ = envs.reset()
        assert [envs.step(push(observations))[0][0, DECISIONS] for _ in range(4)] == [1, 2, 0, 1]


@pytest.mark.parametrize("mode", ["same_step", "next_step"])
@pytest.mark.parametrize("scene", ["balls", "zoo"])
@pytest.mark.parametrize("limit", [None, 3])
def test_every_episode_is_one_of_the_games_from_its_start(server, play, scene, mode, limit):
    play(scene)
    latest = {}
    endings = 0
    with bridge.Fleet(server, autoreset_mode=mode, max_episode_steps=limit) as fleet:
        router = bridge.PolicyRouter(fleet, {}, default="random")
        router.seed(0)
        update = fleet.reset()
        for _ in range(40):
            for rows in update.events:
                vectors = rows.columns[-1]
                for row, slot in enumerate(rows.ids):
                    key = rows.behavior.name, slot
                    info = rows.info
                    if rows.first[row]:
                        missed = info["missed_steps"][row] if "missed_steps" in info else 0
                        assert vectors[row, DECISIONS] == missed <= (mode == "next_step" or limit is not None)
                        assert rows.rewards[row] == 0
                    elif rows.end_reasons is None or rows.end_reasons[row] is None:
                        assert vectors[row, :3].tolist() == (latest[key][:3] + np.array([0, 0, 1])).tolist()
                        shared = info["group_reward"][row] if "group_reward" in info else 0
                        assert rows.rewards[row] == pytest.approx(1 + vectors[row, LAST_ACTION] + shared, abs=1e-5)
                    latest[key] = vectors[row]
                endings += rows.ended.sum()
            update = fleet.step(router.actions())
    assert endings >= 15
    assert len(latest) == {"balls": 3, "zoo": 5}[scene]


def test_evaluation_plays_every_episode_that_it_begins(server, play):
    play("balls")
    result = bridge.evaluate(push, server, episodes=7)
    assert [episode.length for episode in result.episodes] == [2, 3, 7, 2, 3, 7, 2]
    assert [episode.return_ for episode in result.episodes] == [1.5 * episode.length for episode in result.episodes]


def test_evaluation_waits_for_a_behavior_that_comes_late(server, play):
    play("zoo")
    result = bridge.evaluate("random", server, episodes=3, score="Late")
    assert [episode.length for episode in result.episodes] == [1, 1, 1]


def test_a_limit_on_quicker_bystanders_does_not_cut_scored_episodes(server, play):
    play("zoo")
    result = bridge.evaluate("random", server, episodes=2, score="Scout", max_episode_steps=3)
    assert [episode.length for episode in result.episodes] == [3, 3]


def test_settings_and_parameters_reach_the_game(server, play):
    player = play("one", parameters={"wage": 2}, time_scale=5, seed=7, num_areas=4)
    assert (player.welcome.seed, player.welcome.areas) == (7, 4)
    assert player.engine[2] == struct.pack("<f", 5)
    assert player.parameters == {"wage": 2}
    with bridge.GymEnv(server, parameters={"wage": 3.5}) as env:
        env.reset()
        assert env.step([0.0])[1] == 3.5
        assert env.metadata["bridge_limitations"] == ["seeds", "single_resets"]


@pytest.mark.parametrize(
    ("scene", "arguments", "message"),
    [
        ("crowd", {}, "9 agents at once, and only 8 slots. Give more, as in --arg slots.Ball=18"),
        ("zoo", {"warmup": 1}, "'Late' first appeared after the warm-up.*--arg warmup"),
    ],
)
def test_what_outgrows_the_warm_up_names_the_argument(server, connect, serve, scene, arguments, message):
    serve(connect(Player(scene), **arguments))
    with bridge.Fleet(server) as fleet:
        router = bridge.PolicyRouter(fleet, {}, default="random")
        fleet.reset()

        def run():
            for _ in range(100):
                fleet.step(router.actions())

        with pytest.raises(SimulatorError, match=message):
            run()
