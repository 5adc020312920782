"""The policy `random`."""

import copy
from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.policies.actor import Policy
from bridge.protocol.layout import Layout, Leaf
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array


class RandomPolicy:
    """Samples the action space, evenly among the choices that the masks allow."""

    def __call__(self, observations: Any) -> Any:
        """Refuse, since observations do not say what can be done."""
        raise UsageError("the random policy needs an action space: call the result of its bind(behavior)")

    def bind(self, behavior: BehaviorSpec) -> Policy:
        """A policy that draws each row's action from that row's seed."""
        # A copy, because sampling reseeds the spaces.
        layout = Layout(copy.deepcopy(behavior.action_space))

        def act(observations: Any, masks: Any, seeds: Array) -> Any:
            generators = [np.random.default_rng(seed) for seed in seeds.tolist()]
            allowed = [None] * len(layout.leaves) if masks is None else layout.split(masks, "the mask")
            return layout.nest([_sample(*pair, generators) for pair in zip(layout.leaves, allowed, strict=True)])

        return act


def _sample(leaf: Leaf, mask: Array | None, generators: list[np.random.Generator]) -> Array:
    if leaf.choices is None:
        return leaf.column([_sample_space(leaf, generator) for generator in generators], "the action")
    starts, sizes = leaf.choices
    if mask is None:
        chosen = np.array([generator.integers(sizes) for generator in generators])
    else:
        # Each allowed choice is as likely as any other to get the highest score.
        scores = np.where(mask, [generator.random(leaf.mask_size) for generator in generators], -1)
        elements = np.split(scores, leaf.mask_offsets[1:], axis=1)
        chosen = np.stack([element.argmax(axis=1) for element in elements], axis=1)
    return np.asarray(chosen + starts, leaf.dtype).reshape(-1, *leaf.shape)


def _sample_space(leaf: Leaf, generator: np.random.Generator) -> Any:
    leaf.space.seed(int(generator.integers(2**63)))
    return leaf.space.sample()
