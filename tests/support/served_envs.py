"""Gymnasium environments with masks, methods and info keys that the bridge might take for its own."""

import gymnasium
import numpy as np
from gymnasium import spaces

FORMS = ("info", "method", "observation")


class Doors(gymnasium.Env):
    """One of three doors is shut, and trying it costs 1. The observation counts the resets and the steps."""

    metadata = {"render_modes": [], "render_fps": 4, "author": {"name": "A", "year": 2020}}  # noqa: RUF012
    action_space = spaces.Discrete(3)

    def __init__(self, form="info", length=3):
        self.form = form
        self.length = length
        self.resets = 0
        self.observation_space = spaces.Box(0, 1000, (2,))
        if form == "observation":
            self.observation_space = spaces.Dict(counts=self.observation_space, action_mask=spaces.MultiBinary(3))
        if form == "method":
            self.action_masks = self.open_doors

    def open_doors(self):
        return np.arange(3) != self.shut

    def _look(self):
        self.shut = self.np_random.integers(3)
        observation = np.array([self.resets, self.steps], np.float32)
        if self.form == "observation":
            observation = {"counts": observation, "action_mask": self.open_doors().astype(np.int8)}
        return observation, {"action_mask": self.open_doors().astype(np.float32)} if self.form == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets += 1
        self.steps = 0
        return self._look()

    def step(self, action):
        reward = -float(action == self.shut)
        self.steps += 1
        observation, info = self._look()
        return observation, reward, self.steps >= self.length, False, info


class Reacher(gymnasium.Env):
    """A goal environment."""

    observation_space = spaces.Dict(
        {key: spaces.Box(-9, 9, (1,)) for key in ("observation", "achieved_goal", "desired_goal")}
    )
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self):
        self.speed = 1.0
        self.secret = "hidden"
        self.pokes = 0

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(-1)

    def poke(self, times=1):
        if times < 0:
            raise ValueError("cannot take pokes back")
        self.pokes += times
        return self.pokes, b"ouch"

    def itself(self):
        return self

    def _observe(self):
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.zeros(1, np.float32)
        self.goal = self.np_random.random(1, np.float32)
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        self.place = np.float32(self.place + self.speed * action)
        self.steps += 1
        return self._observe(), float(self.compute_reward(self.place, self.goal, {})), False, self.steps >= 3, {}


class Talker(gymnasium.Env):
    """Has each of `keys` in every info, and ends after two steps."""

    observation_space = spaces.Box(-9, 9, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, keys):
        self.keys = keys

    def _look(self):
        return np.full(1, self.steps, np.float32), {key: f"my {key} {self.steps}" for key in self.keys}

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self._look()

    def step(self, action):
        self.steps += 1
        observation, info = self._look()
        return observation, 1.0, self.steps == 2, False, info
