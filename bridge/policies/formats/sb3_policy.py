"""Policies in Stable-Baselines3's zip files. Loading one unpickles it, which can run any code."""

import glob
import inspect
import io
import logging
import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.errors import UsageError
from bridge.extras import needs_extra
from bridge.policies.actor import Policy, misfit
from bridge.protocol.layout import Layout
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array

with needs_extra("sb3", "A Stable-Baselines3 policy"):
    import torch
    from stable_baselines3.common.preprocessing import is_image_space
    from stable_baselines3.common.save_util import load_from_zip_file
    from stable_baselines3.common.vec_env import VecNormalize

log = logging.getLogger("bridge")

NEEDS_STATISTICS = "envbridge_needs_statistics"
"""An attribute that `envbridge train` saves in a model: whether its observations were normalised."""

_ANY_STATISTICS = "*vec*normalize*.pkl"


class Sb3Policy:
    """The deterministic policy of any algorithm in Stable-Baselines3 or sb3-contrib.

    `network` is the library's policy object, and `normalizer` its VecNormalize or None.
    """

    def __init__(self, archive: bytes, statistics: bytes | None = None) -> None:
        self._files = archive, statistics
        self.network, saved = _build_network(archive)
        if statistics is None and saved.get(NEEDS_STATISTICS):
            raise UsageError(
                "it was trained on normalised observations, and its statistics are missing. "
                "Keep NAME.vecnormalize.pkl beside NAME.zip"
            )
        # An on-policy algorithm keeps the raw observation only under VecNormalize, which may have scaled only rewards.
        had_normalizer = "gae_lambda" in saved and saved.get("_last_original_obs") is not None
        self._may_need_statistics = saved.get(NEEDS_STATISTICS, had_normalizer)
        self.normalizer = None if statistics is None else pickle.loads(statistics)
        if not isinstance(self.normalizer, VecNormalize | None):
            raise UsageError(f"its statistics are a {type(self.normalizer).__name__}, not a VecNormalize")
        self._takes_masks = "action_masks" in inspect.signature(self.network.predict).parameters

    @classmethod
    def read(cls, path: str | os.PathLike[str], statistics: str | os.PathLike[str] | None = None) -> "Sb3Policy":
        """Load NAME.zip with `statistics`, or else with NAME.vecnormalize.pkl if that is beside it."""
        path = Path(path)
        if statistics is None and (beside := path.with_suffix(".vecnormalize.pkl")).exists():
            statistics = beside
        nearby = (
            found
            for folder in ("", f"{glob.escape(path.stem)}/")
            for found in path.parent.glob(folder + _ANY_STATISTICS)
        )
        policy = cls(path.read_bytes(), None if statistics is None else Path(statistics).read_bytes())
        if statistics is None and (other := next(nearby, None)):
            log.warning("%s is loaded with no VecNormalize statistics. If %s is its own, name that file.", path, other)
        elif statistics is None and policy._may_need_statistics:
            log.warning("%s was trained under VecNormalize, but is loaded with no statistics.", path)
        return policy

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._files

    def __call__(self, observations: Any, masks: Array | None = None) -> Any:
        """The actions for a batch. A recurrent policy needs `bind`, or it starts afresh in every call."""
        return self._act(observations, masks, None, None)[0]

    def bind(self, behavior: BehaviorSpec) -> Policy:
        seen, done = self.network.observation_space, self.network.action_space
        forms = [_outline(behavior.observation_space, transposed=flag) for flag in (False, True)]
        if _outline(seen) not in forms or _outline(done) != _outline(behavior.action_space):
            has = f"maps {seen!r:.400} to {done!r:.400}"
            needs = (
                f"has the observations {behavior.observation_space!r:.400} and actions {behavior.action_space!r:.400}"
            )
            raise misfit("the Stable-Baselines3 policy", behavior, has, needs)
        return self._act

    def _act(self, observations: Any, masks: Any, episode_starts: Array | None, state: Any) -> tuple[Any, Any]:
        if self.normalizer is not None:
            observations = self.normalizer.normalize_obs(observations)
        extras = {"action_masks": masks.astype(bool)} if self._takes_masks and masks is not None else {}
        actions, state = self.network.predict(observations, _swap(state), episode_starts, deterministic=True, **extras)
        return actions, _swap(state)


def _swap(state: tuple[Array, ...] | None) -> tuple[Array, ...] | None:
    """An LSTM's state has its layers first, and ours its agents."""
    return state and tuple(np.ascontiguousarray(part.swapaxes(0, 1)) for part in state)


def _build_network(archive: bytes) -> tuple[Any, dict[str, Any]]:
    """The policy object, and the attributes of the model that it was saved with."""
    # Building a network draws random weights, which must not disturb a training run in this process.
    with torch.random.fork_rng(devices=[]):
        # Schedules are often lambdas, which another version of Python cannot unpickle, and acting needs none.
        unused = dict.fromkeys(("learning_rate", "lr_schedule", "clip_range", "clip_range_vf", "exploration_schedule"))
        data, parameters, _ = load_from_zip_file(io.BytesIO(archive), custom_objects=unused, device="cpu")
        if not data or "policy_class" not in data:
            raise UsageError("it is not a model that Stable-Baselines3 saved")
        offered = {"lr_schedule": lambda _: 0.0, "use_sde": data.get("use_sde", False)}
        wanted = inspect.signature(kind := data["policy_class"]).parameters
        takes_any = any(one.kind is one.VAR_KEYWORD for one in wanted.values())
        arguments = {name: value for name, value in offered.items() if name in wanted or (takes_any and value)}
        network = kind(data["observation_space"], data["action_space"], **{**arguments, **data["policy_kwargs"]})
    network.load_state_dict(parameters["policy"])
    return network, data


def _outline(space: spaces.Space[Any], *, transposed: bool = False) -> dict[str, Any]:
    """Each leaf's shape and choices. The library moves an image's channels to the front."""
    found = {}
    for leaf in Layout(space).leaves:
        is_moved = transposed and is_image_space(leaf.space)
        shape = (leaf.shape[2], *leaf.shape[:2]) if is_moved else leaf.shape
        found[leaf.key] = shape, leaf.choices and leaf.choices[1].tolist()
    return found
