"""Serves Gymnasium environments, one agent each."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from bridge.client.simulator import Simulator
from bridge.errors import UsageError
from bridge.protocol.tensors import Array

SENDABLE_RENDER_MODES = ("rgb_array", "ansi")


class GymSimulator(Simulator):
    """Each environment gets exactly the calls that SyncVectorEnv would make."""

    def __init__(self, envs: Sequence[gymnasium.Env[Any, Any]]) -> None:
        first = envs[0]
        self.name = first.spec.id if first.spec else type(first.unwrapped).__name__
        self.observation_space = first.observation_space
        self.action_space = first.action_space
        for env in envs:
            if (env.observation_space, env.action_space) != (self.observation_space, self.action_space):
                raise UsageError(f"the copies of {self.name} have different spaces")
        self.capacity = len(envs)
        duration = getattr(first.unwrapped, "dt", 0.0)
        self.step_duration = duration if isinstance(duration, float) else 0.0
        self.render_modes = [mode for mode in SENDABLE_RENDER_MODES if mode == first.render_mode]
        self._envs = envs
        self._actions: dict[int, Any] = {}
        self._observations: list[Any] = [None] * len(envs)
        self._infos: list[Mapping[str, Any]] = [{}] * len(envs)
        self._rewards = np.zeros(len(envs))
        self._completions = np.zeros(len(envs), np.uint8)

    def reset(self, agent: int, seed: int | None, options: Mapping[str, Any]) -> None:
        result = self._envs[agent].reset(seed=seed, options=dict(options) or None)
        self._observations[agent], self._infos[agent] = result

    def act(self, agent: int, action: Any) -> None:
        self._actions[agent] = action

    def advance(self) -> None:
        self._rewards.fill(0)
        self._completions.fill(0)
        actions = self._actions
        self._actions = {}
        for agent, action in actions.items():
            observation, reward, terminated, truncated, info = self._envs[agent].step(action)
            self._observations[agent] = observation
            self._infos[agent] = info
            self._rewards[agent] = np.asarray(reward).item()
            self._completions[agent] = bool(terminated) + 2 * bool(truncated)

    def observe(self, agent: int) -> Any:
        return self._observations[agent]

    def info(self, agent: int) -> Mapping[str, Any]:
        return self._infos[agent]

    def reward_batch(self, agents: Array) -> Array:
        return self._rewards[agents]

    def completion_batch(self, agents: Array) -> Array:
        return self._completions[agents]

    def render(self, mode: str) -> list[Any]:
        return [env.render() for env in self._envs]

    def close(self) -> None:
        for env in self._envs:
            env.close()
