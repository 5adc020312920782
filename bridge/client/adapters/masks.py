"""Other libraries' action masks, as the flat flags that travel."""

import enum
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.errors import UsageError
from bridge.protocol.layout import Layout, Leaf
from bridge.protocol.spaces import Space
from bridge.protocol.tensors import Array

MASK_KEY = "action_mask"
MASK_METHOD = "action_masks"


def flat_masks(layout: Layout, given: Any, what: str) -> list[Array]:
    """One agent's mask, in any form that Gymnasium's `sample` or MaskablePPO takes, as flags for each leaf."""
    parts = [None] * len(layout.leaves) if given is None else layout.split(given, what)
    masks = []
    for leaf, part in zip(layout.leaves, parts, strict=True):
        mask = np.ones(leaf.mask_size, np.bool_) if part is None or leaf.choices is None else _flat(part)
        if len(mask) != leaf.mask_size:
            raise UsageError(f"{what} has {len(mask)} flags, and {leaf.space} needs {leaf.mask_size}")
        masks.append(mask)
    return masks


def _flat(mask: Any) -> Array:
    is_nested = isinstance(mask, tuple | list) and len(mask) and not np.isscalar(mask[0])
    return np.concatenate([_flat(part) for part in mask]) if is_nested else np.array(mask, np.bool_).ravel()


def never_empty(leaf: Leaf, masks: Array) -> Array:
    """An agent that must act needs a choice, so an element whose mask allows nothing allows everything."""
    if leaf.choices is None:
        return masks
    allows_any = np.logical_or.reduceat(masks, leaf.mask_offsets, axis=-1)
    return np.asarray(masks | ~allows_any.repeat(leaf.choices[1], axis=-1))


class MaskForm(enum.Enum):
    """Where a Gymnasium environment keeps its masks."""

    METHOD = enum.auto()
    OBSERVATION = enum.auto()
    INFO = enum.auto()


class GymMasks:
    """The masks of a Gymnasium environment. Nothing obliges it to have any, or to make them fit its actions."""

    def __init__(self, actions: Layout, wanted: bool | None) -> None:
        if wanted and not actions.maskable:
            raise UsageError(f"masks need a Discrete or MultiDiscrete action, and this is {actions.space!r:.300}")
        self.form: MaskForm | None = None
        self.may_be_missed = False
        """No masks were found, but a later info may show that there are some."""
        self.exposed_methods = () if actions.maskable or wanted is False else (MASK_METHOD,)
        """MaskablePPO also masks MultiBinary actions. No masks travel for those, so it calls the method."""
        self._actions = actions
        self._wanted = wanted

    def find(self, observations: Space, has_method: bool, first_mask: Callable[[], Any]) -> None:
        """Set `form`. `first_mask` gives the mask in a first info, or None, and is asked last as it is slow."""
        if self._wanted is False or not self._actions.maskable:
            return
        if has_method:
            self.form = MaskForm.METHOD
        elif isinstance(observations, spaces.Dict) and MASK_KEY in observations.spaces:
            self.form = MaskForm.OBSERVATION
        elif self._wanted or self._fits(first_mask()):
            self.form = MaskForm.INFO
        else:
            self.may_be_missed = True

    def _fits(self, given: Any) -> bool:
        try:
            flat_masks(self._actions, given, "")
        except (ValueError, TypeError):
            return False
        return given is not None

    def warn_if_missed(self, info: Mapping[Any, Any]) -> None:
        """Hello has gone by now, so masks can no longer be declared."""
        if MASK_KEY in info:
            self.may_be_missed = False
            warnings.warn(
                f"the environment's info has an {MASK_KEY!r} that was not found at the start, so policies get no "
                "masks. To use it, serve the environment with --masks, or with masks=True in bridge.client.run",
                stacklevel=1,
            )

    def batch(self, given: Sequence[Any] | Array) -> Any:
        """Some agents' masks as one batch. None allows everything."""
        leaves = self._actions.leaves
        if isinstance(given, np.ndarray) and len(leaves) == 1 and given.shape[1:] == (leaves[0].mask_size,):
            columns = [given.astype(np.bool_)]
        else:
            columns = [np.array(rows) for rows in zip(*map(self._row, given), strict=True)]
        return self._actions.nest([never_empty(leaf, masks) for leaf, masks in zip(leaves, columns, strict=True)])

    def _row(self, given: Any) -> list[Array]:
        try:
            return flat_masks(self._actions, given, "the environment's mask")
        except (ValueError, TypeError) as error:
            # It runs locally, so this is no reason to stop.
            warnings.warn(f"every action counts as allowed, because {error}", stacklevel=1)
            return flat_masks(self._actions, None, "")
