"""Serves any object that has the methods of SMAC's StarCraft2Env."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.client.adapters.game import Game, GameSpec
from bridge.protocol.events import Completion
from bridge.protocol.spaces import Space

SMAC_METHODS = ("reset", "step", "get_env_info", "get_obs", "get_state", "get_avail_actions", "close")


class SmacGame(Game):
    """Dead units stay in their seats, with the observations and available actions that the object gives them."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        sizes = env.get_env_info()
        self._numbers = {f"agent_{number}": number for number in range(sizes["n_agents"])}
        self.agents = list(self._numbers)
        self.deciding = self.agents
        agent_spaces: tuple[Space, Space] = _vectors(sizes["obs_shape"]), spaces.Discrete(sizes["n_actions"])
        self.spec = GameSpec(
            str(getattr(env, "map_name", type(env).__name__)),
            dict.fromkeys(self.agents, agent_spaces),
            has_masks=True,
            state_space=_vectors(sizes["state_shape"]),
            max_episode_steps=int(sizes["episode_limit"]),
        )

    def reset(self, seed: int | None, options: Mapping[str, Any]) -> None:
        if seed is not None:
            self._seed(seed)
        self.env.reset()
        self.arena_info = {}
        self._read_env()

    def _seed(self, seed: int) -> None:
        if hasattr(self.env, "seed") and inspect.signature(self.env.seed).parameters:
            self.env.seed(seed)
        else:
            warnings.warn(f"{self.spec.name} has no seed(value), so the trainer's seeds are not used", stacklevel=1)

    def step(self, actions: Mapping[Any, Any]) -> None:
        timeouts = getattr(self.env, "timeouts", 0)
        reward, is_over, self.arena_info = self.env.step([int(actions[agent]) for agent in self.agents])
        self.team_reward = np.asarray(reward).item()
        if is_over and self.arena_info.get("episode_limit"):
            self.completion = Completion.TRUNCATED
        elif is_over:
            # Unless it has continuing_episode, SMAC makes a timeout terminal, and only its counter tells.
            timed_out = getattr(self.env, "timeouts", 0) > timeouts
            self.completion = Completion.TERMINATED_AT_LIMIT if timed_out else Completion.TERMINATED
        self._read_env()

    def _read_env(self) -> None:
        self._observations = self.env.get_obs()
        self.state = self.env.get_state()
        self._available = self.env.get_avail_actions()

    def observe(self, agent: Any) -> Any:
        return self._observations[self._numbers[agent]]

    def mask(self, agent: Any) -> Any:
        return self._available[self._numbers[agent]]


def _vectors(size: Any) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, np.atleast_1d(size).tolist(), np.float32)
