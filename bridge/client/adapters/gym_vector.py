"""Serves a Gymnasium vector environment, which can only step all of its agents at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from bridge.client.adapters.env_simulator import EnvSimulator, Serving
from bridge.client.adapters.masks import MASK_KEY, MASK_METHOD, GymMasks, MaskForm
from bridge.client.adapters.sub_envs import example_of, get_from_each, set_in_each
from bridge.client.adapters.trial import first_info
from bridge.client.adapters.wrappers import has_method, holder_of
from bridge.errors import UsageError
from bridge.protocol.commands import Call
from bridge.protocol.events import take_rows
from bridge.protocol.info import Info, info_as_batch, info_from_batch, info_of_row, merge_info, take_info
from bridge.protocol.tensors import Array

_FINAL_KEYS = ("final_obs", "_final_obs", "final_info", "_final_info")


class VectorSimulator(EnvSimulator):
    """Keeps the environment's own autoreset out of the bridge's way.

    A slot that the server has not asked to step is stepped all the same, with its previous action, and
    is reset before it is next used.
    """

    advisory_masks = True

    def __init__(self, env: VectorEnv[Any, Any, Any], serving: Serving) -> None:
        super().__init__([env], serving)
        self.name = env.spec.id if env.spec else type(env.unwrapped).__name__
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        count = env.num_envs
        self.capacity = count
        self._masks = GymMasks(self._action_layout, serving.masks)
        with example_of(env) as example:
            self._expose(example, self._masks.exposed_methods)
            has_mask_method = has_method(env, MASK_METHOD) or has_method(example, MASK_METHOD)
            self._masks.find(self.observation_space, has_mask_method, lambda: _first_mask(example))
        self._declares_masks = self._masks.form is not None
        self._assignments: list[Call] = []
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

    @property
    def _env(self) -> Any:
        return self._envs[0]

    def _declared(self, env: Any) -> Any:
        return env.observation_space, env.action_space, env.render_mode, env.metadata.get("autoreset_mode")

    def _get_exposed(self, call: Call, is_method: bool) -> list[Any]:
        return get_from_each(self._env, call, is_method)

    def _set_exposed(self, call: Call) -> None:
        set_in_each(self._env, call)
        self._assignments = [*(earlier for earlier in self._assignments if not call.replaces(earlier)), call]

    def _renew_all(self, agents: Array) -> None:
        if len(agents) < self.capacity:
            raise UsageError(
                f"{self.name} is one vector environment, which can take new arguments only when all of its agents "
                "are reset. Call reset() after set_parameters, or serve copies of the single environment"
            )
        self._renew(0)
        self._is_new.fill(False)
        for call in self._assignments:
            set_in_each(self._env, call)

    def act_batch(self, agents: Array, actions: Any) -> None:
        for index, leaf in enumerate(self._action_layout.unnest(actions)):
            # The environment gets the dtype that the policy made.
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
        if self._mode is AutoresetMode.SAME_STEP:
            info = {key: value for key, value in info.items() if key not in _FINAL_KEYS}
        if self._masks.may_be_missed:
            self._masks.warn_if_missed(info)
        self._latest_info = info_from_batch(info, self.capacity)

    def _show_final(self, ended: Array, info: Mapping[str, Any]) -> None:
        layout = self._observation_layout
        batch = layout.stack_loosely(info["final_obs"][ended], len(ended), "final_obs")
        finals = layout.columns(batch, len(ended), "final_obs")
        self._show(ended, finals, info_from_batch(info.get("final_info", {}), self.capacity))

    def _show(self, agents: Array, observations: Sequence[Array], info: Info) -> None:
        for shown, column in zip(self._observations, observations, strict=True):
            shown[agents] = column
        others = np.setdiff1d(np.arange(self.capacity), agents)
        parts = [(others, take_info(self._info, others)), (agents, take_info(info, agents))]
        self._info = merge_info(parts, self.capacity)

    def reset_batch(self, agents: Array, seeds: Sequence[int | None], options: Mapping[str, Any]) -> None:
        if self._successors:
            self._renew_all(agents)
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
        observations, info = self._env.reset(seed=seed, options=given or None)
        return observations, info

    def observe_batch(self, agents: Array) -> Any:
        return self._observation_layout.nest(take_rows(self._observations, agents))

    def mask_batch(self, agents: Array) -> Any:
        if self._masks.form is MaskForm.METHOD:
            return self._masks.batch(self._ask_for_masks(agents))
        if self._masks.form is MaskForm.INFO:
            return self._masks.batch(self._masks_in_info(agents))
        masks = self.observe_batch(agents)[MASK_KEY]
        if not isinstance(masks, np.ndarray):
            masks = list(iterate(batch_space(self._env.single_observation_space[MASK_KEY], len(agents)), masks))
        return self._masks.batch(masks)

    def _ask_for_masks(self, agents: Array) -> Any:
        holder = holder_of(self._env, MASK_METHOD)
        masks = getattr(holder, MASK_METHOD)() if hasattr(holder, MASK_METHOD) else holder.call(MASK_METHOD)
        return masks[agents] if isinstance(masks, np.ndarray) else [masks[agent] for agent in agents.tolist()]

    def _masks_in_info(self, agents: Array) -> Any:
        column = self._info.get((MASK_KEY,))
        if column is not None and (column.present is None or column.present[agents].all()):
            return column.values[agents]
        return [info_of_row(self._info, agent).get(MASK_KEY) for agent in agents.tolist()]

    def reward_batch(self, agents: Array) -> Array:
        return self._rewards[agents]

    def completion_batch(self, agents: Array) -> Array:
        return self._completions[agents]

    def info_batch(self, agents: Array) -> Mapping[str, Any]:
        return info_as_batch(take_info(self._info, agents), len(agents))

    def render(self, mode: str) -> Any:
        return self._env.render()


def _first_mask(example: Any) -> Any:
    info = first_info(example, MASK_KEY)
    if isinstance(example, VectorEnv):
        info = info_of_row(info_from_batch({MASK_KEY: info.get(MASK_KEY)}, example.num_envs), 0)
    return info.get(MASK_KEY)
