"""The sizes that every figure refers to. The other bridges' environments import this too, so it needs only NumPy."""

from dataclasses import dataclass

import numpy as np

EPISODE_STEPS = 50
"""Where episodes end, each lasts this long, so that 2% of them end in a step."""


@dataclass(frozen=True)
class Workload:
    """How many agents there are, what each observes, and how many floats its action has."""

    agents: int
    shape: tuple[int, ...]
    dtype: str
    action_size: int

    @property
    def is_image(self) -> bool:
        """Whether an observation is a picture."""
        return self.dtype == "uint8"

    def observations(self) -> np.ndarray:
        """The same batch at every call."""
        random = np.random.default_rng(0)
        if not self.is_image:
            return random.standard_normal((self.agents, *self.shape)).astype(self.dtype)
        # Noise would be unfair to a bridge that sends PNG. Patches of one colour compress as a game's picture does.
        patch = 4
        height, width, channels = self.shape
        colours = random.integers(256, size=(self.agents, height // patch, width // patch, channels))
        return np.kron(colours, np.ones((1, patch, patch, 1))).astype(self.dtype)

    def actions(self) -> np.ndarray:
        """The same batch at every call."""
        return np.random.default_rng(1).uniform(-1, 1, (self.agents, self.action_size)).astype(np.float32)


WORKLOADS = {
    "robot": Workload(1, (16,), "float32", 4),
    "squad": Workload(64, (64,), "float32", 8),
    "crowd": Workload(1024, (64,), "float32", 8),
    "pixels": Workload(16, (84, 84, 3), "uint8", 4),
    "horde": Workload(10240, (64,), "float32", 8),
}
COMPARED = ("robot", "squad", "crowd", "pixels")
"""Those on which the other bridges are timed too."""
