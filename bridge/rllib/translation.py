"""A behavior's spaces and values in the form that RLlib's default models take."""

import math
from copy import deepcopy
from typing import Any, Literal

import numpy as np
import tree  # type: ignore[import-untyped]
from gymnasium import spaces

from bridge.errors import InvalidActionError, UsageError
from bridge.protocol.layout import Leaf
from bridge.protocol.spaces import Space
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array

OBSERVATIONS = "observations"
Masks = bool | Literal["advisory"]

ACTION_MASK = "action_mask"


class Translation:
    """Translates one agent's values at a time, as RLlib handles them.

    Args:
        behavior: Whose values they are.
        preprocess: Make each observation a float32 vector, or a float32 image if it has three axes.
        masks: If the behavior has masks, make each observation {"observations": ..., "action_mask": ...}.
    """

    def __init__(self, behavior: BehaviorSpec, *, preprocess: bool, masks: Masks) -> None:
        if preprocess and behavior.observations.has_objects:
            raise UsageError(
                f"the behavior {behavior.name!r} observes text or an irregular space, "
                "which RLlib's default models cannot read; give preprocess=False and an RLModule of your own"
            )
        # A served Gymnasium environment looks to RLlib as it does locally, unless its masks are asked for.
        is_wanted = masks == "advisory" if behavior.advisory_masks else bool(masks)
        self.has_masks = is_wanted and behavior.has_masks
        self._behavior = behavior
        self._preprocess = preprocess
        actions = behavior.actions
        self._actions = actions
        self._is_shifted = any(leaf.choices and leaf.choices[0].any() for leaf in actions.leaves)
        # RLlib lays out logits with the keys of each Dict sorted, whatever order the space has.
        self._logit_order = tree.flatten(actions.nest(list(np.arange(len(actions.leaves)))))
        self.action_space = _from_zero(behavior.action_space)
        self.observation_space = self._observation_space()

    def _observation_space(self) -> Space:
        space = deepcopy(self._behavior.observation_space)
        if self._preprocess:
            box: Any = space if isinstance(space, spaces.Box) else spaces.flatten_space(space)
            shape = box.shape if len(box.shape) == 3 else (math.prod(box.shape),)
            with np.errstate(over="ignore"):
                space = spaces.Box(self._floats(box.low), self._floats(box.high), shape, np.float32)
        if not self.has_masks:
            return space
        logits = sum(map(_logit_count, self._actions.leaves))
        return spaces.Dict({ACTION_MASK: spaces.Box(0, 1, (logits,), np.int8), OBSERVATIONS: space})

    def observation(self, value: Any, mask: Any) -> Any:
        """One agent's observation and mask, as a value of `observation_space`."""
        if self._preprocess:
            space = self._behavior.observation_space
            value = self._floats(value if isinstance(space, spaces.Box) else spaces.flatten(space, value))
        return {ACTION_MASK: self._flat_mask(mask), OBSERVATIONS: value} if self.has_masks else value

    @staticmethod
    def _floats(array: Any) -> Array:
        floats: Array = array.astype(np.float32)
        if array.ndim != 3:
            return floats.ravel()
        return floats / np.float32(255) if array.dtype == np.uint8 else floats

    def _flat_mask(self, mask: Any) -> Array:
        """A flag for each logit. Those of a continuous action are always set."""
        leaves = self._actions.leaves
        parts = self._actions.split(mask, "the mask")
        flags = [parts[i] if leaves[i].choices else np.ones(_logit_count(leaves[i])) for i in self._logit_order]
        return np.concatenate(flags, axis=None).astype(np.int8)

    def action(self, value: Any) -> Any:
        """One of RLlib's actions, or a batch of them, as the simulator numbers its choices."""
        if not self._is_shifted:
            return value
        try:
            parts = self._actions.split(value, "the action")
        except UsageError as error:
            raise InvalidActionError(f"{error}. The policy is at fault; nothing was sent") from None
        pairs = zip(self._actions.leaves, map(np.asarray, parts), strict=True)
        return self._actions.nest([part + getattr(leaf.space, "start", 0) for leaf, part in pairs])


def _logit_count(leaf: Leaf) -> int:
    """A continuous action has a mean and a spread for each element."""
    return leaf.mask_size or 2 * math.prod(leaf.shape)


def _from_zero(space: Space) -> Space:
    """RLlib numbers choices from 0, whatever a space's `start` says."""
    match space:
        case spaces.Discrete():
            return spaces.Discrete(int(space.n))
        case spaces.MultiDiscrete():
            return spaces.MultiDiscrete(space.nvec)
        case spaces.Tuple():
            return spaces.Tuple(map(_from_zero, space.spaces))
        case spaces.Dict():
            return spaces.Dict({key: _from_zero(part) for key, part in space.spaces.items()})
    return deepcopy(space)
