"""Any space, and any value of it, crosses the bridge unchanged in both directions."""

import copy
import enum
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings

import bridge
from bridge.errors import InvalidActionError, InvalidValueError, LimitError, ProtocolError, UsageError
from bridge.protocol.codec.frames import column_readers
from bridge.protocol.codec.hello import decode_hello
from bridge.protocol.custom_space import CustomSpace
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.layout import Layout
from bridge.protocol.limits import Limits
from bridge.protocol.space_sizes import mask_bytes, row_bytes
from bridge.protocol.spaces import SpaceDecoder, encode_space
from bridge.protocol.tensors import Budget
from tests.support.comparing import assert_same
from tests.support.counting import Counter
from tests.support.generated_envs import Mission, any_space, assert_identical, examples

POINTS = spaces.Sequence(spaces.Box(-1, 1, (2,)), stack=True)


def received(space):
    return SpaceDecoder(b"", Budget(2**24)).decode(encode_space(space), "the space")


class Echo(Counter):
    def __init__(self, space):
        super().__init__(observation_space=space, action_space=space, last=space.sample())

    def act(self, agent, action):
        self.last = action

    def observe(self, agent):
        return self.last


@settings(max_examples=60)
@given(any_space)
def test_a_space_arrives_with_the_same_columns_and_the_size_that_its_message_states(space):
    ours = Layout(received(space))
    theirs = Layout(space)
    if "Mission" not in repr(space):
        assert ours.space == space
    assert received(ours.space) == ours.space
    assert [(leaf.key, leaf.dtype, leaf.shape) for leaf in ours.leaves] == [
        (leaf.key, leaf.dtype, leaf.shape) for leaf in theirs.leaves
    ]
    assert ours.entity_lists == theirs.entity_lists
    assert row_bytes(encode_space(space)) == theirs.row_bytes
    assert mask_bytes(encode_space(space)) == sum(leaf.mask_size for leaf in theirs.leaves)


def test_values_come_back_the_same(server, serve):
    @examples(20)
    @given(any_space)
    def check(space):
        space.seed(0)
        label = {"echo": str(len(echoes))}
        echoes.append(serve(Echo(space), labels=label))
        with bridge.GymEnv(server, labels=label) as env:
            assert_same(env.reset()[0], echoes[-1].last)
            action = space.sample()
            assert_same(env.step(action)[0], action)

    echoes = []
    check()


def test_a_graph_stays_a_graph_and_is_in_its_space(server, serve):
    space = spaces.Graph(spaces.Box(-1, 1, (2,)), spaces.Discrete(3), seed=0)
    echo = serve(Echo(space))
    with bridge.GymEnv(server) as env:
        observation, _ = env.reset()
        assert_identical(observation, echo.last)
        assert observation in env.observation_space


def test_a_custom_space_samples_what_the_real_one_does_and_leaves_it_alone():
    real = Mission()
    real.seed(3)
    untouched = copy.deepcopy(real)
    stand_in = received(real)
    assert stand_in == CustomSpace("Mission", is_text=True)
    assert {stand_in.sample() for _ in range(200)} == {"find the door", "find the key", "find the clé"}
    assert ("go" in stand_in, 3 in stand_in) == (True, False)
    assert [real.sample() for _ in range(9)] == [untouched.sample() for _ in range(9)]


def test_a_custom_space_that_cannot_be_sampled_or_sent_is_named():
    class Opaque(gymnasium.Space):
        def sample(self, mask=None):
            return object()

    with pytest.raises(UsageError, match="'Space' gave no samples"):
        received(gymnasium.Space()).sample()
    with pytest.raises(UsageError, match="the space Opaque are not plain data"):
        encode_space(Opaque())


def test_a_key_that_cannot_travel_becomes_its_text_with_a_warning(server, serve):
    joint = enum.Enum("Joint", "KNEE")
    with pytest.warns(UserWarning, match="sent as the text 'Joint.KNEE'"):
        serve(Echo(spaces.Dict({joint.KNEE: spaces.Discrete(5, start=4)})))
    with warnings.catch_warnings(), bridge.GymEnv(server) as env:
        warnings.filterwarnings("ignore", ".*sent as the text")
        env.reset()
        assert env.step({"Joint.KNEE": 6})[0] == {"Joint.KNEE": 6}


def test_a_nan_inside_an_irregular_value_is_refused_in_both_directions(server, serve):
    echo = serve(Echo(POINTS))
    spoiled = np.array([[0, np.nan]], np.float32)
    with bridge.GymEnv(server) as env:
        env.reset()
        with pytest.raises(InvalidActionError, match="NaN"):
            env.step(spoiled)
        with pytest.raises(InvalidActionError, match="object cannot be sent"):
            env.step([object()])
        echo.last = spoiled
        with pytest.raises(InvalidValueError, match="observation holds NaN"):
            env.reset()


def test_an_invalid_row_ends_on_the_last_valid_value_whatever_the_user_did_to_it(server, serve):
    echo = serve(Echo(POINTS))
    echo.last = np.ones((3, 2), np.float32)
    echo.act = lambda agent, action: setattr(echo, "last", np.full((1, 2), np.nan))
    with bridge.VectorEnv(server, on_invalid="truncate") as envs:
        envs.reset()[0][0].fill(7)
        observations, _, _, truncated, _ = envs.step((np.zeros((0, 2)),))
    assert truncated.tolist() == [True]
    assert_identical(observations, (np.ones((3, 2), np.float32),))


@pytest.mark.parametrize(
    "space",
    [POINTS, spaces.Sequence(Mission()), spaces.Graph(spaces.Discrete(2), None), spaces.OneOf([POINTS]), Mission()],
)
def test_a_row_that_stands_for_nothing_is_in_its_space(space):
    layout = Layout(space)
    assert layout.row(layout.zeros(2), 1) in space


def test_an_irregular_column_needs_a_value_of_its_own_for_each_row():
    leaves = Layout(POINTS).leaves
    with pytest.raises(ProtocolError, match="observation has 1 values for 2 rows"):
        column_readers([pb.Column(values=[pb.Value()])], leaves, 2, "observation")
    outside = pb.Value(tensor=pb.Tensor(dtype=pb.DTYPE_UINT8, shape=[4], length=4))
    (reader,) = column_readers([pb.Column(values=[outside])], leaves, 1, "observation")
    with pytest.raises(ProtocolError, match="in observation, a value points past"):
        reader.read(bytes(4))


def test_stacked_sequences_cannot_double_a_space_past_the_limit():
    message = encode_space(spaces.Box(0, 1, (2**20,)))
    for _ in range(15):
        message = pb.Space(sequence=pb.SequenceSpace(item=message, stack=True))
    with pytest.raises(LimitError, match="past the limit"):
        SpaceDecoder(b"", Budget(2**24)).decode(message, "the space")


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_list_of_entities_past_the_limit_is_refused_before_it_is_built(is_nested):
    huge = pb.Space(entity_list=pb.EntityListSpace(item=encode_space(spaces.Box(0, 1, (1000,))), max_length=2**32 - 1))
    if is_nested:
        huge = pb.Space(sequence=pb.SequenceSpace(item=huge))
    behavior = pb.Behavior(capacity=1, observation_space=huge, action_space=encode_space(spaces.Discrete(2)))
    with pytest.raises(LimitError, match="past the limit"):
        decode_hello(pb.Hello(protocol_version=1, behaviors=[behavior]), b"", Limits())
