"""PPO's hyperparameters, apart from the code that needs torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# Stable-Baselines3's own defaults, for one environment.
_STEPS_IN_A_ROLLOUT = 2048
_BATCH_SIZE = 64


@dataclass(frozen=True)
class PpoSettings:
    """The flags of `--algo ppo`."""

    learning_rate: float = 3e-4
    rollout_steps: int | None = None
    batch_size: int | None = None
    epochs: int = 10
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip_range: float = 0.2
    entropy: float = 0.0
    hidden: Sequence[int] = (64, 64)
    normalize: bool = True
    device: str = "cpu"
    threads: int = 1

    def arguments(self, slots: int) -> dict[str, Any]:
        """In Stable-Baselines3's names. By default the slots share a rollout, which divides into whole batches."""
        unit = _STEPS_IN_A_ROLLOUT // _BATCH_SIZE
        steps = self.rollout_steps or unit * math.ceil(_BATCH_SIZE / slots)
        batch_size = self.batch_size or min(steps * slots, max(_BATCH_SIZE, steps * slots // unit))
        return {
            "learning_rate": self.learning_rate,
            "n_steps": steps,
            "batch_size": batch_size,
            "n_epochs": self.epochs,
            "gamma": self.gamma,
            "gae_lambda": self.gae_lambda,
            "clip_range": self.clip_range,
            "ent_coef": self.entropy,
            "device": self.device,
        }
