"""A served Gymnasium environment's masks become its behavior's, and nothing else about it changes."""

import functools
import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper

import bridge
from bridge.client.adapters.targets import as_simulator
from bridge.client.describe import describe
from bridge.errors import InvalidActionError
from tests.support.comparing import compare_runs
from tests.support.served_envs import FORMS, Doors


def has_masks(target, **options):
    return describe(as_simulator(target, **options)).behavior().has_masks


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("is_vector", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_masks_in_each_form_reach_a_fleet_and_change_no_data(server, serve, form, is_vector, mode):
    makers = [functools.partial(Doors, form, length) for length in (2, 3)]
    inner = SyncVectorEnv(makers, autoreset_mode=mode)
    serve(VectorWrapper(inner) if is_vector else inner)
    with bridge.VectorEnv(server, autoreset_mode=mode) as bridged:
        # The random actions include masked ones, and the observations would show an extra reset.
        compare_runs(bridged, SyncVectorEnv(makers, autoreset_mode=mode), 12)
        assert bridged.fleet.masked_actions > 0
    with bridge.Fleet(server, autoreset_mode=mode) as fleet:
        fleet.reset(seed=0)
        for _ in range(8):
            requests = fleet.requests()
            assert requests.masks.tolist() == [inner.envs[slot].open_doors().tolist() for slot in requests.ids]
            fleet.step({"agent": [0, 0]})


def test_taxi_takes_a_masked_action_unless_the_trainer_objects(server, serve):
    name = next(name for name in sorted(gymnasium.registry, reverse=True) if name.startswith("Taxi"))
    serve(gymnasium.make(name))
    with bridge.GymEnv(server) as env:
        mask = env.reset(seed=0)[1]["action_mask"]
        assert (
            mask.tolist()
            == env.action_masks().tolist()
            == gymnasium.make(name).reset(seed=0)[1]["action_mask"].tolist()
        )
        assert not mask[5]
        assert env.step(5)[1] == -10
    with bridge.GymEnv(server, on_masked="error") as env:
        env.reset(seed=0)
        with pytest.raises(InvalidActionError, match="is masked"):
            env.step(5)
    # A random policy that obeys the masks is never fined, so each of its 20 steps costs 1.
    result = bridge.evaluate("random", server, episodes=2, max_episode_steps=20)
    assert [episode.return_ for episode in result.episodes] == [-20, -20]


@pytest.mark.parametrize("form", ["info", "method"])
def test_an_async_vector_env_has_masks_too(server, serve, form):
    serve(AsyncVectorEnv([functools.partial(Doors, form)], context="spawn"))
    local = Doors(form)
    local.reset(seed=4)
    with bridge.Fleet(server) as fleet:
        fleet.reset(seed=4)
        assert fleet.requests().masks.tolist() == [local.open_doors().tolist()]


class Given(Doors):
    def __init__(self, action_space, mask):
        super().__init__("method")
        self.action_space = action_space
        self.action_masks = lambda: mask


@pytest.mark.filterwarnings("ignore:every action counts as allowed")
@pytest.mark.parametrize(
    ("space", "given", "expected"),
    [
        (spaces.MultiDiscrete([2, 3]), [1, 0, 0, 1, 1], [1, 0, 0, 1, 1]),
        (spaces.MultiDiscrete([2, 3]), (np.array([0, 1]), np.zeros(3)), [0, 1, 1, 1, 1]),
        (spaces.Discrete(2), [False, False], [1, 1]),
        (spaces.Discrete(2), [1, 0, 1], [1, 1]),
    ],
)
def test_any_mask_that_runs_locally_is_taken(server, serve, space, given, expected):
    serve(Given(space, given))
    with bridge.Fleet(server) as fleet:
        fleet.reset()
        assert fleet.requests().masks.tolist() == [expected]


def test_looking_for_masks_leaves_the_global_random_numbers_alone():
    class Gambler(Doors):
        def reset(self, **arguments):
            random.random()
            np.random.random()
            return super().reset(**arguments)

    before = random.getstate(), np.random.get_state()[2]
    assert has_masks(Gambler())
    assert (random.getstate(), np.random.get_state()[2]) == before
    assert not has_masks(Gambler(), masks=False)
    assert not has_masks(Gambler(form=None))


def test_a_copy_that_its_constructor_makes_is_closed():
    closed = []

    class Constructed(Doors, EzPickle):
        def __init__(self):
            Doors.__init__(self)
            EzPickle.__init__(self)

        def close(self):
            closed.append(self)

    env = Constructed()
    assert has_masks(env)
    assert [copy is env for copy in closed] == [False]


def test_an_environment_that_is_not_safe_to_copy_asks_for_the_option(server, serve):
    dropped = []

    class Device:
        def __del__(self):
            dropped.append(id(self))

    env = Doors()
    env.device = Device()
    assert has_masks(env, masks=True)
    serve(env)
    with bridge.GymEnv(server) as bridged, pytest.warns(UserWarning, match="serve the environment with --masks"):
        assert "action_mask" in bridged.reset()[1]
    assert not dropped


def test_an_environment_that_never_names_a_mask_is_not_tried(server, serve):
    levels = iter(range(9))

    class Levels(gymnasium.Env):
        observation_space = spaces.Discrete(9)
        action_space = spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return next(levels), {}

    serve(Levels())
    with bridge.GymEnv(server) as env:
        assert env.reset()[0] == 0


@pytest.mark.parametrize("is_vector", [False, True])
def test_the_masks_of_binary_actions_can_be_asked_for(server, serve, is_vector):
    inner = SyncVectorEnv([lambda: Given(spaces.MultiBinary(2), [True, False, True, True])])
    serve(VectorWrapper(inner) if is_vector else inner)
    with bridge.VectorEnv(server) as envs:
        assert envs.call("action_masks") == ([True, False, True, True],)
