"""With SAME_STEP, a planned tick's final rows are checked, and share memory with nothing."""

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge.client import Simulator
from bridge.errors import InvalidValueError
from tests.fleet.test_planned_frames import overwrite

BOX = spaces.Box(-np.inf, np.inf, (1,))
LENGTH = 3


class Reuser(Simulator):
    """Agent 0's episodes last three steps. Every callback's result is in one buffer, which the next overwrites."""

    capacity = 2
    action_space = spaces.Discrete(2)

    def __init__(self, *, is_nested=False, final_reward=1.0, final_observation=LENGTH):
        self.observation_space = spaces.Dict(steps=BOX) if is_nested else BOX
        self._is_nested = is_nested
        self._final_reward = final_reward
        self._final_observation = final_observation
        self._steps = np.zeros(2)
        self._buffer = np.zeros((3, 2), np.float32)

    def _reused(self, row, values):
        self._buffer[row, : len(values)] = values
        return self._buffer[row, : len(values)]

    def reset_batch(self, agents, seeds, options):
        self._steps[agents] = 0

    def act_batch(self, agents, actions):
        self._steps[agents] += 1

    def advance(self):
        pass

    def completion_batch(self, agents):
        return (agents == 0) & (self._steps[agents] == LENGTH)

    def reward_batch(self, agents):
        return np.where(self.completion_batch(agents), self._final_reward, 0.0)

    def observe_batch(self, agents):
        values = np.where(self.completion_batch(agents), self._final_observation, self._steps[agents])
        column = self._reused(0, values)[:, None]
        return {"steps": column} if self._is_nested else column

    def info_batch(self, agents):
        return {"once": self._reused(1, self._steps[agents]), "twice": self._reused(2, 2 * self._steps[agents])}


def last_step(server):
    envs = bridge.VectorEnv(server, autoreset_mode="same_step")
    envs.reset()
    for _ in range(LENGTH - 1):
        overwrite(envs.step(np.zeros(2, np.int64)))
    return envs.step(np.zeros(2, np.int64))


@pytest.mark.parametrize("is_nested", [False, True])
def test_the_reset_does_not_change_the_final_row(server, serve, is_nested):
    serve(Reuser(is_nested=is_nested), "shm")
    *_, info = last_step(server)
    final = info["final_obs"][0]
    assert (final["steps"] if is_nested else final).tolist() == [3]
    assert (info["final_info"]["once"].tolist(), info["final_info"]["twice"].tolist()) == ([3, 0], [6, 0])
    assert info["once"].tolist() == [0, 3]


def test_each_array_of_flags_is_the_users_own(server, serve):
    serve(Reuser(), "shm")
    *_, info = last_step(server)
    final_info = info["final_info"]
    flags = [info["_once"], info["_twice"], info["_final_obs"], info["_final_info"]]
    flags += [final_info["_once"], final_info["_twice"]]
    for one, expected in zip(flags, [[True, True]] * 2 + [[True, False]] * 4, strict=True):
        assert one.tolist() == expected
        one.fill(False)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"final_reward": np.nan}, "the reward is nan"),
        ({"final_reward": np.inf}, "the reward is inf"),
        ({"final_reward": -np.inf}, "the reward is -inf"),
        ({"final_observation": np.nan}, "holds NaN"),
    ],
)
def test_an_invalid_final_row_is_refused(server, serve, fault, words):
    serve(Reuser(**fault), "shm")
    with pytest.raises(InvalidValueError, match=words):
        last_step(server)
