"""Any space, and any value of it, crosses the bridge unchanged in both directions."""

import numpy as np
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import bridge
from tests.support.comparing import assert_same
from tests.support.counting import Counter
from tests.support.running import Threads

shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
integers = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
leaves = st.one_of(
    st.builds(spaces.Box, st.just(0), st.just(1), shapes, st.sampled_from([*integers, np.bool_, np.float16])),
    st.builds(spaces.Box, st.sampled_from([-np.inf, -2]), st.just(np.inf), shapes, st.sampled_from(["f4", "f8"])),
    st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-5, 5)),
    st.builds(spaces.MultiDiscrete, st.sampled_from([[2], [3, 4], [[2, 3], [4, 5]]]), st.sampled_from(integers[:4])),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 4, [2, 3]])),
    st.builds(spaces.Text, st.integers(1, 5), min_length=st.integers(0, 1), charset=st.sampled_from(["ab", "é\0字"])),
)
any_space = st.recursive(
    leaves,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.text("zA0/~", max_size=2), parts, min_size=1, max_size=3).map(
            lambda entries: spaces.Dict(list(entries.items()))
        )
    ),
    max_leaves=5,
)


class Echo(Counter):
    def __init__(self, space):
        super().__init__(observation_space=space, action_space=space, last=space.sample())

    def act(self, agent, action):
        self.last = action

    def observe(self, agent):
        return self.last


def test_spaces_and_values_come_back_the_same(server):
    @settings(max_examples=60)
    @given(any_space)
    def check(space):
        space.seed(0)
        label = {"echo": str(len(echoes))}
        echoes.append(Threads(server).serve(Echo(space), labels=label))
        with bridge.GymEnv(server, labels=label) as env:
            assert env.observation_space == env.action_space == space
            assert_same(env.reset()[0], echoes[-1].last)
            assert_same(env.step(action := space.sample())[0], action)

    echoes = []
    check()
