"""`envbridge sim --arg` and `--wrap`: the environment is made again when a parameter changes."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv, VectorWrapper

import bridge
from bridge.client.adapters.recipe import Recipe
from bridge.conformance import check
from bridge.conformance.report import Status
from bridge.demos.catalogue import recipe_for
from tests.support.comparing import assert_same

PUSH = np.ones(1, np.float32)


class Payer(gymnasium.Env):
    """Pays `wage` a step, for `length` steps."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, made, wage=1.0, length=2, size=1):
        self.observation_space = gymnasium.spaces.Box(0, 1, (size,))
        self.wage = wage
        self.length = length
        self.is_closed = False
        made.append(self)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), self.wage, self.steps == self.length, False, {}

    def close(self):
        self.is_closed = True


def test_pendulum_with_another_gravity_is_the_local_one(server, serve):
    serve(recipe_for("gym:Pendulum-v1", 1, {"g": 10.0}))
    # The last trainer gives no value, and gets the argument's again.
    for parameters, gravity in (({"g": 2}, 2.0), ({}, 10.0)):
        local = gymnasium.make("Pendulum-v1", g=gravity)
        with bridge.GymEnv(server, parameters=parameters) as env:
            assert_same(env.reset(seed=1), local.reset(seed=1))
            assert_same(env.step(PUSH)[0], local.step(PUSH)[0])


def test_only_flags_numbers_and_texts_are_parameters():
    arguments = {"a": True, "b": 3, "c": 0.5, "d": "x", "e": [1], "f": None, "g": float("inf"), "h": 2**70}
    parameters = Recipe(dict, arguments).parameters()
    assert {name: one.default for name, one in parameters.items()} == {"a": True, "b": 3, "c": 0.5, "d": "x"}


def test_each_copy_finishes_its_episode_and_keeps_its_random_numbers(server, serve):
    made = []
    serve(Recipe(lambda arguments: [Payer(made, length=n, **arguments) for n in (1, 3)], {"wage": 1.0}))
    with bridge.VectorEnv(server, autoreset_mode="same_step") as envs:
        envs.reset(seed=0)
        assert len(made) == 2
        envs.set_parameters({"wage": 5.0})
        steps = [envs.step([0, 0]) for _ in range(4)]
    assert [step[1].tolist() for step in steps] == [[1, 1], [5, 1], [5, 1], [5, 5]]
    assert [env.is_closed for env in made] == [True, True, False, False]
    local = Payer([])
    local.reset(seed=0)
    assert steps[0][0][0] == local.reset()[0]


def test_a_value_that_changes_the_spaces_is_refused(server, serve):
    serve(Recipe(lambda arguments: Payer([], **arguments), {"size": 1}))
    with pytest.raises(bridge.BridgeError, match=r"with \{'size': 2\}, Payer has other spaces"):
        bridge.GymEnv(server, parameters={"size": 2}).reset()


def test_the_check_does_not_try_a_flag_that_may_change_the_spaces(server, serve):
    serve(Recipe(lambda arguments: Payer([], size=1 + arguments["wide"]), {"wide": False}))
    results = check(server, steps=20).results
    assert results["parameters"].status is Status.PASS


def test_a_vector_env_is_made_again_only_as_a_whole(server, serve):
    def make(arguments):
        return VectorWrapper(SyncVectorEnv([lambda n=n: Payer([], length=n, **arguments) for n in (1, 3)]))

    serve(Recipe(make, {"wage": 1.0}))
    with bridge.VectorEnv(server, parameters={"wage": 2.0}) as envs:
        envs.reset()
        assert envs.step([0, 0])[1].tolist() == [2, 2]
        envs.set_parameters({"wage": 3.0})
        with pytest.raises(bridge.BridgeError, match="only when all of its agents are reset"):
            envs.step([0, 0])


def test_a_pettingzoo_game_is_made_again(server, serve):
    serve(recipe_for("pettingzoo:pettingzoo.classic.rps_v2", 1, {"max_cycles": 2}))
    with bridge.ParallelEnv(server) as env:
        for cycles in (2, 4):
            env.set_parameters({"max_cycles": cycles})
            env.reset()
            steps = 0
            while env.agents:
                env.step(dict.fromkeys(env.agents, 0))
                steps += 1
            assert steps == cycles


def test_wrappers_apply_in_order_and_again_after_a_change(server, serve):
    names = ["gymnasium.wrappers:TimeAwareObservation", "gymnasium.wrappers:FlattenObservation"]
    serve(recipe_for("gym:Pendulum-v1", 1, {"g": 10.0}, names))
    local = gymnasium.wrappers.TimeAwareObservation(gymnasium.make("Pendulum-v1", g=3.0))
    with bridge.GymEnv(server, parameters={"g": 3.0}) as env:
        assert_same(env.reset(seed=1), local.reset(seed=1))
        assert_same(env.step(PUSH)[0], local.step(PUSH)[0])


@pytest.mark.parametrize(
    ("target", "wrapper", "message"),
    [
        ("gym:CartPole-v1", "FlattenObservation", "write MODULE:NAME"),
        ("gym:CartPole-v1", "gymnasium.wrappers:Missing", "has no 'Missing'"),
        ("gym:CartPole-v1", "gymnasium.wrappers:ClipAction", "ClipAction cannot wrap"),
        ("gym:CartPole-v1", "gymnasium.wrappers:TimeLimit", "max_episode_steps"),
        ("demo:corridor", "gymnasium.wrappers:FlattenObservation", "Corridor is a Simulator"),
    ],
)
def test_a_wrapper_that_cannot_be_used_is_named(target, wrapper, message):
    with pytest.raises(bridge.errors.UsageError, match=message):
        recipe_for(target, 1, {}, [wrapper]).make({})
