"""What local vector environments convert or pass on, a bridged one does too."""

import logging
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import bridge
from bridge.errors import InvalidActionError, SimulatorError, UsageError
from tests.support.comparing import assert_same
from tests.support.counting import Counter
from tests.support.generated_envs import Fixed, assert_identical
from tests.support.running import sim, wait_until

BYTES = spaces.Box(0, 255, (2,), np.uint8)
PAIR = spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(0, 1, (2,)))
WHOLE_NUMBERS = spaces.Box(-10, 10, (1,), np.int64)


def first_observations(server, serve, space, observation):
    serve([Fixed(space, observation=observation) for _ in range(2)])
    with bridge.VectorEnv(server) as envs:
        return envs.reset()[0]


@pytest.mark.parametrize(
    ("space", "observation"),
    [
        (spaces.Box(0, 1, (2,)), (0.1, True)),
        (spaces.Box(0, 9, (2,), np.int8), range(2)),
        (spaces.Discrete(3), np.array(2, np.uint8)),
        (spaces.MultiBinary(2), [True, False]),
        (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(3)]), np.array([1, 2])),
        (PAIR, {"b": [0, 1], "a": 2, "extra": object()}),
        (PAIR, np.array((2, (0.5, 1)), [("a", "i4"), ("b", "f8", 2)])[()]),
    ],
)
def test_observations_that_sync_vector_env_converts(server, serve, space, observation):
    local = SyncVectorEnv([lambda: Fixed(space, observation=observation)] * 2)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert_same(first_observations(server, serve, space, observation), local.reset()[0])


@pytest.mark.parametrize(
    ("space", "observation", "warning"),
    [
        (spaces.Box(0, 1, (1,)), 0.5, None),
        (spaces.Box(0, 1, (2,)), np.ones((1, 2)), None),
        (spaces.Box(0, 1, (2,)), np.array([1, 0.5], object), None),
        (spaces.Discrete(3), 2.0, None),
        (BYTES, np.array([2.7, 254.9]), "converting changes them"),
        (BYTES, np.array([300, -1]), "converting changes them"),
        (BYTES, 7, r"repeated to fill \(2,\)"),
    ],
)
def test_observations_that_dummy_vec_env_assigns_to_its_buffer(server, serve, space, observation, warning):
    buffer = np.zeros((2, *space.shape), space.dtype)
    buffer[0] = buffer[1] = observation
    with pytest.warns(UserWarning, match=warning) if warning else warnings.catch_warnings():
        assert_same(first_observations(server, serve, space, observation), buffer)


@pytest.mark.parametrize(
    ("observation", "message"), [([1, 2, 3], r"shape \(3,\), not \(2,\)"), ([np.nan, 1], "nan, which is not a uint8")]
)
def test_observations_that_mean_nothing_are_still_refused(server, serve, observation, message):
    with pytest.raises(SimulatorError, match=message):
        first_observations(server, serve, BYTES, observation)


@pytest.mark.parametrize("as_vector", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_reach_a_served_box_of_integers_as_they_would_locally(server, serve, dtype, as_vector):
    served = [Fixed(action_space=WHOLE_NUMBERS) for _ in range(2)]
    serve(SyncVectorEnv([lambda env=env: env for env in served]) if as_vector else served)
    with bridge.VectorEnv(server) as envs:
        envs.reset()
        envs.step(np.array([[2.7], [-3]], dtype))
        envs.step([[1], [2]])
    assert_identical(served[0].actions, [np.array([2.7], dtype), np.array([1])])


def test_a_simulator_of_ones_own_takes_only_whole_numbers_for_a_box_of_integers(server, serve):
    counter = serve(Counter(action_space=WHOLE_NUMBERS))
    taken = []
    counter.act = lambda agent, action: taken.append(action)
    with bridge.GymEnv(server) as env:
        env.reset()
        with pytest.raises(InvalidActionError, match=r"2\.5 is not a int64"):
            env.step([2.5])
        env.step([2.0])
    assert_identical(taken, [np.array([2])])


@pytest.mark.parametrize(
    ("space", "actions", "second"),
    [
        (spaces.Discrete(3), np.array([[1], [2]]), np.int64(2)),
        (spaces.Box(0, 1, (1,)), np.array([0, 0.5], np.float32), np.array([0.5], np.float32)),
        (PAIR, [{"a": 0, "b": [0, 0]}, {"a": 2, "b": [0, 1]}], {"a": np.int64(2), "b": np.array([0, 1], np.float32)}),
    ],
)
def test_actions_in_loose_shapes(server, serve, space, actions, second):
    served = serve([Fixed(action_space=space) for _ in range(2)])
    with bridge.VectorEnv(server) as envs:
        envs.reset()
        envs.step(actions)
    assert_identical(served[1].actions, [second])


def test_an_option_that_cannot_travel_is_named_before_anything_is_reset(server, serve):
    counter = serve(Counter())
    with bridge.GymEnv(server) as env:
        with pytest.raises(UsageError, match="in 'goal', a Discrete cannot be sent"):
            env.reset(options={"goal": spaces.Discrete(2)})
        assert counter.episode.tolist() == [0]
        env.reset(options={(0, 1): b"x"})
    assert counter.options == {(0, 1): b"x"}


def test_a_launched_simulators_warning_of_an_info_reaches_the_trainers_log(caplog):
    with bridge.GymEnv(launch=sim("tests.support.generated_envs:with_unsendable_info")) as env:
        assert env.reset()[1] == {"kept": 1}
        (record,) = wait_until(lambda: [one for one in caplog.records if one.levelno == logging.WARNING])
    assert "the info 'handle' is left out" in record.getMessage()


def test_minigrid_unwrapped_equals_its_local_run(server, serve):
    def make():
        return gymnasium.make("minigrid:MiniGrid-GoToDoor-5x5-v0")

    serve([make(), make()])
    local = SyncVectorEnv([make, make])
    local.action_space.seed(0)
    missions = set()
    with bridge.VectorEnv(server) as envs:
        assert_same(envs.reset(seed=0), local.reset(seed=0))
        for _ in range(30):
            actions = local.action_space.sample()
            ours = envs.step(actions)
            assert_same(ours, local.step(actions))
            assert ours[0] in envs.observation_space
            missions.update(ours[0]["mission"])
        assert envs.single_observation_space["mission"].sample() in local.single_observation_space["mission"]
    assert len(missions) > 2
