"""Gymnasium's API for one agent."""

import contextlib
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np

from bridge.errors import InvalidActionError, UsageError
from bridge.fleet.fleet import Fleet
from bridge.policies.actor import Policy
from bridge.protocol.events import is_terminated, is_truncated
from bridge.protocol.info import info_of_row
from bridge.protocol.layout import as_array
from bridge.rollout.collector import Result
from bridge.rollout.rendering import render_metadata
from bridge.rollout.stepping import delivering
from bridge.rollout.vector_driver import VectorDriver
from bridge.server.server import Server


class GymEnv(gymnasium.Env[Any, Any]):
    """One agent of one simulator. Each `reset` resets the whole simulator.

    Args:
        server: Where to claim a simulator. Without one, give `launch=` or `listen=`.
        behavior: The kind of agent to control, if there are several.
        agents: 1 controls the first slot of a simulator that has more, and leaves the others idle.
        policies: A policy for the name of each other behavior.
        render_mode: One of the simulator's render modes.
        options: Any of `Fleet`'s arguments, such as `max_episode_steps` and `parameters`.
    """

    # gymnasium.make reads this before there is a simulator to ask.
    metadata: dict[str, Any] = {"render_modes": ["rgb_array", "ansi"]}  # noqa: RUF012

    def __init__(
        self,
        server: Server | None = None,
        *,
        behavior: str | None = None,
        agents: int | None = None,
        policies: Mapping[str, Policy] | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        if options.pop("simulators", 1) != 1 or agents not in (None, 1) or "autoreset_mode" in options:
            raise UsageError("GymEnv drives one agent and never resets by itself; use bridge.VectorEnv")
        self.fleet = fleet = Fleet(server, 1, autoreset_mode="disabled", **options)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(fleet.close)
            spec = fleet.spec.behavior(behavior)
            if spec.capacity > 1 and agents is None:
                raise UsageError(
                    f"GymEnv drives one agent, and {fleet.members[0].name} has {spec.capacity} slots for "
                    f"{spec.name!r}. Use bridge.VectorEnv for all of them, or agents=1 to leave the others idle"
                )
            self._slots = VectorDriver(fleet, spec.name, np.arange(1), policies, padding=False)
            self.metadata = render_metadata(fleet.spec, render_mode)
            on_failure.pop_all()
        self.render_mode = render_mode
        self.observation_space, self.action_space = deepcopy((spec.observation_space, spec.action_space))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        with delivering(self.fleet):
            result = self._slots.reset([seed], options)
            super().reset(seed=None if seed is None else int(seed))
            return self._slots.behavior.observations.row(result.columns, 0), self._info(result)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        batch = self._as_batch(action)
        with delivering(self.fleet):
            result = self._slots.step(batch)
            observation, ends = self._slots.behavior.observations.row(result.columns, 0), result.completions
            has_ended = bool(ends.item())
            terminated, truncated = has_ended and is_terminated(ends).item(), has_ended and is_truncated(ends).item()
            return observation, result.rewards.item(), terminated, truncated, self._info(result)

    def _as_batch(self, action: Any) -> Any:
        layout, columns = self._slots.behavior.actions, []
        try:
            for leaf, value in zip(layout.leaves, layout.split(action, "the action"), strict=True):
                field = leaf.field("the action")
                columns.append(as_array([value], field, text=leaf.dtype.hasobject))
                if columns[-1].shape[1:] != leaf.shape:
                    raise UsageError(f"{field} has shape {columns[-1].shape[1:]}, not {leaf.shape}")
        except UsageError as error:
            raise InvalidActionError(f"{error}. The policy is at fault; nothing was sent") from None
        return layout.nest(columns)

    def _info(self, result: Result) -> dict[str, Any]:
        info = info_of_row(result.info, 0)
        if result.masks:
            info["action_mask"] = self._slots.behavior.actions.nest_masks([mask[0] for mask in result.masks])
        return info

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        """Change the simulator's parameters. They apply by the next episode at the latest."""
        self.fleet.set_parameters(values)

    def render(self) -> Any:
        return next(iter(self.fleet.render(self.render_mode)), None) if self.render_mode else None

    def close(self) -> None:
        self.fleet.close()
