"""Stable-Baselines3's zip files act through the bridge as they do in the library."""

import pickle

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import TQC, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import bridge
from bridge import errors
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
