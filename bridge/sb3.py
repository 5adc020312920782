"""Stable-Baselines3's vector API."""

import contextlib
import functools
import time
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from bridge.envs.vector_env import VectorEnv
from bridge.errors import UsageError
from bridge.extras import needs_extra
from bridge.protocol.info import Info, info_of_rows
from bridge.protocol.info_keys import make_room
from bridge.protocol.rows import EndReason
from bridge.protocol.slot_rows import SlotRows
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array
from bridge.rollout.delivery import delivers
from bridge.rollout.unsupported import UnsupportedTaskError
from bridge.server.server import Server

with needs_extra("sb3", "bridge.sb3"):
    from stable_baselines3.common import vec_env
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

__all__ = ["VecEnv"]

_SHARED_ATTRIBUTES = ("render_mode", "observation_space", "action_space", "metadata")
_MASKS_METHOD = "action_masks"
_TRUNCATED = "TimeLimit.truncated"


class VecEnv(vec_env.VecEnv):
    """Every agent of every simulator as one of Stable-Baselines3's environments, in one round trip a step.

    It behaves as a `DummyVecEnv` of environments that each have a `Monitor`. If the simulator sends masks,
    MaskablePPO finds them.

    Args:
        server: Where to claim simulators. Without one, give `launch=` or `listen=`.
        simulators: How many to claim.
        options: Any of `VectorEnv`'s arguments but `padding` and `autoreset_mode`.
    """

    def __init__(self, server: Server | None = None, simulators: int | None = None, **options: Any) -> None:
        if options.get("padding"):
            raise UsageError(
                "Stable-Baselines3 would learn from padding as if it were real, so every slot needs a row in every "
                "step. Use agents=N if only the first N slots are filled, or else bridge.rllib or bridge.ParallelEnv"
            )
        if "autoreset_mode" in options:
            raise UsageError("VecEnv takes no autoreset_mode: Stable-Baselines3 always resets in the same step")
        envs = _InfolessEnv(server, simulators, autoreset_mode="same_step", **options)
        self._envs = envs
        self._behavior = envs.behavior
        self.fleet = envs.fleet
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(envs.close)
            _check_actions(self._behavior)
            on_failure.pop_all()
        self.render_mode = envs.render_mode
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata = {key: value for key, value in envs.metadata.items() if key != "autoreset_mode"} | self.metadata
        self._actions: Array | None = None
        self._returns = np.zeros(self.num_envs)
        self._lengths = np.zeros(self.num_envs, np.int64)
        self._started = time.monotonic()

    @delivers
    def reset(self) -> VecEnvObs:
        """Reset every environment, with the seeds and options that were set since the last reset."""
        options = self._options[0]
        if not data_equivalence(self._options, [options] * self.num_envs, exact=True):
            raise UsageError("a simulator resets all its agents with the same options; give set_options one dict")
        observations, _ = self._envs.reset(seed=self._seeds, options=options)
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = 0
        self._lengths[:] = 0
        self.reset_infos = _info_rows(self._latest.info, self.num_envs)
        return cast(VecEnvObs, observations)

    def step_async(self, actions: Array) -> None:
        """Keep the actions for `step_wait`, which sends them."""
        self._actions = actions

    @delivers
    def step_wait(self) -> VecEnvStepReturn:
        """Step, and return observations, rewards, dones and infos. An episode that ends begins again at once."""
        observations, rewards, terminated, truncated, _ = self._envs.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        dones = terminated | truncated
        infos = _info_rows(self._latest.info, self.num_envs)
        if dones.any():
            self._show_endings(infos)
        for row, is_cut in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            # An older TimeLimit wrapper sends this same flag.
            if _TRUNCATED in row and not np.array_equal(row[_TRUNCATED], is_cut):
                make_room(row, _TRUNCATED)
            row[_TRUNCATED] = is_cut
        return observations, rewards.astype(np.float32), dones, infos

    @property
    def _latest(self) -> SlotRows:
        assert self._envs.latest is not None
        return self._envs.latest

    def _show_endings(self, infos: list[dict[str, Any]]) -> None:
        """An ended slot's info is its final one. That of its new episode goes to `reset_infos`."""
        result = self._latest
        assert result.endings is not None
        final_infos = _info_rows(result.endings.info, len(result.endings.slots))
        for row, slot in enumerate(result.endings.slots.tolist()):
            self.reset_infos[slot] = infos[slot]
            final = self._behavior.observations.row(result.endings.columns, row)
            infos[slot] = {**final_infos[row], "terminal_observation": final, "episode": self._end(slot)}
            if result.end_reasons is not None and result.end_reasons[slot] == EndReason.SIMULATOR_LOST.value:
                # Without the key, the library's logs and evaluations leave the episode out.
                del infos[slot]["episode"]

    def _end(self, slot: int) -> dict[str, float]:
        """An episode's statistics, as a Monitor gives them."""
        total = float(self._returns[slot])
        length = int(self._lengths[slot])
        self._returns[slot] = 0
        self._lengths[slot] = 0
        return {"r": round(total, 6), "l": length, "t": round(time.monotonic() - self._started, 6)}

    def action_masks(self) -> Array:
        """A row for each environment: true where its next action is allowed."""
        return self._envs.action_masks()

    def set_parameters(self, values: Mapping[str, Any], simulator: int | None = None) -> None:
        """Change parameters in every simulator, or in one. They apply by the next episode at the latest."""
        self._envs.set_parameters(values, simulator)

    def get_images(self) -> Sequence[Array | None]:
        """Every simulator's pictures."""
        return self._envs.render() or ()

    def render(self, mode: str | None = None) -> Any:
        """With "rgb_array", the simulators' pictures tiled into one. With "ansi", their texts joined."""
        if self.render_mode == "ansi" and mode in (None, "ansi"):
            return "\n".join(self._envs.render() or ())
        return super().render(mode)

    def close(self) -> None:
        """Give the simulators back, or end them if this environment launched them."""
        self._envs.close()

    def __enter__(self) -> "VecEnv":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def has_attr(self, attr_name: str) -> bool:
        """Whether `get_attr` can read it."""
        return attr_name in _SHARED_ATTRIBUTES or attr_name in self.fleet.spec.exposed or self._is_masks(attr_name)

    def _is_masks(self, name: str) -> bool:
        return name == _MASKS_METHOD and self._behavior.has_masks

    def _slots(self, indices: VecEnvIndices) -> Array:
        return self._envs.slots[list(self._get_indices(indices))]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """An attribute of each of these environments, if the simulators expose it."""
        chosen = self._get_indices(indices)
        if attr_name in _SHARED_ATTRIBUTES:
            return [getattr(self, attr_name) for _ in chosen]
        if self._is_masks(attr_name) or self.fleet.spec.exposed.get(attr_name):
            return [functools.partial(self._call_one, attr_name, index) for index in chosen]
        return self.fleet.call(attr_name, behavior=self._behavior.name, agents=self._slots(indices))

    def _call_one(self, name: str, index: int, /, *args: Any, **kwargs: Any) -> Any:
        return self.env_method(name, *args, indices=index, **kwargs)[0]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set an attribute of each of these environments, if the simulators expose it."""
        slots = self._slots(indices)
        self.fleet.set_attr(attr_name, [value] * len(slots), behavior=self._behavior.name, agents=slots)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """Call a method of each of these environments, if the simulators expose it."""
        if self._is_masks(method_name):
            return list(self.action_masks()[list(self._get_indices(indices))])
        return self.fleet.call(method_name, args, kwargs, behavior=self._behavior.name, agents=self._slots(indices))

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        """True only for `Monitor`, whose episode statistics the infos have."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


class _InfolessEnv(VectorEnv):
    """The dicts are made straight from the columns, so Gymnasium's own keys and flags cannot get in their way."""

    def _info(self, result: SlotRows) -> dict[str, Any]:
        return {}


def _check_actions(behavior: BehaviorSpec) -> None:
    leaf = behavior.actions.leaves[0]
    if leaf.key or behavior.actions.has_objects:
        raise UnsupportedTaskError(
            "Stable-Baselines3 needs the action to be one Box, Discrete, MultiDiscrete or MultiBinary, "
            f"not {behavior.action_space!r:.300}"
        )
    if leaf.choices is not None and leaf.choices[0].any():
        raise UnsupportedTaskError(f"Stable-Baselines3 counts choices from 0, so it cannot act in {leaf.space!r:.300}")


def _info_rows(info: Info, count: int) -> list[dict[str, Any]]:
    rows = info_of_rows(info, np.arange(count))
    # Stable-Baselines3 acts on these wherever it finds them.
    for key in {"episode", "terminal_observation"}.intersection(path[0] for path in info):
        for row in rows:
            make_room(row, key)
    return rows
