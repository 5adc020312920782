"""Stable-Baselines3's zip files act through the bridge as they do in the library."""

import pickle

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import TQC, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import bridge
from bridge import errors
from bridge.protocol.spec import BehaviorSpec
from tests.support.seeded_worlds import Dice, rewards_of

pytestmark = pytest.mark.heavy

STEPS = 20


def local_actions(model, env, seed, normalize):
    (observation, _), state, actions = env.reset(seed=seed), None, []
    for _ in range(STEPS):
        action, state = model.predict(normalize(observation), state, deterministic=True)
        observation, _, terminated, _, _ = env.step(action)
        actions.append(action)
        if terminated:
            break
    return actions


def assert_acts_alike(server, serve, model, policy, make, normalize=lambda observation: observation):
    serve([make() for _ in range(2)])
    evaluation = bridge.evaluate(policy, server, episodes=3, max_episode_steps=STEPS, trajectories=True, max_batch=1)
    for episode in evaluation.episodes:
        expected = local_actions(model, make(), episode.seed, normalize)
        np.testing.assert_array_equal(episode.trajectories["agent"].actions[""], expected)


@pytest.mark.parametrize(
    ("algorithm", "env_id", "options"),
    [
        (PPO, "Pendulum-v1", {"use_sde": True}),
        (A2C, "CartPole-v1", {}),
        (DQN, "CartPole-v1", {"buffer_size": 10}),
        (SAC, "Pendulum-v1", {"buffer_size": 10}),
        (TD3, "Pendulum-v1", {"buffer_size": 10}),
        (TQC, "Pendulum-v1", {"buffer_size": 10}),
        (RecurrentPPO, "Pendulum-v1", {"policy_kwargs": {"lstm_hidden_size": 8, "n_lstm_layers": 3}}),
    ],
)
def test_each_algorithm(server, serve, tmp_path, algorithm, env_id, options):
    model = algorithm("MlpLstmPolicy" if algorithm is RecurrentPPO else "MlpPolicy", env_id, seed=0, **options)
    model.save(tmp_path / "model.zip")
    assert_acts_alike(server, serve, model, tmp_path / "model.zip", lambda: gymnasium.make(env_id))


def test_statistics_beside_the_model_or_named(server, serve, tmp_path, caplog):
    envs = VecNormalize(DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")]))
    model = PPO("MlpPolicy", envs, n_steps=64, n_epochs=1, seed=0).learn(64)
    model.save(path := tmp_path / "run.1.zip")
    envs.save(elsewhere := tmp_path / "vec_normalize.pkl")
    seen, before = np.ones((1, 3), np.float32), torch.get_rng_state()
    raw, named = bridge.load_policy(path)(seen), bridge.load_policy(path, vec_normalize=elsewhere)(seen)
    assert "no VecNormalize statistics" in caplog.text
    assert raw != named == model.predict(envs.normalize_obs(seen), deterministic=True)[0]
    assert torch.equal(before, torch.get_rng_state())
    hidden = elsewhere.rename(tmp_path / "hidden")
    bridge.load_policy(path)
    assert "was trained under VecNormalize" in caplog.text
    hidden.rename(tmp_path / "run.1.vecnormalize.pkl")
    policy = pickle.loads(pickle.dumps(bridge.load_policy(path)))
    assert_acts_alike(server, serve, model, policy, lambda: gymnasium.make("Pendulum-v1"), envs.normalize_obs)


class Sighted(gymnasium.Env):
    observation_space = spaces.Dict(camera=spaces.Box(0, 255, (36, 40, 3), np.uint8), gear=spaces.Discrete(3))
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action):
        camera = self.np_random.integers(256, size=(36, 40, 3), dtype=np.uint8)
        return {"camera": camera, "gear": self.np_random.integers(3)}, 0, False, False, {}


def test_dict_observations_with_an_image(server, serve, tmp_path):
    (model := PPO("MultiInputPolicy", Sighted(), n_steps=64, seed=0)).save(tmp_path / "model.zip")
    assert_acts_alike(server, serve, model, tmp_path / "model.zip", Sighted)


def test_masks_reach_maskable_ppo_and_other_spaces_are_refused(server, serve, tmp_path):
    class Forced(Dice):
        def mask(self, agent):
            return np.arange(3) == self.seed[agent] % 3

    serve(Forced(2))
    MaskablePPO("MlpPolicy", "MountainCar-v0").save(tmp_path / "fits.zip")
    returns = [one.return_ for one in bridge.evaluate(tmp_path / "fits.zip", server, episodes=3).episodes]
    assert returns == [sum(rewards_of(seed, seed)) for seed in range(3)]
    PPO("MlpPolicy", "CartPole-v1").save(tmp_path / "other.zip")
    with pytest.raises(errors.UsageError, match=r"\(4,\).*Discrete\(2\).*\(2,\).*Discrete\(3\)"):
        bridge.evaluate(tmp_path / "other.zip", server, episodes=1)


def pendulum(dtype=np.float32):
    space = spaces.Box(-9, 9, (3,), dtype)
    return gymnasium.wrappers.TransformObservation(gymnasium.make("Pendulum-v1"), dtype, space)


def behavior_of(env):
    return BehaviorSpec("agent", env.observation_space, env.action_space, 1)


@pytest.mark.parametrize(
    ("copies", "dtype", "normalize", "warning"),
    [
        (1, np.float32, {}, "does not record whether"),
        (8, np.float32, {}, "does not record whether"),
        (1, np.float64, {}, "was trained under VecNormalize"),
        (1, np.float32, {"norm_obs": False}, None),
        (1, np.float32, None, "does not record whether"),
        (64, np.float32, None, None),
        (1, np.float64, None, None),
    ],
)
def test_an_off_policy_zip_warns_unless_it_surely_needs_no_statistics(
    tmp_path, caplog, copies, dtype, normalize, warning
):
    envs = DummyVecEnv([lambda: pendulum(dtype)] * copies)
    envs = envs if normalize is None else VecNormalize(envs, **normalize)
    model = SAC("MlpPolicy", envs, buffer_size=500, learning_starts=500, policy_kwargs={"net_arch": []}, seed=0)
    model.learn(5 * copies).save(tmp_path / "model.zip")
    bridge.load_policy(tmp_path / "model.zip", vec_normalize="none")
    assert not caplog.text
    bridge.load_policy(tmp_path / "model.zip")
    assert warning in caplog.text if warning else not caplog.text


def test_statistics_that_are_damaged_or_another_models_are_refused(tmp_path):
    PPO("MlpPolicy", pendulum()).save(tmp_path / "model.zip")
    statistics = tmp_path / "model.vecnormalize.pkl"
    VecNormalize(DummyVecEnv([lambda: gymnasium.make("CartPole-v1")])).save(statistics)
    with pytest.raises(errors.UsageError, match="They are another model's"):
        bridge.load_policy(tmp_path / "model.zip")
    statistics.write_bytes(statistics.read_bytes()[:99])
    with pytest.raises(errors.UsageError, match=r"model\.vecnormalize\.pkl is damaged"):
        bridge.load_policy(tmp_path / "model.zip")


def test_a_zip_for_other_bounds_gets_a_warning(tmp_path, caplog):
    rescaled = gymnasium.wrappers.RescaleAction(pendulum(), np.float32(-1), np.float32(1))
    PPO("MlpPolicy", rescaled).save(tmp_path / "model.zip")
    policy = bridge.load_policy(tmp_path / "model.zip")
    policy.bind(behavior_of(rescaled))
    assert not caplog.text
    policy.bind(behavior_of(pendulum()))
    assert "are [-2.] to [2.], but the Stable-Baselines3 policy was made for [-1.] to [1.]" in caplog.text
    policy.bind(behavior_of(gymnasium.wrappers.NormalizeObservation(rescaled)))
    assert "The observation is Box(-inf, inf, (3,)" in caplog.text


def test_maskable_ppo_warns_once_if_it_gets_no_masks(server, serve, tmp_path, caplog):
    serve(Dice(2))
    MaskablePPO("MlpPolicy", "MountainCar-v0").save(tmp_path / "model.zip")
    bridge.evaluate(tmp_path / "model.zip", server, episodes=3)
    assert caplog.text.count("No action masks reach") == 1


@pytest.mark.parametrize(
    ("algorithm", "env_id", "options"),
    [
        (PPO, "Pendulum-v1", {}),
        (PPO, "Pendulum-v1", {"use_sde": True}),
        (MaskablePPO, "MountainCar-v0", {}),
        (SAC, "Pendulum-v1", {"buffer_size": 10}),
        (SAC, "Pendulum-v1", {"buffer_size": 10, "use_sde": True}),
        (DQN, "MountainCar-v0", {"buffer_size": 10}),
        (RecurrentPPO, "Pendulum-v1", {"policy_kwargs": {"lstm_hidden_size": 8}}),
    ],
)
def test_samples_follow_the_models_distribution_and_only_their_own_seed(tmp_path, algorithm, env_id, options):
    rows = 300
    model = algorithm("MlpLstmPolicy" if algorithm is RecurrentPPO else "MlpPolicy", env_id, seed=0, **options)
    if algorithm is DQN:
        model.exploration_rate = 0.6
    model.save(tmp_path / "model.zip")
    env = gymnasium.make(env_id)
    observations = np.tile(env.reset(seed=0)[0], (rows, 1))
    masks = np.tile(np.int8([1, 0, 1]), (rows, 1)) if algorithm is MaskablePPO else None
    act = pickle.loads(pickle.dumps(bridge.load_policy(tmp_path / "model.zip", sample=True))).bind(behavior_of(env))
    seeds = np.random.default_rng(0).integers(2**64, size=rows, dtype=np.uint64)
    before = torch.get_rng_state()
    actions, state = act(observations, masks, np.ones(rows, bool), None, seeds)
    assert torch.equal(before, torch.get_rng_state())
    again, _ = act(observations[:3], None if masks is None else masks[:3], np.ones(3, bool), None, seeds[[9, 2, 5]])
    assert again.tolist() == actions[[9, 2, 5]].tolist()
    assert [len(part) for part in state or ()] == ([rows, rows] if algorithm is RecurrentPPO else [])

    def local():
        if model.use_sde:
            getattr(model, "actor", model.policy).reset_noise()
        return model.predict(observations[0], **({} if masks is None else {"action_masks": masks[0]}))[0]

    expected = np.array([local() for _ in range(rows)], np.float64)
    assert actions.mean() == pytest.approx(expected.mean(), abs=0.3 * expected.std())
    assert actions.std() == pytest.approx(expected.std(), rel=0.25)
    assert masks is None or 1 not in actions


def test_a_deterministic_algorithm_cannot_sample(tmp_path):
    TD3("MlpPolicy", "Pendulum-v1", buffer_size=10).save(tmp_path / "model.zip")
    with pytest.raises(errors.UsageError, match="TD3 and DDPG are deterministic"):
        bridge.load_policy(tmp_path / "model.zip", sample=True)


class Filmed(gymnasium.Env):
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, shape):
        self.observation_space = spaces.Dict(camera=spaces.Box(0, 255, shape, np.uint8), pose=spaces.Box(0, 9, (2, 2)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0, False, False, {}


STACKS = {
    "normalised, then stacked": (pendulum, lambda envs: VecFrameStack(VecNormalize(envs), 3), "MlpPolicy"),
    "stacked, then normalised": (pendulum, lambda envs: VecNormalize(VecFrameStack(envs, 3)), "MlpPolicy"),
    "recurrent": (pendulum, lambda envs: VecFrameStack(envs, 3), "MlpLstmPolicy"),
    "channels last": (lambda: Filmed((36, 40, 2)), lambda envs: VecFrameStack(envs, 3), "MultiInputPolicy"),
    "channels first": (lambda: Filmed((2, 36, 40)), lambda envs: VecFrameStack(envs, 3), "MultiInputPolicy"),
}


@pytest.mark.parametrize("name", STACKS)
def test_stacked_frames_equal_those_of_vec_frame_stack(server, serve, tmp_path, caplog, name):
    make, wrap, kind = STACKS[name]
    envs = wrap(DummyVecEnv([make]))
    model = (RecurrentPPO if name == "recurrent" else PPO)(kind, envs, n_steps=64, seed=0)
    model.save(tmp_path / "model.zip")
    normalizer = model.get_vec_normalize_env()
    if normalizer is not None:
        for _ in range(5):
            envs.reset()
        normalizer.training = False
        normalizer.save(tmp_path / "model.vecnormalize.pkl")
    serve([make() for _ in range(2)])
    policy = pickle.loads(pickle.dumps(bridge.load_policy(tmp_path / "model.zip", frame_stack=3)))
    evaluation = bridge.evaluate(policy, server, episodes=3, max_episode_steps=5, trajectories=True)
    assert not caplog.text
    for episode in evaluation.episodes:
        envs.seed(episode.seed)
        observations, state = envs.reset(), None
        for action in episode.trajectories["agent"].actions[""]:
            expected, state = model.predict(observations, state, deterministic=True)
            np.testing.assert_allclose(action, expected[0], rtol=1e-4, atol=1e-7)
            observations = envs.step(expected)[0]


@pytest.mark.parametrize("frames", [1, 2])
def test_a_wrong_number_of_stacked_frames_is_told_the_right_one(server, serve, tmp_path, frames):
    PPO("MlpPolicy", VecFrameStack(DummyVecEnv([pendulum]), 3), n_steps=64).save(tmp_path / "model.zip")
    serve([pendulum()])
    with pytest.raises(bridge.errors.UsageError, match="stacked frames, give frame_stack=3"):
        bridge.evaluate(tmp_path / "model.zip", server, episodes=1, frame_stack=frames)
