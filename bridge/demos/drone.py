"""`demo:drone`: many two-rotor drones in a vertical plane, simulated as arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.client import Parameter, Simulator
from bridge.protocol.tensors import Array

GRAVITY = 9.81
EPISODE_STEPS = 200
SOLVED_RETURN = 160.0

# The edge of the flying area in metres, and the tilt in radians past which a drone has crashed.
_MAX_OFFSET = 4.0
_MAX_TILT = 1.3
_START_RANGE = np.array([1.5, 1.5, 0.3, 0.5, 0.5, 0.5])
_TORQUE = 6.0
_DRAG = 1.5


class Drone(Simulator):
    """Fly to the origin and hover there. Left alone, a drone tips over and slides away.

    It observes x, height, tilt and their rates, and sets each rotor from -1 (off) to 1 (twice what hovering
    takes). A step pays up to 1, less with distance; a crash ends the episode.
    """

    name = "drone"
    observation_space = spaces.Box(-np.inf, np.inf, (6,), np.float32)
    action_space = spaces.Box(-1, 1, (2,), np.float32)
    step_duration = 0.04
    max_episode_steps = EPISODE_STEPS

    def __init__(self, copies: int = 1) -> None:
        self.capacity = copies
        self.parameters = {"wind": Parameter(0.0, -5, 5, description="A steady sideways push, in m/s².")}
        self._states = np.zeros((copies, 6))
        self._rotors = np.zeros((copies, 2))
        self._generators = [np.random.default_rng() for _ in range(copies)]

    def reset_batch(self, agents: Array, seeds: Sequence[int | None], options: Mapping[str, Any]) -> None:
        for agent, seed in zip(agents.tolist(), seeds, strict=True):
            if seed is not None:
                self._generators[agent] = np.random.default_rng(seed)
            self._states[agent] = self._generators[agent].uniform(-1, 1, 6) * _START_RANGE
        self._rotors[agents] = 0

    def act_batch(self, agents: Array, actions: Array) -> None:
        self._rotors[agents] = np.clip(actions, -1, 1)

    def advance(self) -> None:
        # These are views, so the sums below change the states.
        places = self._states[:, :3]
        speeds = self._states[:, 3:]
        tilt = self._states[:, 2]
        left, right = self._rotors.T
        thrust = GRAVITY * (1 + (left + right) / 2)
        sideways = self.parameter("wind") - thrust * np.sin(tilt)
        push = np.stack([sideways, thrust * np.cos(tilt) - GRAVITY, _TORQUE * (right - left)], axis=1)
        speeds += self.step_duration * (push - _DRAG * speeds)
        places += self.step_duration * speeds

    def observe_batch(self, agents: Array) -> Array:
        return self._states[agents].astype(np.float32)

    def reward_batch(self, agents: Array) -> Array:
        return np.asarray(1 / (1 + (self._states[agents, :2] ** 2).sum(axis=1) * 2))

    def completion_batch(self, agents: Array) -> Array:
        return np.asarray((np.abs(self._states[agents, :3]) > (_MAX_OFFSET, _MAX_OFFSET, _MAX_TILT)).any(axis=1))
