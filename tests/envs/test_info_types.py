"""An info's numbers keep their own types, where those differ between copies, agents or steps."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import bridge
from bridge.errors import ProtocolError
from bridge.protocol.codec.info_columns import InfoReader
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.info import info_of_row
from bridge.protocol.tensors import Budget, write_inline
from tests.support.generated_envs import Fixed, Generated, Recipe, assert_identical
from tests.support.zoo_envs import Pond

NUMBERS = [True, 2, 0.1, np.float32(0.1), np.float64(3), np.int8(-3), np.uint64(2**40), np.bool_(False)]
VARIED = {
    "number": NUMBERS,
    "array": [np.array([1, 2], np.int16), np.array([0.5, 2], np.float32), np.array([True, False])],
    "large": [np.array([2**60 + 1]), np.array([0.5])],
    "inner": [{"number": number} for number in NUMBERS],
}


def varied():
    return Generated(Recipe(spaces.Discrete(2), spaces.Discrete(2), VARIED, {}, None))


@pytest.mark.parametrize("lane", ["shm", "grpc"])
@pytest.mark.parametrize("copies", [[3], [1, 1, 1], [2, 1]], ids=str)
def test_each_row_of_a_fleet_has_its_own_types(server, serve, copies, lane):
    for count in copies:
        serve([varied() for _ in range(count)], lane)
    local = [varied() for _ in range(3)]
    expected = [env.reset(seed=slot)[1] for slot, env in enumerate(local)]
    has_ended = [False] * 3
    with bridge.VectorEnv(server, len(copies)) as envs:
        envs.reset(seed=0)
        for _ in range(40):
            for slot, info in enumerate(expected):
                assert_identical(info_of_row(envs.latest.info, slot), info)
            envs.step(np.zeros(3, np.int64))
            results = [env.reset() if ended else env.step(0) for env, ended in zip(local, has_ended, strict=True)]
            expected = [result[-1] for result in results]
            has_ended = [any(result[2:4]) for result in results]


class Tally(Pond):
    """Each agent's info has a number of another type."""

    def step(self, actions):
        *results, infos = super().step(actions)
        return *results, {agent: {"tally": NUMBERS[self.possible_agents.index(agent)]} for agent in infos}


def test_each_agent_of_a_game_has_its_own_type(server, serve):
    serve(Tally())
    local = Tally()
    local.reset(seed=0)
    with bridge.ParallelEnv(server, on_masked="pass") as env:
        env.reset(seed=0)
        actions = {agent: local.action_space(agent).sample() for agent in local.agents}
        ours = env.step(actions)[-1]
    theirs = local.step(actions)[-1]
    assert len(theirs) > 1
    for agent, info in theirs.items():
        assert_identical(ours[agent]["tally"], info["tally"])


def first_info(server, serve, values, *, is_one_simulator):
    envs = [Fixed(info={"key": value, "inner": {"key": value}}) for value in values]
    for target in [envs] if is_one_simulator else envs:
        serve(target)
    with bridge.VectorEnv(server, num_envs=len(envs)) as bridged:
        return bridged.reset()[1], SyncVectorEnv([lambda env=env: env for env in envs]).reset()[1]


@pytest.mark.parametrize("is_one_simulator", [True, False])
@pytest.mark.parametrize(
    "values",
    [
        (0, 2.0),
        (0.5, 2),
        (True, 0),
        (np.float32(0.5), 0.1),
        (np.float32(0.5), np.nan),
        (np.int8(1), 100),
        (np.array([1, 2], np.int16), np.array([3.0, 4.0])),
    ],
    ids=str,
)
def test_a_batch_has_the_first_copys_type_as_in_sync_vector_env(server, serve, values, is_one_simulator):
    assert_identical(*first_info(server, serve, values, is_one_simulator=is_one_simulator))


@pytest.mark.parametrize("values", [(0, 0.7), (True, 2), (np.float16(1), 1e6), (np.float32(1), 1e300)], ids=str)
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_batch_stays_wide_where_sync_vector_env_would_change_a_value(server, serve, values):
    ours, theirs = first_info(server, serve, values, is_one_simulator=True)
    assert ours["key"].tolist() == [float(value) for value in values] != theirs["key"].tolist()


@pytest.mark.parametrize("code", [0, 99, pb.DTYPE_TEXT])
def test_a_row_type_that_is_no_number_is_refused(code):
    message = pb.InfoColumn(path=["key"])
    write_inline(message.tensor, np.zeros(1))
    write_inline(message.row_types, np.array([code], np.uint8))
    with pytest.raises(ProtocolError, match="key"):
        InfoReader(message, 1).read(b"", Budget(100))
