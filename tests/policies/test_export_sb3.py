"""Exports of Stable-Baselines3 models, compared with the library's own `predict`."""

import copy

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import bridge
from bridge.errors import UsageError
from bridge.policies.exporting.export import export

pytestmark = pytest.mark.heavy

ROWS = 200
VECTOR = spaces.Box(np.array([-3, 0, 1000]), np.array([3, 50, 1000.01]), dtype=np.float64)
PUSH = spaces.Box(np.array([-0.3, 0], np.float32), np.array([0.3, 4], np.float32))
WIDE = spaces.Box(-9, 9, (2,))
IMAGE = spaces.Box(0, 255, (36, 40, 3), np.uint8)
MIXED = spaces.Dict(
    [
        ("pose/arm", spaces.Box(-5, 5, (2, 2))),
        ("gear", spaces.Discrete(3)),
        ("dials", spaces.MultiDiscrete([2, 4])),
        ("contacts", spaces.MultiBinary(2)),
    ]
)
SMALL = {"buffer_size": 10}


class Noise(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}


def build(folder, algorithm, seen, done, normalize=None, policy=None, **arguments):
    """A saved model with random weights, observations, and a function for the library's actions."""
    seen.seed(0)
    envs = raw = DummyVecEnv([lambda: Noise(copy.deepcopy(seen), done)])
    batch = gymnasium.vector.utils.batch_space(seen, ROWS)
    observations = batch.sample()
    if normalize is not None:
        envs = VecNormalize(raw, clip_obs=1.5, **normalize)
        for _ in range(3):
            for key, moments in envs.obs_rms.items() if isinstance(envs.obs_rms, dict) else [(None, envs.obs_rms)]:
                moments.update(batch.sample()[key] if key else batch.sample())
        envs.save(folder / "model.vecnormalize.pkl")
    kind = "MultiInputPolicy" if isinstance(seen, spaces.Dict) else "CnnPolicy" if len(seen.shape) == 3 else "MlpPolicy"
    model = algorithm(policy or kind, envs, seed=0, device="cpu", **arguments)
    for name, weights in model.policy.named_parameters():
        if "action_net" in name or ("bias" in name and "cnn" not in name):
            torch.nn.init.normal_(weights, std=0.3)
    model.save(folder / "model.zip")
    inputs = observations if normalize is None else envs.normalize_obs(observations)
    return observations, lambda **masks: model.predict(inputs, deterministic=True, **masks)[0]


def onnx_actions(path, observations, **more):
    named = observations.items() if isinstance(observations, dict) else []
    feed = {f"observation/{name.replace('/', '~1')}": value for name, value in named} or {"observation": observations}
    return onnxruntime.InferenceSession(path).run(["action"], {**feed, **more})[0]


def assert_alike(found, wanted):
    assert len(np.unique(wanted, axis=0)) > 1
    assert found.shape == wanted.shape
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5)


SQUASHED = {"use_sde": True, "policy_kwargs": {"squash_output": True}}
PERCEPTRONS = {
    "ppo": (PPO, VECTOR, PUSH, {"normalize": {}}),
    "ppo-dict": (PPO, MIXED, spaces.MultiDiscrete([3, 2]), {"normalize": {"norm_obs_keys": ["pose/arm"]}}),
    "ppo-flags": (PPO, spaces.Discrete(9), spaces.MultiBinary(8), {"policy_kwargs": {"net_arch": []}}),
    "ppo-squashed": (PPO, MIXED, PUSH, SQUASHED),
    "a2c": (A2C, MIXED, spaces.Discrete(4), {"policy_kwargs": {"share_features_extractor": False}}),
    "dqn": (DQN, spaces.Box(-50, 50, (3,)), spaces.Discrete(4), SMALL),
    "sac": (SAC, VECTOR, PUSH, {"normalize": {}, **SMALL}),
    "td3": (TD3, MIXED, PUSH, SMALL),
}
OTHERS = {
    "image": (PPO, IMAGE, WIDE, {"n_steps": 64}, "an image"),
    "dict": (
        PPO,
        spaces.Dict(eye=IMAGE, v=VECTOR),
        WIDE,
        {"n_steps": 64, "normalize": {"norm_obs_keys": ["v"]}},
        "image",
    ),
    "elu": (PPO, MIXED, PUSH, {"policy_kwargs": {"activation_fn": torch.nn.ELU}}, "ELU"),
}


@pytest.mark.parametrize("name", PERCEPTRONS)
def test_a_perceptron_acts_alike_in_both_formats(tmp_path, name):
    *what, arguments = PERCEPTRONS[name]
    observations, predict = build(tmp_path, *what, **arguments)
    for target in ("model.onnx", "model.json"):
        export(tmp_path / "model.zip", tmp_path / target)
    assert_alike(onnx_actions(tmp_path / "model.onnx", observations), predict())
    assert_alike(bridge.load_policy(tmp_path / "model.json")(observations), predict())


@pytest.mark.parametrize("name", OTHERS)
def test_any_other_network_goes_to_onnx_only(tmp_path, name):
    *what, arguments, obstacle = OTHERS[name]
    observations, predict = build(tmp_path, *what, **arguments)
    export(tmp_path / "model.zip", tmp_path / "model.onnx")
    assert_alike(onnx_actions(tmp_path / "model.onnx", observations), predict())
    with pytest.raises(UsageError, match=f"{obstacle}. Export it to .onnx"):
        export(tmp_path / "model.zip", tmp_path / "model.json")


def test_images_may_come_with_their_channels_first(tmp_path):
    observations, predict = build(tmp_path, PPO, spaces.Box(0, 255, (3, 36, 40), np.uint8), WIDE, n_steps=64)
    export(tmp_path / "model.zip", tmp_path / "model.onnx", channels_first=True)
    assert_alike(onnx_actions(tmp_path / "model.onnx", observations), predict())


def test_masks_are_an_input(tmp_path):
    observations, predict = build(tmp_path, MaskablePPO, MIXED, spaces.MultiDiscrete([4, 3]))
    masks = np.random.default_rng(0).integers(2, size=(ROWS, 7), dtype=np.int8) | np.int8([0, 1, 0, 0, 0, 0, 1])
    wanted = predict(action_masks=masks.astype(bool))
    assert (wanted != predict()).any()
    for target in ("model.onnx", "model.json"):
        export(tmp_path / "model.zip", tmp_path / target)
    assert_alike(onnx_actions(tmp_path / "model.onnx", observations, action_mask=masks), wanted)
    assert_alike(bridge.load_policy(tmp_path / "model.json")(observations, masks), wanted)


class Contrary(ActorCriticPolicy):
    def _predict(self, observation, deterministic=False):
        return -super()._predict(observation, deterministic)


@pytest.mark.parametrize(
    ("algorithm", "policy", "message"),
    [(PPO, Contrary, "in a way of its own"), (RecurrentPPO, "MlpLstmPolicy", "recurrent policy cannot")],
)
def test_what_cannot_be_exported_faithfully_is_refused(tmp_path, algorithm, policy, message):
    build(tmp_path, algorithm, VECTOR, PUSH, policy=policy)
    with pytest.raises(UsageError, match=message):
        export(tmp_path / "model.zip", tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()
