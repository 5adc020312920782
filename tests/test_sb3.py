"""`bridge.sb3.VecEnv` under the real library."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_with_masks
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from bridge.demos.corridor import Corridor
from bridge.errors import UsageError
from bridge.sb3 import VecEnv
from tests.support.comparing import assert_same
from tests.support.counting import Counter
from tests.support.generated_envs import assert_identical
from tests.support.interrupted_play import Episode, Pair, check_every_line
from tests.support.running import sim
from tests.support.tasks import Doors, Homing

pytestmark = pytest.mark.heavy


class Split(gymnasium.ObservationWrapper):
    """Pendulum with a Dict observation, whose keys are out of sorted order, and an info."""

    def __init__(self):
        super().__init__(gymnasium.make("Pendulum-v1", max_episode_steps=7))
        self.observation_space = spaces.Dict([("speed", spaces.Box(-8, 8, (1,))), ("angle", spaces.Box(-1, 1, (2,)))])

    def observation(self, observation):
        return {"speed": observation[2:], "angle": observation[:2]}

    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        return observation, reward, terminated, truncated, {"arm": {"push": action}, "is_success": bool(reward > -5)}

    def reset(self, *, seed=None, options=None):
        observation, _ = super().reset(seed=seed, options=options)
        return observation, {"first": observation["speed"]}


def cartpole():
    return gymnasium.make("CartPole-v1", max_episode_steps=20)


@pytest.fixture
def twins(server, serve):
    """Four environments in two simulators, and the same four in this process."""

    def make(factory):
        for _ in range(2):
            serve([factory(), factory()])
        return VecEnv(server, 2), DummyVecEnv([lambda: Monitor(factory())] * 4)

    return make


@pytest.mark.parametrize("factory", [cartpole, Split])
def test_every_value_equals_that_of_monitored_local_environments(twins, factory):
    bridged, local = twins(factory)
    for envs in (bridged, local):
        envs.seed(3)
        envs.set_options({"low": -0.1, "high": 0.1, "x_init": 1.0})
    assert_same(bridged.reset(), local.reset())
    local.action_space.seed(0)
    endings = set()
    for _ in range(150):
        actions = np.array([local.action_space.sample() for _ in range(4)])
        ours, theirs = bridged.step(actions), local.step(actions)
        for info in (*ours[3], *theirs[3]):
            if "episode" in info:
                assert info["episode"].pop("t") > 0
                endings.add(info["TimeLimit.truncated"])
        assert_same(ours, theirs)
        assert_same(bridged.reset_infos, local.reset_infos)
    assert endings == ({True, False} if factory is cartpole else {True})
    assert_same(bridged.reset(), local.reset())


class Loose(gymnasium.Env):
    """Floats for its Boxes of integers, and infos whose types and shapes differ between copies."""

    observation_space = spaces.Box(0, 255, (1,), np.uint8)
    action_space = spaces.Box(-10, 10, (1,), np.int64)
    INFOS = (None, {0: np.float32(0.5), "deep": {"at": (1, 2)}}, np.zeros(2), np.ones(3), b"raw", {})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        info = {"it": self.INFOS[self.np_random.integers(len(self.INFOS))], 7: np.int8(1), "action": action}
        return 100 + action[0], float(action[0]), False, False, info


@pytest.mark.filterwarnings("ignore:.*converting changes them")
def test_loose_forms_equal_those_of_local_environments(twins):
    bridged, local = twins(Loose)
    for envs in (bridged, local):
        envs.seed(0)
    assert_identical(bridged.reset(), local.reset())
    for actions in np.random.default_rng(0).uniform(-10, 10, (12, 4, 1)).astype(np.float32):
        assert_identical(bridged.step(actions), local.step(actions))


@pytest.mark.parametrize(("factory", "policy"), [(cartpole, "MlpPolicy"), (Split, "MultiInputPolicy")])
def test_ppo_collects_the_same_rollouts_and_learns_the_same_weights(twins, factory, policy):
    def learn(envs):
        model = PPO(policy, VecNormalize(envs), n_steps=64, n_epochs=2, seed=1, device="cpu").learn(3 * 256)
        names = ("observations", "actions", "rewards", "episode_starts", "advantages")
        return [getattr(model.rollout_buffer, name) for name in names], model.policy.parameters_to_vector()

    assert_same(*map(learn, twins(factory)))


def test_eval_callback_runs_on_a_second_simulator(server, serve, tmp_path, recwarn):
    _, scorer = serve(Homing(4)), serve(Homing(2))
    envs, scoring = VecEnv(server, 1), VecEnv(server, 1, parameters={"pay": 100.0})
    callback = EvalCallback(VecNormalize(scoring, training=False), eval_freq=32, n_eval_episodes=4, log_path=tmp_path)
    PPO("MlpPolicy", VecNormalize(envs), n_steps=32, n_epochs=1, seed=0, device="cpu").learn(256, callback)
    assert callback.evaluations_length == [[10] * 4] * 2
    assert 950 < callback.best_mean_reward < 1000
    assert scorer.advances == 40
    assert not [warning for warning in recwarn if "Monitor" in str(warning.message)]


def test_maskable_ppo_masters_a_masked_task(server, serve):
    doors = serve(Doors(16))
    envs = VecEnv(server)
    envs.reset()
    assert_same(get_action_masks(envs), np.array([doors.mask(agent) for agent in range(16)]))
    assert_same(envs.env_method("action_masks", indices=3), [doors.mask(3)])
    model = MaskablePPO("MultiInputPolicy", envs, n_steps=32, batch_size=128, learning_rate=3e-3, seed=0)
    # One masked action would end this with an error.
    assert evaluate_with_masks(model.learn(7000), envs, 32)[0] > 9.5


def test_a_killed_simulator_truncates_only_its_own_episodes(server, serve, tmp_path):
    serve(Homing(2))
    server.launch(sim("tests.support.tasks:Homing", "--arg", "dies_at=4", "--arg", f"grave={tmp_path}/x", copies=2))
    envs = VecEnv(server, 2)
    envs.reset()
    steps = [envs.step(np.zeros((4, 1), np.float32)) for _ in range(5)]
    assert [int(dones.sum()) for _, _, dones, _ in steps] == [0, 0, 0, 2, 0]
    for slot in steps[3][2].nonzero()[0]:
        info = steps[3][3][slot]
        assert (info["end_reason"], info["TimeLimit.truncated"]) == ("simulator_lost", True)
        assert "episode" not in info
        assert_same(info["terminal_observation"], steps[2][0][slot])


class Numbered(Counter):
    def info(self, agent):
        return {"episode": int(self.episode[agent])}


def test_a_simulators_own_episode_key_is_not_taken_for_statistics(server, serve):
    serve(Numbered(length=2))
    envs = VecEnv(server)
    envs.reset()
    first, last = (envs.step(np.array([1]))[3][0] for _ in range(2))
    assert first == {"simulator_episode": 1, "TimeLimit.truncated": False}
    assert (last["simulator_episode"], last["episode"]["r"], last["episode"]["l"]) == (1, 22, 2)


def test_parameters_and_rendering_pass_through_wrappers(server, serve):
    serve(Corridor(2))
    envs = VecNormalize(VecEnv(server, render_mode="ansi"))
    envs.set_parameters({"corridor_length": 3})
    envs.reset()
    assert envs.render() == "@...\n@..."
    assert not is_masking_supported(envs)
    with pytest.raises(UsageError, match="set_parameters"):
        envs.set_attr("corridor_length", 4)
    envs.set_options([{"a": 1}, {"a": 2}])
    with pytest.raises(UsageError, match="the same options"):
        envs.reset()


@pytest.mark.parametrize(
    ("action_space", "options", "message"),
    [
        (spaces.Discrete(3), {"padding": True}, "would learn from padding"),
        (spaces.Discrete(3), {"autoreset_mode": "next_step"}, "takes no autoreset_mode"),
        (spaces.Discrete(3, start=-1), {}, "counts choices from 0"),
        (spaces.Dict(gear=spaces.Discrete(3)), {}, "needs the action to be one"),
    ],
)
def test_what_the_library_cannot_learn_from_is_refused(server, serve, action_space, options, message):
    serve(Counter(action_space=action_space))
    with pytest.raises(UsageError, match=message):
        VecEnv(server, **options)


def test_an_interrupted_episode_has_its_true_return_or_demands_a_reset(server, serve):
    class Loop(Episode):
        def advance(self):
            _, rewards, dones, _ = self.env.step(np.zeros(2, int))
            self.total += rewards.sum()
            self.is_over = dones.all()

    serve(Pair())
    with VecEnv(server) as envs:
        check_every_line(Loop(envs), 6)
