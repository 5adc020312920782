"""Stable-Baselines3 finds in a served environment what it finds in a local one."""

import functools

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import SAC, HerReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv

from bridge.sb3 import VecEnv
from tests.support.served_envs import FORMS, Doors, Reacher, Talker

pytestmark = pytest.mark.heavy

TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi"))


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters())


@pytest.mark.parametrize("form", FORMS)
def test_masks_are_found_and_the_infos_are_the_local_ones(server, serve, form):
    serve(Doors(form))
    local = DummyVecEnv([functools.partial(Doors, form)])
    with VecEnv(server) as bridged:
        for envs in (bridged, local):
            envs.seed(0)
            envs.reset()
        for _ in range(2):
            ours, theirs = (envs.step(np.array([0]))[3][0] for envs in (bridged, local))
            np.testing.assert_equal(ours, theirs)
            np.testing.assert_equal(bridged.env_method("action_masks"), local.env_method("open_doors"))
        assert bridged.metadata["render_fps"] == 4


def test_maskable_ppo_learns_the_same_weights_on_taxi(server, serve):
    def learn(envs):
        return weights(MaskablePPO("MlpPolicy", envs, n_steps=32, batch_size=32, n_epochs=1, seed=0).learn(64))

    local = ActionMasker(gymnasium.make(TAXI), lambda env: env.unwrapped.action_mask(env.unwrapped.s))
    serve(gymnasium.make(TAXI))
    with VecEnv(server) as bridged:
        assert torch.equal(learn(bridged), learn(local))


def test_her_learns_the_same_weights(server, serve):
    def learn(envs):
        settings = {"learning_starts": 8, "batch_size": 8, "buffer_size": 50, "policy_kwargs": {"net_arch": [8]}}
        return weights(SAC("MultiInputPolicy", envs, replay_buffer_class=HerReplayBuffer, seed=0, **settings).learn(14))

    serve(Reacher())
    with VecEnv(server) as bridged:
        assert torch.equal(learn(bridged), learn(Reacher()))


def test_methods_and_attributes_are_reached_by_index(server, serve):
    serve([Reacher(), Reacher()], expose=["speed", "poke"])
    with VecEnv(server) as envs:
        envs.set_attr("speed", [1, 2], indices=1)
        assert envs.get_attr("speed") == [1.0, [1, 2]]
        assert envs.env_method("poke", times=3, indices=[1]) == [(3, b"ouch")]
        assert [poke()[0] for poke in envs.get_attr("poke")] == [1, 4]
        assert (envs.has_attr("poke"), envs.has_attr("secret")) == (True, False)


@pytest.mark.filterwarnings("ignore:the simulator's info key")
def test_only_the_librarys_own_keys_move(server, serve):
    kept = ("end_reason", "action_mask", "final_obs", "final_info", "x", "_x")
    moved = ("episode", "terminal_observation", "TimeLimit.truncated")
    serve(Talker(kept + moved))
    with VecEnv(server) as envs:
        envs.reset()
        info = [envs.step(np.zeros((1, 1)))[3][0] for _ in range(2)][-1]
        assert [envs.reset_infos[0][key] for key in kept] == [f"my {key} 0" for key in kept]
    assert [info[key] for key in kept] == [f"my {key} 2" for key in kept]
    assert [info[f"simulator_{key}"] for key in moved] == [f"my {key} 2" for key in moved]
    assert (info["episode"]["r"], info["terminal_observation"].tolist(), info["TimeLimit.truncated"]) == (2, [2], False)
