"""Nothing invalid reaches a learner or a simulator, and the error says whose fault it is."""

import threading

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge import errors
from bridge.protocol.generated import bridge_pb2 as pb
from tests.support.counting import Counter, zeros
from tests.support.raw import RawClient, added, batch, hello, tensor

FLT_MAX = float(np.finfo(np.float32).max)


class Poisoned(Counter):
    """Agent 1 sends a bad value in the second step of its first episode."""

    bad_reward = bad_observation = None

    def _is_due(self, agent):
        return (agent, self.episode[agent], self.step[agent]) == (1, 1, 2)

    def reward(self, agent):
        return self.bad_reward if self.bad_reward and self._is_due(agent) else super().reward(agent)

    def observe(self, agent):
        return self.bad_observation if self.bad_observation and self._is_due(agent) else super().observe(agent)


@pytest.mark.parametrize(
    ("poison", "problem"),
    [
        *[({"bad_reward": value}, f"the reward is {value}") for value in (np.nan, np.inf, -np.inf, FLT_MAX, -FLT_MAX)],
        ({"bad_observation": [0, np.nan, 0]}, "the observation holds NaN"),
    ],
)
def test_an_invalid_value_names_the_simulator_agent_field_and_tick(server, serve, poison, problem):
    serve(Poisoned(3, **poison))
    envs = bridge.VectorEnv(server)
    envs.reset()
    envs.step(zeros(envs))
    with pytest.raises(errors.InvalidValueError) as raised:
        envs.step(zeros(envs))
    for part in ("simulator 'Poisoned'", "is at fault in tick 4", "agent 1 of behavior 'agent'", problem):
        assert part in str(raised.value)
    assert envs.reset()[0][:, 1].tolist() == [2, 2, 2]


@pytest.mark.parametrize("size", [3, 20_000])
def test_infinite_observations_pass_and_a_nan_among_them_is_found(server, serve, size):
    observation = np.resize(np.float32([np.inf, -np.inf, FLT_MAX]), size)
    space = spaces.Box(-np.inf, np.inf, (size,))
    serve(Counter(observation_space=space, observe=lambda agent: observation))
    env = bridge.GymEnv(server)
    assert env.reset()[0].tolist() == observation.tolist()
    observation[-1] = np.nan
    with pytest.raises(errors.InvalidValueError):
        env.step(0)


@pytest.mark.parametrize("poison", [{"bad_reward": np.inf}, {"bad_observation": [np.nan] * 3}])
@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_on_invalid_truncate_ends_only_that_episode_and_counts_it(server, serve, poison, mode):
    serve(Poisoned(3, **poison))
    envs = bridge.VectorEnv(server, on_invalid="truncate", autoreset_mode=mode)
    envs.reset()
    envs.step(zeros(envs))
    observations, rewards, terminated, truncated, info = envs.step(zeros(envs))
    assert (rewards.tolist(), truncated.tolist(), terminated.any()) == ([10, 0, 10], [False, True, False], False)
    assert (info["final_obs"] if mode == "same_step" else observations)[1].tolist() == [1, 1, 1]
    assert (info["end_reason"][1], envs.fleet.invalid_values) == ("invalid_value", 1)
    assert envs.step(zeros(envs))[0].tolist() == [[0, 1, 3], [1, 2, mode == "same_step"], [2, 1, 3]]


@pytest.mark.parametrize(
    ("space", "actions", "problem"),
    [
        (
            spaces.Discrete(3),
            [0, 0, 0, 3],
            r"agent 1 of behavior 'agent' in simulator 1 .* tick 2, the action 3 is not",
        ),
        (spaces.Discrete(3), [0, 0, -1, 0], "agent 0 .* the action -1 is not in Discrete"),
        (spaces.Discrete(3), [0, 0, 0, 0.5], "agent 1 .* the action 0.5 is not a int64"),
        (spaces.Discrete(3), [0, 0, 0], "there are 3 actions"),
        (spaces.Discrete(3), ["left"] * 4, "must hold numbers"),
        (spaces.Discrete(3), 1, r"has shape \(\)"),
        (spaces.Box(-1, 1, (2,)), [[0, 0]] * 3 + [[0, np.nan]], "agent 1 .* holds NaN"),
        (spaces.Box(-1, 1, (2,)), np.zeros((4, 3)), r"has shape \(4, 3\), not \(agents, 2\)"),
        (spaces.MultiBinary(1), [[0], [1], [0], [5]], "agent 1 .* holds 5, not 0 or 1"),
        (spaces.Dict(jump=spaces.Discrete(2)), {"duck": [0] * 4}, "dict with the key 'jump'"),
    ],
)
def test_a_bad_action_is_refused_before_anything_is_sent(server, serve, space, actions, problem):
    simulators = [serve(Counter(2, action_space=space, act=lambda *_: None)) for _ in range(2)]
    envs = bridge.VectorEnv(server, 2)
    envs.reset()
    with pytest.raises(errors.InvalidActionError, match=f"{problem}.*The policy is at fault"):
        envs.step(actions)
    assert envs.step(envs.action_space.sample())[0][:, 2].tolist() == [1] * 4
    assert [simulator.advances for simulator in simulators] == [1, 1]


def observed(values, dtype=np.float32, key=""):
    return batch(observations=[pb.Column(key=key, tensor=tensor(values, dtype))])


@pytest.mark.parametrize(
    ("events", "problem"),
    [
        ([batch(3)], "3 rows, and the capacity is 2"),
        ([observed(np.zeros((2, 3)))], r"observation has shape \(2, 3\), not \(2, 2\)"),
        ([observed(np.zeros((2, 2)), np.float64)], "observation has dtype float64, not float32"),
        ([observed(np.zeros((2, 2)), key="/eyes")], "columns have the keys"),
        ([batch(rewards=tensor([0], np.float64))], r"rewards has shape \(1,\), not \(2,\)"),
        ([batch(rewards=pb.Tensor(dtype=pb.DTYPE_FLOAT64, shape=[2], length=16))], "past the end of the attachment"),
        ([batch(completions=tensor([0, 7], np.uint8))], "completion in row 1 is 7"),
        ([batch(ids=tensor([0, 2], np.uint32))], "the id 2 is out of range"),
        ([batch(ids=tensor([1, 1], np.uint32))], "the id 1 comes twice"),
        ([added(1)], "agent 1 of behavior 'agent' is added, but is there already"),
        ([pb.Event(agents_removed={"ids": [1]}), batch()], "agent 1 .* has a row, but it was not added"),
        ([batch(completions=tensor([1, 0], np.uint8)), batch()], "agent 0 .* its episode has ended"),
        ([pb.Event(arenas_reset={"ids": [0]})], "declared no arenas"),
    ],
)
def test_a_wrong_count_shape_or_id_is_blamed_on_the_simulator(server, events, problem):
    with RawClient(server) as client:
        client.greet(hello())
        fleet = bridge.Fleet(server)
        threading.Thread(target=client.answer, args=(added(0, 1), batch()), daemon=True).start()
        fleet.reset()
        fleet.send({"agent": [0, 0]})
        client.answer(*events)
        with pytest.raises(errors.ProtocolError, match=f"simulator 'raw' .* at fault in tick 2: .*{problem}"):
            fleet.recv()


def test_a_tick_that_answers_another_command_is_refused(server):
    with RawClient(server) as client:
        client.greet(hello())
        threading.Thread(target=client.answer, kwargs={"command": 0}, daemon=True).start()
        with pytest.raises(errors.ProtocolError, match="both must be 1"):
            bridge.Fleet(server).reset()
