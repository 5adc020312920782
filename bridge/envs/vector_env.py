"""Gymnasium's vector API."""

import contextlib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from bridge.envs.copying import CopiedByArguments
from bridge.errors import UsageError
from bridge.fleet.fleet import Fleet
from bridge.fleet.selection import count_from
from bridge.protocol.events import is_terminated, is_truncated
from bridge.protocol.info import info_as_batch, spread_as_batch
from bridge.protocol.info_keys import END_REASON, free_key, make_room
from bridge.protocol.slot_rows import Endings, SlotRows
from bridge.protocol.spec import Capability
from bridge.protocol.tensors import BOOL, UINT8, Array
from bridge.rollout.chosen_slots import choose_slots
from bridge.rollout.delivery import delivers
from bridge.rollout.rendering import render_metadata
from bridge.rollout.router import PolicyRouter, PolicySource
from bridge.rollout.vector_driver import VectorDriver
from bridge.server.server import Server

# Tables for `bytes.translate`, which is quicker than NumPy's arithmetic.
_IS_TERMINATED = is_terminated(np.arange(256, dtype=UINT8)).tobytes()
_IS_TRUNCATED = is_truncated(np.arange(256, dtype=UINT8)).tobytes()


class VectorEnv(CopiedByArguments, gymnasium.vector.VectorEnv[Any, Any, Any]):
    """Every agent of every simulator as one sub-environment, in one round trip a step.

    Args:
        server: Where to claim simulators. Without one, give `launch=` or `listen=`.
        simulators: How many to claim.
        behavior: The kind of agent to control, if `policies` leaves several.
        agents: Control only the first this many free slots of each simulator. The others are left idle.
        num_envs: Claim as many simulators as it takes to fill exactly this many slots.
        padding: Allow steps in which some slots have no row. `info["active"]` is then false for those, and
            `info["deciding"]` is true for the slots whose next action will be used.
        policies: A policy for the name of each behavior, team or seat that this environment is not to control.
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
        policies: Mapping[str, PolicySource] | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        for name, number in (("agents", agents), ("num_envs", num_envs)):
            if number is not None and number < 1:
                raise UsageError(f"{name} must be at least 1, not {number}")
        if not options.get("needs_all", True):
            raise UsageError("VectorEnv has a row for every slot, so it needs all its simulators; use bridge.Fleet")
        # With only `num_envs`, the first simulator shows how many are needed.
        self.fleet = Fleet(server, 1 if num_envs and simulators is None else simulators, **options)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.fleet.close)
            router = PolicyRouter(self.fleet, policies, wrap_errors=False)
            may_add = simulators is None
            slots = choose_slots(
                self.fleet, router, behavior, agents=agents, num_envs=num_envs, may_add=may_add, padding=padding
            )
            _check_autoreset(self.fleet, truncates_invalid=options.get("on_invalid") == "truncate")
            self._driver = VectorDriver(self.fleet, router, slots, padding=padding)
            self.metadata = {
                **render_metadata(self.fleet.spec, render_mode),
                "autoreset_mode": self.fleet.autoreset_mode,
            }
            on_failure.pop_all()
        self.behavior = slots.behavior
        """What the simulators declared for the agents that this environment controls."""
        self.slots = slots.ids.copy()
        """For each sub-environment, its id in the fleet."""
        self.latest: SlotRows | None = None
        """For adapters: the latest reset or step as columns, with its masks and end reasons."""
        self.num_envs = len(slots.ids)
        self.render_mode = render_mode
        self.autoreset_mode = self.fleet.autoreset_mode
        self._no_flags = np.zeros(self.num_envs, np.bool_)
        self._no_endings = bytes(self.num_envs)
        # Copies, so that seeding one environment's space does not seed another's.
        self.single_observation_space = deepcopy(self.behavior.observation_space)
        self.single_action_space = deepcopy(self.behavior.action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @delivers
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
        if mask is None:
            result = self._driver.reset(seeds, options)
        else:
            result = self._driver.reset_some(self._checked_mask(mask), seeds, options)
        self.latest = result
        return self.behavior.observations.nest(result.columns), self._info(result)

    def _checked_mask(self, given: Any) -> Array:
        mask = np.asarray(given)
        if mask.dtype != np.bool_ or mask.shape != (self.num_envs,) or not mask.any():
            raise UsageError(f"reset_mask must be {self.num_envs} flags with at least one set, not {given!r:.200}")
        return mask

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        """Take an action for every slot, and return observations, rewards, terminations, truncations and info."""
        # This is `delivers`, without the extra call in every step.
        try:
            result = self._driver.step(actions)
            self.latest = result
            observations = self.behavior.observations.nest(result.columns)
            ends = result.completions.tobytes()
            if ends != self._no_endings:
                terminated = np.frombuffer(ends.translate(_IS_TERMINATED), BOOL).copy()
                truncated = np.frombuffer(ends.translate(_IS_TRUNCATED), BOOL).copy()
                return observations, result.rewards, terminated, truncated, self._info(result)
            has_info = result.info or result.masks or result.active is not None
            info = self._info(result) if has_info else {}
            return observations, result.rewards, self._no_flags.copy(), self._no_flags.copy(), info
        except BaseException as error:
            self.fleet.note_failure(error)
            raise

    def _info(self, result: SlotRows) -> dict[str, Any]:
        info = info_as_batch(result.info, self.num_envs) if result.info else {}
        if result.endings is not None:
            self._add_finals(info, result, result.endings)
        if result.masks and not self.behavior.advisory_masks:
            self._add(info, "action_mask", self.behavior.actions.nest_masks(result.masks))
        if result.active is not None:
            self._add(info, "active", result.active)
            self._add(info, "deciding", result.deciding)
        return info

    def _add_finals(self, info: dict[str, Any], result: SlotRows, endings: Endings) -> None:
        ended = result.completions.astype(np.bool_)
        # An empty array of objects holds None.
        finals = np.empty(self.num_envs, object)
        finals[endings.slots] = self.behavior.observations.rows(endings.columns)
        final_info = spread_as_batch(endings.info, endings.slots, ended)
        if "final_obs" in info or "final_info" in info:
            make_room(info, "final_obs", is_batch=True)
            make_room(info, "final_info", is_batch=True)
        info["final_obs"] = finals
        info["_final_obs"] = ended
        info["final_info"] = final_info
        info["_final_info"] = ended.copy()
        if result.end_reasons is not None:
            # So that it is in one place in every autoreset mode.
            key = free_key([(name,) for name in info], END_REASON)
            has_reason = result.end_reasons.astype(np.bool_)
            if has_reason.any():
                self._add(info, key, result.end_reasons.copy(), has_reason)

    def _add(self, info: dict[str, Any], key: str, values: Any, present: Array | None = None) -> None:
        """Add one of the bridge's own entries, with the flags that say which slots have it."""
        if key in info:
            make_room(info, key, is_batch=True)
        info[key] = values
        info[f"_{key}"] = np.ones(self.num_envs, np.bool_) if present is None else present

    def action_masks(self) -> Array:
        """A row of flags for each slot, true where its next action is allowed. All the choices lie side by side."""
        if not self.behavior.has_masks:
            raise UsageError(f"the behavior {self.behavior.name!r} has no masks")
        if self.latest is None:
            raise UsageError("call reset() before asking for masks")
        return np.concatenate(self.latest.masks, axis=1)

    def call(self, name: str, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        """Call a method that the simulators expose, or read such an attribute, for each slot."""
        if name == "action_masks" and self.behavior.has_masks:
            return tuple(self.action_masks())
        return tuple(self.fleet.call(name, arguments, keywords, behavior=self.behavior.name, agents=self.slots))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute that the simulators expose, for each slot."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute that the simulators expose. A list or tuple has a value for each slot."""
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        self.fleet.set_attr(name, values, behavior=self.behavior.name, agents=self.slots)

    def set_parameters(self, values: Mapping[str, Any], simulator: int | None = None) -> None:
        """Change parameters in every simulator, or in one. They apply by the next episode at the latest."""
        self.fleet.set_parameters(values, simulator)

    def render(self) -> tuple[Any, ...] | None:
        """Every simulator's pictures."""
        if self.render_mode is None:
            return None
        simulators = range(len(self.fleet.simulators))
        return tuple(picture for index in simulators for picture in self.fleet.render(self.render_mode, index))

    def close_extras(self, **kwargs: Any) -> None:
        """Give the simulators back, or end them if this environment launched them."""
        # Gymnasium may close an environment whose constructor failed.
        if hasattr(self, "fleet"):
            self.fleet.close()

    def __enter__(self) -> "VectorEnv":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _check_autoreset(fleet: Fleet, *, truncates_invalid: bool) -> None:
    if fleet.autoreset_mode is AutoresetMode.DISABLED:
        fleet.require(Capability.PARTIAL_RESET, 'autoreset_mode="disabled"')
    elif fleet.autoreset_mode is AutoresetMode.SAME_STEP and truncates_invalid:
        fleet.require(Capability.PARTIAL_RESET, 'autoreset_mode="same_step" with on_invalid="truncate"')
    elif fleet.autoreset_mode is AutoresetMode.SAME_STEP:
        # A simulator that can reset some agents need not restart them itself.
        others = [one for one in fleet.simulators if Capability.PARTIAL_RESET not in one.spec.capabilities]
        fleet.require(Capability.RESTART, 'autoreset_mode="same_step"', others)
