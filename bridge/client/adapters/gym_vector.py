"""Serves a Gymnasium vector environment, which can only step all of its agents at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from bridge.client.adapters.gym_envs import SENDABLE_RENDER_MODES
from bridge.client.simulator import Simulator
from bridge.errors import UsageError
from bridge.protocol.events import take_rows
from bridge.protocol.info import Info, info_as_batch, info_from_batch, merge_info, take_info
from bridge.protocol.tensors import Array


class VectorSimulator(Simulator):
    """Keeps the environment's own autoreset out of the bridge's way.

    A slot that the server has not asked to step is stepped all the same, with its previous action, and
    is reset before it is next used.
    """

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        self.name = env.spec.id if env.spec else type(env.unwrapped).__name__
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        count = env.num_envs
        self.capacity = count
        self.render_modes = [mode for mode in SENDABLE_RENDER_MODES if mode == env.render_mode]
        self._env = env
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        # Others may ignore reset_mask and reset every slot, as Gymnasium's own CartPoleVectorEnv does.
        self._is_standard = isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        self.partial_resets = self._is_standard or self._mode is AutoresetMode.DISABLED or count == 1
        self._actions = [np.array(leaf) for leaf in self._action_layout.columns(env.action_space.sample(), count, "")]
        # What the bridge is shown. For an episode that the environment restarted, that is its final row.
        self._observations = self._observation_layout.zeros(count)
        self._info: Info = {}
        # What the environment last returned.
        self._latest = self._observations
        self._latest_info: Info = {}
        self._rewards = np.zeros(count)
        self._completions = np.zeros(count, np.uint8)
        # The environment has begun a new episode here by itself, and has not stepped it.
        self._is_new = np.zeros(count, np.bool_)

    def act_batch(self, agents: Array, actions: Any) -> None:
        for index, leaf in enumerate(self._action_layout.split(actions, "the action")):
            if isinstance(leaf, np.ndarray):
                self._actions[index] = self._actions[index].astype(leaf.dtype)
            self._actions[index][agents] = leaf

    def advance(self) -> None:
        had_ended = self._completions != 0
        if self._mode is AutoresetMode.DISABLED and had_ended.any():
            self._env.reset(options={"reset_mask": had_ended.copy()})
        actions = self._action_layout.nest([leaf.copy() for leaf in self._actions])
        observations, rewards, terminated, truncated, info = self._env.step(actions)
        self._rewards = np.asarray(rewards)
        self._completions = np.asarray(terminated, bool) + np.uint8(2) * np.asarray(truncated, bool)
        self._keep(observations, info)
        self._observations = [leaf.copy() for leaf in self._latest]
        self._info = self._latest_info
        self._is_new = had_ended & (self._mode is AutoresetMode.NEXT_STEP)
        if self._mode is AutoresetMode.SAME_STEP and self._completions.any():
            self._is_new = self._completions != 0
            self._show_final(np.flatnonzero(self._is_new), info)

    def _keep(self, observations: Any, info: Mapping[str, Any]) -> None:
        self._latest = self._observation_layout.columns(observations, self.capacity, "the observation")
        own = {key: value for key, value in info.items() if str(key).lstrip("_") not in ("final_obs", "final_info")}
        self._latest_info = info_from_batch(own, self.capacity)

    def _show_final(self, ended: Array, info: Mapping[str, Any]) -> None:
        layout = self._observation_layout
        finals = layout.columns(layout.stack(list(info["final_obs"][ended]), "final_obs"), len(ended), "final_obs")
        self._show(ended, finals, info_from_batch(info.get("final_info", {}), self.capacity))

    def _show(self, agents: Array, observations: Sequence[Array], info: Info) -> None:
        for shown, column in zip(self._observations, observations, strict=True):
            shown[agents] = column
        others = np.setdiff1d(np.arange(self.capacity), agents)
        parts = [(others, take_info(self._info, others)), (agents, take_info(info, agents))]
        self._info = merge_info(parts, self.capacity)

    def reset_batch(self, agents: Array, seeds: Sequence[int | None], options: Mapping[str, Any]) -> None:
        is_usable = self._is_new[agents] & np.array([seed is None and not options for seed in seeds])
        if is_usable.any():
            self._show(agents[is_usable], take_rows(self._latest, agents[is_usable]), self._latest_info)
        needed = agents[~is_usable]
        if len(needed):
            seed_of = dict(zip(agents.tolist(), seeds, strict=True))
            slot_seeds = [seed_of.get(slot) for slot in range(self.capacity)]
            observations, info = self._reset_env(needed, slot_seeds, options)
            self._keep(observations, info)
            self._show(needed, take_rows(self._latest, needed), self._latest_info)
        self._completions[agents] = 0
        self._is_new[agents] = False

    def _reset_env(self, agents: Array, seeds: list[int | None], options: Mapping[str, Any]) -> tuple[Any, Any]:
        given = dict(options)
        if len(agents) < self.capacity:
            if not self.partial_resets:
                raise UsageError(
                    f"{self.name} can only reset all of its agents at once, or one that it ended itself, in the "
                    "next step. Leave out max_episode_steps, or serve copies of the single environment"
                )
            given["reset_mask"] = np.isin(np.arange(self.capacity), agents)
        seed: Any = seeds if self._is_standard else next((seed for seed in seeds if seed is not None), None)
        return self._env.reset(seed=seed, options=given or None)

    def observe_batch(self, agents: Array) -> Any:
        return self._observation_layout.nest(take_rows(self._observations, agents))

    def reward_batch(self, agents: Array) -> Array:
        return self._rewards[agents]

    def completion_batch(self, agents: Array) -> Array:
        return self._completions[agents]

    def info_batch(self, agents: Array) -> Mapping[str, Any]:
        return info_as_batch(take_info(self._info, agents), len(agents))

    def render(self, mode: str) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()
