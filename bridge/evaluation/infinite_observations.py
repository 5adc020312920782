"""An observation may be infinite, but most policies turn that into NaN. Then the policy is not what is wrong."""

from typing import Any

import numpy as np

from bridge.errors import InvalidValueError
from bridge.fleet.update import Snapshot
from bridge.protocol.actions import action_columns
from bridge.protocol.validity import rows_with


def blame_infinite_observations(requests: Snapshot, actions: Any) -> None:
    """Raise an error if an agent whose action is not finite has an infinite observation.

    The requests must be new from the fleet, since a policy may have changed its input.
    """
    behavior = requests.behavior
    is_spoiled = np.zeros(len(requests), np.bool_)
    for column in action_columns(behavior.actions, actions):
        if column.dtype.kind == "f":
            is_spoiled |= rows_with(~np.isfinite(column))
    for leaf, column in zip(behavior.observations.leaves, requests.columns, strict=True):
        if column.dtype.kind != "f":
            continue
        rows = np.flatnonzero(is_spoiled & rows_with(np.isinf(column)))
        if len(rows):
            raise InvalidValueError(
                f"for {behavior.agent_name(int(requests.ids[rows[0]]))}, the {leaf.field('observation')} is infinite, "
                "so no action could be computed from it. Send a finite number in its place, such as the sensor's range"
            ) from None
