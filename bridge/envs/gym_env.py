"""Gymnasium's API for one agent."""

import contextlib
import functools
from collections.abc import Mapping
from copy import deepcopy
from types import MappingProxyType
from typing import Any

import gymnasium
import numpy as np

from bridge.envs.copying import CopiedByArguments
from bridge.errors import UsageError
from bridge.fleet.fleet import Fleet
from bridge.protocol.actions import one_action_columns
from bridge.protocol.events import is_terminated, is_truncated
from bridge.protocol.info import info_of_row
from bridge.protocol.info_keys import make_room
from bridge.protocol.slot_rows import SlotRows
from bridge.rollout.chosen_slots import choose_slots
from bridge.rollout.delivery import delivers
from bridge.rollout.rendering import render_metadata
from bridge.rollout.router import PolicyRouter, PolicySource
from bridge.rollout.vector_driver import VectorDriver
from bridge.server.server import Server


class GymEnv(CopiedByArguments, gymnasium.Env[Any, Any]):
    """One agent of one simulator. Each `reset` resets the whole simulator.

    Args:
        server: Where to claim a simulator. Without one, give `launch=` or `listen=`.
        behavior: The kind of agent to control, if `policies` leaves several.
        agents: 1 controls the first free slot of a simulator that has more, and leaves the others idle.
        policies: A policy for the name of each behavior, team or seat that this environment is not to control.
        render_mode: One of the simulator's render modes.
        options: Any of `Fleet`'s arguments, such as `max_episode_steps` and `parameters`.
    """

    # gymnasium.make reads this before there is a simulator to ask.
    metadata: dict[str, Any] = {"render_modes": ["rgb_array", "ansi"]}  # noqa: RUF012
    # Empty until the constructor has set this object's own attributes.
    _exposed: Mapping[str, bool] = MappingProxyType({})

    def __init__(
        self,
        server: Server | None = None,
        *,
        behavior: str | None = None,
        agents: int | None = None,
        policies: Mapping[str, PolicySource] | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        simulators = options.pop("simulators", 1)
        if simulators != 1 or agents not in (None, 1) or "autoreset_mode" in options:
            raise UsageError("GymEnv drives one agent and never resets by itself; use bridge.VectorEnv")
        self.fleet = Fleet(server, 1, autoreset_mode="disabled", **options)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.fleet.close)
            router = PolicyRouter(self.fleet, policies, wrap_errors=False)
            slots = choose_slots(self.fleet, router, behavior, agents=agents)
            if len(slots.ids) > 1:
                raise UsageError(
                    f"GymEnv drives one agent, and {self.fleet.simulators[0].name} has {len(slots.ids)} slots for "
                    f"{slots.behavior.name!r}. Use bridge.VectorEnv for all of them, or agents=1 to leave the "
                    "others idle"
                )
            self._driver = VectorDriver(self.fleet, router, slots, padding=False)
            self.metadata = render_metadata(self.fleet.spec, render_mode)
            on_failure.pop_all()
        self.behavior = slots.behavior
        """What the simulator declared for the agent."""
        self.render_mode = render_mode
        # Copies, so that seeding one environment's space does not seed another's.
        self.observation_space = deepcopy(self.behavior.observation_space)
        self.action_space = deepcopy(self.behavior.action_space)
        self._slots = slots.ids
        self._exposed = self.fleet.spec.exposed

    @delivers
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Begin an episode, and return its first observation and info."""
        result = self._driver.reset([seed], options)
        super().reset(seed=None if seed is None else int(seed))
        return self.behavior.observations.row(result.columns, 0), self._info(result)

    @delivers
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take an action, and return the observation, the reward, the two ending flags and info."""
        actions = self.behavior.actions
        result = self._driver.step(actions.nest(one_action_columns(actions, action)))
        observation = self.behavior.observations.row(result.columns, 0)
        ends = result.completions
        has_ended = bool(ends.item())
        terminated = has_ended and is_terminated(ends).item()
        truncated = has_ended and is_truncated(ends).item()
        return observation, result.rewards.item(), terminated, truncated, self._info(result)

    def _info(self, result: SlotRows) -> dict[str, Any]:
        info = info_of_row(result.info, 0)
        if result.masks and not self.behavior.advisory_masks:
            make_room(info, "action_mask")
            info["action_mask"] = self.behavior.actions.nest_masks([mask[0] for mask in result.masks])
        return info

    def __getattr__(self, name: str) -> Any:
        """What the simulator exposes, and `action_masks` if it has masks. Wrappers find out by asking."""
        is_method = self._exposed.get(name)
        if name == "action_masks" and self.behavior.has_masks:
            return self._action_masks
        if is_method is None:
            raise AttributeError(f"{type(self).__name__} has no {name!r}, and its simulator does not expose it")
        return functools.partial(self._call, name) if is_method else self._call(name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = name in vars(self) or hasattr(type(self), name)
        if is_own or name not in self._exposed:
            super().__setattr__(name, value)
        else:
            self.fleet.set_attr(name, [value], behavior=self.behavior.name, agents=self._slots)

    def _call(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        return self.fleet.call(name, arguments, keywords, behavior=self.behavior.name, agents=self._slots)[0]

    def _action_masks(self) -> Any:
        """True where the next action is allowed. All the choices lie side by side."""
        masks = self.fleet.snapshot(self.behavior.name).mask_columns
        return np.concatenate([mask[self._slots[0]] for mask in masks])

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        """Change the simulator's parameters. They apply by the next episode at the latest."""
        self.fleet.set_parameters(values)

    def render(self) -> Any:
        """A picture in `render_mode`, or None without one."""
        return next(iter(self.fleet.render(self.render_mode)), None) if self.render_mode else None

    def close(self) -> None:
        """Give the simulator back, or end it if this environment launched it."""
        self.fleet.close()
