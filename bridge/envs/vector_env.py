"""Gymnasium's vector API."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from bridge.errors import UsageError
from bridge.fleet.fleet import Fleet
from bridge.fleet.selection import count_from
from bridge.policies.actor import Policy
from bridge.protocol.events import is_terminated, is_truncated
from bridge.protocol.info import info_as_batch
from bridge.protocol.spec import Capability
from bridge.protocol.tensors import Array, any_ending
from bridge.rollout.collector import Result
from bridge.rollout.rendering import render_metadata
from bridge.rollout.stepping import delivering
from bridge.rollout.vector_driver import VectorDriver
from bridge.server.server import Server


class VectorEnv(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """Every agent of every simulator as one sub-environment, in one round trip a step.

    Args:
        server: Where to claim simulators. Without one, give `launch=` or `listen=`.
        simulators: How many to claim.
        behavior: The kind of agent to control, if there are several.
        agents: Control only the first this many slots of each simulator. The others are left idle.
        num_envs: Claim as many simulators as it takes to fill exactly this many slots.
        padding: Allow steps in which some slots have no row. `info["active"]` is then false for those, and
            `info["deciding"]` is true for the slots whose next action will be used.
        policies: A policy for the name of each other behavior.
        render_mode: One of the simulator's render modes.
        options: Any of `Fleet`'s arguments, such as `autoreset_mode`, `max_episode_steps` and `parameters`.
    """

    def __init__(
        self,
        server: Server | None = None,
        simulators: int | None = None,
        *,
        behavior: str | None = None,
        agents: int | None = None,
        num_envs: int | None = None,
        padding: bool = False,
        policies: Mapping[str, Policy] | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        for name, number in (("agents", agents), ("num_envs", num_envs)):
            if number is not None and number < 1:
                raise UsageError(f"{name} must be at least 1, not {number}")
        self.fleet = fleet = Fleet(server, 1 if num_envs and simulators is None else simulators, **options)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(fleet.close)
            spec = fleet.spec.behavior(behavior)
            chosen = _choose_slots(fleet, spec.name, agents, num_envs, may_add=simulators is None)
            _check_autoreset(fleet, truncates_invalid=options.get("on_invalid") == "truncate")
            self._slots = VectorDriver(fleet, spec.name, chosen, policies, padding=padding)
            self.metadata = {
                **render_metadata(fleet.spec, render_mode),
                "autoreset_mode": fleet.autoreset_mode,
            }
            on_failure.pop_all()
        self.num_envs, self.render_mode, self.autoreset_mode = len(chosen), render_mode, fleet.autoreset_mode
        self._no_flags = np.zeros(self.num_envs, np.bool_)
        # Copies, so that seeding one environment's space does not seed another's.
        self.single_observation_space, self.single_action_space = deepcopy((spec.observation_space, spec.action_space))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset every slot, or those in `options["reset_mask"]`. With a number s, slot i gets the seed s + i."""
        seeds: Sequence[int | None]
        if isinstance(seed, Sequence | np.ndarray):
            seeds = list(seed)
        elif seed is None:
            seeds = [None] * self.num_envs
        else:
            seeds = count_from(seed, self.num_envs)
            super().reset(seed=int(seed))
        options = dict(options or {})
        mask = options.pop("reset_mask", None)
        with delivering(self.fleet):
            if mask is None:
                result = self._slots.reset(seeds, options)
            else:
                result = self._slots.reset_some(self._checked_mask(mask), seeds, options)
            return self._slots.behavior.observations.nest(result.columns), self._info(result)

    def _checked_mask(self, given: Any) -> Array:
        mask = np.asarray(given)
        if mask.dtype != np.bool_ or mask.shape != (self.num_envs,) or not mask.any():
            raise UsageError(f"reset_mask must be {self.num_envs} flags with at least one set, not {given!r:.200}")
        return mask

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        # This is `delivering`, without the generator that it would make in every step.
        try:
            result = self._slots.step(actions)
            observations, ends = self._slots.behavior.observations.nest(result.columns), result.completions
            if any_ending(ends):
                return observations, result.rewards, is_terminated(ends), is_truncated(ends), self._info(result)
            return observations, result.rewards, self._no_flags.copy(), self._no_flags.copy(), self._info(result)
        except BaseException as error:
            self.fleet.note_failure(error)
            raise

    def _info(self, result: Result) -> dict[str, Any]:
        count, behavior = self.num_envs, self._slots.behavior
        info = info_as_batch(result.info, count) if result.info else {}
        if result.final_columns is not None and (ended := result.completions != 0).any():
            finals = np.full(count, None, object)
            for slot in ended.nonzero()[0].tolist():
                finals[slot] = behavior.observations.row(result.final_columns, slot)
            final_info = info_as_batch(result.final_info or {}, count)
            info.update(final_obs=finals, _final_obs=ended, final_info=final_info, _final_info=ended.copy())
            # So that it is in one place in every autoreset mode.
            info.update({key: final_info[key].copy() for key in ("end_reason", "_end_reason") if key in final_info})
        if result.masks:
            info.update(action_mask=behavior.actions.nest_masks(result.masks), _action_mask=np.ones(count, bool))
        if result.active is not None:
            info.update(active=result.active, _active=np.ones(count, bool))
            info.update(deciding=result.deciding, _deciding=np.ones(count, bool))
        return info

    def set_parameters(self, values: Mapping[str, Any], simulator: int | None = None) -> None:
        """Change parameters in every simulator, or in one. They apply by the next episode at the latest."""
        self.fleet.set_parameters(values, simulator)

    def render(self) -> tuple[Any, ...] | None:
        """Every simulator's pictures."""
        if self.render_mode is None:
            return None
        simulators = range(len(self.fleet.members))
        return tuple(picture for index in simulators for picture in self.fleet.render(self.render_mode, index))

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "fleet"):
            self.fleet.close()

    def __enter__(self) -> "VectorEnv":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _choose_slots(fleet: Fleet, behavior: str, agents: int | None, num_envs: int | None, *, may_add: bool) -> Array:
    index = fleet.spec.behavior_index(behavior)
    while True:
        parts = []
        for member in fleet.members:
            capacity = member.spec.behaviors[index].capacity
            if (agents or 0) > capacity:
                raise UsageError(f"agents is {agents}, but {member.name} has only {capacity} slots")
            parts.append(member.offsets[index] + np.arange(agents or capacity))
        chosen = np.concatenate(parts)
        if num_envs is None or (len(chosen) - len(parts[-1]) < num_envs <= len(chosen)):
            return chosen[:num_envs]
        if not may_add or num_envs < len(chosen):
            raise UsageError(f"num_envs is {num_envs}, but {len(parts)} simulators have {len(chosen)} slots")
        fleet.add_simulators(math.ceil((num_envs - len(chosen)) / len(parts[-1])))


def _check_autoreset(fleet: Fleet, *, truncates_invalid: bool) -> None:
    if fleet.autoreset_mode is AutoresetMode.DISABLED:
        fleet.require(Capability.PARTIAL_RESET, 'autoreset_mode="disabled"')
    elif fleet.autoreset_mode is AutoresetMode.SAME_STEP and truncates_invalid:
        fleet.require(Capability.PARTIAL_RESET, 'autoreset_mode="same_step" with on_invalid="truncate"')
    elif fleet.autoreset_mode is AutoresetMode.SAME_STEP:
        others = [member for member in fleet.members if Capability.PARTIAL_RESET not in member.spec.capabilities]
        fleet.require(Capability.RESTART, 'autoreset_mode="same_step"', others)
