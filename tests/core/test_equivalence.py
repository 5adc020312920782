"""A bridged Gymnasium environment is the local one, bit for bit."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import bridge
from tests.support.comparing import assert_same
from tests.support.running import sim

# HalfCheetah never terminates, so its limit is shortened to have endings.
ENVS = {"HalfCheetah-v5": 25, "CartPole-v1": 20, "FrozenLake-v1": 6, "tests.support.gym_envs:Camera-v0": 100}


def without_prob(info):
    """FrozenLake's is an int at reset, so SyncVectorEnv rounds other slots' floats in the same step down."""
    return {key: without_prob(v) if isinstance(v, dict) else v for key, v in info.items() if key != "prob"}


def compare_runs(bridged, local, steps=80):
    assert bridged.single_observation_space == local.single_observation_space
    assert bridged.action_space == local.action_space
    local.action_space.seed(1)
    ours, theirs, endings = bridged.reset(seed=0), local.reset(seed=0), 0
    for step in range(steps):
        assert_same((*ours[:-1], without_prob(ours[-1])), (*theirs[:-1], without_prob(theirs[-1])), f"step {step}")
        ended = theirs[2] | theirs[3] if len(theirs) == 5 else np.zeros(local.num_envs, bool)
        endings += ended.sum()
        if local.metadata["autoreset_mode"] is AutoresetMode.DISABLED and ended.any():
            seed = step if step % 2 else None
            ours, theirs = (envs.reset(seed=seed, options={"reset_mask": ended.copy()}) for envs in (bridged, local))
            continue
        actions = local.action_space.sample()
        if step % 2 and isinstance(actions, np.ndarray) and actions.dtype == np.float32:
            actions = actions.astype(np.float64) * 1.7
        ours, theirs = bridged.step(actions), local.step(actions)
    assert endings >= local.num_envs


@pytest.mark.parametrize("transport", ["grpc", "tcp", "shm"])
@pytest.mark.parametrize(("env_id", "limit"), ENVS.items())
def test_a_simulator_in_a_second_process_equals_sync_vector_env(server, env_id, limit, transport):
    for copies in (3, 2):
        server.launch(sim(f"gym:{env_id}", "--arg", f"max_episode_steps={limit}", copies=copies, transport=transport))
    for mode in AutoresetMode:
        local = SyncVectorEnv([lambda: gymnasium.make(env_id, max_episode_steps=limit)] * 5, autoreset_mode=mode)
        with bridge.VectorEnv(server, autoreset_mode=mode) as bridged:
            assert {member.connection.link.lane for member in bridged.fleet.members} == {transport}
            compare_runs(bridged, local)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("env_id", ENVS)
def test_check_env_passes(env_id):
    name = "Bridged" + env_id.rpartition(":")[2]
    bridge.register(name, launch=sim(f"gym:{env_id}"))
    with gymnasium.make(name) as env:
        check_env(env.unwrapped)
        assert_same(env.reset(seed=3), gymnasium.make(env_id).reset(seed=3))
