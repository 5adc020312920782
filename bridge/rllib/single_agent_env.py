"""RLlib's single-agent environment."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import tree  # type: ignore[import-untyped]
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from bridge.envs.vector_env import VectorEnv
from bridge.errors import UsageError
from bridge.protocol.tensors import Array
from bridge.rllib.translation import Translation
from bridge.rollout.delivery import delivers


class SingleAgentEnv(VectorEnv):
    """All of one env runner's sub-environments, stepped in one round trip. `single_agent` configures it.

    Args:
        config: RLlib's `env_config`: any of `bridge.VectorEnv`'s arguments, `preprocess` and `masks` (see
            `single_agent`), and `num_envs`, which RLlib adds if `gym_env_vectorize_mode="vector_entry_point"`.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        options = dict(config)
        if "num_envs" not in options:
            raise UsageError(
                "SingleAgentEnv holds all of an env runner's sub-environments. Use bridge.rllib.single_agent(), "
                'or config.env_runners(gym_env_vectorize_mode="vector_entry_point")'
            )
        refuse_unfit_options(options)
        preprocess = options.pop("preprocess", True)
        masks = options.pop("masks", True)
        super().__init__(**options)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._translation = Translation(self.behavior, preprocess=preprocess, masks=masks)
            on_failure.pop_all()
        self.single_observation_space = self._translation.observation_space
        self.single_action_space = self._translation.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @delivers
    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        """As `VectorEnv.reset`, with observations in RLlib's form."""
        observations, info = super().reset(**arguments)
        return self._translate(observations, info), info

    @delivers
    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        """As `VectorEnv.step`, with actions and observations in RLlib's form."""
        observations, rewards, terminated, truncated, info = super().step(self._translation.action(actions))
        return self._translate(observations, info), rewards, terminated, truncated, info

    def _translate(self, observations: Any, info: dict[str, Any]) -> Any:
        """Takes the masks out of `info`, where RLlib cannot split nested ones."""
        assert self.latest is not None
        behavior = self.behavior
        masks = behavior.actions.nest_masks(self.latest.masks) if behavior.has_masks else None
        if behavior.has_masks and not behavior.advisory_masks:
            del info["action_mask"]
            del info["_action_mask"]
        columns = [np.asarray(column) for column in behavior.observations.split(observations, "the observation")]
        rows = [
            self._translation.observation(behavior.observations.row(columns, row), _mask_of(masks, row))
            for row in range(self.num_envs)
        ]
        space = self.single_observation_space
        return concatenate(space, rows, create_empty_array(space, self.num_envs))


def _mask_of(masks: Any, row: int) -> Any:
    return tree.map_structure(lambda column: None if column is None else column[row], masks)


def refuse_unfit_options(options: Mapping[str, Any]) -> None:
    """Raise an error for those of `VectorEnv`'s arguments that RLlib cannot work with."""
    if options.get("padding"):
        raise UsageError("RLlib would learn from padding; for agents that come and go, use bridge.rllib.multi_agent()")
    if "autoreset_mode" in options:
        raise UsageError("RLlib needs its own autoreset mode, so autoreset_mode= is not an option here")
