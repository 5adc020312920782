"""Rows that the bridge made up, because the simulator's own were lost or unusable."""

import numpy as np

from bridge.protocol.rows import AnyRows, EndReason
from bridge.protocol.tensors import Array


def is_made_up(rows: AnyRows) -> Array:
    """Which rows only repeat the last observation and earn nothing, so that they say nothing about an action."""
    return np.asarray(rows.ended_for(EndReason.SIMULATOR_LOST) | rows.ended_for(EndReason.INVALID_VALUE))
