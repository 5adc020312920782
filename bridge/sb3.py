"""Stable-Baselines3's vector API."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from bridge.envs.vector_env import VectorEnv
from bridge.errors import UsageError
from bridge.extras import needs_extra
from bridge.protocol.info_keys import BRIDGE_END_REASON, END_REASON
from bridge.protocol.rows import EndReason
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
        envs = VectorEnv(server, simulators, autoreset_mode="same_step", **options)
        self._envs = envs
        self._behavior = envs.behavior
        self.fleet = envs.fleet
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(envs.close)
            _check_actions(self._behavior)
            on_failure.pop_all()
        self.render_mode = envs.render_mode
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata["render_fps"] = envs.metadata["render_fps"]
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
        observations, info = self._envs.reset(seed=self._seeds, options=options)
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = 0
        self._lengths[:] = 0
        self._drop_masks(info)
        self.reset_infos = _info_rows(info, self.num_envs)
        return cast(VecEnvObs, observations)

    def step_async(self, actions: Array) -> None:
        """Keep the actions for `step_wait`, which sends them."""
        self._actions = actions

    @delivers
    def step_wait(self) -> VecEnvStepReturn:
        """Step, and return observations, rewards, dones and infos. An episode that ends begins again at once."""
        observations, rewards, terminated, truncated, info = self._envs.step(self._actions)
        self._drop_masks(info)
        self._returns += rewards
        self._lengths += 1
        dones = terminated | truncated
        infos = self._infos_with_endings(info, dones) if dones.any() else _info_rows(info, self.num_envs)
        for row, is_cut in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            row["TimeLimit.truncated"] = is_cut
        return observations, rewards.astype(np.float32), dones, infos

    def _drop_masks(self, info: dict[str, Any]) -> None:
        """The library asks for masks through `action_masks`. With advisory masks, the key is the simulator's."""
        if self._behavior.has_masks and not self._behavior.advisory_masks:
            del info["action_mask"]

    def _infos_with_endings(self, info: dict[str, Any], dones: Array) -> list[dict[str, Any]]:
        """An ended slot's info is its final one. That of its new episode goes to `reset_infos`."""
        assert self._envs.latest is not None
        reasons = self._envs.latest.end_reasons
        finals = info.pop("final_obs")
        final_infos = _info_rows(info.pop("final_info"), self.num_envs)
        if reasons is not None and reasons.astype(np.bool_).any():
            # VectorEnv repeats the end reasons here, and they are not the new episodes'.
            del info[BRIDGE_END_REASON if BRIDGE_END_REASON in info else END_REASON]
        infos = _info_rows(info, self.num_envs)
        for slot in dones.nonzero()[0].tolist():
            self.reset_infos[slot] = infos[slot]
            infos[slot] = {**final_infos[slot], "terminal_observation": finals[slot], "episode": self._end(slot)}
            if reasons is not None and reasons[slot] == EndReason.SIMULATOR_LOST.value:
                # Without the key, the library's logs and evaluations leave the episode out.
                del infos[slot]["episode"]
        return infos

    def _end(self, slot: int) -> dict[str, float]:
        """An episode's statistics, as a Monitor gives them."""
        total = float(self._returns[slot])
        length = int(self._lengths[slot])
        self._returns[slot] = 0
        self._lengths[slot] = 0
        return {"r": round(total, 6), "l": length, "t": round(time.monotonic() - self._started, 6)}

    def action_masks(self) -> Array:
        """A row for each environment: true where its next action is allowed."""
        if not self._behavior.has_masks:
            raise UsageError(f"the behavior {self._behavior.name!r} has no masks")
        if self._envs.latest is None:
            raise UsageError("call reset() before asking for masks")
        # The action is one leaf, so there is one mask.
        return self._envs.latest.masks[0].copy()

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
        return attr_name in _SHARED_ATTRIBUTES or (attr_name == _MASKS_METHOD and self._behavior.has_masks)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """An attribute of each of these environments."""
        if not self.has_attr(attr_name):
            raise _NotLocalError(attr_name)
        if attr_name == _MASKS_METHOD:
            return [lambda slot=slot: self.action_masks()[slot] for slot in self._get_indices(indices)]
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Refused, since the environments are in other processes."""
        raise _NotLocalError(attr_name)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """Call a method of each of these environments."""
        if method_name != _MASKS_METHOD:
            raise _NotLocalError(method_name)
        return list(self.action_masks()[list(self._get_indices(indices))])

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        """True only for `Monitor`, whose episode statistics the infos have."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


class _NotLocalError(UsageError, AttributeError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name!r} cannot be reached, because the environments are in other processes. "
            "Change a simulator with set_parameters, and read from it through its info"
        )


def _check_actions(behavior: BehaviorSpec) -> None:
    leaf = behavior.actions.leaves[0]
    if leaf.key or behavior.actions.has_text:
        raise UnsupportedTaskError(
            "Stable-Baselines3 needs the action to be one Box, Discrete, MultiDiscrete or MultiBinary, "
            f"not {behavior.action_space!r:.300}"
        )
    if leaf.choices is not None and leaf.choices[0].any():
        raise UnsupportedTaskError(f"Stable-Baselines3 counts choices from 0, so it cannot act in {leaf.space!r:.300}")


def _info_rows(batch: Mapping[str, Any], count: int) -> list[dict[str, Any]]:
    rows = _unbatch(batch, count)
    if "episode" in batch:
        # Stable-Baselines3 would take it for an episode's statistics.
        for row in rows:
            if "episode" in row:
                row["simulator_episode"] = row.pop("episode")
    return rows


def _unbatch(batch: Mapping[str, Any], count: int) -> list[dict[str, Any]]:
    """Gymnasium's vector info, in which "_key" says which rows have "key", as a dict for each row."""
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for key, column in batch.items():
        present = batch.get(f"_{key}")
        if present is None:
            continue
        if isinstance(column, dict):
            values: Any = _unbatch(column, count)
        else:
            # Single numbers become Python's own, as a local environment gives them.
            values = column.tolist() if column.ndim == 1 else column
        for slot in present.nonzero()[0].tolist():
            rows[slot][key] = values[slot]
    return rows
