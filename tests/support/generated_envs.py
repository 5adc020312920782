"""Gymnasium environments drawn by Hypothesis: any spaces, infos, options and masks."""

import copy
from dataclasses import dataclass

import gymnasium
import numpy as np
from gymnasium import spaces
from hypothesis import Phase, settings
from hypothesis import strategies as st

from bridge import EntityList


def examples(count):
    """Settings for a property that starts a simulator for each example, which makes shrinking take minutes."""
    return settings(max_examples=count, phases=[Phase.generate])


class Mission(gymnasium.Space):
    """A space of text with a class of its own, as MiniGrid has."""

    def __init__(self):
        super().__init__(dtype=str)

    def sample(self, mask=None):
        return f"find the {self.np_random.choice(['door', 'key', 'clé'])}"

    def contains(self, value):
        return isinstance(value, str)

    def __eq__(self, other):
        return isinstance(other, Mission)


class SmallGraph(spaces.Graph):
    def sample(self, mask=None):
        return super().sample(num_nodes=3)


def unnamed(strategy):
    """The same strategy with a short repr, since Hypothesis spends seconds on that of a recursive one."""

    @st.composite
    def drawn(draw):
        return draw(strategy)

    return drawn()


def dicts_of(keys, parts):
    return st.dictionaries(keys, parts, min_size=1, max_size=3).map(lambda entries: spaces.Dict(list(entries.items())))


def tuples_of(parts):
    return st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)


shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
integers = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
boxes = st.one_of(
    st.builds(spaces.Box, st.just(0), st.just(1), shapes, st.sampled_from([*integers, np.bool_, np.float16])),
    st.builds(spaces.Box, st.sampled_from([-np.inf, -2, 1]), st.just(np.inf), shapes, st.sampled_from(["f4", "f8"])),
)
discretes = st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-5, 5))
fixed_leaves = st.one_of(
    boxes,
    discretes,
    st.builds(spaces.MultiDiscrete, st.sampled_from([[2], [3, 4], [[2, 3], [4, 5]]]), st.sampled_from(integers[:4])),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 4, [2, 3]])),
)
text_keys = st.text("zA0/~", max_size=2)
keys = text_keys | st.sampled_from([0, 7, -1.5, None, b"0", (0, "a"), frozenset([1, 2]), np.int32(3)])
texts = st.builds(spaces.Text, st.integers(1, 5), min_length=st.integers(0, 1), charset=st.sampled_from(["ab", "é\0"]))
fixed_spaces = unnamed(fixed_leaves | tuples_of(fixed_leaves) | dicts_of(keys, fixed_leaves))
graph_parts = st.sampled_from([spaces.Box(-1, 1, (2,)), spaces.Discrete(3)]).map(copy.deepcopy)
any_space = st.recursive(
    st.one_of(
        fixed_leaves,
        texts,
        st.builds(EntityList, fixed_spaces, st.integers(1, 3)),
        st.builds(spaces.Sequence, fixed_spaces, stack=st.booleans()),
        st.builds(SmallGraph, graph_parts, st.none() | graph_parts),
        st.builds(Mission),
    ),
    lambda parts: unnamed(
        st.one_of(
            tuples_of(parts),
            dicts_of(keys, parts),
            st.builds(spaces.Sequence, parts),
            st.lists(parts, min_size=1, max_size=2).map(spaces.OneOf),
        )
    ),
    max_leaves=4,
)

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.text("a\0é", max_size=3),
    st.binary(max_size=3),
    st.sampled_from([np.float16(0.1), np.float32(0.1), np.float64(2), np.int8(-3), np.uint64(2**62), np.bool_(True)]),
)
arrays = st.sampled_from(
    [np.arange(6, dtype=np.int16).reshape(2, 3), np.zeros((0, 2)), np.array([True]), np.array([["a", "bc"]])]
)
plain_values = st.recursive(
    scalars | arrays | st.sets(st.integers(0, 3)) | st.frozensets(text_keys, max_size=2),
    lambda parts: st.one_of(
        st.lists(parts, max_size=3), st.lists(parts, max_size=3).map(tuple), st.dictionaries(keys, parts, max_size=3)
    ),
    max_leaves=5,
)
# The bridge has a use of its own for some of these.
info_keys = keys | st.sampled_from(["end_reason", "applied_action", "active", "deciding", "alive", "episode"])


@dataclass
class Recipe:
    """What a generated environment is made from."""

    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    infos: dict
    """For each key, the values that it takes in turn at random."""
    options: dict
    masks: str | None
    """Where the masks are: "info", "method" or "observation"."""


@st.composite
def recipes(draw, *, values_per_key):
    """With more than one value for each key, an info's types and shapes differ between copies and steps."""
    masks = draw(st.sampled_from([None, None, None, "info", "method", "observation"]))
    choices = st.lists(plain_values, min_size=1, max_size=values_per_key)
    return Recipe(
        draw(any_space),
        draw(discretes if masks else any_space),
        draw(st.dictionaries(info_keys, choices, max_size=4)),
        draw(st.dictionaries(keys, plain_values, max_size=3)),
        masks,
    )


class Generated(gymnasium.Env):
    """All that it returns follows from its seed. It keeps the options and actions that it was given."""

    def __init__(self, recipe):
        self.recipe = recipe
        self.action_space = copy.deepcopy(recipe.action_space)
        self._seen = copy.deepcopy(recipe.observation_space)
        self.observation_space = copy.deepcopy(recipe.observation_space)
        if recipe.masks == "observation":
            mask = spaces.MultiBinary(int(self.action_space.n))
            self.observation_space = spaces.Dict(observation=self.observation_space, action_mask=mask)
        if recipe.masks == "method":
            self.action_masks = lambda: self.mask.astype(bool)
        self.options = []
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._seen.seed(int(self.np_random.integers(1000)))
        self.options.append(options or None)
        return self._observe()

    def step(self, action):
        self.actions.append(copy.deepcopy(action))
        observation, info = self._observe()
        terminated, truncated = (self.np_random.random(2) < 0.25).tolist()
        return observation, self.np_random.normal(), terminated, truncated, info

    def _observe(self):
        random = self.np_random
        observation = self._seen.sample()
        info = {
            key: copy.deepcopy(values[random.integers(len(values))])
            for key, values in self.recipe.infos.items()
            if random.random() < 0.7
        }
        if self.recipe.masks:
            self.mask = random.integers(2, size=self.action_space.n).astype(np.int8)
            self.mask[random.integers(len(self.mask))] = 1
        if self.recipe.masks == "info":
            info["action_mask"] = self.mask
        if self.recipe.masks == "observation":
            observation = {"observation": observation, "action_mask": self.mask}
        return observation, info


def assert_identical(ours, theirs, where="value"):
    """The same values in the same Python types, all the way down. Only a dict's order may differ."""
    assert type(ours) is type(theirs), f"{where}: {ours!r:.200} is not of the type of {theirs!r:.200}"
    if isinstance(theirs, dict):
        assert {(type(key), key) for key in ours} == {(type(key), key) for key in theirs}, where
        for key in theirs:
            assert_identical(ours[key], theirs[key], f"{where}[{key!r}]")
    elif isinstance(theirs, tuple | list) or getattr(theirs, "dtype", None) == np.dtype(object):
        assert len(ours) == len(theirs), where
        for index, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
            assert_identical(mine, other, f"{where}[{index}]")
    elif isinstance(theirs, np.ndarray | np.generic | float):
        np.testing.assert_array_equal(ours, theirs, where, strict=True)
    else:
        assert ours == theirs, where


class Fixed(gymnasium.Env):
    """Always gives one observation and one info, and keeps the actions that it was given."""

    def __init__(self, observation_space=None, action_space=None, observation=0, info=None):
        self.observation_space = spaces.Discrete(1) if observation_space is None else observation_space
        self.action_space = spaces.Discrete(1) if action_space is None else action_space
        self._result = (observation, info or {})
        self.actions = []

    def reset(self, *, seed=None, options=None):
        return self._result

    def step(self, action):
        self.actions.append(action)
        return self._result[0], 0.0, False, False, self._result[1]


def with_unsendable_info():
    return Fixed(info={"handle": object(), "kept": 1})


def irregular():
    """An environment with every kind of irregular space, in both directions."""
    point = spaces.Box(-1, 1, (2,))
    observations = spaces.Dict(
        [
            ("mission", Mission()),
            ("path", spaces.Sequence(point, stack=True)),
            ("words", spaces.Sequence(spaces.Text(3, charset="ab"))),
            (0, SmallGraph(point, spaces.Discrete(3))),
            ((1, "a/b"), EntityList(point, 3)),
        ]
    )
    actions = spaces.Tuple([spaces.OneOf([spaces.Discrete(3), point]), spaces.Sequence(spaces.Discrete(4)), Mission()])
    infos = {"cell": [(1, 2), None], "raw": [b"\0\xff\0"], 7: [np.float32(0.1)], "seen": [{0: {1, 2}}]}
    return Generated(Recipe(observations, actions, infos, {}, None))
