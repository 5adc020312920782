"""What the add-on's ray, grid and nearby sensors read, and stacked observations."""

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from tests.support.godot import stage

pytestmark = pytest.mark.heavy

NOTHING = [0, 0, 0]
WALL = [1, 1, 0]
FOE = [1, 0, 1]


@pytest.fixture(scope="module")
def seen():
    """The observations at the start, with a new hit box, with shorter rays, and after a quarter turn to the right."""
    with bridge.GymEnv(launch=stage({"script": "senses"})) as env:
        observations = [env.reset()[0], *(env.step(action)[0] for action in (1, 2, 3))]
        assert all(observation in env.observation_space for observation in observations)
        return observations


def test_rays_pass_through_the_agents_own_areas_and_follow_their_settings(seen):
    for observation, length in zip(seen[:3], (10, 10, 5), strict=True):
        wall = [1 - 3 / length, 1, 0]
        foe = [1 - 1 / length, 0, 1]
        assert observation["ray2"] == pytest.approx(foe + NOTHING + NOTHING + wall, abs=1e-3)
        assert observation["ray3"] == pytest.approx(wall + NOTHING + NOTHING + foe, abs=1e-3)


def test_a_cone_has_its_rows_from_the_bottom_up(seen):
    assert seen[0]["cone"] == pytest.approx([0.5, 0, 0, 1 - 3 / 40, 1, 0, *NOTHING], abs=1e-3)


@pytest.mark.parametrize("sensor", ["grid2", "grid3"])
def test_a_grid_shows_what_is_in_each_cell_and_turns_with_its_body(seen, sensor):
    expected = np.zeros((5, 3, 3))
    expected[0, 1] = WALL
    expected[2, 2] = FOE
    assert [observation[sensor].tolist() for observation in seen[:3]] == [expected.tolist()] * 3
    turned = np.zeros((5, 3, 3))
    turned[1, 1] = FOE
    assert seen[3][sensor].tolist() == turned.tolist()


@pytest.mark.parametrize(("sensor", "axes"), [("nearby2", [0, 1]), ("nearby3", [0, 2])])
def test_nearby_entities_are_listed_nearest_first(seen, sensor, axes):
    expected = [[0.2, 0, 0, 1, 7], [0, -0.4, 1, 0, 0], [-0.4, 0.4, 0, 1, 0], [0] * 5]
    for observation in seen[:3]:
        assert observation[sensor]["length"] == 3
        np.testing.assert_allclose(observation[sensor]["items"][:, [*axes, -3, -2, -1]], expected, atol=1e-5)
    np.testing.assert_allclose(seen[3][sensor]["items"][0, axes], [0, -0.2], atol=1e-5)


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_stacks_move_once_a_step_and_begin_anew_with_each_episode(mode):
    agents = [{"script": "recaller", "stacked_observations": 2, "offset": offset} for offset in (0, 4)]
    envs = bridge.VectorEnv(launch=stage(*agents), autoreset_mode=mode)
    observations = [envs.reset()[0]]
    for _ in range(5):
        observation, *_, info = envs.step(envs.action_space.sample())
        observations.append(observation)
        if "final_obs" in info:
            assert info["final_obs"][0]["count"].tolist() == [3, -3, 4, -4]
    envs.close()
    space = envs.single_observation_space
    assert space["count"] == spaces.Box(np.float32([0, -9, 0, -9]), np.float32([9, 0, 9, 0]))
    assert isinstance(space["foes"], bridge.EntityList)
    pairs = [[0, 1], [1, 2], [2, 3], *([[3, 4]] if mode == "next_step" else [])] * 2
    assert [observation["count"][0, ::2].tolist() for observation in observations] == pairs[:6]
    assert [observation["count"][1].tolist() for observation in observations[:2]] == [[0, 0, 5, -5], [5, -5, 6, -6]]
    third = observations[2]
    assert third["picture"][0].tolist() == [[[2, 3], [20, 30]]]
    assert (third["turn"][0], third["foes"]["length"][0]) == (2, 2)
    assert third["foes"]["items"]["kind"][0].tolist() == [0, 1, 0]
    assert third["foes"]["items"]["place"][0].tolist() == [[0, 3], [1, 3], [0, 0]]
