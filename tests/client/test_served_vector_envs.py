"""A Gymnasium vector environment is served as it is, whatever its own autoreset mode."""

import gymnasium
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper

import bridge
from tests.support.comparing import compare_runs
from tests.support.gym_envs import Camera


@pytest.mark.parametrize("own_mode", AutoresetMode)
def test_a_wrapped_vector_env_gives_what_its_environments_would(server, serve, own_mode):
    serve(VectorWrapper(SyncVectorEnv([Camera] * 3, autoreset_mode=own_mode)))
    with bridge.VectorEnv(server, autoreset_mode=own_mode) as bridged:
        compare_runs(bridged, SyncVectorEnv([Camera] * 3, autoreset_mode=own_mode), 40)


@pytest.mark.parametrize("own_mode", AutoresetMode)
def test_the_trainer_may_use_another_mode(server, serve, own_mode):
    # It may then reset a slot twice, which draws other random numbers, so this lake has none.
    lakes = [lambda: gymnasium.make("FrozenLake-v1", is_slippery=False, max_episode_steps=6)] * 3
    serve(VectorWrapper(SyncVectorEnv(lakes, autoreset_mode=own_mode)))
    for mode in AutoresetMode:
        with bridge.VectorEnv(server, autoreset_mode=mode) as bridged:
            compare_runs(bridged, SyncVectorEnv(lakes, autoreset_mode=mode))


def test_an_env_that_is_vectorised_by_hand(server, serve):
    def make():
        return gymnasium.make_vec("CartPole-v1", 4, vectorization_mode="vector_entry_point")

    serve(make())
    with bridge.VectorEnv(server) as bridged:
        compare_runs(bridged, gymnasium.wrappers.vector.TransformReward(make(), lambda rewards: rewards.astype(float)))
    with pytest.raises(bridge.BridgeError, match="needs the capability"):
        bridge.VectorEnv(server, autoreset_mode="same_step")


def test_a_nested_info_is_only_in_the_rows_that_have_it(server, serve):
    serve(gymnasium.wrappers.vector.RecordEpisodeStatistics(gymnasium.make_vec("CartPole-v1", 3, "sync")))
    envs = bridge.VectorEnv(server)
    envs.reset(seed=0)
    while not (step := envs.step([0, 1, 0]))[2].any():
        assert "episode" not in step[4]
    assert step[4]["_episode"].tolist() == step[2].tolist() != [True] * 3


def test_one_environment_cannot_stand_for_several():
    with pytest.raises(bridge.BridgeError, match="one environment twice"):
        bridge.client.run([Camera()] * 2, "127.0.0.1:0")
