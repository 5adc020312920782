"""A behavior as the game announces it, which ML-Agents' protocol calls a brain: its spaces, and values of them."""

import re
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.client.adapters.mlagents.sensors import Sensor
from bridge.errors import LimitError, ProtocolError
from bridge.protocol.generated import mlagents_pb2 as pb
from bridge.protocol.spaces import Space
from bridge.protocol.tensors import Array

MAX_ACTION_VALUES = 2**20

_CONTINUOUS = "continuous"
_DISCRETE = "discrete"
_NAME_AND_TEAM = re.compile(r"(.*)\?team=(-?\d{1,10})")


class Brain:
    """A space that would have only one part is that part alone.

    Args:
        announced: Its name and actions.
        first: Its first row, which shows its sensors.
        package_version: Of the game's ML-Agents package.
    """

    def __init__(self, announced: pb.Brain, first: pb.Row, package_version: str) -> None:
        named = _NAME_AND_TEAM.fullmatch(announced.name)
        name, self.team = (named[1], int(named[2])) if named else (announced.name, 0)
        # The game's own name, such as Ball?team=1, could not stand in a flag's NAME=VALUE.
        self.name = f"{name}.team{self.team}" if self.team else name
        self._label = f"the behavior {self.name!r:.200}"
        self._continuous_size = announced.actions.continuous
        self._branches = list(announced.actions.branches)
        self._check_sizes(first)
        self.has_masks = bool(self._branches)
        # The keys are the names of the inputs of Unity's models.
        self._sensors = {
            f"obs_{index}": Sensor(one, f"the sensor {one.name or index!r:.200} of {self._label}", package_version)
            for index, one in enumerate(first.observations)
        }
        self.sensor_names = [one.name for one in first.observations]
        self.observation_space = _one_space({key: sensor.space for key, sensor in self._sensors.items()})
        parts: dict[str, Space] = {}
        if self._continuous_size:
            parts[_CONTINUOUS] = spaces.Box(-1, 1, (self._continuous_size,), np.float32)
        if len(self._branches) == 1:
            parts[_DISCRETE] = spaces.Discrete(self._branches[0])
        elif self._branches:
            parts[_DISCRETE] = spaces.MultiDiscrete(self._branches)
        self._action_keys = list(parts)
        self.action_space = _one_space(parts)

    def _check_sizes(self, first: pb.Row) -> None:
        sizes = f"{self._continuous_size} continuous actions and the discrete branches {self._branches!r:.200}"
        total = self._continuous_size + sum(self._branches)
        if self._continuous_size < 0 or min(self._branches, default=1) < 1 or not total:
            raise ProtocolError(f"{self._label} has {sizes}, so nothing can act for it")
        if total > MAX_ACTION_VALUES:
            raise LimitError(f"{self._label} has {sizes}; the limit is {MAX_ACTION_VALUES:,} in all")
        if not first.observations:
            raise ProtocolError(f"{self._label} has no observations")

    def observation(self, row: pb.Row) -> Any:
        """A row's value of `observation_space`."""
        if len(row.observations) != len(self._sensors):
            raise ProtocolError(
                f"{self._label} has {len(self._sensors)} sensors, but its agent {row.agent_id} sent "
                f"{len(row.observations)}. All agents of a behavior need the same sensors"
            )
        pairs = zip(self._sensors.items(), row.observations, strict=True)
        return _one_value({key: sensor.read(observation) for (key, sensor), observation in pairs})

    def mask(self, row: pb.Row) -> Any:
        """What a row allows, laid out as `action_space` is."""
        masks = {_CONTINUOUS: None, _DISCRETE: self._allowed(row)}
        return _one_value({key: masks[key] for key in self._action_keys})

    def _allowed(self, row: pb.Row) -> Array:
        size = sum(self._branches)
        if not row.forbidden:
            return np.ones(size, np.bool_)
        if len(row.forbidden) != size:
            raise ProtocolError(f"{self._label} has {size} discrete choices, but sent a mask of {len(row.forbidden)}")
        return ~np.array(row.forbidden)

    def action(self, value: Any) -> pb.Action:
        """A value of `action_space`, as the game takes it."""
        parts = value if len(self._action_keys) > 1 else {self._action_keys[0]: value}
        return pb.Action(**{key: np.ravel(part).tolist() for key, part in parts.items()})

    def idle_action(self, row: pb.Row) -> pb.Action:
        """Zeros, and the first choice that the row allows in each branch. The game needs an answer to every request."""
        branches = np.split(self._allowed(row), np.cumsum(self._branches[:-1])) if self._branches else []
        choices = [int(allowed.argmax()) for allowed in branches]
        return pb.Action(continuous=[0.0] * self._continuous_size, discrete=choices)


def _one_space(parts: dict[str, Space]) -> Space:
    # Pairs keep their order.
    return spaces.Dict(list(parts.items())) if len(parts) > 1 else next(iter(parts.values()))


def _one_value(parts: dict[str, Any]) -> Any:
    return parts if len(parts) > 1 else next(iter(parts.values()))
