"""`demo:corridor`: the smallest task that shows whether learning works."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.client import Parameter, Simulator
from bridge.protocol.tensors import Array

MAX_LENGTH = 1000


class Corridor(Simulator):
    """Start at 0 and walk left (0) or right (1). A step costs 0.01, and the one that reaches the end pays 1."""

    name = "corridor"
    observation_space = spaces.Box(0, MAX_LENGTH, (1,), np.float32)
    action_space = spaces.Discrete(2)
    render_modes = ("ansi",)

    def __init__(self, copies: int = 1) -> None:
        self.capacity = copies
        self.parameters = {"corridor_length": Parameter(10, 1, MAX_LENGTH, description="Steps to the end.")}
        self._positions = np.zeros(copies, np.int64)
        self._moves = np.zeros(copies, np.int64)
        self._lengths = np.ones(copies, np.int64)

    def reset_batch(self, agents: Array, seeds: Sequence[int | None], options: Mapping[str, Any]) -> None:
        self._positions[agents] = 0
        self._moves[agents] = 0
        self._lengths[agents] = self.parameter("corridor_length")

    def act_batch(self, agents: Array, actions: Array) -> None:
        self._moves[agents] = 2 * actions - 1

    def advance(self) -> None:
        self._positions = np.clip(self._positions + self._moves, 0, self._lengths)

    def observe_batch(self, agents: Array) -> Array:
        return self._positions[agents, None].astype(np.float32)

    def completion_batch(self, agents: Array) -> Array:
        return np.asarray(self._positions[agents] == self._lengths[agents])

    def reward_batch(self, agents: Array) -> Array:
        return np.where(self.completion_batch(agents), 1.0, -0.01)

    def info_batch(self, agents: Array) -> dict[str, Array]:
        return {"corridor_length": self._lengths[agents]}

    def render(self, mode: str) -> list[str]:
        places = zip(self._positions.tolist(), self._lengths.tolist(), strict=True)
        return ["." * position + "@" + "." * (length - position) for position, length in places]
