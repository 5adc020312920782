"""Lists of entities are declared with a maximum, given as plain lists, and received padded."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import bridge
from bridge import EntityList
from bridge.errors import SimulatorError, UsageError
from bridge.protocol.layout import EntityLeaves, Layout
from tests.support.comparing import assert_same
from tests.support.counting import Counter
from tests.support.generated_envs import fixed_spaces

ENEMY = spaces.Dict(kind=spaces.Discrete(3, start=1), place=spaces.Box(-9, 9, (2,)))


class Field(Counter):
    """Agent i sees i + step enemies."""

    observation_space = spaces.Dict(enemies=EntityList(ENEMY, 3), me=spaces.Discrete(9))

    def observe(self, agent):
        count = agent + self.step[agent]
        return {"me": agent, "enemies": [{"kind": 2, "place": (agent, index)} for index in range(count)]}


def test_plain_lists_arrive_padded_and_one_too_long_is_an_error(server, serve):
    serve(Field(3))
    with bridge.VectorEnv(server) as envs:
        assert repr(envs.single_observation_space["enemies"]) == f"EntityList({ENEMY}, max_length=3)"
        observations, _ = envs.reset()
        assert observations in envs.observation_space
        assert observations["enemies"]["length"].tolist() == [0, 1, 2]
        assert observations["enemies"]["items"]["kind"].tolist() == [[1, 1, 1], [2, 1, 1], [2, 2, 1]]
        assert observations["enemies"]["items"]["place"][2].tolist() == [[2, 0], [2, 1], [0, 0]]
        assert envs.step([0, 0, 0])[0]["enemies"]["length"].tolist() == [1, 2, 3]
        with pytest.raises(SimulatorError, match="has 4 entities, and its max_length is 3"):
            envs.step([0, 0, 0])


def test_an_action_may_be_a_plain_list(server, serve):
    space = EntityList(spaces.Discrete(5), 4)
    counter = serve(Counter(action_space=space))
    taken = []
    counter.act = lambda agent, action: taken.append(space.unpad(action))
    with bridge.GymEnv(server) as env:
        env.reset()
        env.step([4, 2])
        env.step([])
    assert taken == [[4, 2], []]


def test_a_layout_says_which_leaves_are_a_list():
    layout = Layout(Field.observation_space)
    assert [(leaf.key, leaf.shape) for leaf in layout.leaves] == [
        ("/enemies/items/kind", (3,)),
        ("/enemies/items/place", (3, 2)),
        ("/enemies/length", ()),
        ("/me", ()),
    ]
    assert layout.entity_lists == (EntityLeaves("/enemies", 3, range(2), 2),)
    assert not layout.has_objects


@pytest.mark.parametrize("length", [-1, 3])
def test_a_batch_with_an_impossible_length_is_refused(length):
    layout = Layout(EntityList(spaces.Box(0, 1), 2))
    with pytest.raises(UsageError, match=f"'/length' is {length}, and must be from 0 to 2"):
        layout.columns({"items": np.zeros((2, 2, 1)), "length": [2, length]}, 2, "the observation")


@settings(max_examples=50)
@given(fixed_spaces, st.integers(0, 3))
def test_padding_stays_in_the_space_and_can_be_undone(item_space, count):
    space = EntityList(item_space, 3)
    item_space.seed(0)
    items = [item_space.sample() for _ in range(count)]
    assert space.pad(items) in space
    assert_same(space.unpad(space.pad(items)), items)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: EntityList(spaces.Text(3), 2), "must have a fixed shape"),
        (lambda: EntityList(EntityList(ENEMY, 2), 2), "must have a fixed shape"),
        (lambda: EntityList(ENEMY, 0), "whole number above 0"),
        (lambda: EntityList(ENEMY, 2).pad([{"kind": 1}]), "must have the part 'place'"),
        (lambda: EntityList(ENEMY, 2).pad([{"kind": 1.5, "place": (0, 0)}]), "1.5 in row 0"),
        (lambda: EntityList(ENEMY, 2).pad(None), "must be a list of entities"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(UsageError, match=message):
        make()
