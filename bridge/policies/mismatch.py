"""Warnings for a policy that can run, but not as it was trained."""

import logging
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.errors import printable
from bridge.protocol.layout import Leaf
from bridge.protocol.tensors import Array

log = logging.getLogger("bridge")

_WIDEST_BOUND = float(np.finfo(np.float32).max)
"""Stands for an infinite bound, which JSON cannot hold."""


class OneWarning:
    """A warning that is logged only the first time, since its cause comes up in every step."""

    def __init__(self, message: str) -> None:
        self._message = message
        self._was_given = False

    def give(self) -> None:
        """Log the warning, unless that was done."""
        if not self._was_given:
            log.warning("%s", self._message)
        self._was_given = True


def missing_masks(policy: str) -> OneWarning:
    """The warning for a policy that was trained with masks, and is run without any."""
    return OneWarning(f"No action masks reach {policy}, which was trained with them. It may choose what is forbidden.")


def warn_of_other_bounds(policy: str, bounds: Any, leaf: Leaf) -> None:
    """Warn if a policy's flat low and high for a Box action are not those of the simulator's leaf."""
    own = finite_bounds(bounds)
    simulators = finite_bounds(bounds_of(leaf))
    if not np.allclose(own, simulators):
        message = (
            f"The bounds of the {leaf.field('action')} are {_text(simulators)}, but {policy} was made for "
            f"{_text(own)}. Its actions are not rescaled. If it was trained under a wrapper such as RescaleAction, "
            "serve the environment under that too."
        )
        log.warning("%s", printable(message))


def warn_of_other_range(policy: str, own: Leaf, leaf: Leaf) -> None:
    """Warn if the Box that a policy observed in training has other bounds than the simulator's leaf."""
    # Sorted, because an image's channels may have been moved, and stacked frames arranged in either way.
    trained, given = (np.sort(finite_bounds(bounds_of(one))) for one in (own, leaf))
    if not np.allclose(trained, given):
        message = (
            f"The {leaf.field('observation')} is {leaf.space!r:.300}, but {policy} was made for {own.space!r:.300}. "
            "If it was trained under a wrapper such as NormalizeObservation, it will not act as it did."
        )
        log.warning("%s", printable(message))


def bounds_of(leaf: Leaf) -> tuple[Array, Array]:
    """The flat low and high of a Box."""
    assert isinstance(leaf.space, spaces.Box)
    return leaf.space.low.ravel(), leaf.space.high.ravel()


def finite_bounds(bounds: Any) -> Array:
    """A low and a high as two rows, with no infinity."""
    finite: Array = np.array(bounds, np.float64).clip(-_WIDEST_BOUND, _WIDEST_BOUND)
    return finite


def _text(bounds: Array) -> str:
    low, high = (np.array2string(bound, threshold=8) for bound in bounds)
    return f"{low} to {high}"
