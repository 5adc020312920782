"""A bridged Gymnasium environment is the local one, bit for bit."""

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import bridge
from tests.support.comparing import assert_same, compare_runs
from tests.support.running import sim

# HalfCheetah never terminates, so its limit is shortened to have endings.
ENVS = {"HalfCheetah-v5": 25, "CartPole-v1": 20, "FrozenLake-v1": 6, "tests.support.gym_envs:Camera-v0": 100}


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
