"""Stable-Baselines3's PPO as the learner of a training run; MaskablePPO if the simulator sends masks."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.errors import BridgeError, UsageError
from bridge.extras import needs_extra
from bridge.policies.formats.sb3_statistics import NEEDS_STATISTICS
from bridge.policies.keys import key_path
from bridge.protocol.layout import Layout, Leaf
from bridge.rollout.unsupported import UnsupportedTaskError
from bridge.training.checkpoint import resuming
from bridge.training.learner import Learner, Start
from bridge.training.ppo_settings import PpoSettings

with needs_extra("sb3", "--algo ppo"):
    import torch
    from sb3_contrib import MaskablePPO
    from stable_baselines3 import PPO
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.preprocessing import is_image_space
    from stable_baselines3.common.vec_env import VecNormalize

    from bridge.sb3 import VecEnv

_POLICY_FILE = "policy.zip"
_STATISTICS_FILE = "policy.vecnormalize.pkl"
_EPISODES_TO_GO_BY = 10
_DIVERGED = (
    "PPO's network gives numbers that are not finite. Lower --learning-rate, or look for huge or infinite "
    "observations and rewards. Any earlier checkpoint is kept"
)


class PpoLearner(Learner):
    """Each advance is one rollout and its update."""

    def __init__(self, start: Start) -> None:
        settings = PpoSettings(**start.settings)
        torch.set_num_threads(settings.threads)
        envs = VecEnv(start.server, **start.env_options)
        self._envs = envs
        self.fleet = envs.fleet
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(envs.close)
            try:
                self._model = _model(envs, settings, start)
            except UsageError:
                raise
            except (AssertionError, NotImplementedError, RuntimeError, ValueError) as error:
                raise UnsupportedTaskError(f"Stable-Baselines3 cannot train on this simulator: {error}") from None
            on_failure.pop_all()
        # Or whoever loads the policy would have their own random numbers seeded by it.
        self._model.seed = None
        # A resumed run's task may differ, so earlier episodes must not count towards its target.
        self._model.ep_info_buffer = None
        normalizer = self._model.get_vec_normalize_env()
        setattr(self._model, NEEDS_STATISTICS, normalizer is not None and normalizer.norm_obs)
        self._model.set_logger(Logger(None, []))
        self.recent_return: float | None = None

    @property
    def steps(self) -> int:
        """Agent steps so far."""
        return self._model.num_timesteps

    @property
    def sampled_return(self) -> float | None:
        """Training always draws its actions."""
        return self.recent_return

    def advance(self, on_step: Callable[[], None]) -> dict[str, float]:
        """Collect a rollout and learn from it."""

        def go_on(*scopes: object) -> bool:
            on_step()
            return True

        try:
            # However few steps it is asked for, PPO collects one whole rollout and learns from it.
            self._model.learn(1, go_on, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        except BridgeError:
            raise
        except ValueError as error:
            # It is how torch's distributions refuse NaN.
            raise UsageError(f"{_DIVERGED}\n{error!s:.200}") from error
        if not np.isfinite(self._model.policy.parameters_to_vector()).all():
            raise UsageError(_DIVERGED)
        figures = {name: float(value) for name, value in self._model.logger.name_to_value.items()}
        episodes = self._model.ep_info_buffer or ()
        if len(episodes) >= _EPISODES_TO_GO_BY:
            self.recent_return = float(np.mean([episode["r"] for episode in episodes]))
            figures["rollout/ep_len_mean"] = float(np.mean([episode["l"] for episode in episodes]))
        return figures

    def save(self, folder: Path) -> Path:
        """Write the model, which holds its optimiser, and the normaliser's statistics."""
        self._model.save(folder / _POLICY_FILE)
        statistics = self._model.get_vec_normalize_env()
        if statistics is not None:
            statistics.save(str(folder / _STATISTICS_FILE))
        return folder / _POLICY_FILE

    def close(self) -> None:
        """Give the simulators back."""
        self._envs.close()


def _model(envs: VecEnv, settings: PpoSettings, start: Start) -> PPO | MaskablePPO:
    layout = Layout(envs.observation_space)
    for leaf in layout.leaves:
        _check_leaf(leaf)
    algorithm = MaskablePPO if envs.has_attr("action_masks") else PPO
    env = _normalized(envs, layout, settings, start) if settings.normalize else envs
    arguments = settings.arguments(envs.num_envs)
    if start.saved is not None:
        # A resumed run must not replay the first run's episodes.
        seed = int(np.random.default_rng([start.seed, start.steps]).integers(2**31))
        with _resuming(start):
            return algorithm.load(start.saved / _POLICY_FILE, env, seed=seed, **arguments)
    if isinstance(layout.space, spaces.Dict):
        kind = "MultiInputPolicy"
    elif is_image_space(layout.space):
        kind = "CnnPolicy"
    else:
        kind = "MlpPolicy"
    return algorithm(kind, env, seed=start.seed, policy_kwargs={"net_arch": list(settings.hidden)}, **arguments)


@contextlib.contextmanager
def _resuming(start: Start) -> Iterator[None]:
    """Stable-Baselines3 refuses a checkpoint of other spaces with these two. Anything else is damage."""
    with resuming(start.folder):
        try:
            yield
        except (AssertionError, ValueError) as error:
            raise UsageError(f"Stable-Baselines3 cannot resume the checkpoint on this simulator: {error}") from None


def _check_leaf(leaf: Leaf) -> None:
    """Stable-Baselines3 would fail on these only in the first step, and in torch's words."""
    if leaf.choices is not None and (leaf.choices[0].any() or len(leaf.shape) > 1):
        wanted = "choices that count from 0, in one dimension"
    elif isinstance(leaf.space, spaces.Box) and not leaf.shape:
        wanted = "the shape (1,) for a single number"
    else:
        return
    raise UnsupportedTaskError(
        f"the {leaf.field('observation')} is {leaf.space!r:.300}, but Stable-Baselines3 needs {wanted}"
    )


def _normalized(envs: VecEnv, layout: Layout, settings: PpoSettings, start: Start) -> VecNormalize:
    if start.saved is not None:
        with _resuming(start):
            env = VecNormalize.load(str(start.saved / _STATISTICS_FILE), envs)
        env.gamma = settings.gamma
        return env
    # The rollout buffer has the space's dtype, which would round normalised integers.
    floats = [leaf.key for leaf in layout.leaves if leaf.dtype in (np.float32, np.float64)]
    keys: Any = [key_path(key)[0] for key in floats] if isinstance(layout.space, spaces.Dict) else None
    return VecNormalize(envs, norm_obs=bool(floats), norm_obs_keys=keys or None, gamma=settings.gamma)
