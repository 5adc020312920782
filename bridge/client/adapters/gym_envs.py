"""Serves Gymnasium environments, one agent each."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv

from bridge.client.adapters.env_simulator import BY_DEFAULT, EnvSimulator, Serving
from bridge.client.adapters.masks import MASK_KEY, MASK_METHOD, GymMasks, MaskForm
from bridge.client.adapters.trial import first_info
from bridge.client.adapters.wrappers import has_method
from bridge.errors import UsageError
from bridge.protocol.tensors import Array


class GymSimulator(EnvSimulator):
    """Each environment gets exactly the resets and steps that SyncVectorEnv would give it."""

    advisory_masks = True

    def __init__(self, envs: Sequence[gymnasium.Env[Any, Any]], serving: Serving = BY_DEFAULT) -> None:
        super().__init__(envs, serving)
        first = envs[0]
        self.name = first.spec.id if first.spec else type(first.unwrapped).__name__
        self.observation_space = first.observation_space
        self.action_space = first.action_space
        for env in envs:
            if (env.observation_space, env.action_space) != (self.observation_space, self.action_space):
                raise UsageError(f"the copies of {self.name} have different spaces")
        self.capacity = len(envs)
        self.step_duration = _step_duration(first)
        self._masks = GymMasks(self._action_layout, serving.masks)
        self._expose(first, self._masks.exposed_methods)
        self._masks.find(
            self.observation_space, has_method(first, MASK_METHOD), lambda: first_info(first, MASK_KEY).get(MASK_KEY)
        )
        self._declares_masks = self._masks.form is not None
        # Set once a parameter has made the environment again, which may change its `dt`.
        self._seconds: float | None = None
        self._actions: dict[int, Any] = {}
        self._observations: list[Any] = [None] * len(envs)
        self._infos: list[Mapping[str, Any]] = [{}] * len(envs)
        self._rewards = np.zeros(len(envs))
        self._completions = np.zeros(len(envs), np.uint8)

    def _unpack(self, target: Any) -> Sequence[Any]:
        return target.envs if isinstance(target, SyncVectorEnv) else super()._unpack(target)

    def _declared(self, env: Any) -> Any:
        return env.observation_space, env.action_space, env.render_mode

    def reset(self, agent: int, seed: int | None, options: Mapping[str, Any]) -> None:
        if self._renew(agent):
            self._seconds = _step_duration(self._envs[agent])
        observation, info = self._envs[agent].reset(seed=seed, options=dict(options) or None)
        self._observations[agent] = observation
        self._infos[agent] = info
        self._completions[agent] = 0

    def act(self, agent: int, action: Any) -> None:
        self._actions[agent] = action

    def advance(self) -> float | None:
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
        return self._seconds

    def observe_batch(self, agents: Array) -> Any:
        observations = [self._observations[agent] for agent in agents.tolist()]
        return self._observation_layout.stack_loosely(observations, len(agents), "the observation")

    def info(self, agent: int) -> Mapping[str, Any]:
        info = self._infos[agent]
        if self._masks.may_be_missed and isinstance(info, dict):
            self._masks.warn_if_missed(info)
        return info

    def mask_batch(self, agents: Array) -> Any:
        return self._masks.batch([self._given_mask(agent) for agent in agents.tolist()])

    def _given_mask(self, agent: int) -> Any:
        if self._masks.form is MaskForm.INFO:
            return self._infos[agent].get(MASK_KEY)
        if self._masks.form is MaskForm.OBSERVATION:
            return self._observations[agent][MASK_KEY]
        # No learner asks an environment whose episode is over, so it may not be able to answer.
        return None if self._completions[agent] else self._envs[agent].get_wrapper_attr(MASK_METHOD)()

    def reward_batch(self, agents: Array) -> Array:
        return self._rewards[agents]

    def completion_batch(self, agents: Array) -> Array:
        return self._completions[agents]

    def render(self, mode: str) -> list[Any]:
        return [env.render() for env in self._envs]


def _step_duration(env: gymnasium.Env[Any, Any]) -> float:
    duration = getattr(env.unwrapped, "dt", 0.0)
    return duration if isinstance(duration, float) else 0.0
