"""Gymnasium environments that cover every kind of space and info."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Camera(gymnasium.Env):
    """Dict observations that hold an image, with keys out of sorted order, and infos that come and go."""

    def __init__(self):
        self.observation_space = spaces.Dict(
            [
                ("pixels", spaces.Box(0, 255, (24, 32, 3), np.uint8)),
                ("arm/pose", spaces.Tuple([spaces.Box(-1, 1, (2,), np.float64), spaces.Discrete(5, start=-2)])),
                ("half", spaces.Box(-1, 1, (), np.float16)),
                ("grid", spaces.MultiDiscrete([[2, 3], [4, 5]])),
                ("contacts", spaces.MultiBinary(3)),
                ("say", spaces.Text(6, charset="abé")),
                ("flags", spaces.Box(0, 1, (2,), np.bool_)),
            ]
        )
        self.action_space = spaces.Dict([("push", spaces.Box(-1, 1, (2,))), ("gear", spaces.MultiDiscrete([3, 2]))])

    def _observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._observe(), {"level": {"name": "yard", "size": 3}}

    def step(self, action):
        self.steps += 1
        info = {"joints": np.full(2, self.steps, np.float32), "path": [1, "a", None]}
        if self.np_random.random() < 0.5:
            info["level"] = {"size": self.steps, "wet": True}
        reward = float(action["push"].sum() + action["gear"][0])
        return self._observe(), reward, bool(self.np_random.random() < 0.15), self.steps >= 6, info


gymnasium.register("Camera-v0", Camera)
