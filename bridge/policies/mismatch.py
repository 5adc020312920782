"""Warnings for a policy that can run, but not as it was trained."""

import logging

import numpy as np

from bridge.errors import printable
from bridge.protocol.layout import Leaf
from bridge.protocol.tensors import Array

log = logging.getLogger("bridge")

_WIDEST_BOUND = float(np.finfo(np.float32).max)
"""Stands for an infinite bound, which JSON cannot hold."""


class MaskWarning:
    """Says, once, that a policy that was trained with masks is run without any."""

    def __init__(self) -> None:
        self._was_given = False

    def give(self, policy: str) -> None:
        """Log the warning, unless that was done."""
        if not self._was_given:
            log.warning(
                "%s was trained with action masks, but is given none, so it may choose what is forbidden.", policy
            )
        self._was_given = True


def warn_of_other_bounds(policy: str, bounds: tuple[Array, Array], leaf: Leaf) -> None:
    """Warn if a policy's flat bounds for a Box action are not those of the simulator's leaf."""
    own = finite_bounds(bounds)
    simulators = finite_bounds((np.ravel(leaf.space.low), np.ravel(leaf.space.high)))  # type: ignore[attr-defined]
    if not np.allclose(own, simulators):
        message = (
            f"{policy} was made for the {leaf.field('action')} bounds {_text(own)}, but the simulator's are "
            f"{_text(simulators)}. Its actions are sent unscaled. If it was trained under a wrapper such as "
            "RescaleAction, serve the environment under that too."
        )
        log.warning("%s", printable(message))


def finite_bounds(bounds: tuple[Array, Array]) -> Array:
    """The low and the high as two rows, with no infinity."""
    finite: Array = np.array(bounds, np.float64).clip(-_WIDEST_BOUND, _WIDEST_BOUND)
    return finite


def _text(bounds: Array) -> str:
    low, high = (np.array2string(bound, threshold=8) for bound in bounds)
    return f"{low} to {high}"
