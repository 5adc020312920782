"""What a trainer gets from a game whose agents restart by themselves."""

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge.client.adapters.godot_rl.answers import Answer
from bridge.client.adapters.godot_rl.simulator import GodotRlSimulator
from bridge.conformance import check
from bridge.evaluation import make_report, wording
from bridge.launching.commands import join_command
from bridge.protocol.limitations import Limitation
from tests.godot_rl_games.playing import game, noted, player

PLACE, EPISODE, STEPS, MOVE, JUMP = range(5)


def actions(count, move=0.5):
    return {"move": np.full((count, 2), move, np.float32), "jump": np.full(count, 2)}


def constant(observations):
    return actions(len(observations["state"]))


def test_spaces_have_the_games_own_keys_and_pictures_are_decoded(server, serve):
    serve(game())
    with bridge.VectorEnv(server) as envs:
        assert list(envs.single_action_space.items()) == [
            ("move", spaces.Box(-1, 1, (2,))),
            ("jump", spaces.Discrete(3)),
        ]
        assert list(envs.single_observation_space.items()) == [
            ("state", spaces.Box(-np.inf, np.inf, (5,))),
            ("camera_2d", spaces.Box(0, 255, (3, 2, 4), np.uint8)),
            ("level", spaces.Discrete(3)),
        ]
        envs.reset()
        observations, *_ = envs.step(actions(3))
        assert observations["camera_2d"][0].ravel().tolist() == list(range(1, 240, 10))
        assert observations["state"][2].tolist() == [2, 2, 1, 0.5, 2]


def test_channels_last_keeps_a_pixels_bytes_together(server, serve):
    serve(GodotRlSimulator(join_command(player(lengths=[[2]])), channels_last=True))
    with bridge.GymEnv(server) as env:
        picture = env.reset()[0]["camera_2d"]
    assert picture.shape == (2, 4, 3)
    assert picture[0, 1].tolist() == [30, 40, 50]


def test_an_alpha_channel_that_was_not_declared_is_dropped():
    space = spaces.Dict(eye_2d=spaces.Box(0, 255, (1, 2, 3), np.uint8))
    columns = Answer({"obs": [{"eye_2d": "010203ff040506ff"}]}, 1).observations([0], space)
    assert columns["eye_2d"].tolist() == [[[[1, 2, 3], [4, 5, 6]]]]


def test_same_step_loses_nothing_and_never_shows_the_next_episode_as_a_final_observation(server, serve):
    serve(game(policies=["a"] * 3, lengths=[[1], [2], [5]]))
    lengths = np.array([1, 2, 5])
    with bridge.VectorEnv(server, autoreset_mode="same_step") as envs:
        before, _ = envs.reset()
        for step in range(10):
            observations, rewards, terminated, truncated, info = envs.step(actions(3))
            assert rewards.tolist() == (10 * (step % lengths + 1) + 0.5).tolist()
            assert terminated.tolist() == ((step + 1) % lengths == 0).tolist()
            assert not truncated.any()
            assert observations["state"][:, STEPS].tolist() == ((step + 1) % lengths).tolist()
            for slot in np.flatnonzero(terminated):
                assert info["final_obs"][slot]["state"].tolist() == before["state"][slot].tolist()
                assert info["final_info"]["steps"][slot] == lengths[slot]
            assert info.get("_steps", np.zeros(3, bool)).tolist() == (~terminated).tolist()
            before = observations


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
@pytest.mark.parametrize("limit", [None, 4])
def test_every_transition_is_the_games_and_every_episode_begins_at_a_start(server, serve, mode, limit):
    serve(game(lengths=[[1, 2, 3, 9]] * 3))
    random = np.random.default_rng(0)
    truncations = 0
    with bridge.VectorEnv(server, autoreset_mode=mode, max_episode_steps=limit) as envs:
        before = envs.reset()[0]["state"]
        is_resetting = np.zeros(3, bool)
        for _ in range(60):
            move = random.integers(1, 8) / 8
            observations, rewards, terminated, truncated, _ = envs.step(actions(3, move))
            after = observations["state"]
            ended = terminated | truncated
            acted = ~is_resetting
            assert rewards[acted].tolist() == (10 * (before[acted, STEPS] + 1) + move).tolist()
            assert (after[acted & ~ended, STEPS] == before[acted & ~ended, STEPS] + 1).all()
            assert (after[acted & ~ended, EPISODE] == before[acted & ~ended, EPISODE]).all()
            starting = ended if mode == "same_step" else is_resetting
            # The step that next-step autoreset spends on a reset may have been the game's first, with no action.
            assert (after[starting, STEPS] <= (mode == "next_step")).all()
            assert not after[starting, MOVE].any()
            truncations += truncated.sum()
            is_resetting = ended & (mode == "next_step")
            before = after
    assert bool(truncations) == bool(limit)


def test_a_lone_agent_loses_no_step_to_next_step_autoreset(server, serve):
    serve(game(lengths=[[2]]))
    with bridge.VectorEnv(server) as envs:
        envs.reset()
        assert [envs.step(actions(1))[1].item() for _ in range(6)] == [10.5, 20.5, 0, 10.5, 20.5, 0]


def test_resetting_one_agent_in_mid_episode_resets_the_game_and_says_so_to_the_others(server, serve):
    serve(game(policies=["a", "b", "a"], lengths=[[9]] * 3))
    with bridge.Fleet(server) as fleet:
        fleet.reset()
        fleet.step({"a": actions(2), "b": actions(1)})
        fleet.step({"a": actions(2), "b": actions(1)})
        update = fleet.step({"a": actions(2), "b": actions(1)}, reset=bridge.Selection({"a": [1]}))
        endings = [
            (rows.behavior.name, rows.ids[row], rows.end_reason(row), rows.totals.returns[row])
            for rows in update.events
            for row in np.flatnonzero(rows.truncated)
        ]
        assert endings == [("a", 0, "reset_by_simulator", 61.5), ("b", 0, "reset_by_simulator", 61.5)]
        assert fleet.requests("a").observations["state"][:, :MOVE].tolist() == [[0, 3, 0], [2, 3, 0]]
        assert fleet.requests("b").observations["state"][:, :MOVE].tolist() == [[1, 3, 0]]


def test_each_policy_name_is_a_behavior_whose_actions_reach_its_own_agents(server, serve):
    serve(game(policies=["a", "b", "a"]))
    with bridge.Fleet(server) as fleet:
        fleet.reset()
        fleet.step({"a": actions(2, [[0.25], [0.75]]), "b": actions(1, -1)})
        assert fleet.requests("a").observations["state"][:, [PLACE, MOVE]].tolist() == [[0, 0.25], [2, 0.75]]
        assert fleet.requests("b").observations["state"][:, [PLACE, MOVE]].tolist() == [[1, -1]]


@pytest.mark.parametrize("policies", [None, ["a", "b", "a", "a", "b"]])
def test_evaluation_plays_out_every_episode_that_it_begins_and_no_other(server, serve, tmp_path, policies):
    notes = tmp_path / "notes"
    serve(game(lengths=[[1, 2, 25]] * 5, policies=policies, resets_by_game_over=True, notes=notes))
    result = bridge.evaluate(constant, server, episodes=23)
    scored = [place for place in range(5) if not policies or policies[place] == "a"]
    # The first reset only sees that the game works.
    begun = [lengths[place] for lengths in noted(notes, "lengths")[1:] for place in scored][:23]
    assert {1, 25} <= set(begun)
    assert [episode.length for episode in result.episodes] == begun
    assert [episode.return_ for episode in result.episodes] == [5 * n * (n + 1) + n / 2 for n in begun]
    assert {episode.ending for episode in result.episodes} == {"terminated"}
    assert wording.cautions(make_report(result)) == [limitation.value for limitation in Limitation][:4]


def test_a_step_limit_in_an_evaluation_cuts_only_the_episodes_that_reach_it(server, serve, tmp_path):
    notes = tmp_path / "notes"
    serve(game(lengths=[[1, 3, 25]] * 4, policies=["a", "b"] * 2, notes=notes))
    result = bridge.evaluate(constant, server, episodes=20, max_episode_steps=6)
    begun = [length for lengths in noted(notes, "lengths")[1:] for length in lengths[::2]]
    assert [episode.length for episode in result.episodes] == [min(length, 6) for length in begun]
    assert not any(episode.end_reason for episode in result.episodes)


def test_check_passes_and_says_what_is_lost(server, serve):
    serve(game(policies=["a", "b", "a"]))
    report = check(server, steps=30)
    assert not report.names("fail") + report.names("warn"), str(report)
    assert report.results["seeding"].message == "the game cannot be seeded, so no run repeats"
    assert f"NOTE  {Limitation.TRUNCATIONS.value}" in str(report)
    assert Limitation.FINAL_OBSERVATIONS.value in report.as_dict()["limitations"]
