"""Augmented Random Search as the learner of a training run."""

import contextlib
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bridge.envs.vector_env import VectorEnv
from bridge.errors import UsageError
from bridge.policies.formats.weights_file import write_weights
from bridge.policies.linear import LinearPolicy
from bridge.training.ars import Ars, ArsSettings
from bridge.training.checkpoint import resuming
from bridge.training.episode_limit import FallbackLimit
from bridge.training.learner import Learner, Start
from bridge.training.moments import Moments

_LEAST_DEFAULT_DIRECTIONS = 8
_SEARCH_FILE = "search.npz"


class ArsLearner(Learner):
    """Each advance is one iteration of the search."""

    def __init__(self, start: Start) -> None:
        envs = VectorEnv(start.server, **start.env_options)
        self._limit = FallbackLimit(envs.fleet, start.env_options)
        if self._limit.options:
            # A limit is set by the claim, and only a claim shows that the simulator has none.
            envs.close()
            envs = VectorEnv(start.server, **start.env_options, **self._limit.options)
        self._envs = envs
        self.fleet = envs.fleet
        self.recent_return: float | None = None
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(envs.close)
            settings = _settings(start.settings, envs.num_envs)
            # A resumed run must not try the first run's directions again.
            self._ars = Ars(envs, settings, [start.seed, start.steps], start.env_options.get("behavior"))
            if start.saved is not None:
                with resuming(start.folder):
                    self._restore(start.saved / _SEARCH_FILE, start.steps)
            on_failure.pop_all()

    @property
    def steps(self) -> int:
        """Agent steps so far."""
        return self._ars.steps

    def advance(self, on_step: Callable[[], None]) -> dict[str, float]:
        """Try every direction, and move."""
        self.recent_return = self._ars.improve(on_step)
        lengths = self._ars.latest_lengths
        self._limit.note(int(lengths.max()))
        return {"rollout/ep_len_mean": lengths.mean(), "train/weights_norm": float(np.linalg.norm(self._ars.weights))}

    def save(self, folder: Path) -> Path:
        """Write the state of the search, and the policy in the plainest format that holds it."""
        np.savez(folder / _SEARCH_FILE, weights=self._ars.weights, **vars(self._ars.moments))
        policy = self._ars.policy
        if isinstance(policy, LinearPolicy):
            path = folder / "policy.npz"
            policy.save(path)
        else:
            path = folder / "policy.json"
            write_weights(policy, path)
        return path

    def _restore(self, path: Path, steps: int) -> None:
        with np.load(path) as saved:
            weights = saved["weights"]
            moments = Moments(0)
            moments.count = int(saved["count"])
            moments.mean = saved["mean"]
            moments.squares = saved["squares"]
        if (weights.shape, moments.mean.shape) != (self._ars.weights.shape, self._ars.moments.mean.shape):
            raise UsageError(
                f"the checkpoint is of a simulator with other spaces: its weights have the shape {weights.shape}, "
                f"and this simulator needs {self._ars.weights.shape}"
            )
        self._ars.restore(weights, moments, steps)

    def close(self) -> None:
        """Give the simulators back."""
        self._envs.close()


def _settings(given: Mapping[str, Any], slots: int) -> ArsSettings:
    """By default there are just enough directions to leave no slot idle."""
    directions = given.get("directions", math.ceil(2 * _LEAST_DEFAULT_DIRECTIONS / slots) * slots // 2)
    settings = ArsSettings(**{"directions": directions, "top_directions": math.ceil(directions / 2), **given})
    if settings.top_directions > directions:
        raise UsageError(f"--top-directions is {settings.top_directions}, but there are only {directions} directions")
    return settings
